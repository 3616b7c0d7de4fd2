//! `agora export`.

use std::io::{self, IsTerminal};

use agora_core::{Query, Scope, Topic};
use agora_http::client::Client;
use indicatif::ProgressBar;

use super::connection::Connection;
use super::display::progress;
use crate::output;

/// Print a topic, or all that you may read, as JSON Lines for `agora import`
///
/// Flagged records are included, and each record is verified.
#[derive(Debug, clap::Args)]
pub(crate) struct Export {
    /// The topic key [default: every topic]
    topic: Option<Topic>,
    #[command(flatten)]
    connection: Connection,
}

impl Export {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let client = self.connection.client()?;
        let bar = if io::stdout().is_terminal() {
            ProgressBar::hidden()
        } else {
            progress(self.topic.is_none().then_some(0), "{wide_bar} {msg}  {eta} left")?
        };
        if let Some(topic) = self.topic {
            export_topic(&client, topic, &bar).await?;
        } else {
            let mut since = None;
            loop {
                let list = client.topics(since.as_deref()).await?;
                bar.inc_length(list.topics.iter().map(|summary| summary.count).sum());
                for summary in list.topics {
                    export_topic(&client, summary.topic, &bar).await?;
                }
                since = list.next_cursor;
                if since.is_none() {
                    break;
                }
            }
        }
        bar.finish_and_clear();
        Ok(())
    }
}

async fn export_topic(client: &Client, topic: Topic, bar: &ProgressBar) -> anyhow::Result<()> {
    let mut query =
        Query { limit: Query::MAX_LIMIT, include_flagged: true, ..Query::new(Scope::Topic(topic)) };
    loop {
        let page = client.page(&query).await?;
        page.records.iter().try_for_each(|record| output::json_line(&record.to_line()))?;
        bar.inc(page.records.len() as u64);
        bar.set_message(format!("{} records", bar.position()));
        query.since = page.next_cursor;
        if query.since.is_none() {
            return Ok(());
        }
    }
}
