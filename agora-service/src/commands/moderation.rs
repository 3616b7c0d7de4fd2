//! `agora admin hide`, `unhide`, `erase` and `moderation`.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use agora_core::plan::{Action, Decision};
use agora_core::ports::Decisions;
use agora_core::{Author, Batch, Code, RecordId, TopicPattern};
use agora_http::client::{Client, Paging};
use anyhow::{Context, ensure};
use reqwest::Method;

use super::connection::Connection;
use super::documents::{Document, Documents};
use crate::{files, output};

/// So many fit into one request, whatever their topics.
const DECISIONS_AT_ONCE: usize = 500;

/// One record, or many.
#[derive(Debug, clap::Args)]
#[group(id = "records", required = true, multiple = false, args = ["id", "author", "topic"])]
pub(crate) struct Records {
    /// The record id
    id: Option<RecordId>,
    /// All records of this author that are here now
    #[arg(long, value_name = "ID")]
    author: Option<Author>,
    /// All records in this topic that are here now. A `*` at the end matches any rest
    #[arg(long, value_name = "PATTERN")]
    topic: Option<TopicPattern>,
    /// Only count the records of --author or --topic
    #[arg(long, conflicts_with = "id")]
    dry_run: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Records {
    pub(super) async fn apply(self, action: Action) -> anyhow::Result<()> {
        let client = self.connection.operator_client()?;
        let (route, result) = match action {
            Action::Hide => ("hide", "hidden"),
            Action::Unhide => ("unhide", "shown"),
            Action::Erase => ("erase", "erased"),
        };
        if let Some(id) = self.id.map(|id| id.to_string()) {
            client
                .call(|| client.request(Method::POST, &["operator", "records", &id, route]))
                .await?;
            return Ok(output::line(format_args!("{id} is {result}"))?);
        }
        let (mut paging, mut done) = (Paging::default(), 0);
        while paging.has_more() {
            let request = || {
                (client.request(Method::POST, &["operator", "records", route]))
                    .query(&[("author", &self.author)])
                    .query(&[("topic", &self.topic)])
                    .query(&[("dry_run", self.dry_run)])
                    .query(&[("since", paging.since())])
            };
            let stopped = move || format!("stopped after {done} records; it is safe to repeat");
            let part: Batch = match client.call_json(request).await {
                Err(error) if error.has_code(Code::ErasurePending) => {
                    return Err(error).context("all are erased");
                }
                answer => answer.with_context(stopped)?,
            };
            paging.advance(part.records.try_into()?, part.next_cursor).with_context(stopped)?;
            done = part.records.saturating_add(done);
        }
        let verb = if self.dry_run { "that would be " } else { "" };
        Ok(output::line(format_args!("records {verb}{result}: {done}"))?)
    }
}

/// Carry hides, unhides and erasures to another relay
#[derive(Debug, clap::Subcommand)]
pub(crate) enum ModerationCommand {
    /// Print the decisions that hold on this relay, as JSON Lines
    Export {
        #[command(flatten)]
        connection: Connection,
    },
    /// Take exported decisions as your own, also for records that have yet to arrive
    Import {
        /// What `export` printed. `-` is standard input
        file: PathBuf,
        #[command(flatten)]
        connection: Connection,
    },
}

impl ModerationCommand {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Export { connection } => export(&connection.operator_client()?).await,
            Self::Import { file, connection } => import(&connection.operator_client()?, file).await,
        }
    }
}

async fn export(client: &Client) -> anyhow::Result<()> {
    let mut paging = Paging::default();
    while paging.has_more() {
        let request = || {
            client
                .request(Method::GET, &["operator", "decisions"])
                .query(&[("since", paging.since())])
        };
        let part: Decisions = client.call_json(request).await?;
        paging.advance(part.decisions.len(), part.next_cursor.map(|id| id.to_string()))?;
        part.decisions.iter().try_for_each(output::json)?;
    }
    Ok(())
}

async fn import(client: &Client, file: PathBuf) -> anyhow::Result<()> {
    let mut input = BufReader::new(files::open(&file)?);
    // A relay without decisions exports nothing at all.
    let is_empty = input.fill_buf().with_context(|| files::cannot_read(&file))?.is_empty();
    let mut documents = Documents::new(input).peekable();
    let (mut taken, mut refused, mut read_all, mut wiped) = (0, 0, Ok(()), Ok(()));
    while !is_empty && documents.peek().is_some() {
        let mut part = Decisions::default();
        for document in documents.by_ref().take(DECISIONS_AT_ONCE) {
            let Document { line, text } = match document {
                Ok(document) => document,
                Err(error) => {
                    read_all = Err(error);
                    break;
                }
            };
            match text.map_err(anyhow::Error::from).and_then(|text| decision(&text)) {
                Ok(decision) => part.decisions.push(decision),
                Err(error) => {
                    output::notice(format_args!("line {line} is no decision: {error}"));
                    refused += 1;
                }
            }
        }
        let request = || client.request(Method::POST, &["operator", "decisions"]).json(&part);
        match client.call(request).await {
            Err(error) if error.has_code(Code::ErasurePending) => wiped = Err(error),
            answer => drop(answer?),
        }
        taken += part.decisions.len();
    }
    output::line(format_args!("decisions taken: {taken}"))?;
    read_all.with_context(|| files::cannot_read(&file))?;
    ensure!(refused == 0, "lines left out: {refused}");
    Ok(wiped?)
}

fn decision(text: &[u8]) -> anyhow::Result<Decision> {
    let decision: Decision = serde_json::from_slice(text)?;
    decision.check()?;
    Ok(decision)
}
