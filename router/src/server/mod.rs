//! The Router itself, from an authenticated request to its result.

mod authentication;
mod cards;
mod cursor;
mod feed;
mod limits;
mod nonces;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use authentication::{Authenticator, VerifiedAgentRequest};
pub use cards::CardSource;
use cursor::CursorKey;
use feed::{Batch, Entry, Feed, Order, PollFailure, Polled, SendFailure, Ticket};
use http::HeaderMap;
pub use limits::{LimitsError, RouterLimits, RouterLoad};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::wire::{UnreadSend, bare_result, encode_batch, encode_feed_gap};
use crate::{
    AgentCard, AgentId, Clock, Refusal, Route, RouterInstanceId, SendResult, SignedMessage,
};

const POLL_HOLD: Duration = Duration::from_secs(25);

/// One instance of the Router. All of its state is in memory and ends with it.
///
/// [`Self::send`] and [`Self::poll`] take a request's header fields and body, trusting neither,
/// and give the body of a 200 response. Both may be cancelled at any point.
pub struct RouterServer {
    instance: RouterInstanceId,
    limits: RouterLimits,
    authenticator: Authenticator,
    cursors: CursorKey,
    feed: Mutex<Feed>,
    hold_time: Duration,
    shutdown: CancellationToken,
}

impl RouterServer {
    /// A new instance. Once `shutdown` is cancelled it is unready, and held polls end at once.
    pub fn new(
        limits: RouterLimits,
        cards: impl CardSource,
        clock: impl Clock,
        shutdown: CancellationToken,
    ) -> Result<Self, LimitsError> {
        limits.check()?;
        let instance = RouterInstanceId::random();
        Ok(Self {
            instance,
            limits,
            authenticator: Authenticator::new(&limits, cards, clock),
            cursors: CursorKey::generate(instance),
            feed: Mutex::new(Feed::new(limits, 0)),
            hold_time: POLL_HOLD,
            shutdown,
        })
    }

    /// The id that sends must expect.
    pub fn instance(&self) -> RouterInstanceId {
        self.instance
    }

    /// The limits. Keeping to [`RouterLimits::requests`] falls to whoever reads the requests.
    pub fn limits(&self) -> &RouterLimits {
        &self.limits
    }

    /// What it holds now.
    pub fn load(&self) -> RouterLoad {
        let live_nonces = self.authenticator.live_nonces();
        self.feed.lock().load(live_nonces)
    }

    /// Whether a new message could be accepted. The Registry's state plays no part.
    pub fn is_ready(&self) -> bool {
        !self.shutdown.is_cancelled() && self.feed.lock().tail() < Order::MAX
    }

    /// Answers [`Route::Send`].
    pub async fn send(&self, fields: &HeaderMap, body: &[u8]) -> Result<String, Refusal> {
        let verified = self.authenticator.authenticate(Route::Send, fields, body).await?;
        Ok(self.accept(&verified)?.encode())
    }

    /// Answers [`Route::Poll`], after up to 25 seconds.
    pub async fn poll(&self, fields: &HeaderMap, body: &[u8]) -> Result<String, Refusal> {
        self.poll_if(fields, body, |_| Ok(())).await
    }

    /// As [`Self::poll`], if `has_room` lets in the agent that the request has proved to be from.
    pub async fn poll_if(
        &self,
        fields: &HeaderMap,
        body: &[u8],
        has_room: impl FnOnce(AgentId) -> Result<(), Refusal>,
    ) -> Result<String, Refusal> {
        let verified = self.authenticator.authenticate(Route::Poll, fields, body).await?;
        has_room(verified.caller().agent_id())?;
        self.deliver(&verified).await
    }

    fn accept(&self, verified: &VerifiedAgentRequest<'_>) -> Result<SendResult, Refusal> {
        let send = UnreadSend::decode(verified.request()).ok_or(Refusal::Malformed)?;
        if send.expected_instance != self.instance {
            return Ok(SendResult::RouterRestarted { instance: self.instance });
        }
        let message = SignedMessage::parse(send.message);
        let Some(Ok(message)) = message.map(|message| message.verify(verified.caller())) else {
            return Ok(SendResult::MessageInvalid);
        };
        let entry = Arc::new(Entry::from(message));
        let outcome = self.feed.lock().send(send.mode, &entry);
        match outcome {
            Ok(aftermath) => {
                aftermath.complete(&entry);
                Ok(SendResult::Accepted { instance: self.instance, digest: entry.digest })
            }
            Err(SendFailure::Conflict) => Ok(SendResult::IdempotencyConflict),
            Err(SendFailure::UnknownRetry) => Ok(SendResult::RetryIdentityUnknown),
            Err(SendFailure::Exhausted) => Err(Refusal::Overloaded),
        }
    }

    async fn deliver(&self, verified: &VerifiedAgentRequest<'_>) -> Result<String, Refusal> {
        let (caller, request) = (verified.caller(), verified.request());
        let agent = caller.agent_id();
        if request.closed([]).is_some() {
            let tail = self.feed.lock().tail();
            return Ok(self.encode(caller, &Batch::empty(tail)));
        }
        let cursor = request.closed(["pollCursor"]).and_then(|[cursor]| cursor.string());
        let after = self.cursors.open(agent, cursor.ok_or(Refusal::Malformed)?);
        match after.map(|after| self.feed.lock().poll(agent, after)) {
            Some(Ok(Polled::Ready(batch))) => Ok(self.encode(caller, &batch)),
            Some(Ok(Polled::Held(ticket, woken))) => {
                Ok(self.encode(caller, &self.hold(ticket, woken).await?))
            }
            Some(Err(PollFailure::Gap)) => Ok(encode_feed_gap(self.instance)),
            Some(Err(PollFailure::CannotHold)) => Err(Refusal::Overloaded),
            Some(Err(PollFailure::Future)) | None => Ok(bare_result("cursor_invalid")),
        }
    }

    async fn hold(
        &self,
        ticket: Ticket,
        mut woken: oneshot::Receiver<Batch>,
    ) -> Result<Batch, Refusal> {
        let _place = ReleaseOnDrop { feed: &self.feed, ticket };
        let wait = tokio::time::timeout(self.hold_time, &mut woken);
        if let Some(Ok(batch)) = self.shutdown.run_until_cancelled(wait).await {
            return batch.map_err(|_| Refusal::Internal);
        }
        let tail = self.feed.lock().release(ticket);
        match tail {
            Some(tail) => Ok(Batch::empty(tail)),
            // A send took the waiter at the last moment, and is about to hand over its message.
            None => woken.await.map_err(|_| Refusal::Internal),
        }
    }

    /// A message of another version is passed over: its recipient would refuse the whole batch.
    fn encode(&self, caller: &AgentCard, batch: &Batch) -> String {
        let readable = batch.entries.iter().filter(|entry| entry.version == caller.version());
        let texts: Vec<_> = readable.map(|entry| &*entry.text).collect();
        encode_batch(self.instance, &self.cursors.seal(caller.agent_id(), batch.scanned), &texts)
    }
}

/// Frees a held poll's place when its client disconnects.
struct ReleaseOnDrop<'a> {
    feed: &'a Mutex<Feed>,
    ticket: Ticket,
}

impl Drop for ReleaseOnDrop<'_> {
    fn drop(&mut self) {
        self.feed.lock().release(self.ticket);
    }
}
