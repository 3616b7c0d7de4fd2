//! Who is asked to cosign the relay's logs.

use std::path::PathBuf;
use std::sync::Arc;

use agora_core::ports::Witness;
use agora_core::tlog::NoteKey;
use agora_http::client::RemoteWitness;
use agora_http::tls;
use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use url::Url;

use super::Settings;

const MAX_WITNESSES: usize = 16;

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct WitnessSettings {
    url: Url,
    vkey: NoteKey,
    ca_file: Option<PathBuf>,
}

impl Settings {
    /// It sends nothing yet.
    pub(crate) fn witnesses(&self) -> anyhow::Result<Vec<Arc<dyn Witness>>> {
        ensure!(self.witnesses.len() <= MAX_WITNESSES, "witnesses: give {MAX_WITNESSES} at most");
        let mut all: Vec<Arc<dyn Witness>> = Vec::new();
        for WitnessSettings { url, vkey, ca_file } in &self.witnesses {
            ensure!(
                url.username().is_empty() && url.password().is_none(),
                "witnesses: a url holds credentials; remove them, since a witness needs none"
            );
            ensure!(
                all.iter().all(|other| other.key() != vkey),
                "witnesses: {vkey} is there twice"
            );
            let trust = tls::trusting(ca_file.as_deref()).context("witnesses: ca_file")?;
            let witness = RemoteWitness::new(url.clone(), trust, vkey.clone());
            all.push(Arc::new(witness.with_context(|| format!("witnesses: url = \"{url}\""))?));
        }
        Ok(all)
    }
}
