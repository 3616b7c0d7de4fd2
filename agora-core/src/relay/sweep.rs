//! The work that time brings: evicting records, and releasing those that have become due.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::{Relay, Sweep};
use crate::policy::{Bound, Retention};
use crate::ports::{Candidate, Position, StoreError, Tally};
use crate::time;

const RELEASE_INTERVAL: Duration = Duration::from_secs(1);
const TOPICS_AT_ONCE: usize = 500;

impl Relay {
    /// Sweeps and releases until the future is dropped.
    pub async fn keep_up(&self) {
        let sweeping = async {
            loop {
                self.sweep().await;
                let pause = self.policy.load().retention.sweep_interval;
                let _ = tokio::time::timeout(pause, self.policy_changed.notified()).await;
            }
        };
        let releasing = async {
            loop {
                // The store reports its own faults, and the next turn tries again.
                let _ = self.release_due().await;
                tokio::time::sleep(RELEASE_INTERVAL).await;
            }
        };
        tokio::join!(sweeping, releasing);
    }

    /// Shows the premature records whose time has come, at new positions.
    pub async fn release_due(&self) -> Result<(), StoreError> {
        let due = time::after(self.now(), self.policy.load().clock_skew);
        while self.store.release(due).await? {}
        Ok(())
    }

    /// Applies retention once, in transactions short enough for ingest to go on between them.
    pub async fn sweep(&self) -> Sweep {
        let (at, started, policy) = (self.now(), Instant::now(), self.policy());
        let mut evicted = Tally::default();
        let error = self.apply(&policy.retention, at, &mut evicted).await.err();
        if let Some(error) = &error {
            tracing::error!(%error, "a retention sweep stopped short");
        } else if !evicted.is_empty() {
            tracing::info!(records = evicted.records, bytes = evicted.bytes, "evicted");
        }
        let seconds = started.elapsed().as_secs_f64();
        let sweep = Sweep { at, seconds, evicted, error: error.map(|error| error.to_string()) };
        let mut activity = self.activity.lock();
        activity.sweeps += 1;
        activity.evicted += evicted;
        activity.last_sweep = Some(sweep.clone());
        sweep
    }

    async fn apply(
        &self,
        retention: &Retention,
        now: Timestamp,
        evicted: &mut Tally,
    ) -> Result<(), StoreError> {
        let mut after = None;
        while !retention.rules.is_empty() {
            let mut topics = self.store.topics(after.as_ref(), TOPICS_AT_ONCE).await?;
            for summary in &topics {
                let held = Tally { records: summary.count, bytes: summary.bytes };
                for bound in retention.topic_bounds(&summary.topic) {
                    if bound.max_age.is_some() || !bound.excess(held).is_empty() {
                        self.enforce(&bound, now, evicted).await?;
                    }
                }
            }
            let Some(last) = topics.pop() else { break };
            after = Some(last.topic);
        }
        if let Some(bound) = retention.store_bound() {
            self.enforce(&bound, now, evicted).await?;
        }
        while self.store.tidy(time::before(now, retention.tombstone_age)).await? {}
        Ok(())
    }

    async fn enforce(
        &self,
        bound: &Bound,
        now: Timestamp,
        evicted: &mut Tally,
    ) -> Result<(), StoreError> {
        let mut plan = Plan::new(bound, self.store.tally(&bound.cohort).await?, now);
        let mut after = 0;
        while !plan.is_done {
            let candidates = self.store.oldest(&bound.cohort, after).await?;
            let Some(last) = candidates.last() else { break };
            after = last.position;
            let doomed = plan.choose(&candidates);
            if !doomed.is_empty() {
                *evicted += self.store.evict(doomed, now).await?;
            }
        }
        Ok(())
    }
}

/// Decides, from the oldest record on, which ones a bound evicts.
struct Plan {
    excess: Tally,
    received_before: Option<Timestamp>,
    now: Timestamp,
    is_done: bool,
}

impl Plan {
    fn new(bound: &Bound, held: Tally, now: Timestamp) -> Self {
        let excess = bound.excess(held);
        let received_before = bound.max_age.map(|age| time::before(now, age));
        Self {
            excess,
            received_before,
            now,
            is_done: excess.is_empty() && received_before.is_none(),
        }
    }

    fn choose(&mut self, candidates: &[Candidate]) -> Vec<Position> {
        let mut doomed = Vec::new();
        for candidate in candidates {
            let expired = self.received_before.is_some_and(|limit| candidate.received_at < limit);
            if !expired && self.excess.is_empty() {
                // A stamp from when the clock ran ahead says nothing of the records behind it.
                if self.received_before.is_some() && candidate.received_at > self.now {
                    continue;
                }
                self.is_done = true;
                break;
            }
            if !candidate.is_pinned {
                // An unsent record stays for now, but no newer one goes in its place.
                self.excess = self.excess.saturating_sub(Tally::of_one(candidate.size));
                doomed.extend((!candidate.is_unsent).then_some(candidate.position));
            }
        }
        doomed
    }
}
