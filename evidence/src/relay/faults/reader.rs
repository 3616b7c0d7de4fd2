//! A client that pages through a topic and keeps its place.

use std::collections::HashSet;

use agora_core::RecordId;
use anyhow::{Context, ensure};
use serde::Deserialize;

use crate::relay::link::{self, Link};

#[derive(Deserialize)]
struct Page {
    records: Vec<Item>,
    next_cursor: Option<String>,
    resume_cursor: String,
}

#[derive(Deserialize)]
struct Item {
    #[serde(rename = "record/id")]
    id: RecordId,
}

pub(super) struct Reader {
    path: String,
    pub(super) cursor: Option<String>,
    /// In the relay's order.
    pub(super) seen: Vec<RecordId>,
}

impl Reader {
    pub(super) fn new(topic: &str) -> Self {
        Self { path: link::records_path(topic), cursor: None, seen: Vec::new() }
    }

    /// One that has read all of `topic`.
    pub(super) async fn of_all(link: &mut Link, topic: &str) -> anyhow::Result<Self> {
        let mut reader = Self::new(topic);
        reader.catch_up(link).await.map(|()| reader)
    }

    /// Reads on to the topic's end. It can be cut off at any point, and called again.
    pub(super) async fn catch_up(&mut self, link: &mut Link) -> anyhow::Result<()> {
        loop {
            let since = self.cursor.as_ref().map(|cursor| format!("&since={cursor}"));
            let path = format!("{}?limit=500{}", self.path, since.unwrap_or_default());
            let answer = link.exchange(&link::get(&path)).await?;
            let page: Page = answer.expect(200).context("reading on from a cursor")?.json()?;
            self.seen.extend(page.records.iter().map(|item| item.id));
            self.cursor = Some(page.resume_cursor);
            if page.next_cursor.is_none() {
                return Ok(());
            }
        }
    }

    /// Fails if it saw a record twice, or missed one of `acknowledged`.
    pub(super) fn has_each_once(&self, acknowledged: &[RecordId]) -> anyhow::Result<()> {
        let seen: HashSet<_> = self.seen.iter().collect();
        ensure!(seen.len() == self.seen.len(), "a reader saw a record twice");
        let missed = acknowledged.iter().filter(|id| !seen.contains(id)).count();
        ensure!(missed == 0, "a reader missed {missed} acknowledged records");
        Ok(())
    }
}
