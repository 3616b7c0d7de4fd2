//! How much is kept, and for how long.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use crate::ports::Tally;
use crate::shape::KIND;
use crate::{Code, Refusal, Topic, TopicPattern};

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
    #[serde(with = "humantime_serde")]
    pub tombstone_age: Duration,
    /// The most that the canonical forms of all records may take together.
    pub max_bytes: Option<Size>,
    /// Every matching rule applies.
    pub rules: Vec<RetentionRule>,
}

impl Default for Retention {
    fn default() -> Self {
        Self {
            sweep_interval: Duration::from_mins(1),
            tombstone_age: Duration::from_hours(90 * 24),
            max_bytes: None,
            rules: Vec::new(),
        }
    }
}

/// Bounds for each topic that matches, or for one kind within each.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RetentionRule {
    /// The topics, each bounded by itself.
    pub topic: TopicPattern,
    /// Bounds only the records of this kind.
    pub kind: Option<String>,
    /// Counted from receipt.
    #[serde(with = "humantime_serde")]
    pub max_age: Option<Duration>,
    /// The last admitted are kept.
    pub max_count: Option<u64>,
    /// Of canonical forms.
    pub max_bytes: Option<Size>,
    /// Kinds that no rule evicts from these topics. They count toward the bounds.
    pub pin_by_kind: Vec<String>,
}

impl RetentionRule {
    /// Says what is wrong with a rule that cannot be what its writer meant.
    pub fn check(&self) -> Result<(), String> {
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

/// One rule, as it applies to one cohort.
#[derive(Debug, Clone)]
pub struct Bound {
    /// The records that it applies to.
    pub cohort: Cohort,
    pub(crate) max_age: Option<Duration>,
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
    pub fn check_room(&self, pinned: Tally, size: u64) -> Result<(), Refusal> {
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
        self.rules_for(topic).map(|rule| Bound {
            cohort: Cohort::Topic(topic.clone(), rule.kind.clone()),
            max_age: rule.max_age,
            max_count: rule.max_count,
            max_bytes: rule.max_bytes.map(|size| size.0),
        })
    }

    pub(crate) fn store_bound(&self) -> Option<Bound> {
        let max_bytes = Some(self.max_bytes?.0);
        Some(Bound { cohort: Cohort::Store, max_age: None, max_count: None, max_bytes })
    }

    pub(crate) fn is_pinned(&self, topic: &Topic, kind: &str) -> bool {
        self.pinned_kinds(topic).any(|pinned| pinned == kind)
    }

    /// The bounds that pinned records could fill, among those that a new record falls under.
    pub(crate) fn bounds_with_pins(&self, topic: &Topic, kind: &str) -> Vec<Bound> {
        let mut bounds = Vec::new();
        if self.pinned_kinds(topic).next().is_some() {
            bounds.extend(self.topic_bounds(topic).filter(|bound| {
                let other_kind = matches!(&bound.cohort, Cohort::Topic(_, Some(k)) if k != kind);
                !other_kind && (bound.max_count.is_some() || bound.max_bytes.is_some())
            }));
        }
        bounds.extend(self.store_bound().filter(|_| self.pins().next().is_some()));
        bounds
    }

    pub(crate) fn pins(&self) -> impl Iterator<Item = (&TopicPattern, &String)> {
        self.rules.iter().flat_map(|rule| rule.pin_by_kind.iter().map(|kind| (&rule.topic, kind)))
    }

    fn pinned_kinds(&self, topic: &Topic) -> impl Iterator<Item = &String> {
        self.rules_for(topic).flat_map(|rule| &rule.pin_by_kind)
    }

    fn rules_for(&self, topic: &Topic) -> impl Iterator<Item = &RetentionRule> {
        self.rules.iter().filter(|rule| rule.topic.matches(topic))
    }
}
