//! The relay: one policy, joined to the ports.

mod activity;
mod comparing;
mod feeds;
mod followers;
mod forecast;
mod forwarder;
mod ingest;
mod latest;
mod logs;
mod moderation;
mod pages;
mod publication;
mod reading;
mod retractions;
mod review;
mod signing;
mod stuck;
mod subscription;
mod sweep;
mod tail;
mod topic_list;
mod troubles;
mod walk;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arc_swap::ArcSwap;
use jiff::Timestamp;
use parking_lot::Mutex;

use self::activity::Rejections;
pub use self::activity::{Activity, Rejection, Sweep};
pub use self::comparing::{Lookup, RawRecord};
pub use self::feeds::Delivery;
use self::feeds::Feeds;
pub use self::forecast::{Forecast, TopicForecast};
pub use self::forwarder::Forwarder;
use self::forwarder::Lanes;
pub use self::ingest::Import;
use self::logs::Logs;
pub use self::logs::{CosignError, ServedTile, WitnessState, WitnessStatus};
pub use self::moderation::{Batch, Target};
pub use self::pages::{Count, Page};
pub use self::reading::{Flag, Served};
pub use self::retractions::Retraction;
use self::retractions::Retractions;
pub use self::subscription::{News, Resume, Subscription};
use self::sweep::Sweeper;
pub use self::topic_list::TopicList;
use crate::key_proof::KeyProofs;
use crate::plan::Planner;
use crate::policy::Policy;
use crate::ports::{Clock, Commit, Destination, Store, StoreError, TopicUse, Transport};
use crate::{
    Claimant, Health, Identity, KeyProof, NamedTokens, ProvenRequest, PublicKey, Refusal, Removal,
    Turns, Turnstile,
};

/// Enough to keep the store's readers busy.
const SELECTIONS_AT_ONCE: usize = 8;

/// What a [`Relay`] is made of.
pub struct RelayParts {
    /// What it is.
    pub identity: Identity,
    /// Its first policy.
    pub policy: Policy,
    /// Its store, which no other relay may use.
    pub store: Arc<dyn Store>,
    /// Its clock.
    pub clock: Arc<dyn Clock>,
    /// Its ways to other relays, each with a destination of its own.
    pub transports: Vec<Arc<dyn Transport>>,
}

/// Admits, stores, serves and streams records. Run [`Relay::keep_up`] beside it.
pub struct Relay {
    identity: Identity,
    policy: ArcSwap<Policy>,
    /// Held while the policy changes, or flags are brought into line with it. True once the
    /// store knows of every topic that the policy protects.
    reviewing: tokio::sync::Mutex<bool>,
    /// Grows whenever a topic may have become protected.
    access_changes: AtomicU64,
    store: Arc<dyn Store>,
    clock: Arc<dyn Clock>,
    transports: Vec<Arc<dyn Transport>>,
    lanes: HashMap<Destination, Lanes>,
    sweeper: Sweeper,
    health: Health,
    rejections: Mutex<Rejections>,
    feeds: Feeds,
    turnstile: Turnstile,
    logs: Logs,
    retractions: Retractions,
    key_proofs: KeyProofs,
    tokens: NamedTokens,
    activity: Mutex<Activity>,
}

impl Relay {
    /// Joins the parts.
    pub async fn start(parts: RelayParts) -> Result<Arc<Self>, StoreError> {
        let RelayParts { identity, policy, store, clock, transports } = parts;
        let policy = Arc::new(policy);
        store.adopt(Planner::new(policy.clone())).await?;
        let relay = Arc::new(Self {
            identity,
            policy: ArcSwap::new(policy),
            reviewing: tokio::sync::Mutex::default(),
            access_changes: AtomicU64::new(0),
            lanes: transports.iter().map(|one| (one.destination(), Lanes::default())).collect(),
            sweeper: Sweeper::default(),
            health: Health::default(),
            rejections: Mutex::default(),
            feeds: Feeds::default(),
            turnstile: Turnstile::new(Turns {
                each_client: store.readers() / 2,
                strangers: store.readers() - 1,
                others: SELECTIONS_AT_ONCE,
            }),
            logs: Logs::default(),
            retractions: Retractions::default(),
            key_proofs: KeyProofs::new(clock.now()),
            tokens: NamedTokens::default(),
            activity: Mutex::default(),
            store,
            clock,
            transports,
        });
        // The store tells of commits, since the caller who caused one may have gone away.
        let listener = Arc::downgrade(&relay);
        relay.store.on_commit(Box::new(move |commit| {
            if let Some(relay) = listener.upgrade() {
                relay.announce(commit);
            }
        }));
        // Before anything is served: a record must not be shown under the last run's policy.
        relay.review().await;
        Ok(relay)
    }

    /// Puts `policy` in force, for open streams and stored records too. Writes go on meanwhile.
    /// After an error, the old one holds.
    pub async fn set_policy(&self, policy: Policy) -> Result<(), StoreError> {
        {
            let (mut protects_all, policy) = (self.reviewing.lock().await, Arc::new(policy));
            self.store.adopt(Planner::new(policy.clone())).await?;
            self.policy.store(policy);
            *protects_all = false;
        }
        self.recheck_access();
        self.review().await;
        self.sweeper.hurry();
        Ok(())
    }

    /// Does what time brings, until the future is dropped.
    pub async fn keep_up(&self) {
        tokio::join!(
            self.health.supervise("The task that sweeps", || self.keep_sweeping()),
            self.health.supervise("The task that reviews records", || self.keep_reviewing()),
            self.health.supervise("The task that seals logs' tiles", || self.keep_sealing()),
        );
    }

    /// The policy in force.
    pub fn policy(&self) -> Arc<Policy> {
        self.policy.load_full()
    }

    /// The name in its stamps.
    pub fn id(&self) -> &str {
        &self.identity.relay_id
    }

    /// The key that signs its attestations.
    pub fn public_key(&self) -> PublicKey {
        self.identity.key.public()
    }

    /// Whether it takes `local/` topics.
    pub fn keeps_local_topics(&self) -> bool {
        self.identity.keeps_local_topics
    }

    /// Shares out the store's readers. Pass it before a page or a count; subscriptions do so by
    /// themselves.
    pub fn turnstile(&self) -> &Turnstile {
        &self.turnstile
    }

    /// The time by its clock.
    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// Its store, for figures and checkpoints. Reading records from it bypasses the read rules.
    pub fn store(&self) -> &dyn Store {
        &*self.store
    }

    /// Its ways to other relays.
    pub fn transports(&self) -> &[Arc<dyn Transport>] {
        &self.transports
    }

    /// Its named tokens.
    pub fn tokens(&self) -> &NamedTokens {
        &self.tokens
    }

    /// Where its tasks say how they are doing.
    pub fn health(&self) -> &Health {
        &self.health
    }

    /// Checks that `proof` shows the caller to hold the key `holder`, for this request to this
    /// relay, and uses the proof up.
    pub fn spend_proof(
        &self,
        proof: &KeyProof,
        holder: PublicKey,
        method: &str,
        resource: &str,
        body: &[u8],
        claimant: Claimant,
    ) -> Result<(), Refusal> {
        let request = ProvenRequest { relay: self.public_key(), method, resource, body };
        self.key_proofs.spend(proof, holder, request, claimant, self.now())
    }

    fn recheck_access(&self) {
        self.access_changes.fetch_add(1, Ordering::Release);
        self.feeds.forget_buffers();
    }

    fn announce(&self, commit: &Commit<'_>) {
        let changes = commit.changes;
        if !changes.protected.is_empty() {
            self.recheck_access();
        }
        self.feeds.tell(commit);
        self.logs.note_commit(changes);
        self.retractions.tell(changes);
        let withdrawn = changes.tombstones.iter().filter(|one| one.reason == Removal::Superseded);
        self.activity.lock().withdrawn += withdrawn.count() as u64;
        if !self.policy.load().retention.rules.is_empty() {
            let grown = changes.counts.iter().filter(|(_, counts)| counts.bytes > 0);
            self.sweeper.note_growth(grown.map(|((topic, _), _)| topic));
        }
        for transport in &self.transports {
            let destination = transport.destination();
            let queued = changes.queued.iter().filter(|row| row.destination == destination);
            let queued = queued.map(|row| &row.topic);
            queued.clone().for_each(|topic| transport.notice(topic, TopicUse::Written));
            let released = changes.may_leave.iter().filter(|(.., may)| *may);
            self.lanes[&destination].note_news(queued.chain(released.map(|(_, topic, _)| topic)));
        }
    }
}
