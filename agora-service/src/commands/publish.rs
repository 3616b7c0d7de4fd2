//! `agora publish` and `agora moderate`: signing a record and submitting it.

use std::path::PathBuf;

use agora_core::{
    Clock, Draft, MAX_RECORD_TEXT_BYTES, RecordId, Relation, SystemClock, Topic, b64, json,
    random_bytes,
};
use agora_http::client::Client;
use anyhow::Context;
use clap::ArgGroup;
use serde_json::{Value, json};

use super::connection::Connection;
use super::display::Format;
use super::read::subject;
use super::sign::{Signer, SignerFiles};
use crate::{files, output};

/// Sign a record and submit it. Its id is printed once it is on the relay's disk
#[derive(Debug, clap::Args)]
#[command(group(ArgGroup::new("body").required(true)))]
pub(crate) struct Publish {
    /// The topic key
    topic: Topic,
    #[command(flatten)]
    signer: SignerFiles,
    /// The text of a comment
    #[arg(long, group = "body", allow_hyphen_values = true)]
    text: Option<String>,
    /// The content of another kind of record: a JSON object
    #[arg(long, group = "body", value_name = "JSON", requires_all = ["kind", "schema"])]
    content: Option<String>,
    /// As --content, from a file. `-` is standard input
    #[arg(long, group = "body", value_name = "FILE", requires_all = ["kind", "schema"])]
    content_file: Option<PathBuf>,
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
        let from_file = self.content_file.as_deref().map(files::read_text).transpose()?;
        let content = self
            .content
            .or(from_file)
            .map(|text| json::parse_within(text.as_bytes(), MAX_RECORD_TEXT_BYTES));
        let subjects = self.about.chunks(2).map(subject).collect::<anyhow::Result<Vec<_>>>()?;
        let members = [
            ("content", content.transpose().context("cannot use the content")?),
            ("record/kind", self.kind.map(Value::from)),
            ("content/schema", self.schema.map(Value::from)),
            ("record/about", (!subjects.is_empty()).then(|| json!(subjects))),
            ("record/tags", (!self.tag.is_empty()).then(|| json!(self.tag))),
            (Relation::Parent.member(), self.parent.map(|id| json!(id))),
            (Relation::Supersedes.member(), self.supersedes.map(|id| json!(id))),
        ];
        let mut draft = Draft::comment(&self.topic, &self.text.unwrap_or_default());
        for (name, value) in members {
            if let Some(value) = value {
                draft = draft.with(name, value);
            }
        }
        submit(&self.connection.client()?, &self.signer.read()?, draft, self.format).await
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
        submit(&client, &signer, draft, self.format).await
    }
}

async fn submit(
    client: &Client,
    signer: &Signer,
    draft: Draft,
    format: Format,
) -> anyhow::Result<()> {
    let record = signer.sign(draft)?;
    client.submit(&record).await?;
    Ok(if format.json { output::json_line(record.canonical()) } else { output::line(record.id()) }?)
}
