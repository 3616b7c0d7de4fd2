//! Answering each call once, however often it is asked.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::MAX_CALL_BODY_LEN;
use super::memory::{Key, Memory, Taken};
use super::text::CallText;
use crate::{Agent, AgentCard, Clock, MessageId, RouterClient, SystemClock, VerifiedMessage};

/// More than two clocks can differ by, if the Router takes the signatures of both.
const CLOCK_SLACK_SECONDS: i64 = 30;

/// Picks the calls out of an agent's messages. Clones share their memory.
///
/// ```no_run
/// # use agora_router::{Agent, Answerer, Delivery, Inbox, InboxError, Incoming, RouterClient};
/// async fn shout(router: RouterClient, agent: Agent, mut inbox: Inbox) -> Result<(), InboxError> {
///     let answerer = Answerer::new(router, agent);
///     loop {
///         let Delivery::Messages(messages) = inbox.next().await? else { continue };
///         for message in &messages {
///             if let Incoming::Call(call) = answerer.receive(message) {
///                 let loud = call.body().to_ascii_uppercase();
///                 call.answer(Ok(loud)).await;
///             }
///         }
///     }
/// }
/// ```
#[derive(Debug, Clone)]
pub struct Answerer(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    router: RouterClient,
    agent: Agent,
    memory: Mutex<Memory>,
}

/// What a message is to an [`Answerer`].
#[derive(Debug)]
pub enum Incoming {
    /// A request that it does not remember.
    Call(Call),
    /// Part of a call, which needs nothing more: a repeat, a request that is too late or has to
    /// wait for room, or an answer to one of this agent's own calls.
    Handled,
    /// No part of a call.
    Other,
}

impl Answerer {
    /// An answerer that remembers nothing yet.
    pub fn new(router: RouterClient, agent: Agent) -> Self {
        Self(Arc::new(Shared { router, agent, memory: Mutex::new(Memory::new()) }))
    }

    /// Sorts a message. A repeat of an answered call is answered again, in a task of its own.
    pub fn receive(&self, message: &VerifiedMessage) -> Incoming {
        let (id, deadline, body) = match CallText::open(&self.0.agent, message) {
            Some(CallText::Request { id, deadline, body }) => (id, deadline, body),
            Some(CallText::Answer { .. }) => return Incoming::Handled,
            None => return Incoming::Other,
        };
        let caller = message.sender().clone();
        let key = (caller.agent_id(), id);
        let Some(taken) = self.0.memory.lock().take(key) else { return Incoming::Handled };
        let call = Call { answerer: self.0.clone(), key, caller, deadline, body };
        match taken {
            _ if call.time_left().is_zero() => {}
            Taken::New => return Incoming::Call(call),
            Taken::Answered(text) => drop(tokio::spawn(async move { call.send(&text).await })),
        }
        Incoming::Handled
    }
}

/// A request that waits for its answer. If it is dropped without one, its next repeat is new.
#[derive(Debug)]
pub struct Call {
    answerer: Arc<Shared>,
    key: Key,
    caller: AgentCard,
    deadline: i64,
    body: Vec<u8>,
}

impl Call {
    /// Who asks.
    pub fn caller(&self) -> &AgentCard {
        &self.caller
    }

    /// The same in each repeat, and so a way to tell one after a restart. The caller chooses it.
    pub fn id(&self) -> String {
        self.key.1.to_string()
    }

    /// What it asks.
    pub fn body(&self) -> &[u8] {
        &self.body
    }

    /// Whether the caller has given up, going by this machine's clock.
    pub fn is_overdue(&self) -> bool {
        SystemClock.now().as_second() > self.deadline
    }

    /// How long until the caller has surely given up.
    pub fn time_left(&self) -> Duration {
        let end = self.deadline.saturating_add(CLOCK_SLACK_SECONDS);
        let seconds = end.saturating_sub(SystemClock.now().as_second());
        Duration::from_secs(seconds.try_into().unwrap_or(0))
    }

    /// Remembers the answer's body, or why there is none, and sends it. If that fails, the
    /// caller's next repeat has it sent again.
    pub async fn answer(self, outcome: Result<Vec<u8>, String>) {
        let outcome = if outcome.as_ref().map_or_else(String::len, Vec::len) > MAX_CALL_BODY_LEN {
            Err(format!("the answer is longer than {MAX_CALL_BODY_LEN} bytes"))
        } else {
            outcome
        };
        let text = Arc::<[u8]>::from(CallText::Answer { id: self.key.1, outcome }.encode());
        self.answerer.memory.lock().keep(self.key, text.clone());
        self.send(&text).await;
    }

    async fn send(&self, text: &[u8]) {
        let Shared { router, agent, .. } = &*self.answerer;
        let message = (agent.seal_message([&self.caller], MessageId::random(), text))
            .expect("the longest answer fits a body for one recipient");
        if let Err(error) = router.publish(agent, &message).await {
            tracing::debug!(%error, "an answer waits for its request to be repeated");
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.answerer.memory.lock().release(self.key);
    }
}
