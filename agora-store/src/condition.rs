//! Whether a database takes writes.

use std::sync::OnceLock;

use agora_core::ports::StoreError;
use parking_lot::Mutex;

const HALTED: &str = "nothing more is written until the relay is restarted";

#[derive(Default)]
pub(crate) struct Condition {
    halted: OnceLock<StoreError>,
    /// Why the last write failed, until one succeeds.
    last_failure: Mutex<Option<String>>,
}

impl Condition {
    /// Why writes fail, if they do.
    pub(crate) fn fault(&self) -> Option<String> {
        match self.halted.get() {
            Some(error) => Some(format!("{error}; {HALTED}")),
            None => self.last_failure.lock().clone(),
        }
    }

    pub(crate) fn check_running(&self) -> Result<(), StoreError> {
        self.halted.get().cloned().map_or(Ok(()), Err)
    }

    pub(crate) fn halt(&self, error: &StoreError) {
        if self.halted.set(error.clone()).is_ok() {
            tracing::error!(%error, "{HALTED}");
        }
    }

    pub(crate) fn note_failure(&self, error: &StoreError) {
        let fault = error.to_string();
        if self.last_failure.lock().replace(fault.clone()).as_ref() != Some(&fault) {
            tracing::error!(fault, "a write failed");
        }
    }

    pub(crate) fn note_success(&self) {
        if self.last_failure.lock().take().is_some() {
            tracing::info!("the store takes writes again");
        }
    }
}
