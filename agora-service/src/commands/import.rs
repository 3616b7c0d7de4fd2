//! `agora import`.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use agora_core::{Record, Topic, quoted};
use agora_http::client::{Client, ClientError};
use anyhow::{Context, ensure};
use indicatif::ProgressBar;
use serde::Serialize;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::connection::Connection;
use super::display::{Format, progress};
use super::documents::{Document, Documents};
use crate::{files, output};

/// How far the reading may run ahead of the relay.
const AHEAD_DOCUMENTS: usize = 2000;
const AHEAD_BYTES: usize = 8 << 20;

/// Submit the records of a file, in order. A bad one is named by its line, and the rest are kept
///
/// It is safe to repeat. With the operator token the records count as history, so proofs that have
/// expired since are accepted. Records of protected topics need that token.
#[derive(Debug, clap::Args)]
pub(crate) struct Import {
    /// One record, JSON Lines or an array. `-` is standard input
    file: PathBuf,
    #[command(flatten)]
    format: Format,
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
}

impl Import {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let client = self.connection.client()?;
        let size =
            self.file.metadata().ok().filter(std::fs::Metadata::is_file).map(|file| file.len());
        let bar = progress(size, "{wide_bar} {percent}%  {msg}  {eta} left")?;
        let documents = Documents::new(bar.wrap_read(files::open(&self.file)?));
        let (sender, mut receiver) = mpsc::channel(AHEAD_DOCUMENTS);
        let reading = tokio::task::spawn_blocking(move || read_ahead(documents, &sender));

        let mut importer =
            Importer { client, bar, counts: Counts::default(), protected: HashMap::new() };
        // Whatever has been read goes out, so that records from an open pipe do not wait.
        let mut waiting = Vec::new();
        while receiver.recv_many(&mut waiting, AHEAD_DOCUMENTS).await > 0 {
            let (documents, _room): (Vec<_>, Vec<_>) = waiting.drain(..).unzip();
            let line = documents[0].line;
            importer.submit(documents).await.with_context(|| {
                format!("stopped at line {line}; it is safe to import the file again")
            })?;
        }
        importer.bar.finish_and_clear();
        let read = reading.await?.with_context(|| files::cannot_read(&self.file));
        let Counts { new, duplicate, refused } = importer.counts;
        if new + duplicate + refused == 0 {
            return read;
        }
        if self.format.json {
            output::json(&importer.counts)?;
        } else {
            output::line(format_args!("{new} new, {duplicate} already there, {refused} refused"))?;
        }
        read?;
        ensure!(refused == 0, "not every record was imported");
        Ok(())
    }
}

impl Importer {
    async fn submit(&mut self, documents: Vec<Document>) -> Result<(), ClientError> {
        let (mut lines, mut texts, mut refusals) = (Vec::new(), Vec::new(), Vec::new());
        for Document { line, text } in documents {
            let ready = match text {
                Ok(text) => self.protect(&text).await?.map(|()| text),
                Err(refusal) => Err(refusal.to_string()),
            };
            match ready {
                Ok(text) => {
                    lines.push(line);
                    texts.push(on_one_line(text));
                }
                Err(cause) => refusals.push((line, cause)),
            }
        }
        for (line, outcome) in lines.into_iter().zip(self.client.submit_all(&texts).await?) {
            match outcome {
                Ok(stored) if stored.is_new() => self.counts.new += 1,
                Ok(_) => self.counts.duplicate += 1,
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

    /// Has the relay protect the topic of a marked record. The inner error refuses the record.
    async fn protect(&mut self, text: &[u8]) -> Result<Result<(), String>, ClientError> {
        let Some(topic) = Record::protected_topic(text) else { return Ok(Ok(())) };
        if !self.protected.contains_key(&topic) {
            let outcome = match self.client.protect(&topic).await {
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
        Ok(self.protected[&topic].clone())
    }
}

/// Each document goes with its share of [`AHEAD_BYTES`].
fn read_ahead(
    documents: impl Iterator<Item = anyhow::Result<Document>>,
    sender: &mpsc::Sender<(Document, OwnedSemaphorePermit)>,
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

/// The text is JSON, so no line feed is inside a string.
fn on_one_line(mut text: Vec<u8>) -> Vec<u8> {
    text.iter_mut().filter(|byte| **byte == b'\n').for_each(|byte| *byte = b' ');
    text
}
