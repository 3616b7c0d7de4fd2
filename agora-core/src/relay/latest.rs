//! Each topic's last match.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::walk::{Stop, Walk};
use crate::ports::{Place, Scan, Selection, Slice, StoreError};
use crate::{By, Filter, Order, Scope, Topic, TopicPattern};

const TOPICS_AT_ONCE: usize = 32;
/// How many records one look at several topics may take, to spare a walk through each.
const GLANCE: usize = 2000;

/// How far a page of [`Order::LatestPerTopic`] got.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Progress {
    /// The last topic that is done.
    done: Option<Topic>,
    /// A later one, which has no match before this place.
    begun: Option<(Topic, Place)>,
}

impl Walk<'_> {
    /// Returns where to go on, unless it reached the last topic.
    pub(super) async fn latest(
        &mut self,
        selection: Selection<'_>,
        mut progress: Progress,
        limit: usize,
    ) -> Result<Option<Progress>, StoreError> {
        // Topics are named from here on, so a wide scope's own condition becomes a filter.
        let filter = &match selection.scope {
            Scope::Subject(about) => {
                Filter { about: Some(about.clone()), ..selection.filter.clone() }
            }
            Scope::Author(author) => {
                Filter { authors: vec![author.clone()], ..selection.filter.clone() }
            }
            _ => selection.filter.clone(),
        };
        while !self.is_spent() {
            let topics = self.topics_after(selection, progress.done.as_ref()).await?;
            let Some(last) = topics.last().cloned() else { return Ok(None) };
            self.passed_over += topics.len();
            let readable = topics.into_iter().filter(|one| self.relay.lets_read(one, self.caller));
            let scope = &Scope::Topics(readable.collect());
            let selection = Selection { scope, filter, ..selection };
            if !scope.topics().is_empty()
                && !self.take_each(selection, &mut progress, limit).await?
            {
                return Ok(Some(progress));
            }
            progress.done = Some(last);
        }
        Ok(Some(progress))
    }

    /// False if it had to stop before the last of the selection's topics.
    async fn take_each(
        &mut self,
        selection: Selection<'_>,
        progress: &mut Progress,
        limit: usize,
    ) -> Result<bool, StoreError> {
        let (order, max_bytes) = (Order::LatestPerTopic, Some(usize::MAX));
        let (rows, window) = (TOPICS_AT_ONCE, TOPICS_AT_ONCE);
        let scan = Scan { selection, order, past: None, limit: rows, window, max_bytes };
        let Slice { rows, replaced, .. } = self.relay.store.scan(scan).await?;
        let mut lasts: HashMap<_, _> =
            rows.into_iter().map(|(_, row)| (row.topic.clone(), row)).collect();
        let others = selection.scope.topics().iter().filter(|topic| !lasts.contains_key(topic));
        let hopeful = self.hopeful(selection, others.cloned().collect()).await?;
        for topic in selection.scope.topics() {
            let last = lasts.remove(topic);
            if last.is_some() || hopeful.contains(topic) {
                if self.is_full(limit) {
                    return Ok(false);
                } else if let Some(row) = last {
                    let current = replaced.get(&row.id).copied();
                    self.take(row.into(), current);
                } else if !self.search(selection, topic, progress).await? {
                    return Ok(false);
                }
            }
            progress.done = Some(topic.clone());
        }
        Ok(true)
    }

    /// Takes the last match in `topic`, if there is one. False if the work was spent first.
    async fn search(
        &mut self,
        selection: Selection<'_>,
        topic: &Topic,
        progress: &mut Progress,
    ) -> Result<bool, StoreError> {
        let (scope, had) = (&Scope::Topic(topic.clone()), self.records.len());
        let past = progress.begun.take_if(|(begun, _)| begun == topic).map(|(_, place)| place);
        let (selection, order) = (Selection { scope, ..selection }, Order::Newest(By::Authored));
        match self.through(selection, order, past, had + 1).await? {
            Stop::At(place) if self.records.len() == had => {
                progress.begun = place.map(|place| (topic.clone(), place));
                Ok(false)
            }
            _ => Ok(true),
        }
    }

    /// Those of `topics` that may have a match.
    async fn hopeful(
        &mut self,
        selection: Selection<'_>,
        topics: Vec<Topic>,
    ) -> Result<HashSet<Topic>, StoreError> {
        if topics.is_empty() {
            return Ok(HashSet::new());
        }
        let scope = &Scope::Topics(topics);
        let census = self.relay.store.count(Selection { scope, ..selection }, 0, GLANCE).await?;
        if !census.is_exact {
            return Ok(scope.topics().iter().cloned().collect());
        }
        if census.by_topic.is_empty() {
            self.passed_over += census.looked_at.saturating_sub(scope.topics().len());
        }
        Ok(census.by_topic.into_iter().map(|(topic, _)| topic).collect())
    }

    async fn topics_after(
        &self,
        selection: Selection<'_>,
        done: Option<&Topic>,
    ) -> Result<Vec<Topic>, StoreError> {
        let pattern = match selection.scope {
            Scope::Prefix(prefix) => TopicPattern::beginning(prefix),
            Scope::Subject(_) | Scope::Author(_) => TopicPattern::default(),
            named => {
                return Ok(named
                    .topics()
                    .iter()
                    .filter(|one| Some(*one) > done)
                    .cloned()
                    .collect());
            }
        };
        let listed = self.relay.store.topics(&pattern, selection.which, done, TOPICS_AT_ONCE);
        Ok(listed.await?.into_iter().map(|summary| summary.topic).collect())
    }
}
