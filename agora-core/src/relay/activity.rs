//! What a relay has done since it started.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::Relay;
use crate::ports::Tally;
use crate::{Code, Outcome};

/// Counters since the start.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Activity {
    /// New records stored, from any source.
    pub stored: u64,
    /// Records offered that were there already.
    pub duplicates: u64,
    /// Records refused, by cause.
    pub refused: BTreeMap<Code, u64>,
    /// Open subscriptions.
    pub subscribers: u64,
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

impl Activity {
    pub(super) fn count_refusal(&mut self, code: Code) {
        *self.refused.entry(code).or_default() += 1;
    }

    pub(super) fn count(&mut self, outcome: &Outcome) {
        match outcome {
            Ok(receipt) if receipt.is_new => self.stored += 1,
            Ok(_) => self.duplicates += 1,
            Err(refusal) => self.count_refusal(refusal.code()),
        }
    }
}

impl Relay {
    /// The counters as they stand.
    pub fn activity(&self) -> Activity {
        self.activity.lock().clone()
    }
}
