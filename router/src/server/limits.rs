//! The capacities that an operator chooses.

use std::num::NonZeroUsize;

use crate::SignedMessage;
use crate::wire::batch_len;

const LARGEST_SINGLE_BATCH: usize = batch_len(u128::MAX, 1, SignedMessage::MAX_LEN);

/// How much a Router keeps and does at once. No room is reserved before it is needed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RouterLimits {
    /// Messages in the ring.
    pub retained_messages: NonZeroUsize,
    /// Bytes of message text in the ring.
    pub retained_bytes: NonZeroUsize,
    /// Messages in one batch.
    pub batch_messages: NonZeroUsize,
    /// Bytes in one batch's whole response body.
    pub batch_bytes: NonZeroUsize,
    /// Requests in progress, held polls included.
    pub requests: NonZeroUsize,
    /// Polls that wait for a message.
    pub held_polls: NonZeroUsize,
    /// Nonces whose signatures have not expired.
    pub live_nonces: NonZeroUsize,
    /// Cards in the cache.
    pub cached_cards: NonZeroUsize,
    /// Registry look-ups in progress.
    pub lookups: NonZeroUsize,
}

/// What a Router holds at one moment, to set against its limits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RouterLoad {
    /// Messages appended since the start.
    pub accepted: u128,
    /// Messages in the ring.
    pub retained_messages: usize,
    /// Bytes of message text in the ring.
    pub retained_bytes: usize,
    /// Polls that wait for a message.
    pub held_polls: usize,
    /// Nonces whose signatures have not expired.
    pub live_nonces: usize,
}

/// Limits under which a Router could not do its work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum LimitsError {
    /// [`RouterLimits::retained_bytes`] is too small.
    #[error("the ring must hold the largest message, of {} bytes", SignedMessage::MAX_LEN)]
    RingTooSmall,
    /// [`RouterLimits::batch_bytes`] is too small.
    #[error("a batch must hold the largest message, which takes {LARGEST_SINGLE_BATCH} bytes")]
    BatchTooSmall,
    /// [`RouterLimits::held_polls`] is not below [`RouterLimits::requests`].
    #[error("held polls must be fewer than requests, or no send could wake them")]
    TooManyHeldPolls,
}

impl RouterLimits {
    /// Checks the limits against each other and against the largest message.
    pub fn check(&self) -> Result<(), LimitsError> {
        if self.retained_bytes.get() < SignedMessage::MAX_LEN {
            Err(LimitsError::RingTooSmall)
        } else if self.batch_bytes.get() < LARGEST_SINGLE_BATCH {
            Err(LimitsError::BatchTooSmall)
        } else if self.held_polls >= self.requests {
            Err(LimitsError::TooManyHeldPolls)
        } else {
            Ok(())
        }
    }
}

impl Default for RouterLimits {
    fn default() -> Self {
        let limit = |value| NonZeroUsize::new(value).expect("no default is zero");
        Self {
            retained_messages: limit(4096),
            retained_bytes: limit(64 << 20),
            batch_messages: limit(128),
            batch_bytes: limit(1 << 20),
            requests: limit(512),
            held_polls: limit(256),
            live_nonces: limit(100_000),
            cached_cards: limit(10_000),
            lookups: limit(32),
        }
    }
}
