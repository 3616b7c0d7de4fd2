//! A plain model of selections, revisions and withdrawal, and seeded records to try it on.

use std::collections::{BTreeMap, HashSet};

use agora_core::{
    By, Digest, Draft, Filter, Order, Query, RecordId, Relation, Scope, Subject, VerifiedRecord,
};
use jiff::Timestamp;
use serde_json::json;

use crate::fixture::{about, by, comment, key, topic};

const TOPICS: [&str; 3] = ["a/1", "a/2", "b"];
const WORDS: [&str; 4] = ["rain", "snow", "fog", "sun"];

pub(super) struct Dice(pub(super) Digest);

impl Dice {
    pub(super) fn below(&mut self, bound: usize) -> usize {
        self.0 = Digest::of(self.0.0);
        usize::from(u16::from_be_bytes([self.0.0[0], self.0.0[1]])) % bound
    }

    pub(super) fn shuffle<T>(&mut self, items: &mut [T]) {
        (1..items.len()).for_each(|last| items.swap(last, self.below(last + 1)));
    }

    fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    fn pick<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.below(items.len())]
    }

    /// Nothing as a rule, or else one or two of what `make` gives.
    fn some<T>(&mut self, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        let count = if self.one_in(5) { 1 + self.below(2) } else { 0 };
        (0..count).map(|_| make(self)).collect()
    }

    fn time(&mut self) -> Timestamp {
        Timestamp::from_second(i64::try_from(self.below(12)).unwrap() - 3).unwrap()
    }

    /// Each may point to earlier ones, mostly to recent ones of its own author and topic.
    pub(super) fn records(&mut self, count: usize) -> Vec<VerifiedRecord> {
        let mut all: Vec<VerifiedRecord> = Vec::new();
        for number in 0..count {
            let (place, author) = (*self.pick(&TOPICS), *self.pick(&[1, 2]));
            let near = |one: &&VerifiedRecord| one.topic().as_str() == place;
            let mut recent: Vec<_> =
                all.iter().rev().filter(near).take(3).map(|one| one.id()).collect();
            recent.push(all.last().map_or(Digest::of("none"), |one| one.id()));
            let text = format!("{} {} n{number}", self.pick(&WORDS), self.pick(&WORDS));
            let mut draft = match self.below(8) {
                0 => Draft::withdrawal(&topic(place), &[*self.pick(&recent)], Some(&text)),
                1 => comment(place, text).with("record/kind", "memo"),
                _ => comment(place, text),
            };
            for (member, odds, value) in [
                ("record/parent", 1, json!(self.pick(&recent))),
                ("record/supersedes", 2, json!(self.pick(&recent))),
                ("record/tags", 3, json!([self.pick(&["red", "blue"]), "any"])),
                ("record/about", 3, about("x")),
            ] {
                if self.one_in(odds) && !self.one_in(8) {
                    draft = draft.with(member, value);
                }
            }
            all.push(by(author, draft.with("authored/at", self.time().to_string())));
        }
        all
    }

    pub(super) fn query(&mut self, records: &[VerifiedRecord]) -> Query {
        let subject = || Subject::new("thing", "x").unwrap();
        let author =
            |dice: &mut Self| agora_core::Author::participant(key(*dice.pick(&[1, 2])).public());
        let scope = match self.below(6) {
            0 => Scope::of_topics(vec![topic("a/1"), topic("b")]).unwrap(),
            1 => Scope::Prefix((*self.pick(&["", "a/", "c"])).to_owned()),
            2 => Scope::Subject(subject()),
            3 => Scope::Author(author(self)),
            _ => Scope::Topic(topic(TOPICS[self.below(3)])),
        };
        let filter = Filter {
            kinds: self.some(|dice| (*dice.pick(&["memo", "comment"])).to_owned()),
            authors: self.some(author),
            tags: self.some(|dice| (*dice.pick(&["red", "blue", "any"])).to_owned()),
            about: self.one_in(8).then(subject),
            parents: self.some(|dice| (!dice.one_in(3)).then(|| dice.pick(records).id())),
            threads: self.some(|dice| dice.pick(records).id()),
            from: self.one_in(5).then(|| self.time()),
            until: self.one_in(5).then(|| self.time()),
            words: self.some(|dice| *dice.pick(&WORDS)).join(" ").parse().ok(),
            current: self.one_in(4),
        };
        let order = *self.pick(&[
            Order::Oldest(By::Received),
            Order::Newest(By::Received),
            Order::Oldest(By::Authored),
            Order::Newest(By::Authored),
            Order::LatestPerTopic,
        ]);
        let (limit, include_flagged) = (*self.pick(&[1, 3, 100]), self.one_in(5));
        Query { filter, order, limit, include_flagged, with_replies: true, ..Query::new(scope) }
    }
}

/// What a relay holds, in the order of delivery.
pub(super) struct Model {
    pub(super) held: Vec<VerifiedRecord>,
    pub(super) hidden: HashSet<RecordId>,
}

fn is_own(one: &VerifiedRecord, other: &VerifiedRecord) -> bool {
    (one.author(), one.topic()) == (other.author(), other.topic())
}

fn age(record: &VerifiedRecord) -> (Timestamp, RecordId) {
    (record.authored_at(), record.id())
}

impl Model {
    pub(super) fn after(arrivals: &[VerifiedRecord]) -> Self {
        let is_kept = |record: &&VerifiedRecord| {
            !arrivals
                .iter()
                .any(|one| is_own(one, record) && one.withdrawn_ids().contains(&record.id()))
        };
        Self { held: arrivals.iter().filter(is_kept).cloned().collect(), hidden: HashSet::new() }
    }

    fn follow(&self, record: &VerifiedRecord, relation: Relation) -> Option<&VerifiedRecord> {
        let id = record.reference(relation)?;
        self.held.iter().find(|one| one.id() == id && one.topic() == record.topic())
    }

    fn older(&self, record: &VerifiedRecord) -> Option<&VerifiedRecord> {
        self.follow(record, Relation::Supersedes).filter(|older| is_own(older, record))
    }

    /// The current revision of each record that is replaced.
    pub(super) fn replaced(&self) -> BTreeMap<RecordId, RecordId> {
        let first = |record: &VerifiedRecord| {
            std::iter::successors(Some(record), |one| self.older(one)).last().unwrap().id()
        };
        let superseded: HashSet<_> =
            self.held.iter().filter_map(|one| Some(self.older(one)?.id())).collect();
        let mut leaves: Vec<_> =
            self.held.iter().filter(|one| !superseded.contains(&one.id())).collect();
        leaves.sort_by_key(|one| age(one));
        let current: BTreeMap<_, _> =
            leaves.into_iter().map(|leaf| (first(leaf), leaf.id())).collect();
        let all = self.held.iter().map(|one| (one.id(), current[&first(one)]));
        all.filter(|(id, current)| id != current).collect()
    }

    pub(super) fn select(
        &self,
        query: &Query,
        replaced: &BTreeMap<RecordId, RecordId>,
    ) -> Vec<RecordId> {
        let mut found: Vec<_> =
            self.held.iter().filter(|one| self.holds(query, one, replaced)).collect();
        if query.order.by() == By::Authored {
            found.sort_by_key(|one| age(one));
        }
        if query.order.descends() {
            found.reverse();
        }
        if query.order == Order::LatestPerTopic {
            found.sort_by_key(|one| one.topic());
            found.dedup_by_key(|one| one.topic());
        }
        found.into_iter().map(|one| one.id()).collect()
    }

    pub(super) fn replies(&self, id: RecordId, replaced: &BTreeMap<RecordId, RecordId>) -> u64 {
        let counts = |one: &&VerifiedRecord| {
            one.reference(Relation::Parent) == Some(id)
                && self.follow(one, Relation::Parent).is_some()
                && !(one.is_withdrawal()
                    || replaced.contains_key(&one.id())
                    || self.hidden.contains(&one.id()))
        };
        self.held.iter().filter(counts).count() as u64
    }

    fn holds(
        &self,
        query: &Query,
        record: &VerifiedRecord,
        replaced: &BTreeMap<RecordId, RecordId>,
    ) -> bool {
        fn any<T>(choices: &[T], holds: impl FnMut(&T) -> bool) -> bool {
            choices.is_empty() || choices.iter().any(holds)
        }
        let (filter, text) = (&query.filter, record.content().to_string());
        let is_about = |subject: &Subject| record.subjects().any(|one| one == *subject);
        let is_in_scope = match &query.scope {
            Scope::Prefix(prefix) => record.topic().as_str().starts_with(prefix),
            Scope::Subject(subject) => is_about(subject),
            Scope::Author(author) => record.author() == author,
            named => named.topics().contains(record.topic()),
        };
        let ancestry =
            || std::iter::successors(Some(record), |one| self.follow(one, Relation::Parent));
        is_in_scope
            && (query.include_flagged || !self.hidden.contains(&record.id()))
            && any(&filter.kinds, |kind| kind == record.kind())
            && any(&filter.authors, |author| author == record.author())
            && any(&filter.tags, |tag| record.tags().any(|one| one == tag))
            && filter.about.iter().all(is_about)
            && any(&filter.parents, |parent| *parent == record.reference(Relation::Parent))
            && filter.from.is_none_or(|from| from <= record.authored_at())
            && filter.until.is_none_or(|until| record.authored_at() < until)
            && filter
                .words
                .iter()
                .all(|words| words.to_string().split(' ').all(|word| text.contains(word)))
            && !(filter.current && (record.is_withdrawal() || replaced.contains_key(&record.id())))
            && any(&filter.threads, |root| ancestry().any(|one| one.id() == *root))
    }
}
