//! `agora query` and `agora get`.

use std::path::PathBuf;

use agora_core::{Author, Filter, Query, RecordId, Scope, Subject, Topic};
use agora_http::client::Paging;
use anyhow::{Context, bail};

use super::connection::{Connection, Source};
use super::display::Format;
use crate::{files, output};

/// Print the records of a topic, a subject or an author, oldest first, verifying each
#[derive(Debug, clap::Args)]
pub(crate) struct QueryCommand {
    /// The topic key
    topic: Option<Topic>,
    /// Records about this subject: in the topic, or else in all
    #[arg(long, num_args = 2, value_names = ["KIND", "ID"], action = clap::ArgAction::Set)]
    about: Option<Vec<String>>,
    /// Records by this author: in the topic, or else, with the operator token, in all
    #[arg(long, value_name = "ID")]
    author: Option<Author>,
    /// Everything that the relay holds by the owner of this key
    #[arg(long, value_name = "KEY_FILE", conflicts_with_all = ["topic", "about"])]
    mine: Option<PathBuf>,
    /// Records of this `record/kind`
    #[arg(long)]
    kind: Option<String>,
    /// Start after this cursor
    #[arg(long, value_name = "CURSOR", allow_hyphen_values = true)]
    since: Option<String>,
    /// Start this many records before the topic's end
    #[arg(long, value_name = "N", requires = "topic", conflicts_with = "since")]
    last: Option<usize>,
    /// Stop after this many records
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Also records that are dated ahead, revoked or hidden
    #[arg(long)]
    include_flagged: bool,
    /// Afterwards, print the cursor for --since to standard error
    #[arg(long)]
    print_cursor: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    source: Source,
}

impl QueryCommand {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let own_key = self.mine.as_deref().map(files::read_key).transpose()?;
        let mut filter = Filter {
            kind: self.kind,
            about: self.about.as_deref().map(subject).transpose()?,
            author: self.author.or(own_key.as_ref().map(|key| Author::participant(key.public()))),
        };
        let scope = self.topic.map(Scope::Topic);
        let scope = scope.or_else(|| filter.about.take().map(Scope::Subject));
        let scope = scope.or_else(|| filter.author.take().map(Scope::Author));
        let mut query = Query {
            filter,
            since: self.since,
            back: self.last,
            include_flagged: self.include_flagged,
            ..Query::new(scope.context("give a topic, --about, --author or --mine")?)
        };
        let client = self.source.client().await?;
        let mut paging = Paging::after(query.since.clone());
        let mut wanted = self.limit.unwrap_or(usize::MAX);
        while wanted > 0 && paging.has_more() {
            query.limit = wanted.min(Query::MAX_LIMIT);
            let page = match &own_key {
                Some(key) => client.own_page(&query, key).await?,
                None => client.page(&query).await?,
            };
            paging.advance(page.records.len(), page.next_cursor)?;
            for record in &page.records {
                self.format
                    .record(record, page.flags.get(&record.id()).map_or(&[], Vec::as_slice))?;
            }
            if page.cursor_pruned && wanted == self.limit.unwrap_or(usize::MAX) {
                output::notice("note: retention removed some records after that cursor");
            }
            wanted -= page.records.len();
            (query.since, query.back) = (Some(page.resume_cursor), None);
        }
        if let Some(cursor) = query.since.filter(|_| self.print_cursor) {
            output::notice(cursor);
        }
        Ok(())
    }
}

/// The two values of `--about`.
pub(super) fn subject(values: &[String]) -> anyhow::Result<Subject> {
    let [kind, id] = values else { bail!("--about takes a kind and an id") };
    Subject::new(kind, id).context("--about")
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
        let record = self.connection.client()?.fetch(self.id).await?;
        Ok(self.format.record(&record, &[])?)
    }
}
