//! Records on their way in.

use std::num::NonZero;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use tokio::sync::Semaphore;

use super::Relay;
use crate::admission::Gate;
use crate::policy::Policy;
use crate::ports::{Checkpoint, StoreError, Transport};
use crate::{Admitted, Origin, Outcome, Record, Refusal, VerifiedRecord};

/// Records of a batch that are verified while the ones before them are written. Smaller rounds
/// are slower, since each commit writes most of the same index pages again.
const ROUND: usize = 1024;
/// Fewer are not worth a thread of their own.
const LEAST_SHARE: usize = 16;

static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));
/// Batches take turns on the cores, so that one is written while the next is verified.
static FREE_CORES: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(*CORES));

impl Relay {
    /// Admits and stores one record. `Ok` means that it is on disk.
    pub async fn ingest(&self, text: &[u8], origin: &Origin) -> Outcome {
        let admitted = self.admit(text, origin)?;
        self.commit(vec![admitted], None).await?.remove(0)
    }

    /// Admits records on all cores, and stores them in order. One outcome for each.
    pub async fn ingest_all(self: &Arc<Self>, texts: &[Bytes], origin: &Origin) -> Vec<Outcome> {
        let mut outcomes = Vec::with_capacity(texts.len());
        let mut ready = Vec::new();
        for round in texts.chunks(ROUND) {
            let (next, stored) = tokio::join!(self.admit_all(round, origin), self.settle(ready));
            outcomes.extend(stored);
            ready = next;
        }
        outcomes.extend(self.settle(ready).await);
        outcomes
    }

    /// Reads and verifies a record, and applies policy. This takes CPU time only.
    pub fn admit(&self, text: &[u8], origin: &Origin) -> Result<Admitted, Refusal> {
        let admit = || {
            let record = VerifiedRecord::parse(text)?;
            let carrier = self.carrier_for(&record, origin);
            let admitted = self.gate(&self.policy.load()).admit(
                &record,
                origin,
                carrier.map(Transport::intent),
            )?;
            carrier.map_or(Ok(()), |transport| transport.check(&record))?;
            Ok(admitted)
        };
        admit().inspect_err(|refusal: &Refusal| self.activity.lock().count_refusal(refusal.code()))
    }

    /// [`Relay::admit`] for each of `texts`, on all cores.
    pub async fn admit_all(
        self: &Arc<Self>,
        texts: &[Bytes],
        origin: &Origin,
    ) -> Vec<Result<Admitted, Refusal>> {
        let admit_share = |share: &[Bytes], core| {
            let (relay, share, origin) = (self.clone(), share.to_vec(), origin.clone());
            tokio::task::spawn_blocking(move || {
                let _core = core;
                share.iter().map(|text| relay.admit(text, &origin)).collect::<Vec<_>>()
            })
        };
        let mut tasks = Vec::new();
        for share in texts.chunks(texts.len().div_ceil(*CORES).max(LEAST_SHARE)) {
            // A few records, such as a mirror's live ones, do not wait behind whole batches.
            let core =
                if texts.len() > LEAST_SHARE { FREE_CORES.acquire().await.ok() } else { None };
            tasks.push((share.len(), admit_share(share, core)));
        }
        let mut results = Vec::with_capacity(texts.len());
        for (count, task) in tasks {
            // A task is lost only when the runtime shuts down.
            let lost = || (0..count).map(|_| Err(StoreError::Closed.into())).collect();
            results.extend(task.await.unwrap_or_else(|_| lost()));
        }
        results
    }

    /// Whether policy and the transport would take `record`, apart from its signature.
    pub fn would_admit(&self, record: &Record, origin: &Origin) -> Result<(), Refusal> {
        self.gate(&self.policy.load()).check(record, origin)?;
        self.carrier_for(record, origin).map_or(Ok(()), |transport| transport.check(record))
    }

    /// Stores `records` and `checkpoint` in one transaction. One outcome for each record.
    pub async fn commit(
        &self,
        records: Vec<Admitted>,
        checkpoint: Option<Checkpoint>,
    ) -> Result<Vec<Outcome>, Refusal> {
        let count = records.len();
        let result = self.store.append(records, checkpoint).await.map_err(Refusal::from);
        let mut activity = self.activity.lock();
        match &result {
            Ok(outcomes) => outcomes.iter().for_each(|outcome| activity.count(outcome)),
            Err(refusal) => (0..count).for_each(|_| activity.count_refusal(refusal.code())),
        }
        result
    }

    /// Commits those that were admitted, and keeps the refusals in their places.
    async fn settle(&self, results: Vec<Result<Admitted, Refusal>>) -> Vec<Outcome> {
        let mut records = Vec::with_capacity(results.len());
        let refusals: Vec<_> =
            results.into_iter().map(|result| result.map(|one| records.push(one)).err()).collect();
        let count = records.len();
        let stored = if count == 0 { Ok(Vec::new()) } else { self.commit(records, None).await };
        let mut stored = stored.unwrap_or_else(|refusal| vec![Err(refusal); count]).into_iter();
        refusals.into_iter().filter_map(|early| early.map(Err).or_else(|| stored.next())).collect()
    }

    fn gate<'a>(&'a self, policy: &'a Policy) -> Gate<'a> {
        Gate { identity: &self.identity, policy, now: self.now() }
    }

    fn carrier_for(&self, record: &Record, origin: &Origin) -> Option<&dyn Transport> {
        let travels = matches!(origin, Origin::Submitted { .. }) && !record.topic().is_local();
        self.transport().filter(|_| travels)
    }
}
