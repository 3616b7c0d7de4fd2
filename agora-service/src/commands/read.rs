//! `agora query`, `agora count` and `agora get`.

use agora_core::{By, Order, Query, RecordId};
use agora_http::client::Paging;

use super::connection::{Connection, Source};
use super::display::{Format, Remarks};
use super::selection::Selection;
use crate::output;

/// Print the records of topics, of a subject or of an author, verifying each
#[derive(Debug, clap::Args)]
#[expect(clippy::struct_excessive_bools, reason = "they are flags")]
pub(crate) struct QueryCommand {
    #[command(flatten)]
    selection: Selection,
    /// Only the last N, oldest first
    #[arg(long, value_name = "N", conflicts_with_all = ["newest", "order", "by"])]
    last: Option<usize>,
    /// Only the last N, newest first
    #[arg(long, value_name = "N", conflicts_with_all = ["order", "limit"])]
    newest: Option<usize>,
    /// Which come first [default: oldest]
    #[arg(long, value_parser = ["oldest", "newest"])]
    order: Option<String>,
    /// Older by admission to the relay, or by `authored/at` [default: received]
    #[arg(long, value_parser = ["received", "authored"])]
    by: Option<String>,
    /// Only each topic's last record, by `authored/at`
    #[arg(long, conflicts_with_all = ["last", "newest", "order", "by"])]
    latest_per_topic: bool,
    /// Stop after this many records
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Show how many replies each record has
    #[arg(long, conflicts_with = "json")]
    replies: bool,
    /// Also records that are dated ahead, revoked or hidden
    #[arg(long)]
    include_flagged: bool,
    /// Afterwards, print the cursor for what comes later to standard error
    #[arg(long)]
    print_cursor: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    source: Source,
}

impl QueryCommand {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let order = self.order();
        let (query, client) = self.selection.open(self.source.client().await?)?;
        let (include_flagged, with_replies) = (self.include_flagged, self.replies);
        let mut query = Query { order, back: self.last, include_flagged, with_replies, ..query };
        let (mut paging, mut resume) = (Paging::after(query.since.clone()), query.since.clone());
        let mut wanted = self.newest.or(self.limit).unwrap_or(usize::MAX);
        let mut is_first = true;
        while wanted > 0 && paging.has_more() {
            query.limit = wanted.min(Query::MAX_LIMIT);
            let page = client.page(&query).await?;
            paging.advance(page.records.len(), page.next_cursor.clone())?;
            for record in &page.records {
                self.format.record(record, Remarks::on(record, &page))?;
            }
            if std::mem::take(&mut is_first) && page.cursor_pruned {
                output::notice("note: retention removed some records after that cursor");
            }
            wanted -= page.records.len();
            (query.since, query.back, resume) = (page.next_cursor, None, Some(page.resume_cursor));
        }
        if let Some(cursor) = resume.filter(|_| self.print_cursor) {
            output::notice(cursor);
        }
        Ok(())
    }

    fn order(&self) -> Order {
        let by = if self.by.as_deref() == Some("authored") { By::Authored } else { By::Received };
        if self.latest_per_topic {
            Order::LatestPerTopic
        } else if self.newest.is_some() || self.order.as_deref() == Some("newest") {
            Order::Newest(by)
        } else {
            Order::Oldest(by)
        }
    }
}

/// Print how many records `query` would
#[derive(Debug, clap::Args)]
pub(crate) struct CountCommand {
    #[command(flatten)]
    selection: Selection,
    /// Also records that are dated ahead, revoked or hidden
    #[arg(long)]
    include_flagged: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

impl CountCommand {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let (query, client) = self.selection.open(self.connection.client()?)?;
        let count = client.count(&Query { include_flagged: self.include_flagged, ..query }).await?;
        if self.format.json {
            return output::json(&count);
        }
        Ok(output::line(format_args!(
            "{}{}",
            if count.exact { "" } else { "at least " },
            count.count
        ))?)
    }
}

/// Print one record, after verifying it
#[derive(Debug, clap::Args)]
pub(crate) struct Get {
    /// The record id
    id: RecordId,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

impl Get {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let client = self.connection.client()?;
        let record = client.fetch(self.id).await?;
        if self.format.json {
            return Ok(self.format.record(&record, Remarks::default())?);
        }
        let (flags, revisions) = tokio::join!(client.flags(self.id), client.revisions(self.id));
        let replaced_by = revisions.ok().map(|found| found.current).filter(|id| *id != self.id);
        let remarks = Remarks { flags: &flags.unwrap_or_default(), replaced_by, replies: None };
        Ok(self.format.record(&record, remarks)?)
    }
}
