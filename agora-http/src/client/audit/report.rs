//! What an audit finds, and what it leaves for the next.

use std::fmt;

use agora_core::Topic;
use agora_core::tlog::Checkpoint;
use serde::{Deserialize, Serialize};

/// What an audit comes to. A later one outweighs an earlier.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// All holds.
    Ok,
    /// An entry's record is unknown, altered or left out of pages, or a record has no entry.
    Incomplete,
    /// The tree does not extend an earlier one, or its tiles do not fit its root.
    Forked,
    /// The log cannot be tied to the last checkpoint.
    Reset,
    /// A signature or a cosignature is missing, wrong or another's.
    Untrusted,
}

impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// Where an audit that was `ok` ended.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Audited {
    /// The checkpoint that it checked.
    pub checkpoint: Checkpoint,
    /// Where the pages of later entries begin.
    pub cursor: String,
}

/// What became of the entries that an audit looked at.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct EntryCounts {
    /// Their records are on the default pages, and verify.
    pub served: u64,
    /// Their records verify, and are said to be flagged.
    pub flagged: u64,
    /// Their records are said to be evicted or erased.
    pub gone: u64,
    /// Their records are unknown, altered or left out of pages.
    pub missing: u64,
    /// Records on the pages that have no entry.
    pub unlogged: u64,
}

/// The result of auditing one topic.
#[derive(Debug, Clone, Serialize)]
pub struct AuditReport {
    /// The topic.
    pub topic: Topic,
    /// How many entries its log has had.
    pub size: u64,
    /// How many of them the relay says that it has pruned. Nobody can check those.
    pub pruned: u64,
    /// If witnesses were named, how many of them those have cosigned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cosigned: Option<u64>,
    /// In a word.
    pub verdict: Verdict,
    /// Zero, unless the log was sound enough for its records to be looked at.
    #[serde(flatten)]
    pub counts: EntryCounts,
    /// What is wrong, in words. It names twenty records at most.
    pub findings: Vec<String>,
    /// The size of the last audit's tree, if this one is shown to extend it.
    #[serde(skip)]
    pub extends: Option<u64>,
    /// For the next audit: there if the verdict is `ok` and the topic has a log.
    #[serde(skip)]
    pub audited: Option<Audited>,
    /// After `forked`, the signed checkpoints that show it.
    #[serde(skip)]
    pub evidence: Vec<Checkpoint>,
}

impl AuditReport {
    pub(super) fn new(topic: &Topic) -> Self {
        Self {
            topic: topic.clone(),
            size: 0,
            pruned: 0,
            cosigned: None,
            verdict: Verdict::Ok,
            counts: EntryCounts::default(),
            findings: Vec::new(),
            extends: None,
            audited: None,
            evidence: Vec::new(),
        }
    }

    pub(super) fn find(&mut self, verdict: Verdict, finding: impl fmt::Display) {
        self.verdict = self.verdict.max(verdict);
        self.findings.push(finding.to_string());
    }
}
