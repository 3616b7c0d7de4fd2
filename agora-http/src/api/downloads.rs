//! Answers in memory: few large ones are made at once, and each counts until it has been sent.

use agora_core::{Claimant, Pool, Rank, Turnstile};
use axum::body::{Body, HttpBody};
use axum::response::{IntoResponse, Response};
use http_body_util::BodyExt;
use tokio::sync::Semaphore;

use super::error::{Answer, ApiError};
use crate::shares::{cost_of, holding};

/// Turns at making answers whose size is known only afterwards. Who waits holds no memory.
pub(super) struct Turns {
    memory: Pool,
    largest_answer: usize,
    /// Passed first, so that a client with many requests has only a few in the queues below.
    turnstile: Turnstile,
    strangers: Semaphore,
    /// Apart, so that strangers cannot keep them waiting.
    others: Semaphore,
}

impl Turns {
    pub(super) fn new(
        count: usize,
        largest_answer: usize,
        memory: Pool,
        turnstile: Turnstile,
    ) -> Self {
        let (strangers, others) = (Semaphore::new(count), Semaphore::new(count));
        Self { memory, largest_answer, turnstile, strangers, others }
    }

    /// A client that leaves its answers unread is refused before the next one is made.
    pub(super) async fn wait(&self, claimant: Claimant) -> Answer<impl Send> {
        let own = self.turnstile.pass(claimant).await;
        let queue = if claimant.rank == Rank::Stranger { &self.strangers } else { &self.others };
        let turn = queue.acquire().await.expect("it is never closed");
        self.memory.check_share(claimant, cost_of(self.largest_answer))?;
        Ok((own, turn))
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
