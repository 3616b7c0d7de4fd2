//! Who gets one of a listener's connections.
//!
//! Nothing is known of a peer before its first request. So one that finds no place waits in a
//! small lobby until it has made one, and a token then opens the reserve to it.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock, Weak};

use agora_core::{Claim, Claimant, Pool, PoolSize, Rank};
use axum::http::HeaderMap;
use tokio::task::AbortHandle;

const RESERVE: usize = 8;
const LOBBY: usize = 16;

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
pub(super) struct Lobby(VecDeque<(Weak<OnceLock<Claim>>, AbortHandle)>);

impl Lobby {
    /// The oldest makes way, so that silent peers cannot keep out one who asks at once.
    pub(super) fn enter(&mut self, slot: &ConnectionSlot, task: AbortHandle) {
        self.0.retain(|(slot, _)| slot.upgrade().is_some_and(|slot| slot.get().is_none()));
        if self.0.len() == LOBBY
            && let Some((_, oldest)) = self.0.pop_front()
        {
            oldest.abort();
        }
        self.0.push_back((Arc::downgrade(&slot.0), task));
    }
}
