//! `agora sign` and `agora verify`, which need no relay.

use std::path::{Path, PathBuf};

use agora_core::{
    Author, Clock, Delegation, Draft, Refusal, SecretKey, SystemClock, VerifiedRecord,
};
use anyhow::{Context, ensure};
use serde_json::json;

use super::display::Format;
use super::documents::Documents;
use crate::{files, output};

/// Who signs.
#[derive(Debug, clap::Args)]
pub(super) struct SignerFiles {
    /// The signing key
    #[arg(long, env = "AGORA_KEY", value_name = "FILE")]
    key: PathBuf,
    /// Sign for somebody else, under a delegation from `agora key delegate`
    #[arg(long, value_name = "FILE")]
    delegation: Option<PathBuf>,
}

pub(super) struct Signer {
    key: SecretKey,
    delegation: Option<Delegation>,
}

impl SignerFiles {
    pub(super) fn read(&self) -> anyhow::Result<Signer> {
        let read_delegation = |path: &Path| {
            let delegation = Delegation::parse(files::read_text(path)?.as_bytes());
            delegation.with_context(|| format!("cannot use {}", path.display()))
        };
        let delegation = self.delegation.as_deref().map(read_delegation).transpose()?;
        Ok(Signer { key: files::read_key(&self.key)?, delegation })
    }
}

impl Signer {
    pub(super) fn sign(&self, draft: Draft) -> Result<VerifiedRecord, Refusal> {
        draft.delegated(self.delegation.clone()).sign(&self.key, SystemClock.now())
    }

    pub(super) fn author(&self) -> Author {
        let key = self.delegation.as_ref().map_or(self.key.public(), Delegation::principal);
        Author::participant(key)
    }
}

/// Sign drafts, and print the records
///
/// A draft needs `topic/key`, `record/kind`, `content/schema` and `content`. The rest is filled in.
#[derive(Debug, clap::Args)]
pub(crate) struct Sign {
    #[command(flatten)]
    signer: SignerFiles,
    /// One draft, JSON Lines or an array. `-` is standard input
    #[arg(default_value = "-")]
    draft: PathBuf,
}

impl Sign {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let signer = self.signer.read()?;
        each_document(&self.draft, |text| {
            Ok(signer.sign(Draft::parse(text)?)?.canonical().to_owned())
        })
    }
}

/// Check records' ids, signatures and proofs, without a relay
#[derive(Debug, clap::Args)]
pub(crate) struct Verify {
    /// One record, JSON Lines or an array. `-` is standard input
    #[arg(default_value = "-")]
    file: PathBuf,
    #[command(flatten)]
    format: Format,
}

impl Verify {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        each_document(&self.file, |text| {
            let record = VerifiedRecord::parse(text)?;
            let (id, author) = (record.id(), record.author());
            Ok(if self.format.json {
                json!({ "record/id": id, "author/participant-id": author }).to_string()
            } else {
                format!("ok  {id}  {author}")
            })
        })
    }
}

/// Prints what `work` makes of every document. One that it refuses is named by its line, and fails the command
/// once the others are done.
fn each_document(
    path: &Path,
    work: impl Fn(&[u8]) -> Result<String, Refusal>,
) -> anyhow::Result<()> {
    let (mut total, mut refused) = (0, 0);
    for document in Documents::open(path)? {
        let document = document.with_context(|| format!("cannot read {}", path.display()))?;
        total += 1;
        match work(&document.text) {
            Ok(line) => output::json_line(&line)?,
            Err(refusal) => {
                refused += 1;
                output::notice(format_args!("line {}: {refusal}", document.line));
            }
        }
    }
    ensure!(total > 0, "the input holds no JSON");
    ensure!(refused == 0, "{refused} of {total} refused");
    Ok(())
}
