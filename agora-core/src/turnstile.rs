//! Turns at work whose cost is known only afterwards. Who waits holds no memory and no reader.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::ports::StoreError;
use crate::{Claimant, Rank};

/// Less than the time between a stream's heartbeats, each of which gives up its place.
const PATIENCE: Duration = Duration::from_secs(10);

/// How many turns a [`Turnstile`] gives at once.
#[derive(Debug, Clone, Copy)]
pub struct Turns {
    /// To one client, whose further requests wait behind its own and not before others'.
    pub each_client: usize,
    /// To all strangers who are held to a share.
    pub strangers: usize,
    /// To everyone else, whom strangers cannot keep waiting.
    pub others: usize,
}

/// Queues for [`Turns`]. The shares of [pools](crate::Pool) bound their lengths.
#[derive(Debug)]
pub struct Turnstile {
    each_client: usize,
    queues: Mutex<HashMap<Claimant, Weak<Semaphore>>>,
    strangers: Semaphore,
    others: Semaphore,
}

impl Turnstile {
    /// With nobody waiting.
    pub fn new(Turns { each_client, strangers, others }: Turns) -> Self {
        let (strangers, others) = (Semaphore::new(strangers), Semaphore::new(others));
        Self { each_client, queues: Mutex::default(), strangers, others }
    }

    /// The turn lasts until the result is dropped. [`StoreError::Busy`] after ten seconds.
    pub async fn pass(&self, claimant: Claimant) -> Result<impl Send, StoreError> {
        let queueing = async {
            if claimant.client.is_none() {
                return (None, self.others.acquire().await);
            }
            let own = self.queue_of(claimant).acquire_owned().await;
            let common =
                if claimant.rank == Rank::Stranger { &self.strangers } else { &self.others };
            (Some(own), common.acquire().await)
        };
        tokio::time::timeout(PATIENCE, queueing).await.map_err(|_| StoreError::Busy)
    }

    fn queue_of(&self, claimant: Claimant) -> Arc<Semaphore> {
        let mut queues = self.queues.lock();
        if let Some(queue) = queues.get(&claimant).and_then(Weak::upgrade) {
            return queue;
        }
        if queues.len() == queues.capacity() {
            queues.retain(|_, queue| queue.strong_count() > 0);
        }
        let queue = Arc::new(Semaphore::new(self.each_client));
        queues.insert(claimant, Arc::downgrade(&queue));
        queue
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use futures_util::FutureExt;
    use tokio::task::coop::unconstrained;

    use super::*;

    const TURNS: Turns = Turns { each_client: 2, strangers: 3, others: 4 };

    fn stranger(number: u32) -> Claimant {
        Claimant { rank: Rank::Stranger, client: Some(Ipv4Addr::from_bits(number).into()) }
    }

    fn take_all(turnstile: &Turnstile, claimant: Claimant) -> Vec<impl Send> {
        std::iter::from_fn(|| unconstrained(turnstile.pass(claimant)).now_or_never()).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_leaves_turns_to_other_strangers_and_they_to_the_rest() {
        let turnstile = Turnstile::new(TURNS);
        let known = Claimant { rank: Rank::Known, ..stranger(1) };
        let direct = Claimant { rank: Rank::Stranger, client: None };
        let claimants = [stranger(1), stranger(2), stranger(3), known, direct, Claimant::OPERATOR];
        let held = claimants.map(|claimant| take_all(&turnstile, claimant));
        assert_eq!(held.map(|turns| turns.len()), [2, 1, 0, 2, 2, 0]);
        assert_eq!(take_all(&turnstile, Claimant::OPERATOR).len(), 4);
    }

    #[tokio::test(start_paused = true)]
    async fn only_clients_without_a_turn_are_forgotten() {
        let turnstile = Turnstile::new(TURNS);
        let _held = take_all(&turnstile, stranger(0));
        for other in 1..1000 {
            assert_eq!(take_all(&turnstile, stranger(other)).len(), 1);
        }
        assert!(turnstile.queues.lock().len() < 10);
        assert!(matches!(turnstile.pass(stranger(0)).await, Err(StoreError::Busy)));
    }
}
