//! Carrying records to the upstream.

use std::sync::Arc;
use std::time::Duration;

use agora_core::Backoff;
use agora_core::forwarding::{Courier, Reply, Setback, Terms};
use agora_core::ports::{Outgoing, Publication, PublicationState, StoreError};
use agora_http::client::{Client, Refused, Submitted};
use async_trait::async_trait;

use crate::standing::Standing;

const RETRY: Backoff =
    Backoff { first: Duration::from_millis(100), longest: Duration::from_millis(6400) };

pub(crate) struct Submitter {
    pub(crate) upstream: Client,
    pub(crate) standing: Arc<Standing>,
}

#[async_trait]
impl Courier for Submitter {
    /// So many records of the largest size fit into one batch.
    fn terms(&self) -> Terms {
        Terms { workers: 2, topics: 64, records: 256, backoff: RETRY }
    }

    async fn carry(&self, records: &[Outgoing]) -> Result<Reply, StoreError> {
        let lines: Vec<_> = records.iter().map(|record| &record.author_bytes).collect();
        let outcomes = match self.upstream.submit_all(&lines).await {
            Ok(outcomes) => outcomes,
            Err(error) => {
                self.standing.note_forwarding(Some(error.to_string()));
                return Ok(Reply { setback: Some(Setback::Destination), ..Reply::default() });
            }
        };
        let refusals = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
        let mut passing = refusals.filter(|refused| refused.is_transient());
        self.standing.note_forwarding(passing.next().map(ToString::to_string));
        let publications = records.iter().zip(&outcomes).map(publication).collect();
        Ok(Reply { publications, ..Reply::default() })
    }
}

fn publication((record, outcome): (&Outgoing, &Result<Submitted, Refused>)) -> Publication {
    let state = match outcome {
        Ok(_) => PublicationState::Forwarded,
        Err(refused) if refused.is_transient() => PublicationState::Pending,
        Err(Refused { status: 400 | 410 | 413, .. }) => PublicationState::RejectedPermanent,
        // The record verified here, so the rest is the upstream's policy, which may change.
        Err(_) => PublicationState::Blocked,
    };
    let refused = outcome.as_ref().err();
    Publication {
        state,
        reason: refused.map(|refused| format!("{:.64}", refused.code)),
        message: refused.map(|refused| format!("{:.300}", refused.message)),
        attempts: record.attempts + u32::from(state != PublicationState::Pending),
    }
}
