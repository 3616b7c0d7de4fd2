//! How a store fails.

use std::error::Error;
use std::sync::Arc;

use crate::{Code, Refusal};

/// A store's failure.
#[derive(Debug, Clone, thiserror::Error)]
pub enum StoreError {
    /// Too much is waiting. Try again shortly.
    #[error("the store has too much work waiting")]
    Busy,
    /// Reads go on, and writes will once there is room.
    #[error("the disk is full")]
    Full,
    /// It is shutting down.
    #[error("the store is closed")]
    Closed,
    /// What is stored makes no sense. Only a restore helps.
    #[error("the database is damaged: {0}")]
    Corrupt(String),
    /// The driver or the disk failed.
    #[error("the database failed: {0}")]
    Failed(Arc<dyn Error + Send + Sync>),
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Busy | StoreError::Closed => Code::Overloaded.because(error),
            StoreError::Full => Code::StorageFull.because("the relay's disk is full"),
            StoreError::Corrupt(_) | StoreError::Failed(_) => {
                tracing::error!(%error, "a request failed in the store");
                Code::Internal.because("the relay's store failed; its log has the cause")
            }
        }
        .for_now()
    }
}
