//! Records on their way to other relays.

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Position, StoreError};
use crate::{RecordId, Topic};

/// The outbox. A row enters it in its record's own transaction, and leaves with the record.
/// Every change is on disk when its call returns.
#[async_trait]
pub trait Outbox: Send + Sync {
    /// How the publication of a record stands.
    async fn publication(&self, id: RecordId) -> Result<Publication, StoreError>;

    /// The oldest pending records of one topic, or of all.
    async fn pending(
        &self,
        topic: Option<&Topic>,
        limit: usize,
    ) -> Result<Vec<Outgoing>, StoreError>;

    /// Notes what became of these records.
    async fn settle(&self, results: Vec<(RecordId, Publication)>) -> Result<(), StoreError>;

    /// Makes a blocked record pending again, with no attempts. False if it was not blocked.
    async fn requeue(&self, id: RecordId) -> Result<bool, StoreError>;

    /// How many records are in each state. The cost does not grow with them.
    async fn backlog(&self) -> Result<Backlog, StoreError>;

    /// How many records of `topic` are pending, and how many blocked.
    async fn unsent(&self, topic: &Topic) -> Result<(u64, u64), StoreError>;

    /// Records past `after` that are blocked or refused for good, oldest first.
    async fn stuck(&self, after: Position, limit: usize) -> Result<Vec<Stuck>, StoreError>;

    /// Topics that may have pending records, the one that is due first at the front.
    async fn lanes(&self, limit: usize) -> Result<Vec<Lane>, StoreError>;

    /// Notes when a topic is next due, or drops its lane if nothing is pending in it.
    async fn reschedule(&self, lane: Lane) -> Result<(), StoreError>;

    /// Notes `blocked` for every pending record of `topic`.
    async fn block_topic(&self, topic: &Topic, blocked: Publication) -> Result<(), StoreError>;

    /// [`Outbox::requeue`] for every record of `topic`, whose lane is then due.
    async fn requeue_topic(&self, topic: &Topic) -> Result<(), StoreError>;
}

/// A topic's place in the queue, for a transport that serves topics in turns.
#[derive(Debug, Clone)]
pub struct Lane {
    /// The topic.
    pub topic: Topic,
    /// When its next turn may begin.
    pub due_at: Timestamp,
    /// Turns in a row that ended in a failure.
    pub failures: u32,
}

/// A record that will not be sent as things stand.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Stuck {
    /// Its position, for paging.
    pub position: Position,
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
    /// It came from another relay, or this relay passes nothing on.
    #[default]
    NotRequested,
    /// It will be sent, however long that takes.
    Pending,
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

/// A pending record.
#[derive(Debug, Clone)]
pub struct Outgoing {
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
