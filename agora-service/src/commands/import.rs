//! `agora import`.

use std::collections::HashMap;
use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use agora_core::policy::Policy;
use agora_core::{Clock, Record, SystemClock, Topic, quoted};
use agora_http::client::{Client, ClientError};
use anyhow::{Context, ensure};
use indicatif::ProgressBar;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::connection::Connection;
use super::display::{Format, progress};
use super::documents::{Document, Documents};
use super::dry_run::DryRun;
use super::sign::{Signer, SignerFiles};
use super::spreadsheet::Loading;
use crate::{files, output};

/// How far the reading may run ahead of the relay.
const AHEAD_DOCUMENTS: usize = 2000;
const AHEAD_BYTES: usize = 8 << 20;

/// Takes each document with its share of [`AHEAD_BYTES`].
type Sender = mpsc::Sender<(Document<String>, OwnedSemaphorePermit)>;

/// Submit the records of a file, or its rows, in order. A bad one is named by its line, and the rest are kept
///
/// It is safe to repeat. With the operator token the records count as history: proofs that have
/// expired since are accepted, and records that retention has evicted come back. Records of
/// protected topics need that token.
#[derive(Debug, clap::Args)]
pub(crate) struct Import {
    /// One record, JSON Lines or an array; or with --csv, a table. `-` is standard input
    file: PathBuf,
    /// Report all that the relay would refuse, and store nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    loading: Loading,
    #[command(flatten)]
    signer: SignerFiles,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Default, Serialize)]
struct Counts {
    new: u64,
    duplicate: u64,
    refused: u64,
}

struct Importer {
    client: Client,
    bar: ProgressBar,
    counts: Counts,
    /// Each marked topic so far, and why its records are refused, if they are.
    protected: HashMap<Topic, Result<(), String>>,
    dry_run: Option<DryRun>,
    /// How many new records are dated so far ahead that a relay holds them back by default.
    early: u64,
}

impl Import {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let Self { file, dry_run: is_dry_run, format, loading, signer, connection } = self;
        let client =
            connection.client()?.importing(agora_core::Import { revives: true, is_dry_run });
        let mut shows_a_row = is_dry_run && loading.is_wanted();
        let signer = loading.is_wanted().then(|| signer.read()).transpose()?;
        let size = file.metadata().ok().filter(std::fs::Metadata::is_file).map(|file| file.len());
        let bar = progress(size, "{wide_bar} {percent}%  {msg}  {eta} left")?;
        let input = bar.wrap_read(files::open(&file)?);
        let (sender, mut receiver) = mpsc::channel(AHEAD_DOCUMENTS);
        let reading = tokio::task::spawn_blocking(move || read(input, loading, signer, &sender));

        let (counts, protected, dry_run) =
            (Counts::default(), HashMap::new(), is_dry_run.then(DryRun::default));
        let mut importer = Importer { client, bar, counts, protected, dry_run, early: 0 };
        // Whatever has been read goes out, so that records from an open pipe do not wait.
        let mut waiting = Vec::new();
        while receiver.recv_many(&mut waiting, AHEAD_DOCUMENTS).await > 0 {
            let (documents, _room): (Vec<_>, Vec<_>) = waiting.drain(..).unzip();
            let line = documents[0].line;
            if shows_a_row {
                shows_a_row = documents.iter().find_map(|row| importer.show(row)).is_none();
            }
            importer.submit(documents).await.with_context(|| {
                format!("stopped at line {line}; it is safe to import the file again")
            })?;
        }
        importer.bar.finish_and_clear();
        let read = reading.await?.with_context(|| files::cannot_read(&file));
        let Counts { new, duplicate, refused } = importer.counts;
        if new + duplicate + refused == 0 {
            return read;
        }
        if format.json {
            output::json(&importer.counts)?;
        } else {
            let caveat = if is_dry_run { "; a dry run, so nothing was stored" } else { "" };
            output::line(format_args!(
                "{new} new, {duplicate} already there, {refused} refused{caveat}"
            ))?;
        }
        if let early @ 1.. = importer.early {
            output::notice(format_args!(
                "warning: records that are dated ahead: {early}. None is shown before its time"
            ));
        }
        read?;
        let verb = if is_dry_run { "would be" } else { "was" };
        ensure!(refused == 0, "not every record {verb} imported");
        Ok(())
    }
}

impl Importer {
    async fn submit(&mut self, documents: Vec<Document<String>>) -> Result<(), ClientError> {
        let (mut lines, mut texts, mut refusals) = (Vec::new(), Vec::new(), Vec::new());
        for Document { line, text } in documents {
            let ready = match text {
                Ok(text) => self.protect(text).await?,
                Err(cause) => Err(cause),
            };
            match ready {
                Ok(text) => {
                    lines.push(line);
                    texts.push(on_one_line(text));
                }
                Err(cause) => refusals.push((line, cause)),
            }
        }
        let outcomes = self.client.submit_all(&texts).await?;
        let soon = SystemClock.now() + Policy::default().clock_skew;
        for ((line, text), outcome) in lines.into_iter().zip(&texts).zip(outcomes) {
            let mut is_new = outcome.map(|stored| stored.is_new());
            if let Some(dry_run) = &mut self.dry_run {
                is_new = dry_run.correct(text, is_new);
            }
            match is_new {
                Ok(true) => {
                    self.counts.new += 1;
                    self.early += u64::from(authored_at(text).is_some_and(|time| time > soon));
                }
                Ok(false) => self.counts.duplicate += 1,
                Err(refused) => refusals.push((line, refused.to_string())),
            }
        }
        refusals.sort_by_key(|(line, _)| *line);
        for (line, cause) in refusals {
            self.counts.refused += 1;
            self.bar.suspend(|| output::notice(format_args!("line {line}: {cause}")));
        }
        self.bar.set_message(format!("{} records", self.counts.new + self.counts.duplicate));
        Ok(())
    }

    /// Only its user can tell that a table was misread, as when a title passes for the header.
    fn show(&self, Document { line, text }: &Document<String>) -> Option<()> {
        let record = Record::parse(text.as_ref().ok()?).ok()?;
        let (time, content) = (&record.members()["authored/at"], record.content());
        let reading = format!("line {line} is read as {:.1000}, at {time}", content.to_string());
        self.bar.suspend(|| output::notice(output::printable(&reading)));
        Some(())
    }

    /// Has the relay protect the topic of a marked record. The inner error refuses the record.
    async fn protect(&mut self, text: Vec<u8>) -> Result<Result<Vec<u8>, String>, ClientError> {
        let Some(topic) = Record::protected_topic(&text) else { return Ok(Ok(text)) };
        if !self.protected.contains_key(&topic) {
            let asked = match self.dry_run {
                Some(_) => DryRun::try_protecting(&self.client).await,
                None => self.client.protect(&topic).await,
            };
            let outcome = match asked {
                Ok(()) => Ok(()),
                Err(error) if error.is_transient() => return Err(error),
                Err(error) => Err(format!(
                    "{} is a protected topic, and it takes the operator token to protect it here: \
                     {error}",
                    quoted(topic.as_str())
                )),
            };
            self.protected.insert(topic.clone(), outcome);
        }
        let text = if self.dry_run.is_some() { DryRun::unmarked(text) } else { text };
        Ok(self.protected[&topic].clone().map(|()| text))
    }
}

/// With a `signer`, the input is a table.
fn read(
    input: impl Read + Send + 'static,
    loading: Loading,
    signer: Option<Signer>,
    sender: &Sender,
) -> anyhow::Result<()> {
    if let Some(signer) = signer {
        return read_ahead(loading.records(input, signer)?, sender);
    }
    let in_words = |Document { line, text }: Document| Document {
        line,
        text: text.map_err(|one| one.to_string()),
    };
    read_ahead(Documents::new(input).map(|document| document.map(in_words)), sender)
}

fn read_ahead(
    documents: impl Iterator<Item = anyhow::Result<Document<String>>>,
    sender: &Sender,
) -> anyhow::Result<()> {
    let (room, runtime) = (Arc::new(Semaphore::new(AHEAD_BYTES)), Handle::current());
    for document in documents {
        let document = document?;
        let bytes = document.text.as_ref().map_or(0, Vec::len).try_into()?;
        let share = runtime.block_on(room.clone().acquire_many_owned(bytes))?;
        sender.blocking_send((document, share))?;
    }
    Ok(())
}

fn authored_at(record: &[u8]) -> Option<Timestamp> {
    #[derive(Deserialize)]
    struct Dated {
        #[serde(rename = "authored/at")]
        time: Timestamp,
    }
    serde_json::from_slice(record).ok().map(|Dated { time }| time)
}

/// The text is JSON, so no line feed is inside a string.
fn on_one_line(mut text: Vec<u8>) -> Vec<u8> {
    text.iter_mut().filter(|byte| **byte == b'\n').for_each(|byte| *byte = b' ');
    text
}
