//! Pages of records.

use std::collections::BTreeMap;
use std::io::Write;

use serde_json::{Value, json};

use super::{Relay, Served};
use crate::cursor::Cursors;
use crate::policy::Cohort;
use crate::ports::{Position, Scan};
use crate::{Caller, Query, Refusal, Scope, attestation};

/// A page ends early once its records take this much.
const MAX_PAGE_BYTES: usize = 2 << 20;
/// Bounds one read of the store.
const MAX_SLICE_ROWS: usize = 128;
/// Bounds the work for one page, however many records the caller may not see.
const MAX_SLICES: usize = 64;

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
    pub(crate) start: Position,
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
        self.open_topics(query.scope.topics(), caller)?;
        let (head, cursors) = (self.store.head(), Cursors::new(self.store.id(), &query.scope));
        let since = query.since.as_deref().map(|since| cursors.read(since, head)).transpose()?;
        let start = match (query.back, &query.scope) {
            (Some(count), Scope::Topic(topic)) => {
                let cohort = Cohort::Topic(topic.clone(), query.filter.kind.clone());
                self.store.look_back(&cohort, since.unwrap_or(head), count).await?
            }
            _ => since,
        };
        let after = start.unwrap_or(0);
        let Walk { records, reached, pruned_through } =
            self.walk(query, caller, after, head).await?;

        let first_available = records.first().map_or(pruned_through + 1, |first| first.position);
        let mut page = Page {
            records,
            next_cursor: (reached < head).then(|| cursors.write(reached)),
            resume_cursor: cursors.write(reached),
            start_cursor: start.filter(|_| query.back.is_some()).map(|at| cursors.write(at)),
            start: after,
            cursor_pruned: since.filter(|since| *since < pruned_through).map(
                |since| json!({ "requested-from": since + 1, "first-available": first_available }),
            ),
            attestation: String::new(),
        };
        page.attestation = attestation::attest(query, &page, &self.identity, self.now());
        Ok(page)
    }

    /// Stops short of `head` only before a further record, or when its work runs out.
    async fn walk(
        &self,
        query: &Query,
        caller: Caller,
        after: Position,
        head: Position,
    ) -> Result<Walk, Refusal> {
        let policy = self.policy();
        let Query { scope, filter, .. } = query;
        let records = Vec::with_capacity(query.limit);
        let mut walk = Walk { records, reached: after, pruned_through: 0 };
        let mut bytes = 0;
        let mut limit = MAX_SLICE_ROWS.min(query.limit + 1);
        for _ in 0..MAX_SLICES {
            let scan = Scan { scope, filter, after: walk.reached, through: head, limit };
            let slice = self.store.scan(scan).await?;
            let is_last = slice.rows.len() < limit || slice.examined_through == head;
            walk.pruned_through = walk.pruned_through.max(slice.pruned_through);
            for record in slice.rows.into_iter().map(|row| Served::new(row, &policy)) {
                let shown = (query.include_flagged || record.is_shown_by_default())
                    && (!scope.topics().is_empty()
                        || self.lets_read(&policy, &record.topic, caller));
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
