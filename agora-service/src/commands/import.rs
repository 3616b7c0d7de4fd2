//! `agora import`.

use std::io::{self, BufReader};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use serde::Serialize;
use tokio::sync::mpsc;

use super::connection::Connection;
use super::display::{Format, progress};
use super::documents::{Document, Documents};
use crate::{files, output};

/// Well inside a batch's limits, and inside a client's default burst.
const BATCH_RECORDS: usize = 2000;
const BATCH_BYTES: usize = 4 << 20;

/// Submit the records of a file, in order. A bad one is named by its line, and the rest are kept
///
/// It is safe to repeat. With the operator token the records count as history, so proofs that have
/// expired since are accepted.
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

impl Import {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let client = self.connection.client()?;
        let size =
            self.file.metadata().ok().filter(std::fs::Metadata::is_file).map(|file| file.len());
        let bar = progress(size, "{wide_bar} {percent}%  {msg}  {eta} left")?;
        let documents = Documents::new(BufReader::new(bar.wrap_read(files::open(&self.file)?)));
        let (sender, mut batches) = mpsc::channel(1);
        let reading = tokio::task::spawn_blocking(move || read_batches(documents, &sender));

        let mut counts = Counts::default();
        while let Some(batch) = batches.recv().await {
            let lines: Vec<_> = batch.iter().map(|document| &document.text).collect();
            let outcomes = client.submit_all(&lines).await.with_context(|| {
                format!("stopped at line {}; it is safe to import the file again", batch[0].line)
            })?;
            for (document, outcome) in batch.iter().zip(outcomes) {
                match outcome {
                    Ok(stored) if stored.is_new() => counts.new += 1,
                    Ok(_) => counts.duplicate += 1,
                    Err(refused) => {
                        counts.refused += 1;
                        bar.suspend(|| {
                            output::notice(format_args!("line {}: {refused}", document.line));
                        });
                    }
                }
            }
            bar.set_message(format!("{} records", counts.new + counts.duplicate));
        }
        bar.finish_and_clear();
        let Counts { new, duplicate, refused } = counts;
        if self.format.json {
            output::json(&counts)?;
        } else {
            output::line(format_args!("{new} new, {duplicate} already there, {refused} refused"))?;
        }
        reading.await?.with_context(|| format!("cannot read {}", self.file.display()))?;
        ensure!(refused == 0, "not every record was imported");
        Ok(())
    }
}

/// What was read before an error is still sent.
fn read_batches(
    mut documents: impl Iterator<Item = io::Result<Document>>,
    sender: &mpsc::Sender<Vec<Document>>,
) -> io::Result<()> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    let result = documents.try_for_each(|document| {
        let document = on_one_line(document?);
        bytes += document.text.len();
        batch.push(document);
        if batch.len() == BATCH_RECORDS || bytes >= BATCH_BYTES {
            bytes = 0;
            sender
                .blocking_send(std::mem::take(&mut batch))
                .map_err(|_| io::ErrorKind::BrokenPipe)?;
        }
        Ok(())
    });
    if !batch.is_empty() {
        let _ = sender.blocking_send(batch);
    }
    result
}

/// No line feed is inside a string, since a document ends there.
fn on_one_line(mut document: Document) -> Document {
    document.text.iter_mut().filter(|byte| **byte == b'\n').for_each(|byte| *byte = b' ');
    document
}
