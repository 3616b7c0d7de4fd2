//! Showing what a subject holds.

use agora_core::ports::Artifact;
use agora_core::vault::{Label, VaultSubject};
use agora_core::{Author, PublicKey};
use serde_json::json;

use super::place::{Opened, Place, Which};
use crate::commands::display::Format;
use crate::output::{self, printable};

/// List a subject's files. With your key, it shows their names, sizes and writers
#[derive(Debug, clap::Args)]
pub(crate) struct List {
    /// The vault's subject, such as agora-vault:5f2c [default: your passport's, or your key's]
    subject: Option<VaultSubject>,
    /// List the deleted and replaced versions that can be brought back
    #[arg(long)]
    deleted: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    place: Place,
}

impl List {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let opened = self.place.open(self.subject)?;
        let which = if self.deleted { Which::Deleted } else { Which::Present };
        let mut lines = Vec::new();
        let listing = opened.for_each(which, async |item| {
            let described = opened.describe(&item).await?;
            if self.format.json {
                return print_json(item, described);
            }
            lines
                .push((item.deleted_at.unwrap_or(item.stored_at), text(&opened, &item, described)));
            Ok(())
        });
        listing.await?;
        lines.sort();
        Ok(lines
            .iter()
            .try_for_each(|(time, line)| output::line(format_args!("{time:.0}  {line}")))?)
    }
}

fn print_json(item: Artifact, described: Option<(Label, Option<PublicKey>)>) -> anyhow::Result<()> {
    let mut line = json!(Artifact { outline: None, ..item });
    if let Some((Label { name, size, readers }, writer)) = described {
        line["name"] = json!(name);
        line["size"] = json!(size);
        line["writer"] = json!(writer.map(Author::participant));
        line["readers"] = json!(readers.into_iter().map(Author::participant).collect::<Vec<_>>());
    }
    output::json(&line)
}

/// The name comes last, so that none can pose as another column.
fn text(opened: &Opened, item: &Artifact, described: Option<(Label, Option<PublicKey>)>) -> String {
    let id = match item.deleted_at {
        Some(_) => format!("{}  {}", item.id, item.ciphertext_digest),
        None => item.id.to_string(),
    };
    let (Some(key), Some((label, writer))) = (&opened.key, described) else {
        return format!("{:>10}  {id}  {}", item.bytes, printable(&item.kind));
    };
    let writer = match writer {
        Some(writer) if writer == key.public() => "you".to_owned(),
        Some(writer) => Author::participant(writer).to_string(),
        None => "unsigned".to_owned(),
    };
    let sharing = if label.readers.len() > 1 { "shared " } else { "private" };
    let sharing = if label.readers.is_empty() { "-      " } else { sharing };
    let name = printable(label.name.as_deref().unwrap_or("-"));
    format!("{:>10}  {id}  {sharing}  {writer}  {name}", label.size)
}
