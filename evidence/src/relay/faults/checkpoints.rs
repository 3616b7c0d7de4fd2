//! Every checkpoint that a relay served of one topic, held against its last.

use agora_core::tlog::{
    Checkpoint, LogSummary, Resource, TileId, Tiles, WIDTH, leaf_hash, read_bundle,
};
use anyhow::ensure;

use crate::relay::link::{self, Link};

pub(super) struct Checkpoints {
    topic: &'static str,
    pub(super) seen: Vec<Checkpoint>,
}

impl Checkpoints {
    pub(super) fn new(topic: &'static str) -> Self {
        Self { topic, seen: Vec::new() }
    }

    /// Notes the present one. The topic must have a log.
    pub(super) async fn note(&mut self, link: &mut Link) -> anyhow::Result<LogSummary> {
        let answer =
            link.exchange(&link::get(&format!("/v1/agora/log?topic={}", self.topic))).await?;
        let log: LogSummary = answer.expect(200)?.json()?;
        if self.seen.last() != Some(&log.checkpoint) {
            self.seen.push(log.checkpoint.clone());
        }
        Ok(log)
    }

    /// Rebuilds the tree from the log's entries, and finds each root in it.
    pub(super) async fn check_extended(&mut self, link: &mut Link) -> anyhow::Result<()> {
        let (log, mut leaves) = (self.note(link).await?, Vec::new());
        for number in 0..log.size.div_ceil(WIDTH) {
            let bundle = Resource::Entries(TileId::within(log.size, 0, number));
            let answer =
                link.exchange(&link::get(&format!("/v1/agora/{}/tile/{bundle}", log.path))).await?;
            leaves.extend(read_bundle(&answer.expect(200)?.body)?.iter().map(|id| leaf_hash(id.0)));
        }
        let tiles = Tiles::over(leaves);
        for checkpoint in &self.seen {
            let head = checkpoint.head();
            ensure!(
                checkpoint.origin() == log.origin && tiles.hash(&(0..head.size)) == Some(head.root),
                "the log of {} does not extend this checkpoint:\n{checkpoint}",
                self.topic
            );
        }
        Ok(())
    }
}
