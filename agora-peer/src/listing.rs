//! Walking both sides' lists of topics together, a page at a time.

use std::cmp::Ordering;
use std::collections::VecDeque;

use agora_core::ports::TopicSummary;
use agora_core::{Query, Topic};
use agora_http::client::Paging;

use crate::interest::{Interest, Reach};
use crate::side::{Failure, Side};

/// Past so many patterns, neighbours are listed together by their common prefix.
const MAX_LISTS: usize = 64;

/// A topic as each side lists it.
pub(crate) type Pair = [Option<TopicSummary>; 2];

pub(crate) struct Pairs<'a> {
    sides: &'a [Side; 2],
    interest: &'a Interest,
    reaches: VecDeque<Reach>,
    /// Of the first reach.
    lists: [List; 2],
}

#[derive(Default)]
struct List {
    paging: Paging,
    page: VecDeque<TopicSummary>,
    last: Option<Topic>,
}

impl<'a> Pairs<'a> {
    pub(crate) fn new(sides: &'a [Side; 2], interest: &'a Interest) -> Self {
        let reaches = interest.reaches(MAX_LISTS).into();
        Self { sides, interest, reaches, lists: Default::default() }
    }

    /// The next topic of interest that either side has.
    pub(crate) async fn next(&mut self) -> Result<Option<(Topic, Pair)>, Failure> {
        while let Some(reach) = self.reaches.front() {
            let [ours, theirs] = &mut self.lists;
            tokio::try_join!(ours.fill(&self.sides[0], reach), theirs.fill(&self.sides[1], reach))?;
            let order = match (ours.page.front(), theirs.page.front()) {
                (Some(ours), Some(theirs)) => ours.topic.cmp(&theirs.topic),
                (Some(_), None) => Ordering::Less,
                (None, _) => Ordering::Greater,
            };
            let pair = [
                ours.page.pop_front_if(|_| order.is_le()),
                theirs.page.pop_front_if(|_| order.is_ge()),
            ];
            match pair.iter().flatten().next().map(|summary| summary.topic.clone()) {
                Some(topic) if self.interest.covers(&topic) => return Ok(Some((topic, pair))),
                Some(_) => {}
                None => {
                    self.reaches.pop_front();
                    self.lists = Default::default();
                }
            }
        }
        Ok(None)
    }
}

impl List {
    async fn fill(&mut self, side: &Side, reach: &Reach) -> Result<(), Failure> {
        while self.page.is_empty() && self.paging.has_more() {
            // A key comes first among those that begin with it.
            let limit = if matches!(reach, Reach::Topic(_)) { 1 } else { Query::MAX_LIMIT };
            let mut list = side.topics(reach.text(), self.paging.since(), limit).await?;
            if let Reach::Topic(topic) = reach {
                list.topics.retain(|summary| summary.topic == *topic);
                list.next_cursor = None;
            }
            let advanced = self.paging.advance(list.topics.len(), list.next_cursor);
            let ascends = list.topics.iter().all(|summary| {
                self.last.replace(summary.topic.clone()).is_none_or(|last| last < summary.topic)
            });
            if advanced.is_err() || !ascends {
                let cause = "a list of topics does not move on, as behind a cache that ignores \
                             the query string";
                return Err(Failure::Unfit(cause.to_owned()));
            }
            self.page = list.topics.into();
        }
        Ok(())
    }
}
