//! The name of a topic's log.

use std::fmt;
use std::str::FromStr;

use super::text::Malformed;
use crate::{Digest, PublicKey, Topic};

/// Tells a topic's log from those that the topic had before.
pub type Epoch = [u8; 16];

/// `agora/<relay key>/<topic hash>/<epoch>`, the first line of a log's checkpoints.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Origin {
    /// The key of the relay that keeps the log.
    pub relay: PublicKey,
    /// The SHA-256 of the topic's key.
    pub topic: Digest,
    /// Which of the topic's logs it is.
    pub epoch: Epoch,
}

impl Origin {
    /// Of a log of `topic`.
    pub fn new(relay: PublicKey, topic: &Topic, epoch: Epoch) -> Self {
        Self { relay, topic: Digest::of(topic.as_str()), epoch }
    }

    /// Where the log is served, under `/v1/agora`.
    pub fn path(&self) -> String {
        format!("logs/{}/{}", hex::encode(self.topic.0), hex::encode(self.epoch))
    }

    /// The origin whose [path](Origin::path) at `relay` has these two segments.
    pub fn at(relay: PublicKey, topic_hash: &str, epoch: &str) -> Option<Self> {
        Some(Self { relay, topic: Digest(lower_hex(topic_hash)?), epoch: lower_hex(epoch)? })
    }

    /// The key that `origin` is under, whatever follows it.
    pub(crate) fn relay_of(origin: &str) -> Option<PublicKey> {
        origin.strip_prefix("agora/")?.split_once('/')?.0.parse().ok()
    }
}

fn lower_hex<const N: usize>(text: &str) -> Option<[u8; N]> {
    hex::decode(text).ok().filter(|bytes| hex::encode(bytes) == text)?.try_into().ok()
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (topic, epoch) = (hex::encode(self.topic.0), hex::encode(self.epoch));
        write!(formatter, "agora/{}/{topic}/{epoch}", self.relay)
    }
}

impl FromStr for Origin {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let read = || match text.splitn(4, '/').collect::<Vec<_>>()[..] {
            ["agora", relay, topic, epoch] => Self::at(relay.parse().ok()?, topic, epoch),
            _ => None,
        };
        read().ok_or(Malformed("it is no origin of a topic's log"))
    }
}
