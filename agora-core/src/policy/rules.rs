//! Lists of rules that each name their topics by a pattern.

use std::collections::{BTreeSet, HashMap};
use std::ops::Deref;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Topic, TopicPattern};

/// Rules in their order, with an index: finding a topic's costs the same however many there are.
#[derive(Debug, Clone)]
pub struct Rules<T> {
    all: Vec<T>,
    exact: HashMap<String, Vec<usize>>,
    by_prefix: HashMap<String, Vec<usize>>,
    prefix_lengths: BTreeSet<usize>,
}

impl<T> Rules<T> {
    /// The rules whose pattern matches `topic`, in order.
    pub(crate) fn matching(&self, topic: &Topic) -> impl Iterator<Item = &T> + use<'_, T> {
        self.numbers(topic.as_str(), true).into_iter().map(|number| &self.all[number])
    }

    /// Whether any rule's pattern matches `topic`.
    pub fn covers(&self, topic: &Topic) -> bool {
        self.matching(topic).next().is_some()
    }

    /// The number of the first rule that matches every topic of `pattern`.
    pub(crate) fn first_covering(&self, pattern: &TopicPattern) -> Option<usize> {
        let prefix = pattern.prefix();
        self.numbers(prefix.unwrap_or(pattern.as_str()), prefix.is_none()).first().copied()
    }

    fn numbers(&self, text: &str, is_whole: bool) -> Vec<usize> {
        let prefixes = self.prefix_lengths.range(..=text.len()).filter_map(|end| text.get(..*end));
        let exact = self.exact.get(text).filter(|_| is_whole);
        let found = prefixes.filter_map(|prefix| self.by_prefix.get(prefix)).chain(exact);
        let mut numbers: Vec<_> = found.flatten().copied().collect();
        numbers.sort_unstable();
        numbers
    }
}

impl<T: AsRef<TopicPattern>> From<Vec<T>> for Rules<T> {
    fn from(all: Vec<T>) -> Self {
        let mut rules = Self::default();
        for (number, pattern) in all.iter().map(T::as_ref).enumerate() {
            let (index, text) = match pattern.prefix() {
                Some(prefix) => (&mut rules.by_prefix, prefix),
                None => (&mut rules.exact, pattern.as_str()),
            };
            index.entry(text.to_owned()).or_default().push(number);
            rules.prefix_lengths.extend(pattern.prefix().map(str::len));
        }
        Self { all, ..rules }
    }
}

impl<T> Default for Rules<T> {
    fn default() -> Self {
        let (exact, by_prefix, prefix_lengths) = Default::default();
        Self { all: Vec::new(), exact, by_prefix, prefix_lengths }
    }
}

impl<T> Deref for Rules<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.all
    }
}

impl<T: Serialize> Serialize for Rules<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.all.serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de> + AsRef<TopicPattern>> Deserialize<'de> for Rules<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(Self::from)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn the_index_finds_what_a_walk_through_all_rules_does(
            patterns in prop::collection::vec("[aż]{1,3}|[aż]{0,3}\\*", 0..12),
            key in "[aż*]{1,4}",
        ) {
            let patterns: Vec<TopicPattern> = patterns.iter().map(|p| p.parse().unwrap()).collect();
            let (rules, topic) = (Rules::from(patterns.clone()), key.parse().unwrap());
            let walked: Vec<_> = patterns.iter().filter(|one| one.matches(&topic)).collect();
            prop_assert_eq!(rules.matching(&topic).collect::<Vec<_>>(), walked);
        }
    }
}
