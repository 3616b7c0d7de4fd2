//! The scenarios that read pages, and that weigh a relay in memory.

use std::time::Duration;

use bytes::Bytes;

use super::Bench;
use super::contender::{Contender, READERS};
use super::fanout::{LIVE_TOPIC, SUBSCRIBERS};
use super::meter::{Sample, Series};
use super::report::Goal;
use crate::measure::percentile;
use crate::relay::corpus::{self, TOPICS};
use crate::relay::load::drive;
use crate::relay::real;

const PAGES: usize = 2000;
const SETTLING: Duration = Duration::from_millis(300);

impl Bench {
    pub(super) async fn page(&mut self) -> anyhow::Result<()> {
        let contenders = self.contenders().await?;
        self.fill(&contenders, self.scale.of(200).max(100) * TOPICS).await?;
        let mut all: Vec<_> = contenders.iter().map(|_| Series::default()).collect();
        for _ in self.rounds() {
            for (contender, series) in contenders.iter().zip(&mut all) {
                let topics = (0..self.scale.of(PAGES)).map(corpus::topic);
                let requests: Vec<_> = topics.map(|topic| contender.page_request(&topic)).collect();
                series.0.push(self.read_round(contender, &requests, 100).await?);
            }
        }
        self.compare("Page of 100", &contenders, &all, Goal::AtMost(6.0));
        if let Some(Contender::Peer(peer)) = contenders.last()
            && let count @ 1.. = peer.unanswered.get()
        {
            self.report.remark(format!("Queries that nostr-rs-relay left unanswered: {count}."));
        }
        Ok(())
    }

    /// Each of `requests` must be answered with `records` records.
    pub(super) async fn read_round(
        &mut self,
        contender: &Contender,
        requests: &[Bytes],
        records: usize,
    ) -> anyhow::Result<Sample> {
        let mut sessions = contender.sessions(READERS).await?;
        let load = drive(&mut sessions, requests, async |one, page| one.page(page, records).await);
        self.meter.measure(contender.process().pid, requests.len(), load).await
    }

    pub(super) async fn memory(&mut self) -> anyhow::Result<()> {
        let count = self.scale.of(SUBSCRIBERS);
        let mut all = [(); 2].map(|()| (Vec::new(), Vec::new()));
        for _ in self.rounds() {
            for (contender, (idle, each)) in self.contenders().await?.iter().zip(&mut all) {
                tokio::time::sleep(SETTLING).await;
                let before = contender.process().resident_mib()?;
                let _audience = contender.subscribers(LIVE_TOPIC, count).await?;
                tokio::time::sleep(SETTLING).await;
                idle.push(before);
                each.push((contender.process().resident_mib()? - before) * 1024.0 / real(count));
            }
        }
        let measured = all.iter().filter(|(idle, _)| !idle.is_empty());
        let (idle, each): (Vec<_>, Vec<_>) =
            measured.map(|(idle, each)| (percentile(idle, 50), percentile(each, 50))).unzip();
        self.report.figure("Memory when idle, MiB", &idle, Goal::AtMost(24.0));
        self.report.figure("Memory for each subscriber, KiB", &each, Goal::AtMost(32.0));
        Ok(())
    }
}
