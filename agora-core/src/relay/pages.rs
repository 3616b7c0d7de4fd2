//! Pages and counts.

use std::collections::BTreeMap;
use std::io::Write;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::latest::Progress;
use super::walk::{Stop, Walk};
use super::{Relay, Served};
use crate::attestation::{Answered, attest};
use crate::cursor::{self, Cursors};
use crate::ports::{Place, Position, Selection, StoreError, Which};
use crate::{By, Caller, Order, Parameters, Query, RecordId, Refusal, Use};

/// How many records a count looks at, and how many of one record's replies.
const MAX_COUNTED: usize = 100_000;
const MAX_REPLIES: usize = 10_000;

/// A page: records, with cursors and an attestation.
#[derive(Debug, Default)]
pub struct Page {
    /// The records.
    pub records: Vec<Served>,
    /// There if more records follow.
    pub next_cursor: Option<String>,
    /// For whatever comes after this page, now or later. In any order but the default, for what
    /// was admitted after the first page.
    pub resume_cursor: String,
    /// Where the page starts, if `back` was asked for and there are earlier records.
    pub start_cursor: Option<String>,
    /// If looking back met its bound, how many of `back` are still to be sought before that.
    pub back_left: Option<usize>,
    /// Whether any of its topics is for token holders alone.
    pub protected: bool,
    /// The current revision of each record that is replaced.
    pub revisions: BTreeMap<RecordId, RecordId>,
    /// If they were asked for, the numbers of replies of the records that have any.
    pub replies: Option<BTreeMap<RecordId, u64>>,
    pub(crate) cursor_pruned: Option<Value>,
    attestation: String,
}

impl Page {
    /// The page as JSON, spliced from the stored bytes.
    pub fn to_json(&self) -> Vec<u8> {
        let bodies: usize = self.records.iter().map(|record| record.body.len() + 1).sum();
        let mut out = Vec::with_capacity(bodies + self.attestation.len() + 256);
        out.extend(b"{\"records\":[");
        for (index, record) in self.records.iter().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            out.extend_from_slice(&record.body);
        }
        out.push(b']');
        let flagged = self.records.iter().filter(|record| !record.flags.is_empty());
        let flags: BTreeMap<_, _> = flagged.map(|record| (record.id, &record.flags)).collect();
        for (name, value) in [
            ("next_cursor", json!(self.next_cursor)),
            ("resume_cursor", json!(self.resume_cursor)),
            ("start_cursor", json!(self.start_cursor)),
            ("back_left", json!(self.back_left)),
            ("cursor_pruned", json!(self.cursor_pruned)),
            ("protected", json!(self.protected.then_some(true))),
            ("flags", json!(flags)),
            ("revisions", json!(self.revisions)),
            ("replies", json!(self.replies)),
        ] {
            if !value.is_null() {
                let _ = write!(out, ",\"{name}\":{value}");
            }
        }
        let _ = write!(out, ",\"query_attestation\":{}}}", self.attestation);
        out
    }
}

/// How many records a selection has.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Count {
    /// Those that its pages would show.
    pub count: u64,
    /// False if the relay stopped counting: there are at least so many.
    pub exact: bool,
}

/// What a `next_cursor` holds in any order but the default.
#[derive(Default, Serialize, Deserialize)]
struct Bookmark {
    /// The first page's `resume_cursor`.
    present: String,
    past: Option<Place>,
    topics: Progress,
}

impl Relay {
    /// One page of the records that the caller may read.
    pub async fn page(&self, query: &Query, caller: Caller) -> Result<Page, Refusal> {
        self.page_as_asked(query, &query.parameters(Use::Page), caller).await
    }

    /// The same, where `query` was read from `asked`, whose spelling the attestation repeats.
    pub async fn page_as_asked(
        &self,
        query: &Query,
        asked: &Parameters,
        caller: Caller,
    ) -> Result<Page, Refusal> {
        let (selection, mut walk) = (self.open(query, caller)?, Walk::new(self, caller));
        let mut page = if query.order == Order::default() {
            self.walk_the_log(query, selection, &mut walk).await?
        } else {
            self.walk_otherwise(query, selection, &mut walk).await?
        };
        let ids: Vec<_> = walk.records.iter().map(|record| record.id).collect();
        if query.with_replies {
            page.replies = Some(self.store.replies(&ids, MAX_REPLIES).await?);
        }
        let is_protected = |topic| self.is_protected(topic);
        page.protected = match query.scope.topics() {
            [] => walk.records.iter().map(|record| &record.topic).any(is_protected),
            named => named.iter().any(is_protected),
        };
        let (next_cursor, cursor_pruned) =
            (page.next_cursor.as_deref(), page.cursor_pruned.as_ref());
        let answered = Answered { ids, next_cursor, cursor_pruned };
        let attestation = attest(query, asked, &answered, &self.identity, self.now());
        Ok(Page { records: walk.records, revisions: walk.replaced, attestation, ..page })
    }

    /// How many records the pages of `query` would show to the caller.
    pub async fn count(&self, query: &Query, caller: Caller) -> Result<Count, Refusal> {
        let selection = self.open(query, caller)?;
        let cursors = Cursors::new(&*self.store, &query.scope);
        let after = query.since.as_deref().map_or(Ok(0), |since| cursors.read(since))?;
        let census = self.store.count(selection, after, MAX_COUNTED).await?;
        let readable = census.by_topic.iter().filter(|(topic, _)| self.lets_read(topic, caller));
        Ok(Count { count: readable.map(|(_, count)| count).sum(), exact: census.is_exact })
    }

    fn open<'a>(&self, query: &'a Query, caller: Caller) -> Result<Selection<'a>, Refusal> {
        query.check()?;
        // The head first: a topic is protected before the head passes its records.
        let through = self.store.head();
        self.open_topics(query.scope.topics(), caller)?;
        let which = if query.include_flagged { Which::All } else { Which::Shown };
        Ok(Selection { scope: &query.scope, filter: &query.filter, which, through })
    }

    /// Gives the page's cursors, and leaves its records in `walk`.
    async fn walk_the_log(
        &self,
        query: &Query,
        selection: Selection<'_>,
        walk: &mut Walk<'_>,
    ) -> Result<Page, Refusal> {
        let cursors = Cursors::new(&*self.store, &query.scope);
        let since = query.since.as_deref().map(|since| cursors.read(since)).transpose()?;
        let (start, left) = match query.back {
            Some(count) => {
                let earlier =
                    Selection { through: since.unwrap_or(selection.through), ..selection };
                self.look_back(earlier, count, walk.caller).await?
            }
            None => (since, 0),
        };
        let past = start.or(since.and(Some(0))).map(Place::at);
        let next = match walk.through(selection, query.order, past, query.limit).await? {
            Stop::At(place) => Some(cursors.write(place.map_or(0, Place::position))),
            Stop::End => None,
        };
        let pruned = walk.pruned_through;
        let first_available = walk.records.first().map_or(pruned + 1, |first| first.position);
        let notice =
            |since| json!({ "requested-from": since + 1, "first-available": first_available });
        Ok(Page {
            resume_cursor: next.clone().unwrap_or_else(|| cursors.write(selection.through)),
            next_cursor: next,
            start_cursor: start.filter(|_| query.back.is_some()).map(|at| cursors.write(at)),
            back_left: (left > 0).then_some(left),
            cursor_pruned: since.filter(|since| *since < pruned).map(notice),
            ..Page::default()
        })
    }

    /// The position after which the last `count` matches lie, unless there are no others; and how
    /// many of them it gave up on.
    async fn look_back(
        &self,
        selection: Selection<'_>,
        count: usize,
        caller: Caller,
    ) -> Result<(Option<Position>, usize), StoreError> {
        let mut walk = Walk::new(self, caller);
        walk.reads_bodies = false;
        Ok(match walk.through(selection, Order::Newest(By::Received), None, count).await? {
            Stop::At(place) => {
                let start = place.map_or(selection.through, |place| place.position() - 1);
                (Some(start), count.saturating_sub(walk.records.len()))
            }
            Stop::End => (None, 0),
        })
    }

    /// As [`Relay::walk_the_log`], for any other order.
    async fn walk_otherwise(
        &self,
        query: &Query,
        selection: Selection<'_>,
        walk: &mut Walk<'_>,
    ) -> Result<Page, Refusal> {
        let (cursors, key) = (Cursors::new(&*self.store, &query.scope), &self.identity.key);
        let purpose = format!("{} {:?}", hex::encode(query.scope.fingerprint().0), query.order);
        let mut mark = match &query.since {
            Some(since) => cursor::unseal(since, &purpose, key)?,
            None => Bookmark { present: cursors.write(selection.through), ..Bookmark::default() },
        };
        cursors.read(&mark.present)?;
        let has_more = if query.order == Order::LatestPerTopic {
            let next = walk.latest(selection, mark.topics.clone(), query.limit).await?;
            next.map(|topics| mark.topics = topics).is_some()
        } else if let Stop::At(place) =
            walk.through(selection, query.order, mark.past, query.limit).await?
        {
            mark.past = place;
            true
        } else {
            false
        };
        let next_cursor = has_more.then(|| cursor::seal(&mark, &purpose, key));
        Ok(Page { next_cursor, resume_cursor: mark.present, ..Page::default() })
    }
}
