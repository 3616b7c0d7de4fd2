//! Asking until an answer comes.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::text::CallText;
use super::{MAX_CALL_BODY_LEN, Outcome};
use crate::identity::CallId;
use crate::{
    Agent, AgentCard, ClientError, Clock, MessageId, PollRequest, PollResult, PublishError,
    RouterClient, SystemClock,
};

/// The seconds between a request and its repeats. The last one goes on.
const REPEATS: [u64; 4] = [1, 2, 4, 5];
/// Short, since only one of an agent's calls can hold a poll, and the others ask by turns.
const POLL_PAUSE: Duration = Duration::from_millis(150);

/// Why a call has no answer's body.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum CallError {
    /// Nothing was sent.
    #[error("a request holds at most {MAX_CALL_BODY_LEN} bytes")]
    TooLong,
    /// The agent answered that it could not do the work, in these words of its own.
    #[error("the call failed: {0}")]
    Failed(String),
    /// The time ran out. The agent may have done the work, or may still do it.
    #[error("no answer came in time")]
    Unanswered,
    /// The Router refused for good, or the time ran out before it gave any receipt.
    #[error("cannot use the Router: {0}")]
    Router(ClientError),
}

impl RouterClient {
    /// Sends `body` to `answerer`, sealed, and returns the body of its answer. The request is
    /// repeated through outages, gaps and restarts, for as long as `patience` lasts.
    pub async fn call(
        &self,
        caller: &Agent,
        answerer: &AgentCard,
        body: &[u8],
        patience: Duration,
    ) -> Result<Vec<u8>, CallError> {
        if body.len() > MAX_CALL_BODY_LEN {
            return Err(CallError::TooLong);
        }
        let end = SystemClock.now().checked_add(patience).unwrap_or(jiff::Timestamp::MAX);
        let id = CallId::random();
        let request = CallText::Request { id, deadline: end.as_second() + 1, body: body.to_vec() };
        let attempt = Attempt {
            router: self,
            caller,
            answerer,
            anchored: Notify::new(),
            blame: Mutex::new(CallError::Router(ClientError::Timeout)),
        };
        let both = async {
            tokio::select! {
                outcome = attempt.wait_for_answer(id) => outcome,
                never = attempt.keep_asking(&request) => never,
            }
        };
        let ended = timeout(patience, both).await;
        ended.map_err(|_| attempt.blame.lock().clone())??.map_err(CallError::Failed)
    }
}

struct Attempt<'a> {
    router: &'a RouterClient,
    caller: &'a Agent,
    answerer: &'a AgentCard,
    /// Whatever is sent from now on will be seen, and what was sent before may be lost.
    anchored: Notify,
    /// The error if the time runs out.
    blame: Mutex<CallError>,
}

impl Attempt<'_> {
    /// Ends only by failing.
    async fn keep_asking(&self, request: &CallText) -> Result<Outcome, CallError> {
        let (text, mut sent) = (request.encode(), 0);
        self.anchored.notified().await;
        loop {
            // Under its old id the Router would not append it, and an answerer that began to listen
            // after the first would never see it.
            let message = self.caller.seal_message([self.answerer], MessageId::random(), &text);
            let message = message.map_err(|_| CallError::TooLong)?;
            match self.router.publish(self.caller, &message).await {
                Ok(_) => *self.blame.lock() = CallError::Unanswered,
                Err(PublishError::Call(error)) => self.tolerate(error)?,
                Err(PublishError::Unconfirmed) => self.tolerate(ClientError::Connection)?,
                Err(PublishError::Invalid | PublishError::Conflict) => {
                    return Err(CallError::Router(ClientError::InvalidResponse));
                }
            }
            let pause = Duration::from_secs(REPEATS[sent.min(REPEATS.len() - 1)]);
            let _ = timeout(pause, self.anchored.notified()).await;
            sent += 1;
        }
    }

    /// It needs no Registry, since it reads only what the answerer signed.
    async fn wait_for_answer(&self, call: CallId) -> Result<Outcome, CallError> {
        let mut place = None;
        loop {
            let request = place.as_ref().map_or(PollRequest::Anchor, PollRequest::After);
            match self.router.poll(self.caller, request).await {
                Ok(PollResult::Batch { messages, cursor, .. }) => {
                    for message in messages {
                        if let Ok(message) = message.verify(self.answerer)
                            && let Some(CallText::Answer { id, outcome }) =
                                CallText::open(self.caller, &message)
                            && id == call
                        {
                            return Ok(outcome);
                        }
                    }
                    if place.replace(cursor).is_none() {
                        self.anchored.notify_one();
                    }
                }
                Ok(PollResult::FeedGap { .. } | PollResult::CursorInvalid) => place = None,
                Err(error) => {
                    self.tolerate(error)?;
                    sleep(POLL_PAUSE).await;
                }
            }
        }
    }

    fn tolerate(&self, error: ClientError) -> Result<(), CallError> {
        if !error.is_transient() {
            return Err(CallError::Router(error));
        }
        if let CallError::Router(blamed) = &mut *self.blame.lock() {
            *blamed = error;
        }
        Ok(())
    }
}
