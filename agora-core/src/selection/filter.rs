//! Which of a scope's records are wanted.

use std::ops::Range;

use jiff::Timestamp;

use super::Words;
use crate::entry::IndexEntry;
use crate::shape::KIND;
use crate::{Author, Code, Fingerprint, RecordId, Refusal, Subject, time};

/// Which of a scope's records are wanted. Every member must hold, and of a list any one item.
/// An empty list asks nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Filter {
    /// Those of these `record/kind`s.
    pub kinds: Vec<String>,
    /// Those by these authors.
    pub authors: Vec<Author>,
    /// Those with these tags, in NFC.
    pub tags: Vec<String>,
    /// Those about this subject.
    pub about: Option<Subject>,
    /// Those with these parents. `None` stands for having none.
    pub parents: Vec<Option<RecordId>>,
    /// These records, and what descends from them in their topics.
    pub threads: Vec<RecordId>,
    /// Those that were authored at this time or later.
    pub from: Option<Timestamp>,
    /// Those that were authored before this time.
    pub until: Option<Timestamp>,
    /// Those with all of these words.
    pub words: Option<Words>,
    /// Neither replaced records nor withdrawals.
    pub current: bool,
}

impl Filter {
    /// The most items of each list.
    pub const MAX_CHOICES: usize = 32;

    /// The values of [`IndexEntry::authored`] that it allows.
    pub fn period(&self) -> Range<i64> {
        self.from.map_or(i64::MIN, time::millisecond)
            ..self.until.map_or(i64::MAX, time::millisecond)
    }

    /// Whether every member holds that an index entry can tell of.
    pub(crate) fn may_hold(&self, entry: &IndexEntry) -> bool {
        fn any<T>(choices: &[T], holds: impl FnMut(&T) -> bool) -> bool {
            choices.is_empty() || choices.iter().any(holds)
        }
        any(&self.kinds, |kind| *kind == entry.kind)
            && any(&self.parents, |parent| *parent == entry.parent)
            && self.period().contains(&entry.authored)
            && any(&self.authors, |author| author.fingerprint() == entry.author)
            && any(&self.tags, |tag| entry.tags.contains(&Fingerprint::of_tag(tag, None)))
            && any(self.about.as_slice(), |about| entry.subjects.contains(&about.fingerprint()))
            && (!self.current || entry.withdraws.is_empty())
    }

    /// Whether [`Filter::may_hold`] leaves something for the store to judge.
    pub(crate) fn needs_the_store(&self) -> bool {
        self.current || self.words.is_some() || !self.threads.is_empty()
    }

    pub(crate) fn check(&self) -> Result<(), Refusal> {
        let lengths = [
            ("kind", self.kinds.len()),
            ("author", self.authors.len()),
            ("tag", self.tags.len()),
            ("parent", self.parents.len()),
            ("thread", self.threads.len()),
        ];
        if let Some((name, _)) = lengths.iter().find(|(_, length)| *length > Self::MAX_CHOICES) {
            let problem = format!("{name} may be given {} times at most", Self::MAX_CHOICES);
            return Err(Code::InvalidQuery.because(problem));
        }
        (self.kinds.iter().try_for_each(|kind| KIND.check(&kind.as_str().into())))
            .map_err(|violation| Code::InvalidQuery.because(violation.under("kind")))
    }
}
