//! `agora admin`: what an operator does to a running relay.

use agora_core::RecordId;
use anyhow::ensure;
use indicatif::{HumanBytes, HumanDuration};
use reqwest::Method;
use serde_json::Value;

use super::connection::Connection;
use super::display::{Format, plain};
use crate::matrix::MatrixAdmin;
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
    /// Keep a record out of default pages and streams
    Hide(OneRecord),
    /// Show a record, whatever moderators say
    Unhide(OneRecord),
    /// Remove a record's bytes from this relay for good
    Erase {
        /// Confirm that this cannot be undone
        #[arg(long, required = true)]
        yes: bool,
        #[command(flatten)]
        record: OneRecord,
    },
    /// Send a blocked record again
    Retry(OneRecord),
    Matrix(MatrixAdmin),
}

#[derive(Debug, clap::Args)]
pub(crate) struct OneRecord {
    /// The record id
    id: RecordId,
    #[command(flatten)]
    connection: Connection,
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
                if format.json {
                    output::json(&status)?;
                } else {
                    print_status(&status)?;
                }
                ensure!(status["status"] == "ok", "the relay needs attention");
                Ok(())
            }
            Self::Matrix(command) => command.run().await,
            Self::Hide(record) => record.change("hide", "hidden").await,
            Self::Unhide(record) => record.change("unhide", "shown").await,
            Self::Erase { record, .. } => record.change("erase", "erased").await,
            Self::Retry(OneRecord { id, connection }) => {
                let (client, id) = (connection.operator_client()?, id.to_string());
                let retry =
                    || client.request(Method::POST, &["records", &id, "publication", "retry"]);
                let publication: Value = client.call_json(retry).await?;
                Ok(output::line(format_args!("{id} is {}", plain(&publication["state"])))?)
            }
        }
    }
}

impl OneRecord {
    async fn change(self, action: &str, result: &str) -> anyhow::Result<()> {
        let (client, id) = (self.connection.operator_client()?, self.id.to_string());
        client.call(|| client.request(Method::POST, &["operator", "records", &id, action])).await?;
        Ok(output::line(format_args!("{id} is {result}"))?)
    }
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
    let on_disk = HumanBytes(number("/storage/disk_bytes"));
    rows.extend([
        ("relay", format!("{} ({}, {})", text("/relay_id"), text("/role"), text("/backend"))),
        ("key", text("/relay_key")),
        ("running", format!("version {}, for {uptime}", text("/version"))),
        ("store", format!("{}, {on_disk} on disk", texts("/storage", &["records", "topics"]))),
        ("activity", texts("/activity", &["stored", "duplicates", "subscribers", "sweeps"])),
    ]);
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
    rows.push(("passport", text("/passport/state")));
    Ok(rows
        .into_iter()
        .try_for_each(|(name, value)| output::line(format_args!("{name:<11}{value}")))?)
}
