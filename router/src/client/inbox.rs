//! Follows one agent's messages, and moves on only past those that verify.

use std::num::NonZeroUsize;

use lru::LruCache;

use super::{ClientError, RegistryClient, RouterClient};
use crate::{
    Agent, AgentCard, AgentId, Lookup, PollCursor, PollRequest, PollResult, RouterInstanceId,
    SignedMessage, VerifiedMessage,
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
    /// A sender's card could not be fetched.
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
    instance: RouterInstanceId,
    cursor: PollCursor,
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
        let senders = LruCache::sparse(CACHED_SENDERS);
        Ok(Self { router, registry, agent, instance, cursor, senders })
    }

    /// Waits up to 25 seconds for what comes next. Cancelling it loses nothing.
    pub async fn next(&mut self) -> Result<Delivery, InboxError> {
        let polled = self.router.poll(&self.agent, PollRequest::After(&self.cursor)).await;
        match polled.map_err(InboxError::Router)? {
            PollResult::Batch { instance, .. } if instance != self.instance => {
                Err(InboxError::Router(ClientError::InvalidResponse))
            }
            PollResult::Batch { messages, cursor, .. } => {
                let mut verified = Vec::with_capacity(messages.len());
                for message in messages {
                    verified.push(self.verify(message).await?);
                }
                self.cursor = cursor;
                Ok(Delivery::Messages(verified))
            }
            PollResult::FeedGap { .. } | PollResult::CursorInvalid => {
                let before = self.instance;
                (self.instance, self.cursor) =
                    self.router.anchor(&self.agent).await.map_err(InboxError::Router)?;
                Ok(if self.instance == before { Delivery::Gap } else { Delivery::Restart })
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
