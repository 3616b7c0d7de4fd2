//! Readers that stop reading, or start far behind.

use std::cell::{Cell, RefCell};
use std::process::Stdio;
use std::time::{Duration, Instant};

use agora_core::{Record, RecordId};
use anyhow::{Context, ensure};
use futures_util::future::try_join_all;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::reader::Reader;
use super::{Trial, during, every};
use crate::relay::corpus::Note;
use crate::relay::link::{self, Batch};
use crate::relay::load::{several, until};
use crate::relay::process::{Process, file_bytes};
use crate::relay::server::Server;
use crate::relay::{mebibytes, real};

const TOPIC: &str = "slow";
const STALLED: usize = 200;
/// Nearly the most that a comment may have.
const LARGE_TEXT_BYTES: usize = 16_000;
/// Batches of 1 MB.
const LARGE_BATCH: usize = 61;
const MEGABYTES: usize = 500;
const MAX_LOG_BYTES: u64 = 64_000_000;
/// After the first fifth, by which every buffer and cache is full.
const MAX_GROWTH_MIB: f64 = 24.0;
const BEHIND: usize = 100_000;

impl Trial {
    pub(super) async fn stall(&self) -> anyhow::Result<String> {
        // By default the relay would drop them after two minutes, which would prove less.
        let server = self.site("limits.write_timeout = '1h'")?.start().await?;
        let path = link::subscribe_path(TOPIC);
        let mut streams = several(STALLED, async || server.subscriber(&path).await).await?;
        let mut stored = self.write_large(&server, 5).await?;
        let mut export = server.site.agora();
        export.args(["export", TOPIC, "--relay", &format!("http://{}", server.address)]);
        let mut export = Process::spawn(export.stdout(Stdio::piped()))?;
        let mut exported = BufReader::new(export.child.stdout.take().context("no pipe")?);
        ensure!(!exported.fill_buf().await?.is_empty(), "the export printed nothing");

        let (megabytes, log_bytes) = (self.scale.of(MEGABYTES).div_ceil(5), Cell::new(0));
        let mut peaks = [0.0_f64; 5];
        for peak in &mut peaks {
            let watching = every(Duration::from_millis(10), async || {
                *peak = peak.max(server.process.resident_mib()?);
                log_bytes.set(log_bytes.get().max(file_bytes(&server.site.data(), "-wal")?));
                Ok(())
            });
            stored.extend(during(self.write_large(&server, megabytes), watching).await?);
        }
        let (first, most) = (peaks[0], peaks.into_iter().fold(0.0, f64::max));
        ensure!(most - first <= MAX_GROWTH_MIB, "memory grew, in MiB: {peaks:.0?}");
        ensure!(log_bytes.get() < MAX_LOG_BYTES, "the log reached {} bytes", log_bytes.get());
        ensure!(server.count("/activity/subscribers").await? == STALLED, "streams were dropped");

        streams[0].receive(&stored).await?;
        let (mut lines, mut ids) = (exported.lines(), Vec::new());
        while let Some(line) = lines.next_line().await? {
            ids.push(Record::parse(line.as_bytes())?.id());
        }
        ensure!(export.child.wait().await?.success() && ids == stored, "the export is not whole");
        Ok(format!(
            "{} MB written. Memory peaked at {first:.0} MiB in the first fifth and at {most:.0} MiB \
             in all, and the WAL at {:.0} MiB. A subscriber and the export then read all {} \
             records in order.",
            5 * megabytes,
            mebibytes(log_bytes.get()),
            stored.len(),
        ))
    }

    async fn write_large(
        &self,
        server: &Server,
        megabytes: usize,
    ) -> anyhow::Result<Vec<RecordId>> {
        let (mut link, mut ids) = (server.link().await?, Vec::new());
        let enlarge = |note: Note| Note {
            text: note.text.repeat(LARGE_TEXT_BYTES.div_ceil(note.text.len())),
            ..note
        };
        for _ in 0..megabytes {
            let notes = self.corpus.borrow_mut().notes_in(TOPIC, LARGE_BATCH);
            let notes: Vec<_> = notes.into_iter().map(enlarge).collect();
            let batch = Batch::of(&self.corpus.borrow(), &notes);
            link.store(&batch).await?;
            ids.extend(batch.ids);
        }
        Ok(ids)
    }

    pub(super) async fn behind(&self) -> anyhow::Result<String> {
        let server = self.site("")?.start().await?;
        let start = Reader::of_all(&mut server.link().await?, TOPIC).await?.cursor;
        let path = format!("{}?since={}", link::subscribe_path(TOPIC), start.unwrap_or_default());
        let backlog = self.scale.of(BEHIND);
        let stored = RefCell::new(self.fill(&server, TOPIC, backlog).await?);

        let (mut stream, mut received) = (server.subscriber(&path).await?, Vec::new());
        let writing = try_join_all((0..8).map(async |_| {
            let mut link = server.link().await?;
            let publish = async || {
                let id = self.publish(&mut link, TOPIC).await?;
                stored.borrow_mut().push(id);
                Ok(())
            };
            every(Duration::from_millis(5), publish).await
        }));
        let reading = async {
            let started = Instant::now();
            while received.len() < stored.borrow().len() {
                // After a gap, the stream would stay short for ever.
                ensure!(started.elapsed() < Duration::from_mins(3), "the stream never caught up");
                received.push(stream.next_id().await?);
            }
            let (took, meanwhile) = (started.elapsed(), received.len() - backlog);
            // Across the change from reading the store to sharing the live buffer.
            for _ in 0..1000 {
                received.push(stream.next_id().await?);
            }
            Ok((took, meanwhile))
        };
        let (took, meanwhile) = during(reading, async { writing.await.map(drop) }).await?;

        let log = Reader::of_all(&mut server.link().await?, TOPIC).await?;
        log.has_each_once(&stored.borrow())?;
        ensure!(log.seen.starts_with(&received), "the stream has a gap, a repeat or another order");
        drop(stream);
        until("the stream's end", async || Ok(server.count("/activity/subscribers").await? == 0))
            .await?;
        Ok(format!(
            "It read {backlog} old records and {meanwhile} new ones at {:.0} a second, then 1000 \
             live ones: each once, in the log's order.",
            real(backlog + meanwhile) / took.as_secs_f64(),
        ))
    }
}
