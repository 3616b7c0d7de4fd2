//! Records on their way to other relays.

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::StoreError;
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
    /// The attempts so far.
    pub attempts: u32,
}

/// The outbox in figures.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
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
