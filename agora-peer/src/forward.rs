//! Carrying records to the upstream.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use agora_core::forwarding::{Courier, Reply, Setback, Terms};
use agora_core::ports::{Outgoing, Publication, PublicationState, StoreError, UPSTREAM};
use agora_core::{Backoff, Relay};
use agora_http::client::{ClientError, Refused, Submitted};
use async_trait::async_trait;
use parking_lot::Mutex;

use crate::side::{Failure, Remote};

const RETRY: Backoff =
    Backoff { first: Duration::from_millis(100), longest: Duration::from_millis(6400) };

/// The longest `Retry-After` that is believed.
const LONGEST_REST: Duration = Duration::from_mins(5);

const REVIEW: Duration = Duration::from_secs(1);

pub(crate) struct Submitter<'a> {
    relay: &'a Relay,
    upstream: &'a Remote,
    trouble: &'a Mutex<Option<String>>,
    /// Since the last failure, the upstream has proved to be another relay.
    is_met: AtomicBool,
}

impl<'a> Submitter<'a> {
    pub(crate) fn new(
        relay: &'a Relay,
        upstream: &'a Remote,
        trouble: &'a Mutex<Option<String>>,
    ) -> Self {
        Self { relay, upstream, trouble, is_met: AtomicBool::new(false) }
    }

    /// What was held up may be erased or protected instead, and then no answer ends the trouble.
    pub(crate) async fn review_trouble(&self) -> Infallible {
        loop {
            tokio::time::sleep(REVIEW).await;
            let is_troubled = self.trouble.lock().is_some();
            if is_troubled && self.relay.store().backlog().await.is_ok_and(|all| all.pending == 0) {
                self.note(None);
            }
        }
    }

    fn note(&self, trouble: Option<String>) {
        let before = std::mem::replace(&mut *self.trouble.lock(), trouble.clone());
        if let Some(trouble) = trouble.filter(|trouble| Some(trouble) != before.as_ref()) {
            tracing::warn!(?trouble, "forwarding to the upstream waits");
        }
    }

    fn set_back(&self, failure: Failure) -> Reply {
        self.note(Some(failure.to_string()));
        let rest = match failure {
            Failure::There(_, ClientError::Refused(refused)) => refused.retry_after,
            _ => None,
        };
        self.is_met.store(false, Ordering::Relaxed);
        let rest = rest.map(|rest| rest.min(LONGEST_REST));
        Reply { rest, setback: Some(Setback::Destination), ..Reply::default() }
    }
}

#[async_trait]
impl Courier for Submitter<'_> {
    /// So many records of the largest size fit into one batch.
    fn terms(&self) -> Terms {
        Terms { workers: 2, topics: 64, records: 256, backoff: RETRY }
    }

    async fn carry(&self, records: &[Outgoing]) -> Result<Reply, StoreError> {
        if !self.is_met.load(Ordering::Relaxed) {
            if let Err(failure) = self.upstream.meet(self.relay).await {
                return Ok(self.set_back(failure));
            }
            self.is_met.store(true, Ordering::Relaxed);
            // That may have taken long, so the records are chosen anew.
            for record in records {
                self.relay.hurry(UPSTREAM, &record.topic);
            }
            return Ok(Reply { is_idle: true, ..Reply::default() });
        }
        let lines: Vec<_> = records.iter().map(|record| &record.author_bytes[..]).collect();
        let outcomes = match self.upstream.ask(self.upstream.client.submit_some(&lines)).await {
            Ok(outcomes) => outcomes,
            Err(failure) => return Ok(self.set_back(failure)),
        };
        let refusals = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
        let mut passing = refusals.filter(|refused| refused.is_transient());
        self.note(passing.next().map(ToString::to_string));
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
