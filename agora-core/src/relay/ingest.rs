//! Records on their way in.

use std::num::NonZero;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use tokio::sync::Semaphore;

use super::Relay;
use crate::admission::Gate;
use crate::plan::Write;
use crate::policy::{Policy, Protection};
use crate::ports::{Checkpoint, StoreError, Transport};
use crate::{
    Admitted, Author, Caller, Code, Origin, Outcome, Permission, Record, Refusal, Rights, Topic,
    VerifiedRecord,
};

/// Records of a batch that are verified while the ones before them are written. Smaller rounds
/// are slower, since each commit writes most of the same index pages again.
const ROUND: usize = 1024;
/// So few do not wait for a core.
const FEW: usize = 16;
/// What one turn on a core verifies. It is short, since a schema can make each record dear.
const TURN: usize = 32;

/// Batches take turns on the cores, so that one is written while the next is verified.
static FREE_CORES: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, NonZero::get)));

/// How a batch is taken.
#[derive(Debug, Clone, Copy, Default)]
pub struct Import {
    /// Brings back records that retention has evicted. Only the operator's wish counts.
    pub revives: bool,
    /// Gives the outcomes, and stores and counts nothing.
    pub is_dry_run: bool,
}

impl Relay {
    /// Admits and stores one record. `Ok` means that it is on disk.
    pub async fn ingest(&self, text: &[u8], origin: &Origin) -> Outcome {
        let admitted = self.admit(text, origin)?;
        self.commit(vec![admitted], None).await?.remove(0)
    }

    /// Admits records on all cores, and stores them in order. One outcome for each.
    pub async fn ingest_all(self: &Arc<Self>, texts: &[Bytes], origin: &Origin) -> Vec<Outcome> {
        self.import(texts, origin, Import::default()).await
    }

    /// As [`Relay::ingest_all`], in the manner of `how`.
    pub async fn import(
        self: &Arc<Self>,
        texts: &[Bytes],
        origin: &Origin,
        mut how: Import,
    ) -> Vec<Outcome> {
        how.revives &=
            matches!(origin, Origin::Submitted { caller, .. } if caller.rights == Rights::Operator);
        let admit = if how.is_dry_run { Self::admit_unnoted } else { Self::admit };
        let mut outcomes = Vec::with_capacity(texts.len());
        let mut ready = Vec::new();
        for round in texts.chunks(ROUND) {
            let (next, stored) =
                tokio::join!(self.on_all_cores(round, origin, admit), self.settle(ready, how));
            outcomes.extend(stored);
            ready = next;
        }
        outcomes.extend(self.settle(ready, how).await);
        outcomes
    }

    /// Reads and verifies a record, and applies policy. This takes CPU time only.
    pub fn admit(&self, text: &[u8], origin: &Origin) -> Result<Admitted, Refusal> {
        self.judge(text, origin, |refusal, topic, author| {
            self.note_rejection(refusal, origin.source(), topic, author);
        })
    }

    fn admit_unnoted(&self, text: &[u8], origin: &Origin) -> Result<Admitted, Refusal> {
        self.judge(text, origin, |_, _, _| {})
    }

    fn judge(
        &self,
        text: &[u8],
        origin: &Origin,
        reject: impl Fn(&Refusal, Option<&Topic>, Option<&Author>),
    ) -> Result<Admitted, Refusal> {
        let named = match origin {
            Origin::Submitted { topic, .. } => topic.as_ref(),
            Origin::Replica { topic, .. } => Some(topic),
            Origin::Pulled { .. } => None,
        };
        let record = VerifiedRecord::parse(text).inspect_err(|one| reject(one, named, None))?;
        let record = record.with_signer_named();
        let carriers = self.carriers(&record, origin).iter();
        let routes = carriers.map(|carrier| (carrier.destination(), carrier.intent())).collect();
        (self.check_token(&record, origin))
            .and_then(|()| self.gate(&self.policy.load()).admit(&record, origin, routes))
            .and_then(|admitted| self.check_mark(&record).map(|()| admitted))
            .and_then(|admitted| self.check_carriage(&record, origin).map(|()| admitted))
            .inspect_err(|one| reject(one, Some(record.topic()), Some(record.author())))
    }

    /// [`Relay::admit`] for each of `texts`, on all cores.
    pub async fn admit_all(
        self: &Arc<Self>,
        texts: &[Bytes],
        origin: &Origin,
    ) -> Vec<Result<Admitted, Refusal>> {
        self.on_all_cores(texts, origin, Self::admit).await
    }

    async fn on_all_cores(
        self: &Arc<Self>,
        texts: &[Bytes],
        origin: &Origin,
        admit: fn(&Self, &[u8], &Origin) -> Result<Admitted, Refusal>,
    ) -> Vec<Result<Admitted, Refusal>> {
        let admit_share = |share: &[Bytes], core| {
            let (relay, share, origin) = (self.clone(), share.to_vec(), origin.clone());
            tokio::task::spawn_blocking(move || {
                let _core = core;
                share.iter().map(|text| admit(&relay, text, &origin)).collect::<Vec<_>>()
            })
        };
        let mut tasks = Vec::new();
        for share in texts.chunks(TURN) {
            // A few records, such as a mirror's live ones, do not wait behind whole batches.
            let core = if texts.len() > FEW { FREE_CORES.acquire().await.ok() } else { None };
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

    /// Whether policy and the transports would take `record`, apart from its signature.
    pub fn would_admit(&self, record: &Record, origin: &Origin) -> Result<(), Refusal> {
        self.gate(&self.policy.load()).check(record, origin)?;
        self.check_carriage(record, origin)
    }

    /// Refuses if nothing that `caller` could submit to `topic` would be admitted.
    pub fn check_submission_to(&self, topic: &Topic, caller: Caller) -> Result<(), Refusal> {
        self.tokens.check_topic(caller.rights, Permission::Write, topic)?;
        self.identity.check_locality(topic, caller.is_local)?;
        self.policy.load().check_topic(topic)
    }

    /// Stores `records` and `checkpoint` in one transaction. One outcome for each record.
    pub async fn commit(
        &self,
        records: Vec<Admitted>,
        checkpoint: Option<Checkpoint>,
    ) -> Result<Vec<Outcome>, Refusal> {
        let sender = |one: &Admitted| (one.source, one.entry.topic.clone(), one.author.clone());
        let senders: Vec<_> = records.iter().map(sender).collect();
        let result =
            self.store.write(Write::Offer(records), checkpoint).await.map_err(Refusal::from);
        for (index, (source, topic, author)) in senders.iter().enumerate() {
            match result.as_ref().and_then(|outcomes| outcomes[index].as_ref()) {
                Ok(receipt) if receipt.is_new => self.activity.lock().stored += 1,
                Ok(_) => self.activity.lock().duplicates += 1,
                Err(refusal) => self.note_rejection(refusal, *source, Some(topic), Some(author)),
            }
        }
        result
    }

    /// Commits those that were admitted, and keeps the refusals in their places.
    async fn settle(&self, results: Vec<Result<Admitted, Refusal>>, how: Import) -> Vec<Outcome> {
        let mut records = Vec::with_capacity(results.len());
        let refusals: Vec<_> =
            results.into_iter().map(|result| result.map(|one| records.push(one)).err()).collect();
        let count = records.len();
        for record in &mut records {
            record.revives = how.revives;
        }
        let stored = match count {
            0 => Ok(Vec::new()),
            _ if how.is_dry_run => self.store.rehearse(records).await.map_err(Refusal::from),
            _ => self.commit(records, None).await,
        };
        let mut stored = stored.unwrap_or_else(|refusal| vec![Err(refusal); count]).into_iter();
        refusals.into_iter().filter_map(|early| early.map(Err).or_else(|| stored.next())).collect()
    }

    fn gate<'a>(&'a self, policy: &'a Policy) -> Gate<'a> {
        Gate { identity: &self.identity, policy, now: self.now() }
    }

    fn check_token(&self, record: &Record, origin: &Origin) -> Result<(), Refusal> {
        let Origin::Submitted { caller, .. } = origin else { return Ok(()) };
        self.tokens.check_topic(caller.rights, Permission::Write, record.topic())
    }

    /// An export that is posted as it is must not open what it marks as protected.
    fn check_mark(&self, record: &Record) -> Result<(), Refusal> {
        let is_known = || self.store.protections().of(record.topic()).has(Protection::REQUESTED);
        if !record.is_marked_protected || self.is_protected(record.topic()) || is_known() {
            return Ok(());
        }
        Err(Code::TopicAclDenied.because(
            "the record is marked relay/protected, but its topic is open here; \
             use `agora import` with the operator token, which protects it first",
        ))
    }

    /// The transports that `record` would leave by.
    fn carriers(&self, record: &Record, origin: &Origin) -> &[Arc<dyn Transport>] {
        let is_news =
            matches!(origin, Origin::Submitted { .. } | Origin::Pulled { is_news: true, .. });
        let is_ours = is_news && !self.transports.is_empty();
        if is_ours && self.lets_leave(record.topic()) { &self.transports } else { &[] }
    }

    fn check_carriage(&self, record: &Record, origin: &Origin) -> Result<(), Refusal> {
        self.carriers(record, origin).iter().try_for_each(|transport| {
            self.sweeper.check_room()?;
            transport.check(record)
        })
    }
}
