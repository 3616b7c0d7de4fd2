//! Records and progress, for people.

use std::io;

use agora_core::{Flag, Record, RecordId, Relation, json};
use agora_http::client::VerifiedPage;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::Value;

use crate::output::{self, printable, printable_lines};

/// How a command prints.
#[derive(Debug, Clone, Copy, clap::Args)]
pub(crate) struct Format {
    /// Print JSON, one value on each line
    #[arg(long)]
    pub(crate) json: bool,
}

/// What a relay says of a record.
#[derive(Clone, Copy, Default)]
pub(super) struct Remarks<'a> {
    pub(super) flags: &'a [Flag],
    pub(super) replaced_by: Option<RecordId>,
    pub(super) replies: Option<u64>,
}

impl<'a> Remarks<'a> {
    pub(super) fn on(record: &Record, page: &'a VerifiedPage) -> Self {
        Self {
            flags: page.flags.get(&record.id()).map_or(&[], Vec::as_slice),
            replaced_by: page.revisions.get(&record.id()).copied(),
            replies: page.replies.get(&record.id()).copied(),
        }
    }
}

impl Format {
    pub(super) fn record(self, record: &Record, remarks: Remarks<'_>) -> io::Result<()> {
        if self.json {
            output::json_line(&record.to_line())
        } else {
            output::line(describe(record, remarks))
        }
    }

    /// An object, for people as one `name  value` on each line.
    pub(crate) fn members(self, object: &Value) -> anyhow::Result<()> {
        if self.json {
            return output::json(object);
        }
        for (name, value) in object.as_object().into_iter().flatten() {
            let value = if value.is_null() { "none".into() } else { plain(value) };
            output::line(format_args!("{:<16}{value}", printable(name)))?;
        }
        Ok(())
    }
}

/// A value for a terminal: a string without its quotes, and anything else as JSON.
pub(crate) fn plain(value: &Value) -> String {
    printable(&value.as_str().map_or_else(|| value.to_string(), str::to_owned)).into_owned()
}

fn describe(record: &Record, Remarks { flags, replaced_by, replies }: Remarks<'_>) -> String {
    let mut lines = vec![
        format!("{}  {} in {}", record.id(), record.kind(), printable(record.topic().as_str())),
        format!("{:.0}  {}", record.authored_at(), record.author()),
    ];
    lines.extend(
        record.subjects().map(|about| format!("about {} {}", about.kind(), printable(about.id()))),
    );
    lines.extend(record.references().map(|(relation, id)| match relation {
        Relation::Parent => format!("reply to {id}"),
        Relation::Supersedes => format!("edit of {id}"),
        Relation::Policy => format!("under the policy {id}"),
    }));
    let tags: Vec<_> = record.tags().map(printable).collect();
    lines.extend((!tags.is_empty()).then(|| format!("tags {}", tags.join(", "))));
    lines.extend(replaced_by.map(|id| format!("replaced by {id}")));
    lines.extend(replies.map(|count| format!("replies {count}")));
    if !flags.is_empty() {
        lines.push(format!("flagged {}", serde_json::json!(flags)));
    }
    let text = match record.content()["body"].as_str() {
        Some(body) if record.content_schema() == "plain-comment.v1" => body.to_owned(),
        _ => format!("{} {}", record.content_schema(), json::canonical(record.content())),
    };
    // Indented, so that no text can pose as the head of another record.
    lines.extend(text.lines().map(|line| format!("    {}", printable_lines(line))));
    lines.push(String::new());
    lines.join("\n")
}

/// A bar on standard error, drawn only if that is a terminal. `template` is for a known `length`.
pub(super) fn progress(length: Option<u64>, template: &str) -> anyhow::Result<ProgressBar> {
    let style =
        ProgressStyle::with_template(if length.is_some() { template } else { "{spinner} {msg}" })?;
    Ok(length.map_or_else(ProgressBar::no_length, ProgressBar::new).with_style(style))
}
