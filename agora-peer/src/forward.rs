//! Carrying records to the upstream.

use std::sync::Arc;
use std::time::Duration;

use agora_core::forwarding::{Courier, Reply, Setback, Terms};
use agora_core::ports::{Outgoing, Publication, PublicationState, StoreError};
use agora_core::{Backoff, PublicKey};
use agora_http::client::{Client, ClientError, Refused, Submitted};
use async_trait::async_trait;

use crate::standing::Standing;

const RETRY: Backoff =
    Backoff { first: Duration::from_millis(100), longest: Duration::from_millis(6400) };

/// The longest `Retry-After` that is believed.
const LONGEST_REST: Duration = Duration::from_mins(5);

pub(crate) struct Submitter {
    pub(crate) upstream: Client,
    pub(crate) standing: Arc<Standing>,
}

impl Submitter {
    /// Returns once the upstream has proved to be another relay. This one would take each of its
    /// own records as a duplicate, and so count it as forwarded.
    pub(crate) async fn meet_upstream(&self, own_key: PublicKey) {
        for failures in 0.. {
            self.standing.note_forwarding(Some(match self.upstream.relay_key().await {
                Ok(key) if key != own_key => break,
                Ok(_) => {
                    "upstream_url leads to this relay itself, or to one with its key".to_owned()
                }
                Err(error) => error.to_string(),
            }));
            tokio::time::sleep(RETRY.delay(failures)).await;
        }
        self.standing.note_forwarding(None);
    }
}

#[async_trait]
impl Courier for Submitter {
    /// So many records of the largest size fit into one batch.
    fn terms(&self) -> Terms {
        Terms { workers: 2, topics: 64, records: 256, backoff: RETRY }
    }

    async fn carry(&self, records: &[Outgoing]) -> Result<Reply, StoreError> {
        let lines: Vec<_> = records.iter().map(|record| &record.author_bytes[..]).collect();
        let outcomes = match self.upstream.submit_some(&lines).await {
            Ok(outcomes) => outcomes,
            Err(error) => {
                self.standing.note_forwarding(Some(error.to_string()));
                let rest = match error {
                    ClientError::Refused(refused) => refused.retry_after,
                    _ => None,
                };
                let (rest, setback) =
                    (rest.map(|rest| rest.min(LONGEST_REST)), Some(Setback::Destination));
                return Ok(Reply { publications: Vec::new(), rest, setback });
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
