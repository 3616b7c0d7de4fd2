//! Finding those whose scopes hold a record, at a cost that does not grow with their number.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use crate::entry::IndexEntry;
use crate::{Fingerprint, Scope, Topic};

pub(super) struct Followers<T> {
    topics: HashMap<Topic, Vec<Arc<T>>>,
    prefixes: HashMap<String, Vec<Arc<T>>>,
    subjects_and_authors: HashMap<Fingerprint, Vec<Arc<T>>>,
}

impl<T> Default for Followers<T> {
    fn default() -> Self {
        let (topics, prefixes, subjects_and_authors) = Default::default();
        Self { topics, prefixes, subjects_and_authors }
    }
}

impl<T> Followers<T> {
    pub(super) fn add(&mut self, scope: &Scope, follower: &Arc<T>) {
        self.edit(scope, |list| list.push(follower.clone()));
    }

    pub(super) fn remove(&mut self, scope: &Scope, follower: &Arc<T>) {
        self.edit(scope, |list| list.retain(|other| !Arc::ptr_eq(other, follower)));
    }

    pub(super) fn name(&self, topic: &Topic) -> bool {
        self.topics.contains_key(topic)
    }

    /// A list for each followed scope that holds `entry`.
    pub(super) fn of(&self, entry: &IndexEntry) -> impl Iterator<Item = &[Arc<T>]> {
        let key = entry.topic.as_str();
        let ends = 0..if self.prefixes.is_empty() { 0 } else { key.len() + 1 };
        let wide = entry.subjects.iter().chain([&entry.author]);
        (self.topics.get(&entry.topic).into_iter())
            .chain(ends.filter_map(|end| self.prefixes.get(key.get(..end)?)))
            .chain(wide.filter_map(|scope| self.subjects_and_authors.get(scope)))
            .map(Vec::as_slice)
    }

    fn edit(&mut self, scope: &Scope, change: impl Fn(&mut Vec<Arc<T>>)) {
        match scope {
            Scope::Prefix(prefix) => edit(&mut self.prefixes, prefix.clone(), change),
            Scope::Subject(_) | Scope::Author(_) => {
                edit(&mut self.subjects_and_authors, scope.fingerprint(), change);
            }
            Scope::Topic(_) | Scope::Topics(_) => {
                for topic in scope.topics() {
                    edit(&mut self.topics, topic.clone(), &change);
                }
            }
        }
    }
}

fn edit<K: Eq + Hash, T>(lists: &mut HashMap<K, Vec<T>>, key: K, change: impl Fn(&mut Vec<T>)) {
    let mut list = lists.remove(&key).unwrap_or_default();
    change(&mut list);
    if !list.is_empty() {
        lists.insert(key, list);
    }
}
