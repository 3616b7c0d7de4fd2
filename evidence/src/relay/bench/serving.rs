//! The scenarios that read pages, and that weigh a relay in memory.

use std::time::Duration;

use bytes::Bytes;

use super::Bench;
use super::contender::{Contender, NEWEST, READERS};
use super::fanout::{LIVE_TOPIC, SUBSCRIBERS};
use super::meter::{Sample, Series};
use super::report::Goal;
use crate::measure::percentile;
use crate::relay::corpus::{self, TOPICS};
use crate::relay::load::drive;
use crate::relay::real;

const PAGES: usize = 2000;
/// It shares no factor with the number of topics, so each tag is in all of them.
const TAGS: usize = 199;
const SETTLING: Duration = Duration::from_millis(300);

impl Bench {
    pub(super) async fn page(&mut self) -> anyhow::Result<()> {
        let contenders = self.contenders().await?;
        self.fill(&contenders, self.scale.of(200).max(100) * TOPICS).await?;
        let ask = |one: &Contender, number| one.page_request(&corpus::topic(number));
        let all = self.read_rounds(&contenders, ask, 100).await?;
        self.compare("Page of 100", &contenders, &all, Goal::AtMost(4.0));
        self.note_unanswered(&contenders);
        Ok(())
    }

    pub(super) async fn selections(&mut self) -> anyhow::Result<()> {
        let (contenders, tag) =
            (self.contenders().await?, |number| format!("tag{}", number % TAGS));
        let mut notes = self.corpus.notes(self.scale.of(200).max(100) * TOPICS);
        for (number, note) in notes.iter_mut().enumerate() {
            note.tag = Some(tag(number));
        }
        for contender in &contenders {
            contender.fill(&self.corpus, &notes).await?;
        }
        let ask = |one: &Contender, number| one.newest_request(&corpus::topic(number));
        let all = self.read_rounds(&contenders, ask, NEWEST).await?;
        self.compare("A topic's newest 20", &contenders, &all, Goal::AtMost(5.0));
        let ask = |one: &Contender, number| one.tag_request(&tag(number));
        let all = self.read_rounds(&contenders, ask, NEWEST).await?;
        self.compare("A tag's newest 20, from all topics", &contenders, &all, Goal::AtMost(5.0));
        self.note_unanswered(&contenders);
        Ok(())
    }

    /// Rounds of the requests that `ask` numbers, the contenders taking turns.
    pub(super) async fn read_rounds(
        &mut self,
        contenders: &[Contender],
        ask: impl Fn(&Contender, usize) -> Bytes,
        records: usize,
    ) -> anyhow::Result<Vec<Series>> {
        let mut all: Vec<_> = contenders.iter().map(|_| Series::default()).collect();
        for _ in self.rounds() {
            for (contender, series) in contenders.iter().zip(&mut all) {
                let requests: Vec<_> =
                    (0..self.scale.of(PAGES)).map(|number| ask(contender, number)).collect();
                series.0.push(self.read_round(contender, &requests, records).await?);
            }
        }
        Ok(all)
    }

    fn note_unanswered(&mut self, contenders: &[Contender]) {
        if let Some(Contender::Peer(peer)) = contenders.last()
            && let count @ 1.. = peer.unanswered.get()
        {
            self.report.remark(format!("Queries that nostr-rs-relay left unanswered: {count}."));
        }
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
        self.report.figure("Memory when idle, MiB", &idle, Goal::AtMost(20.0));
        self.report.figure("Memory for each subscriber, KiB", &each, Goal::AtMost(12.0));
        Ok(())
    }
}
