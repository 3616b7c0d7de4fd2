//! Work whose cost is known only afterwards. A client's waits behind its own, not before others'.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::Claimant;

/// A queue for each client. The shares of [pools](crate::Pool) bound their lengths.
#[derive(Debug, Clone)]
pub struct Turnstile {
    at_once: usize,
    queues: Arc<Mutex<HashMap<Claimant, Weak<Semaphore>>>>,
}

impl Turnstile {
    /// Lets each client do so many things at once.
    pub fn new(at_once: usize) -> Self {
        Self { at_once, queues: Arc::default() }
    }

    /// The turn lasts until the result is dropped. Whoever is held to no share needs none.
    pub async fn pass(&self, claimant: Claimant) -> Option<OwnedSemaphorePermit> {
        claimant.client?;
        self.queue_of(claimant).acquire_owned().await.ok()
    }

    fn queue_of(&self, claimant: Claimant) -> Arc<Semaphore> {
        let mut queues = self.queues.lock();
        if let Some(queue) = queues.get(&claimant).and_then(Weak::upgrade) {
            return queue;
        }
        if queues.len() == queues.capacity() {
            queues.retain(|_, queue| queue.strong_count() > 0);
        }
        let queue = Arc::new(Semaphore::new(self.at_once));
        queues.insert(claimant, Arc::downgrade(&queue));
        queue
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use futures_util::FutureExt;

    use super::*;
    use crate::Rank;

    fn client(number: u32) -> Claimant {
        Claimant { rank: Rank::Stranger, client: Some(Ipv4Addr::from_bits(number).into()) }
    }

    #[test]
    fn a_client_waits_only_for_itself_and_is_then_forgotten() {
        let turnstile = Turnstile::new(2);
        let pass = |claimant| turnstile.pass(claimant).now_or_never();
        let (first, _second) = (pass(client(0)).unwrap(), pass(client(0)).unwrap());
        for other in 1..1000 {
            assert!(pass(client(other)).is_some());
        }
        assert!(turnstile.queues.lock().len() < 10);
        assert!([(); 3].map(|()| pass(Claimant::OPERATOR)).iter().all(Option::is_some));
        assert!(pass(client(0)).is_none());
        drop(first);
        assert!(pass(client(0)).is_some());
    }
}
