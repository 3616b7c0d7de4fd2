//! A bound on the large answers that wait in memory for their readers.

use std::sync::Arc;

use agora_core::Code;
use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::api::error::Answer;
use crate::api::json_text;

const BUDGET_BYTES: usize = 64 << 20;
/// So small an answer fits a socket's buffer, and never waits.
const FREE_BYTES: usize = 16 << 10;

pub(in crate::api) struct Downloads(Arc<Semaphore>);

struct Held {
    json: Vec<u8>,
    _budget: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.json
    }
}

impl Default for Downloads {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(BUDGET_BYTES)))
    }
}

impl Downloads {
    /// An answer that counts against the budget until it is sent or dropped.
    pub(in crate::api) fn answer(&self, json: Vec<u8>) -> Answer {
        let cost = u32::try_from(json.len().saturating_sub(FREE_BYTES)).unwrap_or(u32::MAX);
        let budget = (self.0.clone().try_acquire_many_owned(cost))
            .map_err(|_| Code::Overloaded.because("the relay has too many downloads in hand"))?;
        Ok(json_text(Bytes::from_owner(Held { json, _budget: budget })))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unsent_answer_holds_its_share_of_the_budget() {
        let downloads = Downloads::default();
        let unsent = downloads.answer(vec![0; BUDGET_BYTES]).unwrap();
        assert!(downloads.answer(vec![0; 1 << 20]).is_err());
        assert!(downloads.answer(vec![0; FREE_BYTES]).is_ok());
        drop(unsent);
        assert!(downloads.answer(vec![0; 1 << 20]).is_ok());
    }
}
