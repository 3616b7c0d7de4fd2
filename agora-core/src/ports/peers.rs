//! How the relays stand that this one keeps in step with.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Cause, TopicPattern, Trouble};

/// The relay's peers, a mirror's upstream among them.
pub trait PeerList: Send + Sync {
    /// How each stands. It does not wait.
    fn reports(&self) -> Vec<PeerReport>;
}

/// Which way records go between a relay and its peer.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// Both ways.
    #[default]
    Both,
    /// Only from the peer.
    Pull,
    /// Only to the peer.
    Push,
}

/// How a peer stands, from best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PeerState {
    /// Every record that is to cross has, and new ones cross as they come.
    InStep,
    /// From the start, or from an outage, until a comparison has moved all that it can.
    CatchingUp,
    /// Records could not be moved.
    Differs,
    /// It does not answer, refuses this relay, or is not the relay that it should be.
    Unreachable,
}

/// One peer in the status.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PeerReport {
    /// Its address.
    pub url: String,
    /// Whether it is this mirror's upstream.
    pub upstream: bool,
    /// Which way records go.
    pub direction: Direction,
    /// Of which topics.
    pub topics: Vec<TopicPattern>,
    /// How it stands.
    pub state: PeerState,
    /// When the last comparison ended, whatever it found.
    pub compared_at: Option<Timestamp>,
    /// Why it differs, or is unreachable.
    pub reasons: Vec<String>,
    /// Records that came from it since the settings were read.
    pub pulled: u64,
    /// Records that went to it since then. A mirror's forwarding is counted in the outbox.
    pub pushed: u64,
    /// Records that stay on one side because they are flagged or protected.
    pub withheld: u64,
    /// Records that one side holds and the other has removed.
    pub gone: u64,
    /// Records that one side holds and the other refuses.
    pub refused: u64,
}

impl PeerReport {
    /// What it needs of the operator, if anything.
    pub fn trouble(&self) -> Option<Trouble> {
        let (cause, how) = match self.state {
            PeerState::InStep | PeerState::CatchingUp => return None,
            PeerState::Differs => (Cause::PeerDiffers, "differs from this relay"),
            PeerState::Unreachable => (Cause::PeerUnreachable, "cannot be kept in step"),
        };
        let who = if self.upstream { "upstream" } else { "peer" };
        Some(cause.because(format!("The {who} {} {how}: {}.", self.url, self.reasons.join("; "))))
    }
}
