//! The scenarios that read records.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::{try_join, try_join_all};

use super::Bench;
use super::contender::{Contender, READERS, Session, WRITERS, submit_all};
use super::meter::{Sample, Series};
use super::report::Goal;
use crate::measure::percentile;
use crate::relay::corpus::{self, TOPICS};
use crate::relay::load::drive;
use crate::relay::real;

const PAGES: usize = 2000;
const SUBSCRIBERS: usize = 1000;
const LIVE_TOPIC: &str = "load/live";
const BURSTS: usize = 3;
const PACED_RECORDS: usize = 40;
const PACE: Duration = Duration::from_millis(50);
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

    pub(super) async fn fanout(&mut self) -> anyhow::Result<()> {
        let contenders = self.contenders().await?;
        let (mut audiences, mut bursts, mut paced) = (Vec::new(), Vec::new(), Vec::new());
        for contender in &contenders {
            audiences.push(contender.subscribers(LIVE_TOPIC, self.scale.of(SUBSCRIBERS)).await?);
            bursts.push(Series::default());
            paced.push(Series::default());
        }
        for _ in self.rounds() {
            for (turn, (contender, audience)) in contenders.iter().zip(&mut audiences).enumerate() {
                bursts[turn].0.push(self.burst_round(contender, audience).await?);
                paced[turn].0.push(self.paced_round(contender, audience).await?);
            }
        }
        self.compare("A delivery, in bursts of 64", &contenders, &bursts, Goal::AtMost(0.05));
        self.compare("A delivery, paced", &contenders, &paced, Goal::None);
        let p99: Vec<_> = paced.iter().filter_map(|series| series.latency(99)).collect();
        self.report.figure("Paced delivery, p99 in ms", &p99, Goal::None);
        if let [agora, peer] = *p99 {
            self.report.figure("Paced p99, times the peer's", &[agora / peer], Goal::AtMost(0.333));
        }
        Ok(())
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

    /// The cost includes storing the records.
    async fn burst_round(
        &mut self,
        contender: &Contender,
        audience: &mut [Session<'_>],
    ) -> anyhow::Result<Sample> {
        let notes = self.corpus.notes_in(LIVE_TOPIC, BURSTS * WRITERS);
        let requests = contender.submissions(&self.corpus, &notes);
        let mut writers = contender.sessions(WRITERS).await?;
        let deliveries = requests.len() * audience.len();
        let load = async {
            let mut latencies = Vec::new();
            for burst in requests.chunks(WRITERS) {
                let sent = Instant::now();
                submit_all(&mut writers, burst).await?;
                latencies.extend(arrivals(audience, burst.len(), |_| sent).await?);
            }
            Ok(latencies)
        };
        self.meter.measure(contender.process().pid, deliveries, load).await
    }

    /// From the sending of a record to its arrival at each subscriber.
    async fn paced_round(
        &mut self,
        contender: &Contender,
        audience: &mut [Session<'_>],
    ) -> anyhow::Result<Sample> {
        let notes = self.corpus.notes_in(LIVE_TOPIC, PACED_RECORDS);
        let requests = contender.submissions(&self.corpus, &notes);
        let mut writers = contender.sessions(1).await?;
        let (deliveries, sent) = (requests.len() * audience.len(), RefCell::new(Vec::new()));
        let publishing = async {
            let mut pace = tokio::time::interval(PACE);
            pace.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
            for request in &requests {
                pace.tick().await;
                sent.borrow_mut().push(Instant::now());
                writers[0].submit(request).await?;
            }
            Ok(())
        };
        let receiving = arrivals(audience, requests.len(), |number| sent.borrow()[number]);
        let load = async { Ok(try_join(publishing, receiving).await?.1) };
        self.meter.measure(contender.process().pid, deliveries, load).await
    }
}

/// Waits for `count` records at every subscriber, and gives their ages on arrival.
async fn arrivals(
    audience: &mut [Session<'_>],
    count: usize,
    sent: impl Fn(usize) -> Instant,
) -> anyhow::Result<Vec<Duration>> {
    let ages = try_join_all(audience.iter_mut().map(async |subscriber| {
        let mut ages = Vec::with_capacity(count);
        for number in 0..count {
            subscriber.next_record().await?;
            ages.push(sent(number).elapsed());
        }
        anyhow::Ok(ages)
    }));
    Ok(ages.await?.concat())
}
