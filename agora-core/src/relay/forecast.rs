//! What a sweep would evict. The sweep itself finds that out, so the two cannot disagree.

use std::cmp::Reverse;
use std::collections::HashMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Topic;
use crate::policy::{Cohort, Tally};
use crate::ports::{Key, Listed, Store, StoreError};

const MAX_LISTED_TOPICS: usize = 1000;

/// What some retention rules would evict now.
#[derive(Debug, Serialize, Deserialize)]
pub struct Forecast {
    /// What would go.
    pub evicted: Tally,
    /// What the store holds.
    pub held: Tally,
    /// The topics that would lose the most bytes, in that order.
    pub topics: Vec<TopicForecast>,
    /// How many more would lose records.
    pub unlisted_topics: usize,
}

/// One topic's part of a [`Forecast`].
#[derive(Debug, Serialize, Deserialize)]
pub struct TopicForecast {
    /// Its key.
    #[serde(rename = "topic/key")]
    pub topic: Topic,
    /// What would go.
    pub evicted: Tally,
    /// What it holds.
    pub held: Tally,
    /// When the newest of those that would go was received.
    #[serde(rename = "newest_received_at")]
    pub newest: Timestamp,
}

/// The records that a sweep has only pretended to evict.
#[derive(Default)]
pub(super) struct Doomed {
    /// A bit for each key, 64 to a word.
    keys: HashMap<Key, u64>,
    tallies: HashMap<Cohort, Tally>,
    newest: HashMap<Topic, Timestamp>,
}

impl Doomed {
    pub(super) fn add(&mut self, record: &Listed) {
        let Listed { key, topic, kind, size, received_at, .. } = record;
        *self.keys.entry(key / 64).or_default() |= 1 << (key % 64);
        let in_topic = [None, Some(kind.clone())].map(|kind| Cohort::Topic(topic.clone(), kind));
        for cohort in in_topic.into_iter().chain([Cohort::Store]) {
            *self.tallies.entry(cohort).or_default() += Tally::of_one(*size);
        }
        let newest = self.newest.entry(topic.clone()).or_insert(*received_at);
        *newest = *received_at.max(newest);
    }

    pub(super) fn has(&self, key: Key) -> bool {
        self.keys.get(&(key / 64)).is_some_and(|word| word & (1 << (key % 64)) != 0)
    }

    pub(super) fn tally(&self, cohort: &Cohort) -> Tally {
        self.tallies.get(cohort).copied().unwrap_or_default()
    }

    pub(super) async fn forecast(self, store: &dyn Store) -> Result<Forecast, StoreError> {
        let whole = |topic: &Topic| Cohort::Topic(topic.clone(), None);
        let mut losers: Vec<_> = self.newest.iter().collect();
        losers.sort_by_cached_key(|(topic, _)| (Reverse(self.tally(&whole(topic)).bytes), *topic));
        let mut topics = Vec::new();
        for &(topic, &newest) in losers.iter().take(MAX_LISTED_TOPICS) {
            let (evicted, held) = (self.tally(&whole(topic)), store.tally(&whole(topic)).await?);
            topics.push(TopicForecast { topic: topic.clone(), evicted, held, newest });
        }
        Ok(Forecast {
            evicted: self.tally(&Cohort::Store),
            held: store.tally(&Cohort::Store).await?,
            unlisted_topics: losers.len() - topics.len(),
            topics,
        })
    }
}
