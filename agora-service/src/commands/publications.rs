//! `agora admin publications`: records that the upstream or the homeserver would not take.

use agora_core::TopicPattern;
use agora_core::ports::Stuck;
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::connection::Connection;
use super::display::{Format, plain};
use crate::output::{self, printable};

/// Work with publications that are blocked or refused for good
#[derive(Debug, clap::Subcommand)]
pub(crate) enum PublicationsCommand {
    /// Print them, oldest first
    List {
        #[command(flatten)]
        format: Format,
        #[command(flatten)]
        choice: Choice,
    },
    /// Send them again
    Retry(Choice),
    /// Give them up. The records stay on this relay
    Dismiss(Choice),
}

#[derive(Debug, clap::Args)]
pub(crate) struct Choice {
    /// Only those in this topic; a * at the end matches any rest
    #[arg(long, value_name = "PATTERN", default_value = "*")]
    topic: TopicPattern,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Deserialize)]
struct Page {
    publications: Vec<Stuck>,
}

impl PublicationsCommand {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::List { format, choice } => choice.list(format).await,
            Self::Retry(choice) => choice.apply("retry").await,
            Self::Dismiss(choice) => choice.apply("dismiss").await,
        }
    }
}

impl Choice {
    async fn list(self, format: Format) -> anyhow::Result<()> {
        let (client, mut after) = (self.connection.operator_client()?, 0);
        loop {
            let query = [("after", after), ("limit", 500)];
            let request =
                || client.request(Method::GET, &["operator", "publications"]).query(&query);
            let Page { publications } = client.call_json(request).await?;
            let Some(last) = publications.last() else { return Ok(()) };
            after = last.position;
            for stuck in publications.iter().filter(|stuck| self.topic.matches(&stuck.topic)) {
                if format.json {
                    output::json(stuck)?;
                } else {
                    output::line(describe(stuck))?;
                }
            }
        }
    }

    async fn apply(self, action: &str) -> anyhow::Result<()> {
        let (client, route) =
            (self.connection.operator_client()?, ["operator", "publications", action]);
        client
            .call(|| client.request(Method::POST, &route).query(&[("topic", &self.topic)]))
            .await?;
        let outbox = client.status().await?["outbox"].take();
        let [pending, blocked, refused] =
            ["pending", "blocked", "rejected_permanent"].map(|state| plain(&outbox[state]));
        Ok(output::line(format_args!("{pending} pending, {blocked} blocked, {refused} refused"))?)
    }
}

fn describe(Stuck { id, topic, publication, .. }: &Stuck) -> String {
    let why = publication.message.as_ref().or(publication.reason.as_ref());
    let why = printable(why.map_or("", String::as_str));
    format!("{id}  {}  {}  {why}", plain(&json!(publication.state)), printable(topic.as_str()))
}
