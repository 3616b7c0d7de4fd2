//! `agora admin`: what an operator does to a running relay.

use agora_core::RecordId;
use agora_core::plan::Action;
use anyhow::ensure;
use indicatif::{HumanBytes, HumanDuration};
use reqwest::Method;
use serde_json::Value;

use super::connection::Connection;
use super::display::{Format, plain};
use super::moderation::{ModerationCommand, Records};
use super::publications::PublicationsCommand;
use super::retention::RetentionCommand;
use super::rooms::MatrixAdmin;
use super::token::TokenCommand;
use crate::output;

/// Operate a running relay, with its operator token
#[derive(Debug, clap::Subcommand)]
pub(crate) enum AdminCommand {
    /// Print how the relay is doing. Exits with 1 if something needs you
    Status {
        #[command(flatten)]
        format: Format,
        #[command(flatten)]
        connection: Connection,
    },
    /// Keep records out of default pages and streams
    Hide(Records),
    /// Show records, whatever moderators say
    Unhide(Records),
    /// Remove records' bytes from this relay for good
    Erase {
        /// Confirm that this cannot be undone
        #[arg(long, required_unless_present = "dry_run")]
        yes: bool,
        #[command(flatten)]
        records: Records,
    },
    #[command(subcommand)]
    Moderation(ModerationCommand),
    /// Print the latest refusals of records, newest first
    Rejections {
        /// The most to print. The relay keeps 1,000, until it stops
        #[arg(long, default_value_t = 100)]
        limit: usize,
        #[command(flatten)]
        format: Format,
        #[command(flatten)]
        connection: Connection,
    },
    /// Send a blocked record again
    Retry {
        /// The record id
        id: RecordId,
        #[command(flatten)]
        connection: Connection,
    },
    /// Begin a topic's log anew, from the records that it holds. Its auditors will see `reset`
    ResetLog {
        /// The topic key
        topic: agora_core::Topic,
        #[command(flatten)]
        connection: Connection,
    },
    #[command(subcommand)]
    Retention(RetentionCommand),
    #[command(subcommand)]
    Token(TokenCommand),
    #[command(subcommand)]
    Publications(PublicationsCommand),
    Matrix(MatrixAdmin),
}

impl AdminCommand {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Status { format, connection } => {
                let status = connection.operator_client()?.status().await?;
                ensure!(
                    status["caller"]["rights"] != "anonymous",
                    "the relay does not know this token"
                );
                ensure!(!status["storage"].is_null(), "this token is not allowed to monitor");
                if format.json {
                    output::json(&status)?;
                } else {
                    print_status(&status)?;
                }
                ensure!(status["status"] == "ok", "the relay needs attention");
                Ok(())
            }
            Self::ResetLog { topic, connection } => {
                connection.operator_client()?.reset_log(&topic).await?;
                Ok(output::line(
                    "The topic has a new log. Tell its auditors to add --accept-reset once.",
                )?)
            }
            Self::Publications(command) => command.run().await,
            Self::Matrix(command) => command.run().await,
            Self::Retention(command) => command.run().await,
            Self::Token(command) => command.run().await,
            Self::Hide(records) => records.apply(Action::Hide).await,
            Self::Unhide(records) => records.apply(Action::Unhide).await,
            Self::Erase { records, .. } => records.apply(Action::Erase).await,
            Self::Moderation(command) => command.run().await,
            Self::Rejections { limit, format, connection } => {
                let client = connection.operator_client()?;
                let route = ["operator", "rejections"];
                let list = || client.request(Method::GET, &route).query(&[("limit", limit)]);
                let list: Value = client.call_json(list).await?;
                let mut rejections = list["rejections"].as_array().into_iter().flatten();
                Ok(rejections.try_for_each(|rejection| print_rejection(rejection, format))?)
            }
            Self::Retry { id, connection } => {
                let (client, id) = (connection.operator_client()?, id.to_string());
                let retry =
                    || client.request(Method::POST, &["records", &id, "publication", "retry"]);
                let publication: Value = client.call_json(retry).await?;
                Ok(output::line(format_args!("{id} is {}", plain(&publication["state"])))?)
            }
        }
    }
}

fn print_rejection(rejection: &Value, format: Format) -> std::io::Result<()> {
    if format.json {
        return output::json_line(&rejection.to_string());
    }
    let columns = ["at", "reason", "source", "address", "topic/key", "author"];
    let column =
        |name| if rejection[name].is_null() { "-".to_owned() } else { plain(&rejection[name]) };
    output::line(columns.map(column).join("  "))
}

fn print_status(status: &Value) -> anyhow::Result<()> {
    let text = |path: &str| status.pointer(path).map(plain).unwrap_or_default();
    let number = |path: &str| status.pointer(path).and_then(Value::as_u64).unwrap_or_default();
    let texts = |prefix: &str, names: &[&str]| {
        let pairs =
            names.iter().map(|name| format!("{} {name}", text(&format!("{prefix}/{name}"))));
        pairs.collect::<Vec<_>>().join(", ")
    };
    let mut rows = vec![("status", text("/status"))];
    rows.extend(
        status["attention"].as_array().into_iter().flatten().map(|one| ("attention", plain(one))),
    );
    let uptime = HumanDuration(std::time::Duration::from_secs(number("/uptime_secs")));
    let size = |name: &str| HumanBytes(number(&format!("/storage/{name}")));
    let [records, vault, other, free] =
        ["records", "vault", "other", "free"].map(|part| size(&format!("disk/{part}_bytes")));
    let parts = format!("{records} records, {vault} vault, {other} other; {free} free");
    rows.extend([
        ("relay", format!("{} ({}, {})", text("/relay_id"), text("/role"), text("/backend"))),
        ("key", text("/relay_key")),
        ("running", format!("version {}, for {uptime}", text("/version"))),
        ("store", texts("/storage", &["records", "topics"])),
        ("disk", format!("{}: {parts}", size("disk_bytes"))),
    ]);
    for topic in status["storage"]["largest_topics"].as_array().into_iter().flatten() {
        let bytes = HumanBytes(topic["bytes"].as_u64().unwrap_or_default());
        let (count, key) = (plain(&topic["count"]), plain(&topic["topic/key"]));
        rows.push(("largest", format!("{key}: {count} records, {bytes}")));
    }
    rows.push(("activity", texts("/activity", &["stored", "duplicates", "subscribers", "sweeps"])));
    let refused = status["activity"]["refused"].as_object().into_iter().flatten();
    rows.extend(
        refused.map(|(code, count)| ("refused", format!("{count} {}", output::printable(code)))),
    );
    if !status["transport"].is_null() {
        let link =
            if status["transport"]["connected"] == true { "connected" } else { "not connected" };
        rows.push(("transport", format!("{}, {link}", text("/transport/name"))));
        rows.push((
            "outbox",
            texts("/outbox", &["pending", "blocked", "forwarded", "rejected_permanent"]),
        ));
    }
    rows.push(("vkey", text("/witness_vkey")));
    for witness in status["witnesses"].as_array().into_iter().flatten() {
        rows.push(("witness", format!("{}, {}", plain(&witness["url"]), plain(&witness["state"]))));
    }
    for number in 0..status["peers"].as_array().map_or(0, Vec::len) {
        let peer = format!("/peers/{number}");
        let [url, state] = ["url", "state"].map(|name| text(&format!("{peer}/{name}")));
        let counts = texts(&peer, &["pulled", "pushed", "withheld", "gone", "refused"]);
        rows.push(("peer", format!("{url}: {state}, {counts}")));
    }
    rows.push(("passport", text("/passport/state")));
    Ok(rows
        .into_iter()
        .try_for_each(|(name, value)| output::line(format_args!("{name:<11}{value}")))?)
}
