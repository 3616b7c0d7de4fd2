//! What a relay has done since it started.

use std::collections::{BTreeMap, VecDeque};
use std::net::IpAddr;

use jiff::Timestamp;
use serde::Serialize;

use super::Relay;
use crate::policy::Tally;
use crate::{Author, Code, Refusal, Source, Topic};

const MAX_REJECTIONS: usize = 1000;
const MAX_MESSAGE_CHARACTERS: usize = 300;

/// Counters since the start.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Activity {
    /// New records stored, from any source.
    pub stored: u64,
    /// Records offered that were there already.
    pub duplicates: u64,
    /// Records that were erased because their authors took them back.
    pub withdrawn: u64,
    /// Records refused, by cause.
    pub refused: BTreeMap<Code, u64>,
    /// Open subscriptions.
    pub subscribers: u64,
    /// Checkpoints of its own logs that the relay has signed.
    pub checkpoints_signed: u64,
    /// Those of other relays' logs that it has cosigned.
    pub checkpoints_cosigned: u64,
    /// Sweeps finished or failed.
    pub sweeps: u64,
    /// What they evicted.
    pub evicted: Tally,
    /// The latest of them.
    pub last_sweep: Option<Sweep>,
}

/// One pass of retention.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Sweep {
    /// When it began.
    pub at: Timestamp,
    /// How long it took.
    pub seconds: f64,
    /// What it evicted.
    pub evicted: Tally,
    /// Why it stopped short.
    pub error: Option<String>,
}

/// A record that was refused, or a request with records that was.
#[derive(Debug, Clone, Serialize)]
pub struct Rejection {
    at: Timestamp,
    reason: Code,
    message: String,
    source: &'static str,
    address: Option<IpAddr>,
    #[serde(rename = "topic/key")]
    topic: Option<Topic>,
    /// Only once the signature has proved it.
    author: Option<Author>,
}

/// The latest rejections, newest first.
pub(super) type Rejections = VecDeque<Rejection>;

impl Relay {
    /// The counters as they stand.
    pub fn activity(&self) -> Activity {
        self.activity.lock().clone()
    }

    /// The latest `limit` rejections since the start, newest first.
    pub fn rejections(&self, limit: usize) -> Vec<Rejection> {
        self.rejections.lock().iter().take(limit).cloned().collect()
    }

    /// Counts a refusal, and keeps it for the operator to see.
    pub fn note_rejection(
        &self,
        refusal: &Refusal,
        source: Source,
        topic: Option<&Topic>,
        author: Option<&Author>,
    ) {
        *self.activity.lock().refused.entry(refusal.code()).or_default() += 1;
        let (source, address) = match source {
            Source::Client(address) => ("http", address),
            Source::Transport(name) => (name, None),
        };
        let rejection = Rejection {
            at: self.now(),
            reason: refusal.code(),
            message: format!("{:.MAX_MESSAGE_CHARACTERS$}", refusal.message()),
            source,
            address,
            topic: topic.cloned(),
            author: author.cloned(),
        };
        let mut latest = self.rejections.lock();
        latest.truncate(MAX_REJECTIONS - 1);
        latest.push_front(rejection);
    }
}
