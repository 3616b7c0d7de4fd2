//! A folder of verified cards, for when the Registry is out of reach.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use agora_crypto::sha256;

use crate::{AgentCard, Lookup, PublicKey, base64url};

/// Each card is in two files, named for the agent's id and for its name.
#[derive(Debug, Clone)]
pub(super) struct KeptCards(PathBuf);

impl KeptCards {
    /// Registries can share `parent`.
    pub(super) fn new(parent: &Path, signer: &PublicKey) -> Self {
        Self(parent.join(base64url::encode(sha256([signer.id()]))))
    }

    /// The text of a card, which anything may have happened to since it was verified.
    pub(super) fn read(&self, lookup: &Lookup) -> Option<String> {
        fs::read_to_string(self.0.join(lookup.to_string())).ok()
    }

    pub(super) fn keep(&self, card: &AgentCard) -> io::Result<()> {
        // The names in it say whom this user talks to.
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
        [card.agent_id().to_string(), card.name().to_string()]
            .iter()
            .try_for_each(|name| fs::write(self.0.join(name), card.as_str()))
    }
}
