//! Comparing two sets through their servers. No I/O: questions go out, and answers are handed in.
//!
//! Each server's fingerprints are put to the other, which cuts the ranges that differ, until one
//! lists a range's ids. The other is then asked for its own, and never shown the first's.

use std::collections::{BTreeMap, HashSet};

use super::{Claim, Item, Malformed, Message, Range};
use crate::{Digest, RecordId};

const RANGES_AT_ONCE: usize = 512;
/// No set has this fingerprint, so a server cuts or lists the range.
const UNKNOWN: [u8; 16] = [0; 16];
/// A server that only halves its ranges needs fewer rounds for any set.
const MAX_ROUNDS: u32 = 200;
/// Ranges and ids in memory. The lowest ranges go first, so honest servers stay far below it.
const MAX_OPEN: usize = 500_000;

/// A range that one side is yet to speak of.
struct Open {
    upper: Item,
    question: Question,
    rounds: u32,
}

enum Question {
    /// Whether it has this fingerprint too.
    Check([u8; 16]),
    /// Its ids. These are the other side's, less those that it has listed too.
    List(HashSet<RecordId>),
}

/// The search for the difference of two sets, whose sides are 0 and 1. Answer each
/// [`Search::poll_question`] with one [`Search::handle_answer`].
#[derive(Default)]
pub struct Search {
    /// The ids found so far that only each side has. The caller may take them at any time.
    pub only: [Vec<RecordId>; 2],
    /// By their lower bounds.
    open: [BTreeMap<Item, Open>; 2],
    asked: Vec<(Item, Open)>,
    side: usize,
}

impl Search {
    /// A side that is known to be `empty` is never asked.
    pub fn new(empty: [bool; 2]) -> Self {
        let mut search = Self::default();
        let (side, question) = match empty {
            [true, true] => return search,
            [false, false] => (0, Question::Check(UNKNOWN)),
            [first, _] => (usize::from(first), Question::List(HashSet::new())),
        };
        search.open[side].insert(Item::START, Open { upper: Item::END, question, rounds: 0 });
        search
    }

    /// Which side to ask next, and what. `None` once the whole difference is found.
    pub fn poll_question(&mut self) -> Option<(usize, Message)> {
        let lowest = |side: usize| Some((*self.open[side].first_key_value()?.0, side));
        let (_, side) = (0..2).filter_map(lowest).min()?;
        let asked = std::iter::from_fn(|| self.open[side].pop_first());
        (self.asked, self.side) = (asked.take(RANGES_AT_ONCE).collect(), side);
        let mut message = Message::default();
        for (lower, open) in &self.asked {
            let claim = match open.question {
                Question::Check(fingerprint) => Claim::Fingerprint(fingerprint),
                Question::List(_) => Claim::Ids(&[]),
            };
            message.push(*lower, open.upper, claim);
        }
        Some((side, message))
    }

    /// Takes the answer to the last question. After an error the search is void.
    pub fn handle_answer(&mut self, answer: &Message) -> Result<(), Malformed> {
        let mut ranges = answer.ranges().peekable();
        for (index, (lower, mut open)) in std::mem::take(&mut self.asked).into_iter().enumerate() {
            while ranges.next_if(|range| range.upper <= lower).is_some() {}
            let within = |range: &Range<'_>| range.lower >= lower && range.upper <= open.upper;
            let parts: Vec<_> = std::iter::from_fn(|| ranges.next_if(within)).collect();
            // A server that has run out of room speaks of all the rest at once.
            let rest = ranges.peek().filter(|range| range.lower < open.upper);
            let rest = rest.map(|range| range.lower.max(lower));
            open.rounds += u32::from(index == 0 || !parts.is_empty());
            if open.rounds > MAX_ROUNDS {
                return Err(Malformed::Broken("brings the comparison no nearer to its end"));
            }
            match open.question {
                Question::Check(_) => self.hand_over(lower, open, &parts, rest),
                Question::List(_) => self.compare(lower, open, &parts),
            }
        }
        let size = |open: &Open| match &open.question {
            Question::Check(_) => 1,
            Question::List(ids) => 1 + ids.len(),
        };
        if self.open.iter().flat_map(BTreeMap::values).map(size).sum::<usize>() > MAX_OPEN {
            return Err(Malformed::Broken("opens more ranges than any set needs"));
        }
        Ok(())
    }

    fn hand_over(&mut self, lower: Item, mut open: Open, parts: &[Range<'_>], rest: Option<Item>) {
        for part in parts {
            let question = match part.claim {
                Claim::Fingerprint(fingerprint) => Question::Check(fingerprint),
                Claim::Ids(ids) => Question::List(ids.iter().copied().map(Digest).collect()),
            };
            let part_of = Open { upper: part.upper, question, rounds: open.rounds };
            self.open[1 - self.side].insert(part.lower, part_of);
        }
        if let Some(rest) = rest {
            if rest > lower {
                open.question = Question::Check(UNKNOWN);
            }
            self.open[self.side].insert(rest, open);
        }
    }

    fn compare(&mut self, mut lower: Item, mut open: Open, parts: &[Range<'_>]) {
        let Question::List(others) = &mut open.question else { return };
        for part in parts {
            let (Claim::Ids(ids), true) = (part.claim, part.lower == lower) else { break };
            let own = ids.iter().copied().map(Digest).filter(|id| !others.remove(id));
            self.only[self.side].extend(own);
            lower = part.upper;
            if !ids.is_empty() {
                open.rounds = 0;
            }
        }
        if lower == open.upper {
            self.only[1 - self.side].extend(others.drain());
        } else {
            self.open[self.side].insert(lower, open);
        }
    }
}
