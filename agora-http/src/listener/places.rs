//! Who gets one of a listener's connections.
//!
//! Nothing is known of a peer before its first request. So one that finds no place waits in a
//! small lobby until it has made one, and a token then opens the reserve to it.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use agora_core::{Claim, Claimant, Pool, PoolSize, Rank};
use axum::http::HeaderMap;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};

const RESERVE: usize = 8;
const LOBBY: usize = 16;
/// Time enough to answer a request that came with its connection.
const SHORTEST_STAY: Duration = Duration::from_millis(10);

/// What a request's headers prove of their sender.
pub type Ranking = Box<dyn Fn(&HeaderMap) -> Rank + Send + Sync>;

/// A connection's place, once it has one. A handler that upgrades the connection keeps a clone.
#[derive(Clone, Default)]
pub(crate) struct ConnectionSlot(Arc<OnceLock<Claim>>);

pub(super) struct Places {
    pool: Pool,
    ranking: Ranking,
}

impl Places {
    pub(super) fn new(public: usize, share: usize, ranking: Ranking) -> Self {
        let size = PoolSize { public, reserve: RESERVE, share };
        Self { pool: Pool::new("connections", size), ranking }
    }

    /// Whether `slot` has a place, or gets one by these `headers`.
    pub(super) fn admit(&self, slot: &ConnectionSlot, peer: Claimant, headers: &HeaderMap) -> bool {
        let take = || self.pool.take(Claimant { rank: (self.ranking)(headers), ..peer }, 1);
        slot.0.get().is_some() || take().is_ok_and(|place| slot.0.set(place).is_ok())
    }
}

/// The latest connections that found no place.
#[derive(Default)]
pub(super) struct Lobby(VecDeque<Guest>);

struct Guest {
    slot: Weak<OnceLock<Claim>>,
    task: JoinHandle<()>,
    since: Instant,
}

impl Lobby {
    /// The oldest makes way, so that silent peers cannot keep out one who asks at once. It returns
    /// only once that one's descriptor is free.
    pub(super) async fn enter(&mut self, slot: &ConnectionSlot, task: JoinHandle<()>) {
        self.0.retain(Guest::is_waiting);
        self.0.push_back(Guest { slot: Arc::downgrade(&slot.0), task, since: Instant::now() });
        if self.0.len() > LOBBY
            && let Some(mut oldest) = self.0.pop_front()
            && timeout_at(oldest.since + SHORTEST_STAY, &mut oldest.task).await.is_err()
            && oldest.is_waiting()
        {
            oldest.task.abort();
            let _ = oldest.task.await;
        }
    }
}

impl Guest {
    fn is_waiting(&self) -> bool {
        self.slot.upgrade().is_some_and(|slot| slot.get().is_none())
    }
}
