//! The relay as a witness of other relays' logs, by `c2sp.org/tlog-witness`.

use crate::ports::{Advance, Step, StoreError};
use crate::tlog::{AddCheckpoint, NoteKey, Origin, TreeHead};
use crate::{Code, Refusal, Relay};

/// A witness that forgot a log could cosign a second history of it, so it refuses new ones instead.
const MAX_LOGS_OF_A_RELAY: u64 = 1_000_000;

/// Why a relay does not cosign a checkpoint.
#[derive(Debug, thiserror::Error)]
pub enum CosignError {
    /// The log has not signed it.
    #[error("the checkpoint has no valid signature by its log")]
    Unsigned,
    /// The request's old size is not the size that was last cosigned, which is this.
    #[error("the last checkpoint that was cosigned has the size {0}")]
    Holds(u64),
    /// It is of another history.
    #[error("the proof does not show that the checkpoint extends the last one that was cosigned")]
    Inconsistent,
    /// Any other reason.
    #[error(transparent)]
    Refused(#[from] Refusal),
}

impl From<StoreError> for CosignError {
    fn from(error: StoreError) -> Self {
        Self::Refused(error.into())
    }
}

impl Relay {
    /// The key with which it cosigns.
    pub fn witness_key(&self) -> NoteKey {
        NoteKey::of_witness(self.public_key())
    }

    /// The line that cosigns a checkpoint. The tree is remembered, on disk, before that is made.
    pub async fn cosign(&self, request: &AddCheckpoint) -> Result<String, CosignError> {
        let AddCheckpoint { old, hashes, checkpoint } = request;
        let (origin, head) = (checkpoint.origin(), checkpoint.head());
        let relay =
            Origin::relay_of(origin).filter(|key| self.policy.load().witness_for.contains(key));
        let relay = relay
            .ok_or_else(|| Code::NotFound.because("this log's relay is not in witness_for here"))?;
        if !checkpoint.is_signed_by(&NoteKey::of_log(origin, relay)) {
            return Err(CosignError::Unsigned);
        }
        if *old > head.size {
            return Err(Code::InvalidQuery
                .because("the old size is larger than the checkpoint's")
                .into());
        }
        let last = self.store.cosigned(origin).await?.unwrap_or_else(TreeHead::empty);
        if *old != last.size {
            return Err(CosignError::Holds(last.size));
        }
        if !head.extends(&last, hashes) {
            tracing::warn!(
                origin,
                last = last.size,
                offered = head.size,
                "refused to cosign another history"
            );
            return Err(CosignError::Inconsistent);
        }
        if head != last {
            let (origin, most_logs) = (origin.to_owned(), MAX_LOGS_OF_A_RELAY);
            match self
                .store
                .advance_cosigned(Step { relay, origin, from: last.size, to: head, most_logs })
                .await?
            {
                Advance::Done => {}
                Advance::Overtaken(size) => return Err(CosignError::Holds(size)),
                Advance::TooManyLogs => {
                    let message =
                        format!("this witness keeps {most_logs} logs of one relay at most");
                    return Err(Code::StorageFull.because(message).into());
                }
            }
        }
        self.activity.lock().checkpoints_cosigned += 1;
        Ok(checkpoint.cosignature(&self.identity.key, self.now()))
    }
}
