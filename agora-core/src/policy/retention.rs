//! How much is kept, and for how long.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Add, AddAssign};
use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use super::{Rules, age};
use crate::entry::IndexEntry;
use crate::shape::KIND;
use crate::{Code, Refusal, Topic, TopicPattern};

const ZERO: &str = "a limit of zero would evict every record; for no limit, leave the key out";

/// A number of records, and the bytes of their canonical forms.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// How many.
    pub records: u64,
    /// How large.
    pub bytes: u64,
}

impl Tally {
    pub(crate) fn of_one(bytes: u64) -> Self {
        Self { records: 1, bytes }
    }

    pub(crate) fn is_empty(self) -> bool {
        self == Self::default()
    }

    pub(crate) fn saturating_sub(self, other: Self) -> Self {
        Self {
            records: self.records.saturating_sub(other.records),
            bytes: self.bytes.saturating_sub(other.bytes),
        }
    }
}

impl Add for Tally {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { records: self.records + other.records, bytes: self.bytes + other.bytes }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

/// A number of bytes, written as a number or as `"500 MB"` or `"2 GiB"`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "ByteSize")]
pub struct Size(pub u64);

impl From<ByteSize> for Size {
    fn from(size: ByteSize) -> Self {
        Self(size.as_u64())
    }
}

/// What is evicted. By default, nothing.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    /// The pause between sweeps.
    #[serde(with = "humantime_serde")]
    pub sweep_interval: Duration,
    /// How long an evicted record's id is remembered and refused.
    #[serde(with = "age")]
    pub tombstone_age: Duration,
    /// The most that the canonical forms of all records may take together.
    pub max_bytes: Option<Size>,
    /// Every matching rule applies.
    pub rules: Rules<RetentionRule>,
}

impl Default for Retention {
    fn default() -> Self {
        Self {
            sweep_interval: Duration::from_mins(1),
            tombstone_age: Duration::from_hours(90 * 24),
            max_bytes: None,
            rules: Rules::default(),
        }
    }
}

/// Bounds for each topic that matches, or for one kind within each.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RetentionRule {
    /// The topics, each bounded by itself.
    pub topic: TopicPattern,
    /// Bounds only the records of this kind.
    pub kind: Option<String>,
    /// Counted from receipt.
    #[serde(with = "age")]
    pub max_age: Option<Duration>,
    /// The last admitted are kept.
    pub max_count: Option<u64>,
    /// Of canonical forms.
    pub max_bytes: Option<Size>,
    /// Kinds that no rule evicts from these topics. They count toward the bounds.
    pub pin_by_kind: Vec<String>,
}

impl AsRef<TopicPattern> for RetentionRule {
    fn as_ref(&self) -> &TopicPattern {
        &self.topic
    }
}

impl RetentionRule {
    fn check(&self) -> Result<(), String> {
        if self.max_age.is_some_and(|age| age.is_zero())
            || self.max_count == Some(0)
            || self.max_bytes == Some(Size(0))
        {
            return Err(ZERO.to_owned());
        }
        let bounded =
            self.max_age.is_some() || self.max_count.is_some() || self.max_bytes.is_some();
        if !bounded && self.pin_by_kind.is_empty() {
            return Err("give max_age, max_count, max_bytes or pin_by_kind".to_owned());
        }
        // A mistyped pin would let records go that were meant to stay.
        self.kind.iter().chain(&self.pin_by_kind).try_for_each(|kind| {
            let checked = KIND.check(&kind.as_str().into());
            checked.map_err(|violation| violation.under(format!("the kind {kind:?}")).to_string())
        })
    }
}

/// The records that a bound applies to.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Cohort {
    /// All of them.
    Store,
    /// Those of one topic, and of one kind if that is given.
    Topic(Topic, Option<String>),
}

/// One rule's limits on number and size, as they apply to one cohort.
#[derive(Debug, Clone)]
pub(crate) struct Bound {
    pub(crate) cohort: Cohort,
    max_count: Option<u64>,
    max_bytes: Option<u64>,
}

impl Bound {
    /// By how much `held` is over the bound.
    pub(crate) fn excess(&self, held: Tally) -> Tally {
        Tally {
            records: held.records.saturating_sub(self.max_count.unwrap_or(u64::MAX)),
            bytes: held.bytes.saturating_sub(self.max_bytes.unwrap_or(u64::MAX)),
        }
    }

    /// Refuses a record of `size` bytes that pinned records leave no room for: a sweep could only
    /// evict the newcomer, or break the bound.
    pub(crate) fn check_room(&self, pinned: Tally, size: u64) -> Result<(), Refusal> {
        let excess = self.excess(pinned + Tally::of_one(size));
        if pinned.records == 0 || excess.is_empty() {
            return Ok(());
        }
        let whose = if self.cohort == Cohort::Store { "relay" } else { "topic" };
        let key = if excess.records > 0 { "max_count" } else { "max_bytes" };
        Err(Code::StorageFull.because(format!(
            "pinned records ({}, of {} bytes) fill this {whose}'s {key}; \
             the operator must raise it or pin fewer kinds",
            pinned.records, pinned.bytes
        )))
    }
}

/// The rules for one topic, as readers are told them. `None` is no bound.
#[derive(Debug, Serialize)]
pub struct TopicRetention {
    #[serde(flatten)]
    whole_topic: Tightest,
    pin_by_kind: BTreeSet<String>,
    by_kind: BTreeMap<String, Tightest>,
    store_max_bytes: Option<Size>,
    tombstone_secs: u64,
}

#[derive(Debug, Default, Serialize)]
#[expect(clippy::struct_field_names, reason = "these are the names on the wire")]
struct Tightest {
    max_age_secs: Option<u64>,
    max_count: Option<u64>,
    max_bytes: Option<u64>,
}

impl Tightest {
    fn tighten(&mut self, rule: &RetentionRule) {
        let least = |one: Option<u64>, other: Option<u64>| one.into_iter().chain(other).min();
        self.max_age_secs = least(self.max_age_secs, rule.max_age.map(|age| age.as_secs()));
        self.max_count = least(self.max_count, rule.max_count);
        self.max_bytes = least(self.max_bytes, rule.max_bytes.map(|size| size.0));
    }
}

impl Retention {
    /// Says what is wrong with a setting that cannot be what its writer meant.
    pub fn check(&self) -> Result<(), String> {
        if self.max_bytes == Some(Size(0)) {
            return Err(format!("retention.max_bytes: {ZERO}"));
        }
        self.rules.iter().enumerate().try_for_each(|(index, rule)| {
            rule.check().map_err(|problem| format!("retention.rules[{index}]: {problem}"))
        })
    }

    /// Whether a rule evicts records of this topic and kind at exactly this age.
    pub(crate) fn expires(&self, topic: &Topic, kind: &str, age: Duration) -> bool {
        let applies = |rule: &RetentionRule| rule.kind.as_ref().is_none_or(|only| only == kind);
        self.rules_for(topic).any(|rule| rule.max_age == Some(age) && applies(rule))
    }

    pub(crate) fn for_topic(&self, topic: &Topic) -> TopicRetention {
        let mut told = TopicRetention {
            whole_topic: Tightest::default(),
            pin_by_kind: self.pinned_kinds(topic).cloned().collect(),
            by_kind: BTreeMap::new(),
            store_max_bytes: self.max_bytes,
            tombstone_secs: self.tombstone_age.as_secs(),
        };
        for rule in self.rules_for(topic) {
            match &rule.kind {
                Some(kind) => told.by_kind.entry(kind.clone()).or_default().tighten(rule),
                None => told.whole_topic.tighten(rule),
            }
        }
        told
    }

    pub(crate) fn topic_bounds(&self, topic: &Topic) -> impl Iterator<Item = Bound> {
        let limits = |rule: &&RetentionRule| rule.max_count.is_some() || rule.max_bytes.is_some();
        self.rules_for(topic).filter(limits).map(|rule| Bound {
            cohort: Cohort::Topic(topic.clone(), rule.kind.clone()),
            max_count: rule.max_count,
            max_bytes: rule.max_bytes.map(|size| size.0),
        })
    }

    pub(crate) fn store_bound(&self) -> Option<Bound> {
        let max_bytes = Some(self.max_bytes?.0);
        Some(Bound { cohort: Cohort::Store, max_count: None, max_bytes })
    }

    pub(crate) fn is_pinned(&self, topic: &Topic, kind: &str) -> bool {
        self.pinned_kinds(topic).any(|pinned| pinned == kind)
    }

    /// The bounds that pinned records could fill, among those that a new record falls under.
    pub(crate) fn bounds_with_pins(&self, entry: &IndexEntry) -> Vec<Bound> {
        let mut bounds = Vec::new();
        if self.pinned_kinds(&entry.topic).next().is_some() {
            bounds.extend(self.topic_bounds(&entry.topic).filter(|bound| {
                !matches!(&bound.cohort, Cohort::Topic(_, Some(kind)) if *kind != entry.kind)
            }));
        }
        bounds.extend(self.store_bound().filter(|_| self.pins().next().is_some()));
        bounds
    }

    /// The kinds of a topic's cohort that are pinned.
    pub(crate) fn pinned_in(&self, cohort: &Cohort) -> Vec<String> {
        let Cohort::Topic(topic, only) = cohort else { return Vec::new() };
        let is_in = |kind: &&String| only.as_ref().is_none_or(|only| only == *kind);
        self.pinned_kinds(topic).filter(is_in).cloned().collect()
    }

    pub(crate) fn pins(&self) -> impl Iterator<Item = (&TopicPattern, &String)> {
        self.rules.iter().flat_map(|rule| rule.pin_by_kind.iter().map(|kind| (&rule.topic, kind)))
    }

    fn pinned_kinds(&self, topic: &Topic) -> impl Iterator<Item = &String> {
        self.rules_for(topic).flat_map(|rule| &rule.pin_by_kind)
    }

    fn rules_for(&self, topic: &Topic) -> impl Iterator<Item = &RetentionRule> {
        self.rules.matching(topic)
    }
}
