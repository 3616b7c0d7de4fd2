//! `agora admin token`.

use std::path::PathBuf;

use agora_core::vault::VaultSubject;
use agora_core::{NamedToken, Permission, TokenName, TopicPattern};
use agora_http::client::Client;
use anyhow::{Context, ensure};
use reqwest::Method;
use serde::Deserialize;

use super::connection::Connection;
use super::display::Format;
use crate::{files, output};

const ROUTE: [&str; 2] = ["operator", "tokens"];

/// Give each client a token of its own, with limits
#[derive(Debug, clap::Subcommand)]
pub(crate) enum TokenCommand {
    Create(Create),
    /// Print each token's name and limits
    List {
        #[command(flatten)]
        format: Format,
        #[command(flatten)]
        connection: Connection,
    },
    /// Make a token stop counting, and end its streams
    Revoke {
        /// Its name
        name: TokenName,
        #[command(flatten)]
        connection: Connection,
    },
}

/// Make a token and print it. The relay keeps only its hash
#[derive(Debug, clap::Args)]
pub(crate) struct Create {
    /// What you and the log will know it by
    name: TokenName,
    /// Any of read, write, sign, monitor, vault-read, vault-write and vault-delete
    #[arg(long, required = true, value_delimiter = ',', value_name = "ACTION,...")]
    allow: Vec<Permission>,
    /// Only in this topic. A `*` at the end matches any rest. Repeat it for more [default: all]
    #[arg(long, value_name = "PATTERN")]
    topic: Option<Vec<TopicPattern>>,
    /// Only in this subject of the vault. Repeat it for more [default: all]
    #[arg(long)]
    subject: Option<Vec<VaultSubject>>,
    /// Write it to this new file, which only you can read
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Deserialize)]
struct Created {
    token: String,
}

#[derive(Deserialize)]
struct Listed {
    tokens: Vec<NamedToken>,
}

impl TokenCommand {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Create(command) => command.run().await,
            Self::List { format, connection } => {
                let client = connection.operator_client()?;
                let list: Listed = client.call_json(|| client.request(Method::GET, &ROUTE)).await?;
                list.tokens.iter().try_for_each(|token| print(token, format))
            }
            Self::Revoke { name, connection } => {
                revoke(&connection.operator_client()?, &name).await?;
                Ok(output::line(format_args!("{name} is revoked"))?)
            }
        }
    }
}

impl Create {
    async fn run(self) -> anyhow::Result<()> {
        let Self { name, allow, topic: topics, subject: subjects, out, connection } = self;
        let allow = allow.into_iter().collect();
        let asked = NamedToken { name, allow, topics, subjects, created_at: None };
        let client = connection.operator_client()?;
        if let Some(out) = &out {
            ensure!(!out.exists(), "{} exists already, and is left as it is", out.display());
        }
        let create = || client.request(Method::POST, &ROUTE).json(&asked);
        let Created { token } = client.call_json(create).await?;
        let Some(out) = out else { return Ok(output::line(output::printable(&token))?) };
        if let Err(error) = files::write_secret(&out, token + "\n") {
            // Nobody has it, and it would keep its name taken.
            revoke(&client, &asked.name).await.with_context(|| format!("{error:#}"))?;
            return Err(error);
        }
        print(&asked, Format { json: false })
    }
}

async fn revoke(client: &Client, name: &TokenName) -> anyhow::Result<()> {
    let name = name.to_string();
    client.call(|| client.request(Method::DELETE, &[ROUTE[0], ROUTE[1], &name])).await?;
    Ok(())
}

fn print(token: &NamedToken, format: Format) -> anyhow::Result<()> {
    fn joined(items: impl IntoIterator<Item = impl ToString>) -> String {
        items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
    }
    if format.json {
        return output::json(token);
    }
    let parts = [
        Some(format!("{:<15} may {}", token.name, joined(&token.allow))),
        token.topics.as_ref().map(|topics| format!("topics {}", joined(topics))),
        token.subjects.as_ref().map(|subjects| format!("subjects {}", joined(subjects))),
        token.created_at.map(|at| format!("made {at:.0}")),
    ];
    let line = parts.into_iter().flatten().collect::<Vec<_>>().join("; ");
    Ok(output::line(output::printable(&line))?)
}
