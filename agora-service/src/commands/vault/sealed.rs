//! Moving a file between relays as it is stored, with no key: its parts, and then its head.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use agora_core::ports::Artifact;
use agora_core::vault::{Entry, MAX_ENTRY_BYTES, Role};
use agora_http::client::VaultClient;
use anyhow::Context;
use serde_json::Deserializer;
use serde_json::value::RawValue;

use super::destination::Destination;
use crate::files;

const BOM: &[u8] = "\u{feff}".as_bytes();

/// Writes one entry on each line.
pub(super) async fn get(
    vault: &VaultClient,
    head: Entry,
    destination: &Destination,
) -> anyhow::Result<()> {
    let (bundle, mut indexes) = match head.role() {
        Role::Head(bundle, parts) => (Some(bundle), 0..parts),
        _ => (None, 0..0),
    };
    let mut head = Some(head);
    let next = async || {
        let entry = match bundle.as_ref().zip(indexes.next()) {
            Some((bundle, index)) => Some(vault.get(&bundle.part_id(index)).await?),
            None => head.take(),
        };
        Ok(entry.map(|entry| format!("{}\n", entry.canonical())))
    };
    destination.write(next).await
}

/// Reads entries in any spelling.
pub(super) async fn put(vault: &VaultClient, path: &Path) -> anyhow::Result<Artifact> {
    let unusable = || format!("cannot use {}", path.display());
    let mut reader = BufReader::new(files::open(path)?);
    if reader.fill_buf().with_context(|| files::cannot_read(path))?.starts_with(BOM) {
        reader.consume(BOM.len());
    }
    let mut last = None;
    loop {
        let bounded = reader.by_ref().take(2 * MAX_ENTRY_BYTES as u64);
        let Some(text) = Deserializer::from_reader(bounded).into_iter::<Box<RawValue>>().next()
        else {
            return last
                .context("it does not end with a whole file's entry")
                .with_context(unusable);
        };
        let text = text.context("it is not an entry in JSON and UTF-8").with_context(unusable)?;
        let entry = Entry::parse(text.get().as_bytes()).with_context(unusable)?;
        last = Some(vault.put(&entry).await?).filter(|_| !matches!(entry.role(), Role::Part(..)));
    }
}
