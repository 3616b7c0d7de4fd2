//! The orders that name topics: `publish` and `forget`.

use std::collections::BTreeSet;

use agora_core::ports::PublicationState::{Blocked, RejectedPermanent};
use agora_core::ports::{Publication, StoreError, UPSTREAM, Which};
use agora_core::{Topic, TopicPattern};

use super::Operator;
use crate::wire::TopicResult;

/// As many as one transaction takes.
const TOPICS_AT_ONCE: usize = 500;

impl Operator {
    /// The comparison carries it out, also after a restart.
    pub(super) async fn publish(&self, pattern: &TopicPattern) -> Result<TopicResult, StoreError> {
        let (context, is_named) = (&*self.context, pattern.topic().is_some());
        let mut chosen = self.held(pattern, Which::Shown).await?;
        // One that was forgotten comes back by its name, even if it is empty.
        chosen.extend(pattern.topic().filter(|topic| context.own_room(topic).is_some()).cloned());
        let chosen: Vec<_> =
            chosen.into_iter().filter(|topic| self.relay.lets_leave(topic)).collect();
        let (head, mut topics) = (self.relay.store().head(), 0);
        for part in chosen.chunks(TOPICS_AT_ONCE) {
            topics += context.rooms.order(part, is_named, head, context.clock.now()).await?;
        }
        tracing::info!(%pattern, topics, "the operator ordered missing records to be published");
        context.wake.comparer.notify_one();
        context.wake.discovery.notify_one();
        Ok(TopicResult { topics })
    }

    pub(super) async fn forget(&self, pattern: &TopicPattern) -> Result<TopicResult, StoreError> {
        let (context, head) = (&*self.context, self.relay.store().head());
        let mut chosen = self.held(pattern, Which::All).await?;
        chosen.extend(
            context.rooms.pick(|room| pattern.matches(&room.topic).then(|| room.topic.clone())),
        );
        let chosen: Vec<_> = chosen.into_iter().filter(|topic| !topic.is_local()).collect();
        for part in chosen.chunks(TOPICS_AT_ONCE) {
            context.rooms.forget(part, head, context.clock.now()).await?;
            for topic in part {
                // The publisher drops the pending ones, and spares any that is newer than the order.
                for state in [Blocked, RejectedPermanent] {
                    context.outbox.restate(UPSTREAM, topic, state, Publication::default()).await?;
                }
                self.relay.hurry(UPSTREAM, topic);
            }
        }
        tracing::info!(%pattern, topics = chosen.len(), "the operator had topics forgotten");
        context.wake.comparer.notify_one();
        context.wake.discovery.notify_one();
        Ok(TopicResult { topics: chosen.len() })
    }

    async fn held(
        &self,
        pattern: &TopicPattern,
        which: Which,
    ) -> Result<BTreeSet<Topic>, StoreError> {
        let mut held = BTreeSet::new();
        loop {
            let page =
                self.relay.store().topics(pattern, which, held.last(), TOPICS_AT_ONCE).await?;
            if page.is_empty() {
                return Ok(held);
            }
            held.extend(page.into_iter().map(|summary| summary.topic));
        }
    }
}
