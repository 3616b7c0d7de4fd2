//! The relay: one policy, joined to the ports.

mod activity;
mod feeds;
mod ingest;
mod moderation;
mod pages;
mod publication;
mod reading;
mod signing;
mod subscription;
mod sweep;
mod topic_list;

use std::sync::Arc;

use arc_swap::ArcSwap;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;

pub use self::activity::{Activity, Sweep};
pub use self::feeds::Delivery;
use self::feeds::Feeds;
pub use self::pages::Page;
pub use self::reading::{Flag, Served};
pub use self::subscription::{Resume, Subscription};
pub use self::topic_list::TopicList;
use crate::key_proof::KeyProofs;
use crate::policy::Policy;
use crate::ports::{Clock, Commit, Standing, Store, StoreError, TopicUse, Transport};
use crate::{
    Author, Claimant, Code, KeyProof, ProvenRequest, PublicKey, Refusal, SecretKey, Topic,
};

/// What a relay is for as long as it runs.
#[derive(Debug)]
pub struct Identity {
    /// The name in its stamps.
    pub relay_id: String,
    /// The key that signs its attestations.
    pub key: SecretKey,
    /// Whether it takes `local/` topics: true for a `local-sqlite` relay on loopback.
    pub keeps_local_topics: bool,
}

impl Identity {
    pub(crate) fn check_locality(&self, topic: &Topic, local_caller: bool) -> Result<(), Refusal> {
        if topic.is_local() && !(self.keeps_local_topics && local_caller) {
            return Err(Code::LocalNamespace.because(
                "a topic/key under local/ needs a local-sqlite relay on loopback, \
                 reached without a proxy",
            ));
        }
        Ok(())
    }
}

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
    /// Its way to other relays, if it has one.
    pub transport: Option<Arc<dyn Transport>>,
}

/// Admits, stores, serves and streams records. Run [`Relay::keep_up`] beside it.
pub struct Relay {
    identity: Identity,
    policy: ArcSwap<Policy>,
    policy_changed: Notify,
    store: Arc<dyn Store>,
    clock: Arc<dyn Clock>,
    transport: Option<Arc<dyn Transport>>,
    feeds: Feeds,
    key_proofs: KeyProofs,
    activity: Mutex<Activity>,
}

impl Relay {
    /// Joins the parts.
    pub async fn start(parts: RelayParts) -> Result<Arc<Self>, StoreError> {
        let RelayParts { identity, policy, store, clock, transport } = parts;
        store.adopt(standing(&policy)).await?;
        let relay = Arc::new(Self {
            identity,
            policy: ArcSwap::from_pointee(policy),
            policy_changed: Notify::new(),
            feeds: Feeds::default(),
            key_proofs: KeyProofs::new(clock.now()),
            activity: Mutex::default(),
            store,
            clock,
            transport,
        });
        // The store tells of commits, since the caller who caused one may have gone away.
        let listener = Arc::downgrade(&relay);
        relay.store.on_commit(Box::new(move |commit| {
            if let Some(relay) = listener.upgrade() {
                relay.announce(commit);
            }
        }));
        Ok(relay)
    }

    /// Puts `policy` in force, for open streams too. After an error, the old one holds.
    pub async fn set_policy(&self, policy: Policy) -> Result<(), StoreError> {
        self.store.adopt(standing(&policy)).await?;
        self.policy.store(Arc::new(policy));
        self.feeds.forget_buffers();
        self.policy_changed.notify_one();
        Ok(())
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

    /// The time by its clock.
    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// Its store, for figures and checkpoints. Reading records from it bypasses the read rules.
    pub fn store(&self) -> &dyn Store {
        &*self.store
    }

    /// Its way to other relays.
    pub fn transport(&self) -> Option<&dyn Transport> {
        self.transport.as_deref()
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

    fn announce(&self, commit: &Commit) {
        self.feeds.wake(&commit.topics);
        if let Some(transport) = self.transport.as_ref().filter(|_| !commit.queued.is_empty()) {
            commit.queued.iter().for_each(|topic| transport.notice(topic, TopicUse::Written));
            transport.wake(&commit.queued);
        }
    }
}

fn standing(policy: &Policy) -> Standing {
    Standing {
        moderators: policy.trusted_moderators.iter().map(Author::fingerprint).collect(),
        revoked: policy.revoked.fingerprints(),
        pins: policy.retention.pins().map(|(topic, kind)| (topic.clone(), kind.clone())).collect(),
    }
}
