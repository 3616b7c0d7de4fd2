//! `agora tail`.

use std::path::PathBuf;
use std::process::Stdio;

use agora_core::{Query, Record};
use agora_http::client::{Client, Follower, Paging, StreamEvent};
use anyhow::ensure;

use super::connection::Source;
use super::display::{Format, Remarks};
use super::selection::Selection;
use crate::{files, output, shell};

/// Print new records as they arrive, verifying each. It reconnects, and misses nothing meanwhile
#[derive(Debug, clap::Args)]
pub(crate) struct Tail {
    #[command(flatten)]
    selection: Selection,
    /// Begin with the last N
    #[arg(long, value_name = "N")]
    last: Option<usize>,
    #[command(flatten)]
    outlet: Outlet,
    #[command(flatten)]
    source: Source,
}

/// Where records go, and where it is noted that they have.
#[derive(Debug, clap::Args)]
struct Outlet {
    /// Keep the place in this file, and go on from it. Each record then comes at least once, across restarts
    #[arg(long, value_name = "FILE")]
    cursor_file: Option<PathBuf>,
    /// Run this shell command for each record, with its JSON on standard input. A failure stops the tail
    #[arg(long, value_name = "COMMAND")]
    exec: Option<String>,
    #[command(flatten)]
    format: Format,
}

impl Tail {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let (mut query, client) = self.selection.open(self.source.unchecked_client()?)?;
        if let Some(saved) = self.outlet.saved_cursor()? {
            query.since = Some(saved);
        } else if self.last.is_some() || (query.filter.from.is_some() && query.since.is_none()) {
            let earlier = Query { back: self.last, limit: Query::MAX_LIMIT, ..query.clone() };
            query.since = self.outlet.replay(&client, earlier).await?;
        }
        self.outlet.follow(client.follow_selection(query)).await
    }
}

impl Outlet {
    /// Returns the cursor at which it ended.
    async fn replay(&self, client: &Client, mut query: Query) -> anyhow::Result<Option<String>> {
        let mut paging = Paging::after(None);
        while paging.has_more() {
            let page = client.page(&query).await?;
            paging.advance(page.records.len(), page.next_cursor.clone())?;
            for record in &page.records {
                self.deliver(record, Remarks::on(record, &page)).await?;
            }
            self.save_cursor(Some(&page.resume_cursor))?;
            (query.since, query.back) = (Some(page.resume_cursor), None);
        }
        Ok(query.since)
    }

    async fn follow(&self, mut follower: Follower) -> anyhow::Result<()> {
        let mut is_interrupted = false;
        loop {
            match follower.step().await? {
                None => self.save_cursor(follower.cursor())?,
                Some(StreamEvent::Record(record)) => {
                    self.deliver(&record, Remarks::default()).await?;
                }
                Some(StreamEvent::Pruned) => {
                    output::notice("retention removed records before they were read");
                }
                Some(StreamEvent::Connected) => {
                    self.save_cursor(follower.cursor())?;
                    if std::mem::take(&mut is_interrupted) {
                        output::notice("connected");
                    }
                }
                Some(StreamEvent::Interrupted(error)) => {
                    if !std::mem::replace(&mut is_interrupted, true) {
                        output::notice(format_args!("{error}; trying again"));
                    }
                }
            }
        }
    }

    async fn deliver(&self, record: &Record, remarks: Remarks<'_>) -> anyhow::Result<()> {
        let Some(command) = &self.exec else { return Ok(self.format.record(record, remarks)?) };
        let status =
            shell::run(command, (record.to_line() + "\n").into(), Stdio::inherit()).await?.status;
        let again = if self.cursor_file.is_some() { "; the next start tries it again" } else { "" };
        ensure!(status.success(), "the command failed on {} ({status}){again}", record.id());
        Ok(())
    }

    fn saved_cursor(&self) -> anyhow::Result<Option<String>> {
        let Some(path) = self.cursor_file.as_deref().filter(|path| path.exists()) else {
            return Ok(None);
        };
        Ok(Some(files::read_text(path)?.trim().to_owned()).filter(|cursor| !cursor.is_empty()))
    }

    fn save_cursor(&self, cursor: Option<&str>) -> anyhow::Result<()> {
        let Some((path, cursor)) = self.cursor_file.as_deref().zip(cursor) else { return Ok(()) };
        files::replace_secret(path, format!("{cursor}\n"))
    }
}
