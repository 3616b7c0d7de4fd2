//! Which topics two relays keep the same, and how to ask for those in few requests.

use std::cmp::Reverse;

use agora_core::policy::Rules;
use agora_core::{Scope, Topic, TopicPattern};

/// The keys in one request's address, before they are percent-encoded. Proxies take about 8 KiB.
const MAX_KEY_BYTES: usize = 2000;

/// One topic, or all whose keys begin alike.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Reach {
    Topic(Topic),
    Prefix(String),
}

impl Reach {
    pub(crate) fn text(&self) -> &str {
        match self {
            Self::Topic(topic) => topic.as_str(),
            Self::Prefix(prefix) => prefix,
        }
    }
}

#[derive(Default)]
pub(crate) struct Interest {
    pub(crate) patterns: Rules<TopicPattern>,
    /// Sorted, and none within another.
    reaches: Vec<Reach>,
}

impl Interest {
    pub(crate) fn new(patterns: Vec<TopicPattern>) -> Self {
        let reach = |pattern: &TopicPattern| match pattern.prefix() {
            Some(prefix) => Some(Reach::Prefix(prefix.to_owned())),
            None => pattern.topic().cloned().map(Reach::Topic),
        };
        Self::with(patterns.iter().filter_map(reach).collect(), patterns)
    }

    /// A key may end in `*`, so these are not patterns.
    pub(crate) fn of_topics(topics: impl Iterator<Item = Topic>) -> Self {
        Self::with(topics.map(Reach::Topic).collect(), Vec::new())
    }

    fn with(mut reaches: Vec<Reach>, patterns: Vec<TopicPattern>) -> Self {
        reaches.retain(|reach| !reach.text().starts_with("local/"));
        Self { reaches: apart(reaches), patterns: patterns.into() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.reaches.is_empty()
    }

    pub(crate) fn covers(&self, topic: &Topic) -> bool {
        let next = self.reaches.partition_point(|reach| reach.text() <= topic.as_str());
        !topic.is_local() && self.reaches[..next].last().is_some_and(|at| holds(at, topic.as_str()))
    }

    /// `most` reaches or fewer that hold all its topics, and as few others as can be. The keys
    /// are parted where neighbours have least in common.
    pub(crate) fn reaches(&self, most: usize) -> Vec<Reach> {
        let all = &self.reaches;
        let mut ends: Vec<_> = (1..all.len()).collect();
        ends.sort_by_key(|end| shared(all[end - 1].text(), all[*end].text()).len());
        ends.truncate(most - 1);
        ends.extend((!all.is_empty()).then_some(all.len()));
        ends.sort_unstable();
        let mut start = 0;
        let group = |end| match &all[std::mem::replace(&mut start, end)..end] {
            [first, .., last] => Reach::Prefix(shared(first.text(), last.text()).to_owned()),
            alone => alone[0].clone(),
        };
        apart(ends.into_iter().map(group).collect())
    }

    /// The scopes of `most` streams or fewer that carry all its topics.
    pub(crate) fn scopes(&self, most: usize) -> Vec<Scope> {
        let mut plans = (most..=most * Scope::MAX_TOPICS).rev().map(|n| bundle(self.reaches(n)));
        plans.find(|scopes| scopes.len() <= most).expect("the last plan has no more reaches")
    }
}

fn bundle(reaches: Vec<Reach>) -> Vec<Scope> {
    let (mut scopes, mut groups, mut bytes) = (Vec::new(), Vec::<Vec<Topic>>::new(), 0);
    for reach in reaches {
        let topic = match reach {
            Reach::Topic(topic) => topic,
            Reach::Prefix(prefix) => {
                scopes.push(Scope::Prefix(prefix));
                continue;
            }
        };
        bytes += topic.as_str().len();
        match groups.last_mut() {
            Some(group) if group.len() < Scope::MAX_TOPICS && bytes <= MAX_KEY_BYTES => {
                group.push(topic);
            }
            _ => {
                bytes = topic.as_str().len();
                groups.push(vec![topic]);
            }
        }
    }
    scopes.extend(groups.into_iter().map(|group| Scope::of_topics(group).expect("it has 1 to 32")));
    scopes
}

/// Sorts `reaches`, and drops those that lie within another.
fn apart(mut reaches: Vec<Reach>) -> Vec<Reach> {
    let is_prefix = |reach: &Reach| Reverse(matches!(reach, Reach::Prefix(_)));
    reaches.sort_by(|a, b| (a.text(), is_prefix(a)).cmp(&(b.text(), is_prefix(b))));
    reaches.dedup_by(|later, earlier| holds(earlier, later.text()));
    reaches
}

fn holds(reach: &Reach, key: &str) -> bool {
    match reach {
        Reach::Topic(topic) => topic.as_str() == key,
        Reach::Prefix(prefix) => key.starts_with(prefix),
    }
}

fn shared<'a>(one: &'a str, other: &str) -> &'a str {
    let same = one.chars().zip(other.chars()).take_while(|(one, other)| one == other);
    &one[..same.map(|(character, _)| character.len_utf8()).sum()]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn interest(patterns: impl IntoIterator<Item: AsRef<str>>) -> Interest {
        Interest::new(patterns.into_iter().map(|text| text.as_ref().parse().unwrap()).collect())
    }

    #[test]
    fn it_covers_what_its_patterns_match_but_nothing_local() {
        let some = interest(["a/1", "a/*", "a", "b", "l*", "local/x"]);
        let covers = |key: &&str| some.covers(&key.parse().unwrap());
        let keys = ["a", "a/", "a/2", "ab", "b", "b/1", "lo", "local/x"];
        assert_eq!(
            keys.into_iter().filter(covers).collect::<Vec<_>>(),
            ["a", "a/", "a/2", "b", "lo"]
        );
    }

    #[test]
    fn streams_name_their_topics_until_there_are_too_many() {
        let numbered = |count: usize| (0..count).map(|n| format!("żółw/{n}"));
        let named = interest(numbered(64)).scopes(2);
        assert_eq!(named.iter().map(|scope| scope.topics().len()).collect::<Vec<_>>(), [32, 32]);
        let widened = interest(numbered(400).chain(["news/*".into()])).scopes(2);
        assert_eq!(widened, ["news/", "żółw/"].map(|prefix| Scope::Prefix(prefix.into())));
        assert_eq!(interest(["local/*"]).scopes(2), []);
    }
}
