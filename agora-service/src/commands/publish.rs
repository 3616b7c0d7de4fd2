//! `agora publish` and `agora moderate`: signing a record and submitting it.

use agora_core::{Clock, Draft, Flag, RecordId, Relation, SystemClock, Topic, b64, random_bytes};
use agora_http::client::Client;
use anyhow::{Context, ensure};
use serde_json::{Value, json};

use super::connection::Connection;
use super::content::Content;
use super::display::Format;
use super::selection::{subject, warn_of_wildcards};
use super::sign::{Signer, SignerFiles};
use crate::output;

/// Sign a record and submit it. Its id is printed once it is on the relay's disk
#[derive(Debug, clap::Args)]
pub(crate) struct Publish {
    /// The topic key
    topic: Topic,
    #[command(flatten)]
    content: Content,
    #[command(flatten)]
    signer: SignerFiles,
    /// The `record/kind` [default: comment]
    #[arg(long)]
    kind: Option<String>,
    /// The `content/schema` [default: plain-comment.v1]
    #[arg(long)]
    schema: Option<String>,
    /// A subject, such as `url https://example.org`. Repeat it for more
    #[arg(long, num_args = 2, value_names = ["KIND", "ID"])]
    about: Vec<String>,
    /// The record that this one answers
    #[arg(long, value_name = "ID")]
    parent: Option<RecordId>,
    /// The record that this one replaces
    #[arg(long, value_name = "ID")]
    supersedes: Option<RecordId>,
    /// A tag. Repeat it for more
    #[arg(long)]
    tag: Vec<String>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

impl Publish {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let is_described = self.kind.is_some() && self.schema.is_some();
        ensure!(self.content.is_text() || is_described, "--content needs --kind and --schema");
        warn_of_wildcards([self.topic.as_str()], "");
        let subjects = self.about.chunks(2).map(subject).collect::<anyhow::Result<Vec<_>>>()?;
        let members = [
            ("content", Some(self.content.read()?)),
            ("record/kind", self.kind.map(Value::from)),
            ("content/schema", self.schema.map(Value::from)),
            ("record/about", (!subjects.is_empty()).then(|| json!(subjects))),
            ("record/tags", (!self.tag.is_empty()).then(|| json!(self.tag))),
            (Relation::Parent.member(), self.parent.map(|id| json!(id))),
            (Relation::Supersedes.member(), self.supersedes.map(|id| json!(id))),
        ];
        let mut draft = Draft::comment(&self.topic, "");
        for (name, value) in members {
            if let Some(value) = value {
                draft = draft.with(name, value);
            }
        }
        let client = self.connection.client()?;
        let id = submit(&client, &self.signer.read_or_make()?, draft, self.format).await?;
        if let Some(older) = self.supersedes
            && client.revisions(id).await.is_ok_and(|found| found.revisions == [id])
        {
            output::notice(format_args!(
                "warning: it replaces nothing, since the relay has no {older} by you in this topic"
            ));
        }
        Ok(())
    }
}

/// Publish a marker that hides a record, or shows it again, on relays that trust you to moderate
#[derive(Debug, clap::Args)]
pub(crate) struct Moderate {
    #[arg(value_parser = ["hide", "unhide"])]
    action: String,
    /// The record
    id: RecordId,
    #[command(flatten)]
    signer: SignerFiles,
    /// The `marker/reason`, such as content/spam or aim/harassment
    #[arg(long, default_value = "other")]
    reason: String,
    /// Where to publish the marker [default: the record's topic]
    #[arg(long)]
    topic: Option<Topic>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

impl Moderate {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        const SCHEMA: &str = "moderation-marker.v1";
        let (client, signer) = (self.connection.client()?, self.signer.read()?);
        let topic = match self.topic {
            Some(topic) => topic,
            None => client.fetch(self.id).await.context("without --topic")?.topic().clone(),
        };
        let marker = json!({
            "schema": SCHEMA,
            "marker/id": format!("marker:{}", b64::encode(random_bytes::<12>())),
            "marker/action": format!("recommendation/{}", self.action),
            "marker/reason": self.reason,
            "target": { "kind": "agora-record", "id": self.id },
            "issuer": { "kind": "participant", "id": signer.author() },
            "policy/ref": "trusted_moderators",
            // The envelope's own signature is what attests the issuer.
            "proofs": { "issuer/attestation": [{ "schema": "agora-record.v1" }] },
            "created/at": SystemClock.now(),
        });
        let draft = Draft::new(&topic, "moderation-marker", SCHEMA, marker);
        submit(&client, &signer, draft, self.format).await?;
        let is_hidden = client.flags(self.id).await.map(|flags| flags.contains(&Flag::Hidden));
        if is_hidden.is_ok_and(|is_hidden| is_hidden != (self.action == "hide")) {
            output::notice(format_args!(
                "warning: the marker has no effect on this relay: {} is not among its \
                 trusted_moderators, or its operator has decided otherwise",
                signer.author()
            ));
        }
        Ok(())
    }
}

/// Signs and submits `draft`, prints it, and warns if the relay does not show it.
pub(super) async fn submit(
    client: &Client,
    signer: &Signer,
    draft: Draft,
    format: Format,
) -> anyhow::Result<RecordId> {
    let record = signer.sign(draft)?;
    client.submit(&record).await?;
    if format.json { output::json_line(record.canonical()) } else { output::line(record.id()) }?;
    // It is stored, so that a failure to ask is no failure of the command.
    for flag in client.flags(record.id()).await.unwrap_or_default() {
        output::notice(match flag {
            Flag::Revoked => {
                "warning: it is stored but not shown: the relay has revoked its author or its delegation"
            }
            Flag::ClockSkew => {
                "warning: it is held back until its time: this machine's clock is ahead of the relay's"
            }
            Flag::Hidden => "warning: it is stored but not shown: it was hidden",
            Flag::Dangling => "warning: the record that it points to is not in this topic",
        });
    }
    Ok(record.id())
}
