//! Pages of records.

use std::collections::BTreeMap;
use std::io::Write;

use serde_json::{Value, json};

use super::{Relay, Served};
use crate::attestation::{Answered, attest};
use crate::cursor::Cursors;
use crate::policy::Cohort;
use crate::ports::{Position, Scan, Shelf, Which};
use crate::{Caller, Query, Refusal, Scope};

/// A page ends early once its records take this much.
const MAX_PAGE_BYTES: usize = 2 << 20;
/// Bounds one read of the store.
const MAX_SLICE_ROWS: usize = 128;
/// These bound the work for one page, however many records the caller may not see.
const MAX_SLICES: usize = 64;
const MAX_READ_BYTES: usize = 8 << 20;

/// A page: records in the order of admission, with cursors and an attestation.
#[derive(Debug, Default)]
pub struct Page {
    /// The records.
    pub records: Vec<Served>,
    /// There if more records follow.
    pub next_cursor: Option<String>,
    /// For whatever comes after this page, now or later.
    pub resume_cursor: String,
    /// Where the page starts, if `back` was asked for and there are earlier records.
    pub start_cursor: Option<String>,
    /// Whether its topic is for token holders alone.
    pub protected: bool,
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
            ("cursor_pruned", json!(self.cursor_pruned)),
            ("protected", json!(self.protected.then_some(true))),
            ("flags", json!(flags)),
        ] {
            if !value.is_null() {
                let _ = write!(out, ",\"{name}\":{value}");
            }
        }
        let _ = write!(out, ",\"query_attestation\":{}}}", self.attestation);
        out
    }
}

/// What a walk through the log found.
struct Walk {
    records: Vec<Served>,
    reached: Position,
    pruned_through: Position,
}

impl Relay {
    /// One page of the records that the caller may read.
    pub async fn page(&self, query: &Query, caller: Caller) -> Result<Page, Refusal> {
        query.check()?;
        let cursors = Cursors::new(&*self.store, &query.scope);
        let since = query.since.as_deref().map(|since| cursors.read(since)).transpose();
        // The head first: a topic is protected before the head passes its records.
        let head = self.store.head();
        self.open_topics(query.scope.topics(), caller)?;
        let since = since?;
        let start = match (query.back, &query.scope) {
            (Some(count), Scope::Topic(topic)) => {
                let cohort = Cohort::Topic(topic.clone(), query.filter.kind.clone());
                let earlier = Shelf::Cohort(&cohort, which(query));
                self.store.look_back(earlier, since.unwrap_or(head), count).await?
            }
            _ => since,
        };
        let after = start.unwrap_or(0);
        let Walk { records, reached, pruned_through } =
            self.walk(query, caller, after, head).await?;

        let first_available = records.first().map_or(pruned_through + 1, |first| first.position);
        let next_cursor = (reached < head).then(|| cursors.write(reached));
        let cursor_pruned = since.filter(|since| *since < pruned_through).map(
            |since| json!({ "requested-from": since + 1, "first-available": first_available }),
        );
        let answered = Answered {
            ids: records.iter().map(|record| record.id).collect(),
            start: after,
            next_cursor: next_cursor.as_deref(),
            cursor_pruned: cursor_pruned.as_ref(),
        };
        Ok(Page {
            attestation: attest(query, &answered, &self.identity, self.now()),
            records,
            next_cursor,
            resume_cursor: cursors.write(reached),
            start_cursor: start.filter(|_| query.back.is_some()).map(|at| cursors.write(at)),
            protected: query.scope.topics().iter().any(|topic| self.is_protected(topic)),
            cursor_pruned,
        })
    }

    /// Stops short of `head` only before a further record, or when its work runs out.
    async fn walk(
        &self,
        query: &Query,
        caller: Caller,
        after: Position,
        head: Position,
    ) -> Result<Walk, Refusal> {
        let Query { scope, filter, .. } = query;
        let records = Vec::with_capacity(query.limit);
        let mut walk = Walk { records, reached: after, pruned_through: 0 };
        let (mut bytes, mut unread) = (0, MAX_READ_BYTES);
        let mut limit = MAX_SLICE_ROWS.min(query.limit + 1);
        for _ in 0..MAX_SLICES {
            let (which, max_bytes) = (which(query), MAX_PAGE_BYTES.saturating_sub(bytes));
            let scan =
                Scan { scope, filter, which, after: walk.reached, through: head, limit, max_bytes };
            let slice = self.store.scan(scan).await?;
            let read: usize = slice.rows.iter().map(|row| row.body.len()).sum();
            let ran_out_of_work = slice.rows.len() < limit && read < max_bytes;
            unread = unread.saturating_sub(read);
            let is_last = ran_out_of_work || unread == 0 || slice.examined_through == head;
            walk.pruned_through = walk.pruned_through.max(slice.pruned_through);
            for record in slice.rows.into_iter().map(Served::from) {
                let shown = !scope.topics().is_empty() || self.lets_read(&record.topic, caller);
                if shown && (walk.records.len() == query.limit || bytes >= MAX_PAGE_BYTES) {
                    return Ok(walk);
                }
                walk.reached = record.position;
                if shown {
                    bytes += record.body.len();
                    walk.records.push(record);
                }
            }
            walk.reached = slice.examined_through;
            if is_last {
                break;
            }
            limit = MAX_SLICE_ROWS;
        }
        Ok(walk)
    }
}

fn which(query: &Query) -> Which {
    if query.include_flagged { Which::All } else { Which::Shown }
}
