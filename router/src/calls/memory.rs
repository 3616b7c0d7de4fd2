//! The calls that an answerer has in hand, and the answers that it has given.

use std::collections::HashSet;
use std::sync::Arc;

use lru::LruCache;

use crate::AgentId;
use crate::identity::CallId;

const MAX_IN_HAND: usize = 256;
const MAX_IN_HAND_FOR_ONE: usize = 64;
const MAX_KEPT_BYTES: usize = 64 << 20;
/// What keeping an answer costs besides its text.
const OVERHEAD_BYTES: usize = 256;

pub(super) type Key = (AgentId, CallId);

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Taken {
    New,
    /// It was answered with this text.
    Answered(Arc<[u8]>),
}

#[derive(Debug)]
pub(super) struct Memory {
    /// Waiting, running, or having their answer sent.
    in_hand: HashSet<Key>,
    answers: LruCache<Key, Arc<[u8]>>,
    kept_bytes: usize,
}

impl Memory {
    pub(super) fn new() -> Self {
        Self { in_hand: HashSet::new(), answers: LruCache::unbounded(), kept_bytes: 0 }
    }

    /// Takes a call in hand until [`Self::release`]. `None` if it is there already, or if there is
    /// no room, and then its next repeat will do.
    pub(super) fn take(&mut self, key: Key) -> Option<Taken> {
        let callers_own = self.in_hand.iter().filter(|(caller, _)| *caller == key.0).count();
        let has_room = self.in_hand.len() < MAX_IN_HAND && callers_own < MAX_IN_HAND_FOR_ONE;
        (has_room && self.in_hand.insert(key))
            .then(|| self.answers.get(&key).cloned().map_or(Taken::New, Taken::Answered))
    }

    pub(super) fn release(&mut self, key: Key) {
        self.in_hand.remove(&key);
    }

    /// The answers that were asked for least recently make way.
    pub(super) fn keep(&mut self, key: Key, text: Arc<[u8]>) {
        self.kept_bytes += text.len() + OVERHEAD_BYTES;
        self.answers.put(key, text);
        while self.kept_bytes > MAX_KEPT_BYTES
            && let Some((_, oldest)) = self.answers.pop_lru()
        {
            self.kept_bytes -= oldest.len() + OVERHEAD_BYTES;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(caller: u8, call: u8) -> Key {
        ([caller; 16].into(), [call; 16].into())
    }

    #[test]
    fn a_call_is_new_once_and_belongs_to_its_caller() {
        let (mut memory, answer) = (Memory::new(), Arc::<[u8]>::from(*b"yes"));
        assert_eq!([memory.take(key(1, 1)), memory.take(key(1, 1))], [Some(Taken::New), None]);
        memory.keep(key(1, 1), answer.clone());
        memory.release(key(1, 1));
        assert_eq!(memory.take(key(1, 1)), Some(Taken::Answered(answer)));
        assert_eq!(memory.take(key(2, 1)), Some(Taken::New));
    }

    #[test]
    fn each_caller_has_a_share_of_the_places() {
        let mut memory = Memory::new();
        let taken = [1, 2, 3, 4, 5]
            .map(|caller| (0..100).filter_map(|call| memory.take(key(caller, call))).count());
        assert_eq!(taken, [64, 64, 64, 64, 0]);
    }

    #[test]
    fn the_oldest_answer_makes_way() {
        let (mut memory, answer) = (Memory::new(), Arc::<[u8]>::from(vec![0; 1 << 20]));
        for call in 0..64 {
            memory.keep(key(1, call), answer.clone());
        }
        let is_new = [0, 1].map(|call| memory.take(key(1, call)) == Some(Taken::New));
        assert_eq!(is_new, [true, false]);
    }
}
