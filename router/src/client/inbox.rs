//! Follows one agent's messages, and moves on only past those that verify.

use std::num::NonZeroUsize;

use lru::LruCache;

use super::{ClientError, Position, RegistryClient, RouterClient};
use crate::{
    Agent, AgentCard, AgentId, Lookup, PollRequest, PollResult, SignedMessage, VerifiedMessage,
};

const CACHED_SENDERS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

/// What happened next in an agent's view of the order.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Delivery {
    /// The next messages, in order. There are none if the Router's hold ran out.
    Messages(Vec<VerifiedMessage>),
    /// The Router evicted messages before they were read. The inbox goes on from the present.
    Gap,
    /// The Router restarted and lost what was unread. The inbox goes on from the present.
    Restart,
}

/// Why an [`Inbox`] stayed where it was. Nothing is skipped: the next call tries again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum InboxError {
    /// A poll failed.
    #[error("cannot poll the Router: {0}")]
    Router(ClientError),
    /// The card of the next message's sender could not be fetched.
    #[error("cannot look up a sender in the Registry: {0}")]
    Registry(ClientError),
    /// A correct Router delivers no such message, so it or the path to it is at fault.
    #[error("the Router delivered a message that {0} did not sign for this agent")]
    Forged(AgentId),
}

/// One agent's cursor, with the checks that must pass before it moves.
#[derive(Debug)]
pub struct Inbox {
    router: RouterClient,
    registry: RegistryClient,
    agent: Agent,
    position: Position,
    senders: LruCache<AgentId, AgentCard>,
}

impl Inbox {
    /// Starts at the present: messages sent before this returns may not be seen.
    pub async fn open(
        router: RouterClient,
        registry: RegistryClient,
        agent: Agent,
    ) -> Result<Self, ClientError> {
        let (instance, cursor) = router.anchor(&agent).await?;
        Ok(Self::resume(router, registry, agent, Position { instance, cursor, skip: 0 }))
    }

    /// Goes on from where an earlier inbox of this agent stood. If the Router no longer has all
    /// that came since, the first delivery says so.
    pub fn resume(
        router: RouterClient,
        registry: RegistryClient,
        agent: Agent,
        position: Position,
    ) -> Self {
        Self { router, registry, agent, position, senders: LruCache::sparse(CACHED_SENDERS) }
    }

    /// The place after all that it has delivered.
    pub fn position(&self) -> &Position {
        &self.position
    }

    /// Gives up the next message, such as the one for which [`InboxError::Registry`] came.
    pub fn pass_over_one(&mut self) {
        self.position = self.position.after(1);
    }

    /// Waits up to 25 seconds for what comes next. Cancelling it loses nothing.
    pub async fn next(&mut self) -> Result<Delivery, InboxError> {
        let Position { instance: before, skip, .. } = self.position;
        let polled = self.router.poll(&self.agent, PollRequest::After(&self.position.cursor)).await;
        match polled.map_err(InboxError::Router)? {
            PollResult::Batch { instance, .. } if instance != before => {
                Err(InboxError::Router(ClientError::InvalidResponse))
            }
            PollResult::Batch { messages, cursor, .. } => {
                let mut verified = Vec::with_capacity(messages.len());
                let left_to_skip = skip.saturating_sub(messages.len());
                for message in messages.into_iter().skip(skip) {
                    match self.verify(message).await {
                        Err(InboxError::Registry(_)) if !verified.is_empty() => {
                            self.position = self.position.after(verified.len());
                            return Ok(Delivery::Messages(verified));
                        }
                        outcome => verified.push(outcome?),
                    }
                }
                self.position = Position { instance: before, cursor, skip: left_to_skip };
                Ok(Delivery::Messages(verified))
            }
            PollResult::FeedGap { .. } | PollResult::CursorInvalid => {
                let (instance, cursor) =
                    self.router.anchor(&self.agent).await.map_err(InboxError::Router)?;
                self.position = Position { instance, cursor, skip: 0 };
                Ok(if instance == before { Delivery::Gap } else { Delivery::Restart })
            }
        }
    }

    async fn verify(&mut self, message: SignedMessage) -> Result<VerifiedMessage, InboxError> {
        let sender = message.claimed_sender();
        let card = if let Some(card) = self.senders.get(&sender) {
            card
        } else {
            let found = self.registry.lookup(&Lookup::Id(sender)).await;
            let card = found.map_err(InboxError::Registry)?.ok_or(InboxError::Forged(sender))?;
            self.senders.get_or_insert(sender, || card)
        };
        (message.verify(card).ok())
            .filter(|message| message.recipients().contains(&self.agent.id()))
            .ok_or(InboxError::Forged(sender))
    }
}
