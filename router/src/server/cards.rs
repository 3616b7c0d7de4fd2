//! Callers' cards: a cache of the recently used, with one look-up at a time for each of the rest.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;

use async_trait::async_trait;
use lru::LruCache;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::RouterLimits;
use crate::{AgentCard, AgentId, ClientError, Refusal, WireVersion};

/// Where a Router learns its callers' cards: a [`RegistryClient`](crate::RegistryClient), as a rule.
#[async_trait]
pub trait CardSource: Send + Sync + 'static {
    /// The card of `agent`, or `None` if it has no valid one in `version`. Must end within a
    /// deadline.
    async fn card_of(
        &self,
        agent: AgentId,
        version: WireVersion,
    ) -> Result<Option<AgentCard>, ClientError>;
}

/// A request in the wrong version must not spoil the look-up of one in the right version.
type Caller = (AgentId, WireVersion);
type Outcome = Result<AgentCard, Refusal>;

pub(super) struct CardCache {
    source: Arc<dyn CardSource>,
    max_lookups: usize,
    state: Arc<Mutex<State>>,
}

struct State {
    cards: LruCache<Caller, AgentCard>,
    lookups: HashMap<Caller, watch::Receiver<Option<Outcome>>>,
    /// Whether the last look-up failed, so that an outage is logged once.
    failing: bool,
}

impl CardCache {
    pub(super) fn new(source: impl CardSource, limits: &RouterLimits) -> Self {
        let cards = LruCache::sparse(limits.cached_cards);
        let state = State { cards, lookups: HashMap::new(), failing: false };
        Self {
            source: Arc::new(source),
            max_lookups: limits.lookups.get(),
            state: Arc::new(Mutex::new(state)),
        }
    }

    pub(super) async fn resolve(&self, agent: Caller) -> Outcome {
        let (mut outcome, announce) = {
            let mut state = self.state.lock();
            if let Some(card) = state.cards.get(&agent) {
                return Ok(card.clone());
            } else if let Some(outcome) = state.lookups.get(&agent) {
                (outcome.clone(), None)
            } else if state.lookups.len() < self.max_lookups {
                let (announce, outcome) = watch::channel(None);
                state.lookups.insert(agent, outcome.clone());
                (outcome, Some(announce))
            } else {
                return Err(Refusal::Overloaded);
            }
        };
        if let Some(announce) = announce {
            let (source, slot) = (self.source.clone(), Slot { state: self.state.clone(), agent });
            // A task of its own, so that it goes on for the others if this caller disconnects.
            tokio::spawn(async move {
                announce.send_replace(Some(slot.finish(source.card_of(agent.0, agent.1).await)));
            });
        }
        let announced = outcome.wait_for(Option::is_some).await;
        announced.ok().and_then(|outcome| outcome.clone()).unwrap_or(Err(Refusal::Internal))
    }
}

/// A place among the look-ups in progress. Dropping frees it, even if the source panics.
struct Slot {
    state: Arc<Mutex<State>>,
    agent: Caller,
}

impl Slot {
    fn finish(self, found: Result<Option<AgentCard>, ClientError>) -> Outcome {
        let was_failing = {
            let mut state = self.state.lock();
            if let Ok(Some(card)) = &found {
                state.cards.put(self.agent, card.clone());
            }
            mem::replace(&mut state.failing, found.is_err())
        };
        match (&found, was_failing) {
            (Err(error), false) => {
                tracing::warn!(%error, "Registry look-ups fail: only cached callers are served");
            }
            (Ok(_), true) => tracing::info!("Registry look-ups work again"),
            _ => {}
        }
        found.map_err(|_| Refusal::Unavailable)?.ok_or(Refusal::AuthenticationFailed)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.state.lock().lookups.remove(&self.agent);
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::{mpsc, oneshot};
    use tokio::task::JoinHandle;

    use super::*;
    use crate::fixtures::agent;

    type Reply = oneshot::Sender<Result<Option<AgentCard>, ClientError>>;

    /// Hands each look-up to the test, and panics if the test drops it.
    struct Scripted(mpsc::UnboundedSender<Reply>);

    #[async_trait]
    impl CardSource for Scripted {
        async fn card_of(
            &self,
            _: AgentId,
            _: WireVersion,
        ) -> Result<Option<AgentCard>, ClientError> {
            let (reply, answer) = oneshot::channel();
            self.0.send(reply).unwrap();
            answer.await.unwrap()
        }
    }

    struct Harness {
        cache: Arc<CardCache>,
        asked: mpsc::UnboundedReceiver<Reply>,
    }

    impl Harness {
        /// Room for two cards and one look-up.
        fn new() -> Self {
            let (cached_cards, lookups) = (2.try_into().unwrap(), 1.try_into().unwrap());
            let limits = RouterLimits { cached_cards, lookups, ..RouterLimits::default() };
            let (ask, asked) = mpsc::unbounded_channel();
            Self { cache: Arc::new(CardCache::new(Scripted(ask), &limits)), asked }
        }

        fn resolve(&self, number: u8) -> JoinHandle<Outcome> {
            let cache = self.cache.clone();
            tokio::spawn(
                async move { cache.resolve((agent(number).id(), WireVersion::V1026)).await },
            )
        }

        /// Resolves an agent, and says whether that took a look-up.
        async fn misses(&mut self, number: u8) -> bool {
            let mut resolving = self.resolve(number);
            tokio::select! {
                _ = &mut resolving => false,
                reply = self.asked.recv() => {
                    reply.unwrap().send(Ok(Some(card(number)))).unwrap();
                    resolving.await.unwrap().is_ok()
                }
            }
        }
    }

    fn card(number: u8) -> AgentCard {
        agent(number).card().clone()
    }

    #[tokio::test]
    async fn misses_share_a_look_up_that_outlives_its_first_caller() {
        let mut harness = Harness::new();
        let (first, second) = (harness.resolve(1), harness.resolve(1));
        let reply = harness.asked.recv().await.unwrap();
        assert_eq!(harness.resolve(2).await.unwrap(), Err(Refusal::Overloaded));

        first.abort();
        reply.send(Ok(Some(card(1)))).unwrap();
        assert_eq!(second.await.unwrap(), Ok(card(1)));
        assert!(harness.asked.is_empty());
    }

    #[tokio::test]
    async fn failures_are_not_cached_and_free_their_slot() {
        let mut harness = Harness::new();
        for (answer, refusal) in [
            (Some(Ok(None)), Refusal::AuthenticationFailed),
            (Some(Err(ClientError::Timeout)), Refusal::Unavailable),
            (None, Refusal::Internal),
        ] {
            let resolving = harness.resolve(1);
            match (harness.asked.recv().await.unwrap(), answer) {
                (reply, Some(answer)) => reply.send(answer).unwrap(),
                (reply, None) => drop(reply),
            }
            assert_eq!(resolving.await.unwrap(), Err(refusal));
        }
        assert!(harness.misses(1).await);
    }

    #[tokio::test]
    async fn the_least_recently_used_card_makes_way() {
        let mut harness = Harness::new();
        for (number, misses) in [(1, true), (2, true), (1, false), (3, true), (1, false), (2, true)]
        {
            assert_eq!(harness.misses(number).await, misses, "agent {number}");
        }
    }
}
