//! Records on their way to other relays.

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Key, StoreError};
use crate::{RecordId, Topic};

/// The destination of the homeserver and of a mirror's upstream alike, so that what waits for
/// the one goes to the other if the relay is switched over.
pub const UPSTREAM: &str = "upstream";

/// The outbox. A row enters it in its record's own transaction, and leaves with the record.
/// Every change is on disk when its call returns.
#[async_trait]
pub trait Outbox: Send + Sync {
    /// How the publication of a record stands, where it has got least far.
    async fn publication(&self, id: RecordId) -> Result<Publication, StoreError>;

    /// How those of `keys` stand that have a row for `destination`.
    async fn publications(
        &self,
        destination: &str,
        keys: &[Key],
    ) -> Result<Vec<(Key, Publication)>, StoreError>;

    /// Makes those of `keys` pending under `intent` that are shown, and have no row or were
    /// forwarded.
    async fn enqueue(
        &self,
        destination: &str,
        keys: &[Key],
        intent: &str,
    ) -> Result<(), StoreError>;

    /// Topics past `after` that have records in `state` for `destination`, in a fixed order.
    async fn waiting_topics(
        &self,
        destination: &str,
        state: PublicationState,
        after: Option<&Topic>,
        limit: usize,
    ) -> Result<Vec<Topic>, StoreError>;

    /// The oldest `limit` pending records of each of `topics`. No further record of a topic is
    /// given once those before it take 1 MiB.
    async fn pending(
        &self,
        destination: &str,
        topics: &[Topic],
        limit: usize,
    ) -> Result<Vec<Outgoing>, StoreError>;

    /// Notes what became of these records. One that was withheld meanwhile stays so, unless it
    /// has arrived.
    async fn settle(
        &self,
        destination: &str,
        results: Vec<(Key, Publication)>,
    ) -> Result<(), StoreError>;

    /// Makes every record of `topic` that is in the state `from` stand as `to`.
    /// [`PublicationState::NotRequested`] takes them out of the outbox.
    async fn restate(
        &self,
        destination: &str,
        topic: &Topic,
        from: PublicationState,
        to: Publication,
    ) -> Result<(), StoreError>;

    /// Makes a record pending again wherever it is blocked.
    async fn requeue(&self, id: RecordId) -> Result<(), StoreError>;

    /// How many records are in each state. The cost does not grow with them.
    async fn backlog(&self) -> Result<Backlog, StoreError>;

    /// How many records of `topic` are pending, and how many blocked.
    async fn unsent(&self, destination: &str, topic: &Topic) -> Result<(u64, u64), StoreError>;

    /// Records past `after` that are blocked or refused for good, oldest first.
    async fn stuck(&self, after: Key, limit: usize) -> Result<Vec<Stuck>, StoreError>;
}

/// A record that will not be sent as things stand.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Stuck {
    /// Its key, for paging.
    pub position: Key,
    /// Its id.
    #[serde(rename = "record/id")]
    pub id: RecordId,
    /// Its topic.
    #[serde(rename = "topic/key")]
    pub topic: Topic,
    /// What stopped it.
    #[serde(flatten)]
    pub publication: Publication,
}

/// Whether a record has been passed on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PublicationState {
    /// It came from another relay, its topic stays here, or this relay passes nothing on.
    #[default]
    NotRequested,
    /// It will be sent, however long that takes.
    Pending,
    /// It is hidden or revoked, and is pending again once it is not. Callers are told
    /// `not-requested`.
    Withheld,
    /// It waits for the operator to ask for a retry.
    Blocked,
    /// The other side has it.
    Forwarded,
    /// No retry can succeed.
    RejectedPermanent,
}

/// How the publication of one record stands.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Publication {
    /// Its state.
    pub state: PublicationState,
    /// Why it is not forwarded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The reason in words, where that is a code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The attempts that count against a limit.
    #[serde(default)]
    pub attempts: u32,
}

impl From<PublicationState> for Publication {
    fn from(state: PublicationState) -> Self {
        Self { state, ..Self::default() }
    }
}

/// A pending record.
#[derive(Debug, Clone)]
pub struct Outgoing {
    /// Its key.
    pub key: Key,
    /// Its id.
    pub id: RecordId,
    /// Its topic.
    pub topic: Topic,
    /// Its canonical form, without stamps.
    pub author_bytes: Bytes,
    /// The transport's [intent](super::Transport::intent) when it was queued.
    pub intent: String,
    /// The attempts so far.
    pub attempts: u32,
}

/// The outbox in figures.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Backlog {
    /// Records that wait to be sent.
    pub pending: u64,
    /// Records that wait for the operator.
    pub blocked: u64,
    /// Stored records that were sent.
    pub forwarded: u64,
    /// Stored records that cannot be sent.
    pub rejected_permanent: u64,
    /// When the longest-waiting pending record was received.
    pub oldest_pending_at: Option<Timestamp>,
}
