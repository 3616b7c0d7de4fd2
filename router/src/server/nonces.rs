//! The nonces of signatures that are still valid, so that none is used twice.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::wire::proof::{Nonce, Proof};
use crate::{AgentId, Refusal};

/// So few live requests are ordinary, however low the capacity is set.
const LEAST_SHARE: usize = 16;

pub(super) struct NonceSet {
    capacity: usize,
    live: HashSet<Nonce>,
    /// The same nonces by their last second, so that expiry touches only those that expire.
    by_expiry: BTreeMap<i64, Vec<(AgentId, Nonce)>>,
    /// How many of them each agent has.
    held: HashMap<AgentId, usize>,
    /// The latest expiry whose nonces are gone.
    forgotten: i64,
}

impl NonceSet {
    pub(super) fn new(capacity: usize) -> Self {
        let (live, by_expiry, held) = Default::default();
        Self { capacity, live, by_expiry, held, forgotten: i64::MIN }
    }

    /// Claims the nonce until its proof expires. A live nonce never makes way for a new one.
    ///
    /// An agent may hold only as many as are still free. So one takes half at most, and each
    /// further one half of the rest.
    pub(super) fn claim(&mut self, agent: AgentId, proof: Proof, now: i64) -> Result<(), Refusal> {
        let free = self.capacity - self.count(now);
        // `now` can lag behind an earlier call's: the request waited for the lock, or the clock
        // was set back. A proof from the forgotten past could then be a replay.
        if proof.expires <= self.forgotten || self.live.contains(&proof.nonce) {
            return Err(Refusal::AuthenticationFailed);
        }
        if free == 0 || self.held.get(&agent).is_some_and(|held| *held >= free.max(LEAST_SHARE)) {
            return Err(Refusal::Overloaded);
        }
        self.live.insert(proof.nonce);
        self.by_expiry.entry(proof.expires).or_default().push((agent, proof.nonce));
        *self.held.entry(agent).or_default() += 1;
        Ok(())
    }

    /// Forgets those that have expired, and counts the rest.
    pub(super) fn count(&mut self, now: i64) -> usize {
        while let Some(oldest) = self.by_expiry.first_entry().filter(|oldest| *oldest.key() < now) {
            self.forgotten = *oldest.key();
            for (agent, nonce) in oldest.remove() {
                self.live.remove(&nonce);
                match self.held.get_mut(&agent) {
                    Some(held) if *held > 1 => *held -= 1,
                    _ => drop(self.held.remove(&agent)),
                }
            }
        }
        self.live.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn agent(number: u8) -> AgentId {
        [number; 16].into()
    }

    fn proof(nonce: u8, expires: i64) -> Proof {
        Proof { nonce: [nonce; 16], expires }
    }

    #[test]
    fn a_nonce_stays_claimed_through_its_last_second() {
        let mut nonces = NonceSet::new(8);
        assert_eq!(nonces.claim(agent(1), proof(1, 10), 0), Ok(()));
        assert_eq!(nonces.claim(agent(1), proof(1, 20), 10), Err(Refusal::AuthenticationFailed));
        assert_eq!(nonces.claim(agent(1), proof(1, 20), 11), Ok(()));
    }

    #[test]
    fn a_full_set_evicts_nothing_and_claims_nothing() {
        let mut nonces = NonceSet::new(2);
        nonces.claim(agent(1), proof(1, 300), 0).unwrap();
        nonces.claim(agent(1), proof(2, 5), 0).unwrap();
        assert_eq!(nonces.claim(agent(1), proof(3, 300), 5), Err(Refusal::Overloaded));
        assert_eq!(nonces.claim(agent(1), proof(1, 300), 5), Err(Refusal::AuthenticationFailed));
        assert_eq!(nonces.claim(agent(1), proof(3, 300), 6), Ok(()));
    }

    #[test]
    fn a_greedy_agent_leaves_room_for_the_others_and_gets_its_share_back() {
        let (mut nonces, mut unused) = (NonceSet::new(1000), 0_u128..);
        let mut take_all = |number, now| {
            let proofs = unused.by_ref().map(|n| Proof { nonce: n.to_be_bytes(), expires: now });
            proofs.take_while(|proof| nonces.claim(agent(number), *proof, now).is_ok()).count()
        };
        assert_eq!([1, 1, 2, 3].map(|number| take_all(number, 0)), [500, 0, 250, 125]);
        assert_eq!(take_all(1, 1), 500);
        assert_eq!(nonces.held.len(), 1);
    }

    #[test]
    fn a_lagging_clock_does_not_reopen_a_forgotten_nonce() {
        let mut nonces = NonceSet::new(8);
        nonces.claim(agent(1), proof(1, 10), 0).unwrap();
        nonces.claim(agent(1), proof(2, 20), 11).unwrap();
        assert_eq!(nonces.claim(agent(1), proof(1, 10), 10), Err(Refusal::AuthenticationFailed));
    }
}
