//! Sending the outbox upstream.

use std::sync::Arc;
use std::time::Duration;

use agora_core::ports::{Outgoing, Publication, PublicationState};
use agora_core::{Backoff, Relay};

use super::Mirror;
use agora_http::client::{Refused, Submitted};

/// So many records of the largest size fit into one batch.
const BATCH: usize = 256;
const RETRY: Backoff =
    Backoff { first: Duration::from_millis(100), longest: Duration::from_millis(6400) };

pub(super) async fn run(mirror: Arc<Mirror>, relay: Arc<Relay>) {
    let mut failures = 0;
    loop {
        let result = send_some(&mirror, &relay).await;
        let trouble = result.as_ref().err().map(ToString::to_string);
        let before = std::mem::replace(&mut *mirror.forwarding_trouble.lock(), trouble.clone());
        if let Some(trouble) = trouble.filter(|trouble| Some(trouble) != before.as_ref()) {
            tracing::warn!(?trouble, "forwarding to the upstream waits");
        }
        match result {
            Ok(0) => mirror.outbox_filled.notified().await,
            Ok(_) => failures = 0,
            Err(_) => {
                tokio::time::sleep(RETRY.delay(failures)).await;
                failures = failures.saturating_add(1);
            }
        }
    }
}

/// Sends the oldest pending records, and says how many there were.
async fn send_some(
    mirror: &Mirror,
    relay: &Relay,
) -> Result<usize, Box<dyn std::error::Error + Send + Sync>> {
    let pending = relay.store().pending(None, BATCH).await?;
    if pending.is_empty() {
        return Ok(0);
    }
    let lines: Vec<_> = pending.iter().map(|record| &record.author_bytes).collect();
    let outcomes = mirror.upstream.submit_all(&lines).await?;
    // Sent first and noted second: after a crash in between, the upstream sees duplicates.
    let results = pending.iter().zip(&outcomes);
    let results =
        results.filter_map(|(record, outcome)| Some((record.id, settled(record, outcome)?)));
    relay.store().settle(results.collect()).await?;
    match outcomes.into_iter().filter_map(Result::err).find(Refused::is_transient) {
        Some(refused) => Err(refused.into()),
        None => Ok(pending.len()),
    }
}

/// `None` leaves the record pending.
fn settled(record: &Outgoing, outcome: &Result<Submitted, Refused>) -> Option<Publication> {
    let state = match outcome {
        Ok(_) => PublicationState::Forwarded,
        Err(refused) if refused.is_transient() => return None,
        Err(Refused { status: 400 | 410 | 413, .. }) => PublicationState::RejectedPermanent,
        // The record verified here, so the rest is the upstream's policy, which may change.
        Err(_) => PublicationState::Blocked,
    };
    let refused = outcome.as_ref().err();
    Some(Publication {
        state,
        reason: refused.map(|refused| format!("{:.64}", refused.code)),
        message: refused.map(|refused| format!("{:.300}", refused.message)),
        attempts: record.attempts + 1,
    })
}
