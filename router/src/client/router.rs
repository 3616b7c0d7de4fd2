//! The Router's client.

use std::time::Duration;

use super::transport::{Transport, sign_now};
use super::{ClientError, Origin};
use crate::json::Json;
use crate::{
    Agent, PollCursor, PollRequest, PollResult, Route, RouterInstanceId, SendMode, SendRequest,
    SendResult, SignedMessage,
};

const MAX_SENDS: u32 = 6;
/// Doubles after each failed send.
const FIRST_PAUSE: Duration = Duration::from_millis(100);

/// Why [`RouterClient::publish`] has no receipt.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum PublishError {
    /// A call failed in a way that sending again did not, or would not, cure.
    #[error(transparent)]
    Call(#[from] ClientError),
    /// The message is not the caller's own.
    #[error("the Router finds the message invalid")]
    Invalid,
    /// The Router holds other bytes under this sender and message id.
    #[error("the Router holds another message with this id")]
    Conflict,
    /// An answer was lost, and then the Router stayed out of reach or restarted.
    #[error("the Router's answer was lost, so the message may or may not have been delivered")]
    Unconfirmed,
}

/// Calls one Router. Clones share their connections.
#[derive(Debug, Clone)]
pub struct RouterClient {
    transport: Transport,
    send_timeout: Duration,
    poll_timeout: Duration,
}

impl RouterClient {
    /// Each timeout covers a whole call. `poll_timeout` should exceed the Router's 25-second hold.
    pub fn new(origin: Origin, send_timeout: Duration, poll_timeout: Duration) -> Self {
        Self { transport: Transport::new(origin), send_timeout, poll_timeout }
    }

    async fn send(
        &self,
        caller: &Agent,
        request: &SendRequest<'_>,
    ) -> Result<SendResult, ClientError> {
        let body = request.encode(caller.id());
        self.post(caller, Route::Send, body, |result| SendResult::decode(result, request)).await
    }

    /// Makes one poll. Its messages are not verified: an [`Inbox`](super::Inbox) does that.
    pub(crate) async fn poll(
        &self,
        caller: &Agent,
        request: PollRequest<'_>,
    ) -> Result<PollResult, ClientError> {
        let body = request.encode(caller.id());
        self.post(caller, Route::Poll, body, |result| PollResult::decode(result, request)).await
    }

    /// The current instance, and a cursor after its newest message.
    pub async fn anchor(
        &self,
        caller: &Agent,
    ) -> Result<(RouterInstanceId, PollCursor), ClientError> {
        match self.poll(caller, PollRequest::Anchor).await? {
            PollResult::Batch { instance, cursor, .. } => Ok((instance, cursor)),
            _ => Err(ClientError::InvalidResponse),
        }
    }

    /// Gets `message` accepted by the current instance, which it returns, in up to six sends.
    ///
    /// After a lost answer it asks whether the message arrived before sending it again. So the
    /// message is appended twice only if the Router evicted it in between.
    pub async fn publish(
        &self,
        caller: &Agent,
        message: &SignedMessage,
    ) -> Result<RouterInstanceId, PublishError> {
        let (expected_instance, _) = self.anchor(caller).await?;
        let mut request = SendRequest { expected_instance, mode: SendMode::Initial, message };
        let mut may_have_arrived = false;
        let mut failure = PublishError::Unconfirmed;
        for attempt in 0..MAX_SENDS {
            match (self.send(caller, &request).await, request.mode) {
                (Ok(SendResult::Accepted { instance, .. }), _) => return Ok(instance),
                (Ok(SendResult::MessageInvalid), _) => return Err(PublishError::Invalid),
                (Ok(SendResult::IdempotencyConflict), SendMode::Retry) => {
                    return Err(PublishError::Conflict);
                }
                // What is retained may be this very message, from a slow earlier send.
                (Ok(SendResult::IdempotencyConflict), SendMode::Initial) => {
                    request.mode = SendMode::Retry;
                }
                (Ok(SendResult::RetryIdentityUnknown), _) => request.mode = SendMode::Initial,
                (Ok(SendResult::RouterRestarted { .. }), _) if may_have_arrived => break,
                (Ok(SendResult::RouterRestarted { instance }), _) => {
                    request.expected_instance = instance;
                }
                (Err(error), _) => {
                    failure = error.into();
                    if matches!(error, ClientError::Connection | ClientError::Timeout) {
                        (may_have_arrived, request.mode) = (true, SendMode::Retry);
                    }
                    if !error.is_transient() || attempt + 1 == MAX_SENDS {
                        break;
                    }
                    tokio::time::sleep(FIRST_PAUSE * (1 << attempt)).await;
                }
            }
        }
        Err(if may_have_arrived { PublishError::Unconfirmed } else { failure })
    }

    async fn post<T>(
        &self,
        caller: &Agent,
        route: Route,
        body: String,
        decode: impl FnOnce(Json<'_>) -> Option<T>,
    ) -> Result<T, ClientError> {
        let deadline = if route == Route::Poll { self.poll_timeout } else { self.send_timeout };
        let fields = self.transport.plain_fields(caller.card().version());
        let fields = sign_now(route, fields, &body, caller.key())?;
        self.transport.call(route, fields, body, deadline, decode).await
    }
}
