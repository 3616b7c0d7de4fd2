//! The one order: a bounded ring of messages, its retry index, and the polls that wait on it.
//!
//! This is all the state that sends and polls share, and it sits behind one lock. So nothing here
//! parses, hashes, encodes, frees a message or wakes a task.

#[cfg(test)]
mod model;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use tokio::sync::oneshot;

use super::{RouterLimits, RouterLoad};
use crate::wire::batch_len;
use crate::{AgentId, MessageId, SendMode, SignedMessageDigest, VerifiedMessage, WireVersion};

/// A message's position. The first has 1, and 0 stands before it. Clients never see one.
pub(super) type Order = u128;

/// The only copy of a message.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Entry {
    pub(super) text: Box<str>,
    pub(super) digest: SignedMessageDigest,
    pub(super) version: WireVersion,
    identity: (AgentId, MessageId),
    /// Ascending.
    recipients: Box<[AgentId]>,
}

impl From<VerifiedMessage> for Entry {
    fn from(message: VerifiedMessage) -> Self {
        let identity = (message.sender().agent_id(), message.id());
        let (digest, version) = (message.signed().digest(), message.sender().version());
        let (text, recipients) = message.into_parts();
        Self { text, digest, version, identity, recipients }
    }
}

/// Every message for one agent between its cursor and `scanned`.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Batch {
    pub(super) entries: Vec<Arc<Entry>>,
    pub(super) scanned: Order,
}

impl Batch {
    pub(super) fn empty(scanned: Order) -> Self {
        Self { entries: Vec::new(), scanned }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum SendFailure {
    Conflict,
    UnknownRetry,
    /// The last order has been given out.
    Exhausted,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum PollFailure {
    /// The cursor is past the tail.
    Future,
    Gap,
    /// The poll would have to wait, and there is no place for it.
    CannotHold,
}

pub(super) enum Polled {
    Ready(Batch),
    /// The next message for the agent will come through the receiver, unless the ticket is
    /// given to [`Feed::release`] first.
    Held(Ticket, oneshot::Receiver<Batch>),
}

/// Names one held poll, so that its end cannot release the same agent's next one.
#[derive(Debug, Clone, Copy)]
pub(super) struct Ticket {
    agent: AgentId,
    number: u64,
}

struct Waiter {
    ticket_number: u64,
    wake: oneshot::Sender<Batch>,
}

/// What an accepted send leaves to do once the lock is released.
#[derive(Default)]
#[must_use]
pub(super) struct Aftermath {
    order: Order,
    woken: Vec<Waiter>,
    evicted: Vec<Arc<Entry>>,
}

impl Aftermath {
    /// Hands `entry` to the polls that waited for it, and frees what it evicted.
    pub(super) fn complete(self, entry: &Arc<Entry>) {
        for waiter in self.woken {
            // Any earlier message for this agent would have woken it, so it has nothing to scan.
            // If it has hung up, its cursor has not moved and the ring still has the message.
            let _ = waiter.wake.send(Batch { entries: vec![entry.clone()], scanned: self.order });
        }
    }
}

pub(super) struct Feed {
    limits: RouterLimits,
    /// The greatest evicted order. The ring holds those after it, with no holes.
    evicted: Order,
    ring: VecDeque<Arc<Entry>>,
    ring_bytes: usize,
    retry_index: HashMap<(AgentId, MessageId), SignedMessageDigest>,
    waiters: HashMap<AgentId, Waiter>,
    tickets_issued: u64,
}

impl Feed {
    /// An empty feed whose first message will follow `start`.
    pub(super) fn new(limits: RouterLimits, start: Order) -> Self {
        Self {
            limits,
            evicted: start,
            ring: VecDeque::new(),
            ring_bytes: 0,
            retry_index: HashMap::new(),
            waiters: HashMap::new(),
            tickets_issued: 0,
        }
    }

    pub(super) fn tail(&self) -> Order {
        self.evicted + self.ring.len() as Order
    }

    pub(super) fn load(&self, live_nonces: usize) -> RouterLoad {
        RouterLoad {
            accepted: self.tail(),
            retained_messages: self.ring.len(),
            retained_bytes: self.ring_bytes,
            held_polls: self.waiters.len(),
            live_nonces,
        }
    }

    pub(super) fn send(
        &mut self,
        mode: SendMode,
        entry: &Arc<Entry>,
    ) -> Result<Aftermath, SendFailure> {
        match (mode, self.retry_index.get(&entry.identity)) {
            (SendMode::Initial, None) => self.append(entry),
            (SendMode::Retry, None) => Err(SendFailure::UnknownRetry),
            (SendMode::Retry, Some(digest)) if *digest == entry.digest => Ok(Aftermath::default()),
            (_, Some(_)) => Err(SendFailure::Conflict),
        }
    }

    fn append(&mut self, entry: &Arc<Entry>) -> Result<Aftermath, SendFailure> {
        let order = self.tail().checked_add(1).ok_or(SendFailure::Exhausted)?;
        let mut aftermath = Aftermath { order, ..Aftermath::default() };
        // Room is made first, so that a full ring never grows its allocation for one entry more.
        self.ring_bytes += entry.text.len();
        while (self.ring.len() >= self.limits.retained_messages.get()
            || self.ring_bytes > self.limits.retained_bytes.get())
            && let Some(oldest) = self.ring.pop_front()
        {
            self.evicted += 1;
            self.ring_bytes -= oldest.text.len();
            self.retry_index.remove(&oldest.identity);
            aftermath.evicted.push(oldest);
        }
        self.ring.push_back(entry.clone());
        self.retry_index.insert(entry.identity, entry.digest);
        if !self.waiters.is_empty() {
            aftermath
                .woken
                .extend(entry.recipients.iter().filter_map(|id| self.waiters.remove(id)));
        }
        Ok(aftermath)
    }

    /// Scans for `agent` after the order `after`, and holds a place for it if nothing is found.
    pub(super) fn poll(&mut self, agent: AgentId, after: Order) -> Result<Polled, PollFailure> {
        let seen = after.checked_sub(self.evicted).ok_or(PollFailure::Gap)?;
        let seen = usize::try_from(seen).ok().filter(|seen| *seen <= self.ring.len());
        let batch = self.scan(agent, after, seen.ok_or(PollFailure::Future)?);
        if !batch.entries.is_empty() {
            return Ok(Polled::Ready(batch));
        }
        if self.waiters.len() >= self.limits.held_polls.get() || self.waiters.contains_key(&agent) {
            return Err(PollFailure::CannotHold);
        }
        self.tickets_issued += 1;
        let ticket = Ticket { agent, number: self.tickets_issued };
        let (wake, woken) = oneshot::channel();
        self.waiters.insert(agent, Waiter { ticket_number: ticket.number, wake });
        Ok(Polled::Held(ticket, woken))
    }

    fn scan(&self, agent: AgentId, after: Order, start: usize) -> Batch {
        let mut batch = Batch::empty(after);
        let mut bytes = 0;
        for entry in self.ring.range(start..) {
            let is_addressed = entry.recipients.binary_search(&agent).is_ok();
            let count = batch.entries.len() + usize::from(is_addressed);
            bytes += if is_addressed { entry.text.len() } else { 0 };
            // Even passing over another's message can overflow: the cursor may gain a digit.
            if count > 0
                && batch_len(batch.scanned + 1, count, bytes) > self.limits.batch_bytes.get()
            {
                break;
            }
            batch.scanned += 1;
            if is_addressed {
                batch.entries.push(entry.clone());
            }
            if count == self.limits.batch_messages.get() {
                break;
            }
        }
        batch
    }

    /// Ends a held poll. Had it not been woken, nothing up to the returned tail is for its agent.
    pub(super) fn release(&mut self, ticket: Ticket) -> Option<Order> {
        self.waiters.get(&ticket.agent).filter(|waiter| waiter.ticket_number == ticket.number)?;
        self.waiters.remove(&ticket.agent);
        Some(self.tail())
    }
}
