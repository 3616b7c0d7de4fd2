//! `agora proof`, and the proof that `agora verify` checks.

use std::path::PathBuf;

use agora_core::tlog::{NoteKey, Proof};
use agora_core::{Code, PublicKey, RecordId, Refusal, VerifiedRecord};
use anyhow::Context;

use super::connection::Source;
use super::names::public_key;
use crate::{files, output};

/// Print the proof that a relay has logged a record, for `agora verify --proof`
#[derive(Debug, clap::Args)]
pub(crate) struct Prove {
    /// The record id
    id: RecordId,
    /// Prove it under the last checkpoint that a witness has cosigned
    #[arg(long)]
    witnessed: bool,
    #[command(flatten)]
    source: Source,
}

impl Prove {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let proof = self.source.client().await?.proof(self.id, self.witnessed).await?;
        Ok(output::line(output::printable_lines(proof.to_string().trim_end()))?)
    }
}

#[derive(Debug, clap::Args)]
pub(super) struct ProofOptions {
    /// Also check that the record is in a relay's log, by this output of `agora proof`
    #[arg(long, value_name = "FILE", requires = "relay_key")]
    proof: Option<PathBuf>,
    /// The key of the relay that must have signed the proof
    #[arg(long, value_name = "KEY", requires = "proof", value_parser = public_key)]
    relay_key: Option<PublicKey>,
    /// A witness that must have cosigned it. May be repeated
    #[arg(long, value_name = "VKEY", requires = "proof")]
    witness: Vec<NoteKey>,
}

/// A proof, and who must have signed it.
pub(super) struct Claim<'a> {
    proof: Proof,
    relay_key: PublicKey,
    witnesses: &'a [NoteKey],
}

impl ProofOptions {
    pub(super) fn read(&self) -> anyhow::Result<Option<Claim<'_>>> {
        let Some((path, relay_key)) = self.proof.as_ref().zip(self.relay_key) else {
            return Ok(None);
        };
        let proof = as_printed(&files::read_text(path)?).parse();
        let proof = proof.with_context(|| format!("{} is not a proof", path.display()))?;
        Ok(Some(Claim { proof, relay_key, witnesses: &self.witness }))
    }
}

impl Claim<'_> {
    /// The index of the record's entry, and the size of the log.
    pub(super) fn check(&self, record: &VerifiedRecord) -> Result<(u64, u64), Refusal> {
        let Proof { index, checkpoint, .. } = &self.proof;
        (self.proof.verify(record.id(), Some(record.topic()), self.relay_key))
            .and_then(|()| checkpoint.verify_witnesses(self.witnesses))
            .map_err(|error| Code::SignatureInvalid.because(error))?;
        Ok((*index, checkpoint.head().size))
    }
}

/// Undoes what editors and mail do to white space. A proof has an empty line on each side of its
/// checkpoint's three.
fn as_printed(text: &str) -> String {
    let mut lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    if let Some(signatures) = lines.iter().position(|line| line.starts_with('—')) {
        lines.insert(signatures, "");
        lines.insert(signatures.saturating_sub(3), "");
    }
    lines.join("\n") + "\n"
}
