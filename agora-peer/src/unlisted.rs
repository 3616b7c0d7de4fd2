//! Which topics a mirror follows because its clients use them.

use std::collections::{HashMap, VecDeque};
use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use agora_core::policy::Cohort;
use agora_core::ports::{Edit, Note, StoreError};
use agora_core::{Cause, Relay, Topic};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::interest::Interest;
use crate::peering::Peering;

/// Each change costs the upstream a comparison, so changes are this far apart.
const PAUSE: Duration = Duration::from_millis(500);
/// The space that holds the followed topics. Were they forgotten at a restart, the mirror would go
/// on serving what has since been withdrawn in them.
const FOLLOWED: &str = "mirror.followed";

pub(crate) struct Unlisted {
    pub(crate) most: usize,
    state: Mutex<State>,
    news: Notify,
}

#[derive(Default)]
struct State {
    /// With the number of each one's last use.
    followed: HashMap<Topic, u64>,
    uses: u64,
    /// The latest that wait for a place, oldest first.
    asked: VecDeque<Topic>,
    /// The last one that was asked for found no place.
    is_full: bool,
}

impl Unlisted {
    pub(crate) fn new(most: usize) -> Self {
        Self { most, state: Mutex::default(), news: Notify::new() }
    }

    pub(crate) fn notice(&self, topic: &Topic) {
        let State { followed, uses, asked, .. } = &mut *self.state.lock();
        *uses += 1;
        if let Some(used) = followed.get_mut(topic) {
            *used = *uses;
        } else if self.most > 0 && !asked.contains(topic) {
            if asked.len() == self.most {
                asked.pop_front();
            }
            asked.push_back(topic.clone());
            self.news.notify_one();
        }
    }

    /// The topics that it follows, and whether it lacks room for more.
    pub(crate) fn standing(&self) -> (Vec<Topic>, bool) {
        let state = self.state.lock();
        let mut topics: Vec<_> = state.followed.keys().cloned().collect();
        topics.sort_unstable();
        (topics, state.is_full)
    }

    /// Keeps `peering` on the topics that are in use, and that `listed` does not have.
    pub(crate) async fn run(
        &self,
        relay: &Relay,
        listed: &Peering,
        peering: &Peering,
    ) -> Infallible {
        let work = "Remembering the topics that the mirror follows";
        loop {
            let recalled = self.recall(relay, listed, peering).await;
            relay.health().report(Cause::ReplicationIncomplete, work, &recalled);
            if recalled.is_ok() {
                break;
            }
            tokio::time::sleep(PAUSE).await;
        }
        let mut is_saved = true;
        loop {
            if is_saved && self.state.lock().asked.is_empty() {
                self.news.notified().await;
            }
            let interest = peering.interest.borrow().clone();
            // Only after a comparison is it known which topics have nothing upstream.
            let is_compared = peering.standing.is_live_for(&interest);
            let vacant = if is_compared { Some(self.vacant(relay).await) } else { None };
            if let Some(interest) = self.place(vacant) {
                peering.interest.send_replace(Arc::new(interest));
                is_saved = false;
            }
            if !is_saved {
                let saved = self.save(relay).await;
                relay.health().report(Cause::ReplicationIncomplete, work, &saved);
                is_saved = saved.is_ok();
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn recall(
        &self,
        relay: &Relay,
        listed: &Peering,
        peering: &Peering,
    ) -> Result<(), StoreError> {
        let notes = relay.store().notes(FOLLOWED, all_keys(), self.most).await?;
        let topics = notes.iter().filter_map(|note| str::from_utf8(&note.key).ok()?.parse().ok());
        let topics = topics
            .filter(|topic| relay.may_ask_for(topic) && !listed.interest.borrow().covers(topic));
        let State { followed, asked, .. } = &mut *self.state.lock();
        *followed = topics.map(|topic| (topic, 0)).collect();
        asked.retain(|topic| !followed.contains_key(topic));
        peering.interest.send_replace(Arc::new(Interest::of_topics(followed.keys().cloned())));
        Ok(())
    }

    async fn save(&self, relay: &Relay) -> Result<(), StoreError> {
        let put = |topic: Topic| {
            Edit::Put(FOLLOWED, Note { key: topic.as_str().into(), ..Note::default() })
        };
        let edits = self.standing().0.into_iter().map(put);
        relay
            .store()
            .edit([Edit::Remove(FOLLOWED, all_keys())].into_iter().chain(edits).collect())
            .await
    }

    /// Those without records or subscribers, the longest unused last.
    async fn vacant(&self, relay: &Relay) -> Vec<Topic> {
        let mut followed: Vec<_> = {
            let state = self.state.lock();
            state.followed.iter().map(|(topic, used)| (*used, topic.clone())).collect()
        };
        followed.sort_unstable();
        let mut vacant = Vec::new();
        for (_, topic) in followed.into_iter().rev() {
            let held = relay.store().tally(&Cohort::Topic(topic.clone(), None)).await;
            if held.is_ok_and(|held| held.records == 0) && !relay.has_subscribers(&topic) {
                vacant.push(topic);
            }
        }
        vacant
    }

    /// Gives the free places, and then those of `vacant` topics, to the latest that were asked for.
    fn place(&self, mut vacant: Option<Vec<Topic>>) -> Option<Interest> {
        let State { followed, uses, asked, is_full } = &mut *self.state.lock();
        let waiting = asked.len();
        while let Some(topic) = asked.back() {
            if followed.len() == self.most {
                let Some(old) = vacant.as_mut().and_then(Vec::pop) else { break };
                followed.remove(&old);
            }
            followed.insert(topic.clone(), *uses);
            asked.pop_back();
        }
        if asked.len() < waiting {
            *is_full = false;
            return Some(Interest::of_topics(followed.keys().cloned()));
        }
        if vacant.is_some() && waiting > 0 {
            *is_full = true;
            asked.clear();
        }
        None
    }
}

/// No topic key holds the byte 0xff.
fn all_keys() -> Range<Vec<u8>> {
    Vec::new()..vec![0xff]
}
