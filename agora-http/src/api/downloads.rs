//! Answers in memory: few large ones are made at once, and each counts until it has been sent.

use agora_core::vault::MAX_ENTRY_BYTES;
use agora_core::{Claimant, Pool, Refusal, Turnstile};
use axum::body::{Body, HttpBody};
use axum::response::{IntoResponse, Response};
use http_body_util::BodyExt;

use super::Api;
use super::error::{Answer, ApiError};
use crate::shares::{cost_of, holding};

const LARGEST_PAGE: usize = 3 << 20;

impl Api {
    /// A turn at making a page, a count or the like.
    pub(super) async fn page_turn(&self, claimant: Claimant) -> Answer<impl Send> {
        self.turn(self.relay.turnstile(), claimant, LARGEST_PAGE).await
    }

    pub(super) async fn entry_turn(&self, claimant: Claimant) -> Answer<impl Send> {
        self.turn(&self.throttle.entries, claimant, MAX_ENTRY_BYTES).await
    }

    /// A client that leaves its answers unread is refused before the next one is made.
    async fn turn(&self, at: &Turnstile, claimant: Claimant, largest: usize) -> Answer<impl Send> {
        let turn = at.pass(claimant).await.map_err(Refusal::from)?;
        self.throttle.memory.check_share(claimant, cost_of(largest))?;
        Ok(turn)
    }
}

/// Books `response` to `claimant`, or to a [`Claimant`] among its extensions. Only the answer to a
/// read can be refused, since nothing has changed then. A stream books each of its events.
pub(super) async fn book(
    memory: &Pool,
    claimant: Claimant,
    is_read: bool,
    response: Response,
) -> Response {
    let length = response.body().size_hint().exact().and_then(|length| length.try_into().ok());
    let cost @ 1.. = length.map_or(0, cost_of) else { return response };
    let claimant = response.extensions().get().copied().unwrap_or(claimant);
    let claim =
        if is_read { memory.take(claimant, cost) } else { Ok(memory.overdraw(claimant, cost)) };
    match claim {
        Ok(claim) => {
            let (head, body) = response.into_parts();
            let whole = body.collect().await.expect("a body of known length is in memory");
            Response::from_parts(head, Body::from(holding(whole.to_bytes(), claim)))
        }
        Err(refusal) => ApiError::from(refusal).into_response(),
    }
}
