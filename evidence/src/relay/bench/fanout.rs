//! Delivering records to many subscribers.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::{try_join, try_join_all};

use super::Bench;
use super::bare::BareSockets;
use super::contender::{Contender, Session, WRITERS, submit_all};
use super::meter::{Sample, Series};
use super::report::Goal;
use crate::measure::percentile;

pub(super) const SUBSCRIBERS: usize = 1000;
pub(super) const LIVE_TOPIC: &str = "load/live";
const BURSTS: usize = 3;
const PACED_RECORDS: usize = 40;
/// Records a second. At the first, each has reached everyone before the next is sent.
const PACES: [u32; 2] = [20, 100];

impl Bench {
    pub(super) async fn fanout(&mut self) -> anyhow::Result<()> {
        let (contenders, count) = (self.contenders().await?, self.scale.of(SUBSCRIBERS));
        let mut audiences = Vec::new();
        for contender in &contenders {
            audiences.push(contender.subscribers(LIVE_TOPIC, count).await?);
        }
        let (bare, mut bare_audience) = BareSockets::open(count).await?;
        let series = || contenders.iter().map(|_| Series::default()).collect::<Vec<_>>();
        let (mut bursts, mut paced, mut floor) = (series(), PACES.map(|_| series()), Vec::new());
        for _ in self.rounds() {
            for (turn, (contender, audience)) in contenders.iter().zip(&mut audiences).enumerate() {
                bursts[turn].0.push(self.burst_round(contender, audience).await?);
                for (pace, all) in PACES.into_iter().zip(&mut paced) {
                    all[turn].0.push(self.paced_round(contender, audience, pace).await?);
                }
            }
            let notes = self.corpus.notes_in(LIVE_TOPIC, PACED_RECORDS);
            let texts: Vec<_> =
                notes.iter().map(|note| self.corpus.sign(note).text.into()).collect();
            let deliver = async |text: &Bytes| bare.deliver(text).await;
            floor.extend(at_pace(PACES[0], &texts, deliver, &mut bare_audience).await?);
        }
        self.compare("A delivery, in bursts of 64", &contenders, &bursts, Goal::AtMost(0.01));
        for (pace, all) in PACES.into_iter().zip(&paced) {
            self.report_pace(pace, &contenders, all);
        }
        let [p50, p99] = [50, 99].map(|percent| percentile(&floor, percent));
        let ratio = paced[0][0].latency(99).unwrap_or(f64::NAN) / (p99.as_secs_f64() * 1e3);
        self.report.figure("Paced p99, times that of bare socket writes", &[ratio], Goal::None);
        self.report.remark(format!(
            "Bare socket writes at {} a second arrive in {p50:.1?} at p50 and {p99:.1?} at p99.",
            PACES[0]
        ));
        Ok(())
    }

    fn report_pace(&mut self, pace: u32, contenders: &[Contender], all: &[Series]) {
        let name = format!("A delivery at {pace} a second");
        self.compare(&name, contenders, all, Goal::None);
        let p99: Vec<_> = all.iter().filter_map(|series| series.latency(99)).collect();
        self.report.figure(&format!("{name}, p99 in ms"), &p99, Goal::None);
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

    async fn paced_round(
        &mut self,
        contender: &Contender,
        audience: &mut [Session<'_>],
        pace: u32,
    ) -> anyhow::Result<Sample> {
        let notes = self.corpus.notes_in(LIVE_TOPIC, PACED_RECORDS);
        let requests = contender.submissions(&self.corpus, &notes);
        let mut writer = contender.sessions(1).await?.remove(0);
        let deliveries = requests.len() * audience.len();
        let load = at_pace(pace, &requests, async |request| writer.submit(request).await, audience);
        self.meter.measure(contender.process().pid, deliveries, load).await
    }
}

/// Publishes `pace` of `records` a second. Gives the times from when each was due to its arrival
/// at each subscriber, so that a slow answer to the one before cannot hide a delay.
async fn at_pace(
    pace: u32,
    records: &[Bytes],
    mut publish: impl AsyncFnMut(&Bytes) -> anyhow::Result<()>,
    audience: &mut [Session<'_>],
) -> anyhow::Result<Vec<Duration>> {
    let sent = RefCell::new(Vec::new());
    let publishing = async {
        let mut turns = tokio::time::interval(Duration::from_secs(1) / pace);
        for record in records {
            let due = turns.tick().await;
            sent.borrow_mut().push(due.into_std());
            publish(record).await?;
        }
        Ok(())
    };
    let receiving = arrivals(audience, records.len(), |number| sent.borrow()[number]);
    Ok(try_join(publishing, receiving).await?.1)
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
