//! Evicting records. A sweep's cost follows what has grown or aged since the last one.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::forecast::{Doomed, Forecast};
use super::{Relay, Sweep};
use crate::plan::Write;
use crate::policy::{Bound, Cohort, Retention, RetentionRule, Tally};
use crate::ports::{Key, Listed, Shelf, StoreError, Which};
use crate::{Cause, Code, Refusal, Topic, TopicPattern, time};

const TOPICS_AT_ONCE: usize = 500;
/// When more topics than this have grown, all are looked at.
const MAX_GROWN: usize = 10_000;
/// Past this many times `max_bytes`, and this much more, what evicted records leave behind is
/// forgotten before its time. Records and their indexes stay well below it.
const DISK_FACTOR: u64 = 4;
const DISK_ALLOWANCE: u64 = 256 << 20;
/// What a withdrawn record leaves behind at most, if it has a topic to itself.
const WITHDRAWN_BYTES: u64 = 2 << 10;

/// What sweeps remember. None of it need survive a restart.
#[derive(Default)]
pub(super) struct Sweeper {
    /// The topics that may be over a bound. `None`: any.
    grown: Mutex<Option<HashSet<Topic>>>,
    progress: tokio::sync::Mutex<Progress>,
    is_overfull: AtomicBool,
    hurried: Notify,
}

#[derive(Default)]
struct Progress {
    rules: Vec<RetentionRule>,
    /// For each `max_age` of the rules, the key up to which no record is left to expire at it.
    aged: BTreeMap<Duration, Key>,
}

impl Progress {
    fn starting(retention: &Retention) -> Self {
        let rules = retention.rules.to_vec();
        Self { aged: rules.iter().filter_map(|rule| Some((rule.max_age?, 0))).collect(), rules }
    }
}

impl Sweeper {
    pub(super) fn note_growth<'a>(&self, topics: impl Iterator<Item = &'a Topic>) {
        let mut grown = self.grown.lock();
        if let Some(grown) = &mut *grown {
            grown.extend(topics.cloned());
        }
        grown.take_if(|grown| grown.len() > MAX_GROWN);
    }

    pub(super) fn hurry(&self) {
        self.hurried.notify_one();
    }

    /// Records that wait to be passed on are never evicted, so only a refusal can bound them.
    pub(super) fn check_room(&self) -> Result<(), Refusal> {
        if !self.is_overfull.load(Ordering::Relaxed) {
            return Ok(());
        }
        Err(Code::StorageFull
            .because("records that wait to be passed on take twice retention.max_bytes"))
    }
}

impl Relay {
    pub(super) async fn keep_sweeping(&self) {
        loop {
            self.sweep().await;
            let pause = self.policy.load().retention.sweep_interval;
            let _ = tokio::time::timeout(pause, self.sweeper.hurried.notified()).await;
        }
    }

    /// Applies retention once, in transactions short enough for ingest to go on between them.
    pub async fn sweep(&self) -> Sweep {
        let mut progress = self.sweeper.progress.lock().await;
        let (at, started, policy) = (self.now(), Instant::now(), self.policy());
        let mut pass = Pass::new(self, &policy.retention, at);
        // Taken, so that the next sweep starts afresh if this one stops short.
        let result = pass.run(std::mem::take(&mut *progress)).await.map(|made| *progress = made);
        self.health.report(Cause::SweepFailed, "The last retention sweep", &result);
        let Pass { evicted, .. } = pass;
        if !evicted.is_empty() {
            tracing::info!(records = evicted.records, bytes = evicted.bytes, "evicted");
        }
        let (seconds, error) = (started.elapsed().as_secs_f64(), result.err());
        let sweep = Sweep { at, seconds, evicted, error: error.map(|error| error.to_string()) };
        let mut activity = self.activity.lock();
        activity.sweeps += 1;
        activity.evicted += evicted;
        activity.last_sweep = Some(sweep.clone());
        sweep
    }

    /// What a sweep under `retention` would evict now. Nothing is changed.
    pub async fn forecast(&self, retention: &Retention) -> Result<Forecast, StoreError> {
        let mut pass = Pass { only_pretends: true, ..Pass::new(self, retention, self.now()) };
        pass.apply(&mut Progress::starting(retention), None).await?;
        pass.pretended.forecast(self.store()).await
    }
}

struct Pass<'a> {
    relay: &'a Relay,
    retention: &'a Retention,
    now: Timestamp,
    evicted: Tally,
    only_pretends: bool,
    /// What the store still has, and this pass takes for gone.
    pretended: Doomed,
}

impl<'a> Pass<'a> {
    fn new(relay: &'a Relay, retention: &'a Retention, now: Timestamp) -> Self {
        let (evicted, pretended) = Default::default();
        Self { relay, retention, now, evicted, only_pretends: false, pretended }
    }

    async fn run(&mut self, mut progress: Progress) -> Result<Progress, StoreError> {
        let Relay { store, sweeper, .. } = self.relay;
        let mut grown = sweeper.grown.lock().replace(HashSet::new());
        if progress.rules != *self.retention.rules {
            (progress, grown) = (Progress::starting(self.retention), None);
        }
        let unsent = self.apply(&mut progress, grown).await?;
        let max_bytes = self.retention.max_bytes.map_or(u64::MAX, |size| size.0);
        sweeper.is_overfull.store(unsent.bytes > max_bytes, Ordering::Relaxed);
        while store.tidy(time::before(self.now, self.retention.tombstone_age)).await? {}
        let ceiling = max_bytes.saturating_mul(DISK_FACTOR).saturating_add(DISK_ALLOWANCE);
        let is_over = async || store.usage().await.map(|usage| usage.used_bytes > ceiling);
        while is_over().await? && store.tidy(self.now).await? {}
        // Last, since whoever kept a copy of such a record can then submit it again.
        if is_over().await?
            && let records @ 1.. = store.forget_withdrawn(ceiling / WITHDRAWN_BYTES).await?
        {
            tracing::warn!(
                records,
                "forgot the oldest withdrawals, to keep to retention.max_bytes"
            );
        }
        Ok(progress)
    }

    /// Evicts by every bound. Returns what the whole store's spared for being unsent.
    async fn apply(
        &mut self,
        progress: &mut Progress,
        grown: Option<HashSet<Topic>>,
    ) -> Result<Tally, StoreError> {
        for (age, through) in &mut progress.aged {
            *through = self.expire(*age, *through).await?;
        }
        match grown {
            Some(topics) => {
                for topic in &topics {
                    self.bound_topic(topic, None).await?;
                }
            }
            None => self.bound_all_topics().await?,
        }
        match self.retention.store_bound() {
            Some(bound) => self.enforce(&bound).await,
            None => Ok(Tally::default()),
        }
    }

    /// Evicts what has reached `age` past the key `after`, and returns where to go on next time.
    async fn expire(&mut self, age: Duration, mut after: Key) -> Result<Key, StoreError> {
        let (limit, all) = (time::before(self.now, age), Shelf::Cohort(&Cohort::Store, Which::All));
        let mut first_spared = None;
        loop {
            let listed = self.relay.store.list(all, after).await?;
            let (mut doomed, mut is_done) = (Vec::new(), listed.is_empty());
            for record in &listed {
                // A stamp from when the clock ran ahead says nothing of the records behind it.
                if (limit..=self.now).contains(&record.received_at) {
                    is_done = true;
                    break;
                }
                after = record.key;
                if !self.retention.expires(&record.topic, &record.kind, age) || !self.may_go(record)
                {
                    continue;
                }
                if record.is_unsent || record.received_at > self.now {
                    first_spared.get_or_insert(record.key);
                } else {
                    doomed.push(record);
                }
            }
            self.evict(&doomed).await?;
            if is_done {
                return Ok(first_spared.map_or(after, |key| key - 1));
            }
        }
    }

    async fn bound_all_topics(&mut self) -> Result<(), StoreError> {
        let limits = |rule: &RetentionRule| rule.max_count.is_some() || rule.max_bytes.is_some();
        let (all, mut after) = (TopicPattern::default(), None);
        while self.retention.rules.iter().any(limits) {
            let found = self.relay.store.topics(&all, Which::All, after.as_ref(), TOPICS_AT_ONCE);
            let mut found = found.await?;
            for summary in &found {
                let held = Tally { records: summary.count, bytes: summary.bytes };
                self.bound_topic(&summary.topic, Some(held)).await?;
            }
            let Some(last) = found.pop() else { break };
            after = Some(last.topic);
        }
        Ok(())
    }

    async fn bound_topic(&mut self, topic: &Topic, held: Option<Tally>) -> Result<(), StoreError> {
        for bound in self.retention.topic_bounds(topic) {
            let may_be_over = held.is_none_or(|held| !bound.excess(held).is_empty());
            if may_be_over && !self.enforce(&bound).await?.is_empty() && !self.only_pretends {
                self.relay.sweeper.note_growth([topic].into_iter());
            }
        }
        Ok(())
    }

    /// Evicts the excess over `bound`: flagged records first, and the oldest first among them and
    /// among the rest. Returns what it spared for being unsent.
    async fn enforce(&mut self, bound: &Bound) -> Result<Tally, StoreError> {
        let store = &self.relay.store;
        let held = store.tally(&bound.cohort).await?;
        let mut excess = bound.excess(held.saturating_sub(self.pretended.tally(&bound.cohort)));
        let mut unsent = Tally::default();
        for which in [Which::Flagged, Which::Shown] {
            let mut after = 0;
            while !excess.is_empty() {
                let listed = store.list(Shelf::Cohort(&bound.cohort, which), after).await?;
                let Some(last) = listed.last() else { break };
                after = last.place;
                let mut doomed = Vec::new();
                for record in listed.iter().filter(|record| self.may_go(record)) {
                    if excess.is_empty() {
                        break;
                    }
                    // An unsent record stays for now, but no newer one goes in its place.
                    excess = excess.saturating_sub(Tally::of_one(record.size));
                    if record.is_unsent {
                        unsent += Tally::of_one(record.size);
                    } else {
                        doomed.push(record);
                    }
                }
                self.evict(&doomed).await?;
            }
        }
        Ok(unsent)
    }

    async fn evict(&mut self, doomed: &[&Listed]) -> Result<(), StoreError> {
        if self.only_pretends {
            for record in doomed {
                self.pretended.add(record);
            }
        } else if !doomed.is_empty() {
            let store = &self.relay.store;
            let ids = store.ids(&doomed.iter().map(|one| one.key).collect::<Vec<_>>()).await?;
            store.write(Write::Evict(ids, self.now), None).await?;
            for record in doomed {
                self.evicted += Tally::of_one(record.size);
            }
        }
        Ok(())
    }

    fn may_go(&self, record: &Listed) -> bool {
        !self.retention.is_pinned(&record.topic, &record.kind) && !self.pretended.has(record.key)
    }
}
