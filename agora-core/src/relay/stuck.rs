//! What an operator can do about publications that are blocked or refused for good.

use super::Relay;
use crate::TopicPattern;
use crate::ports::PublicationState::{self, Blocked, NotRequested, Pending, RejectedPermanent};
use crate::ports::{StoreError, UPSTREAM};

const TOPICS_AT_ONCE: usize = 500;

impl Relay {
    /// Puts those of `topics` back into the queue.
    pub async fn retry_stuck(&self, topics: &TopicPattern) -> Result<(), StoreError> {
        self.restate_stuck(topics, Pending).await
    }

    /// Takes those of `topics` out of the outbox. The records stay.
    pub async fn dismiss_stuck(&self, topics: &TopicPattern) -> Result<(), StoreError> {
        self.restate_stuck(topics, NotRequested).await
    }

    async fn restate_stuck(
        &self,
        pattern: &TopicPattern,
        to: PublicationState,
    ) -> Result<(), StoreError> {
        // Also without a transport: a relay that was a mirror once still has its outbox.
        let destination = UPSTREAM;
        for from in [Blocked, RejectedPermanent] {
            let mut after = None;
            loop {
                let found =
                    self.store.waiting_topics(destination, from, after.as_ref(), TOPICS_AT_ONCE);
                let mut topics = found.await?;
                for topic in topics.iter().filter(|topic| pattern.matches(topic)) {
                    self.store.restate(destination, topic, from, to.into()).await?;
                    self.lanes.values().for_each(|lanes| lanes.retry(topic));
                }
                let Some(last) = topics.pop() else { break };
                after = Some(last);
            }
        }
        Ok(())
    }
}
