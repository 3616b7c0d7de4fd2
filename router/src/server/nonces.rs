//! The nonces of signatures that are still valid, so that none is used twice.

use std::collections::{BTreeMap, HashSet};

use crate::Refusal;
use crate::wire::proof::{Nonce, Proof};

pub(super) struct NonceSet {
    capacity: usize,
    live: HashSet<Nonce>,
    /// The same nonces by their last second, so that expiry touches only those that expire.
    by_expiry: BTreeMap<i64, Vec<Nonce>>,
    /// The latest expiry whose nonces are gone.
    forgotten: i64,
}

impl NonceSet {
    pub(super) fn new(capacity: usize) -> Self {
        Self { capacity, live: HashSet::new(), by_expiry: BTreeMap::new(), forgotten: i64::MIN }
    }

    /// Claims the nonce until its proof expires. A live nonce never makes way for a new one.
    pub(super) fn claim(&mut self, proof: Proof, now: i64) -> Result<(), Refusal> {
        while let Some(oldest) = self.by_expiry.first_entry().filter(|oldest| *oldest.key() < now) {
            self.forgotten = *oldest.key();
            for nonce in oldest.remove() {
                self.live.remove(&nonce);
            }
        }
        // `now` can lag behind an earlier call's: the request waited for the lock, or the clock
        // was set back. A proof from the forgotten past could then be a replay.
        if proof.expires <= self.forgotten || self.live.contains(&proof.nonce) {
            return Err(Refusal::AuthenticationFailed);
        }
        if self.live.len() >= self.capacity {
            return Err(Refusal::Overloaded);
        }
        self.live.insert(proof.nonce);
        self.by_expiry.entry(proof.expires).or_default().push(proof.nonce);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proof(nonce: u8, expires: i64) -> Proof {
        Proof { nonce: [nonce; 16], expires }
    }

    #[test]
    fn a_nonce_stays_claimed_through_its_last_second() {
        let mut nonces = NonceSet::new(8);
        assert_eq!(nonces.claim(proof(1, 10), 0), Ok(()));
        assert_eq!(nonces.claim(proof(1, 20), 10), Err(Refusal::AuthenticationFailed));
        assert_eq!(nonces.claim(proof(1, 20), 11), Ok(()));
    }

    #[test]
    fn a_full_set_evicts_nothing_and_claims_nothing() {
        let mut nonces = NonceSet::new(2);
        nonces.claim(proof(1, 300), 0).unwrap();
        nonces.claim(proof(2, 5), 0).unwrap();
        assert_eq!(nonces.claim(proof(3, 300), 5), Err(Refusal::Overloaded));
        assert_eq!(nonces.claim(proof(1, 300), 5), Err(Refusal::AuthenticationFailed));
        assert_eq!(nonces.claim(proof(3, 300), 6), Ok(()));
    }

    #[test]
    fn a_lagging_clock_does_not_reopen_a_forgotten_nonce() {
        let mut nonces = NonceSet::new(8);
        nonces.claim(proof(1, 10), 0).unwrap();
        nonces.claim(proof(2, 20), 11).unwrap();
        assert_eq!(nonces.claim(proof(1, 10), 10), Err(Refusal::AuthenticationFailed));
    }
}
