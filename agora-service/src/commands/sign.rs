//! `agora sign` and `agora verify`, which need no relay.

use std::path::{Path, PathBuf};
use std::time::Duration;

use agora_core::{
    Author, Clock, Delegation, Draft, NymCertificate, Refusal, SecretKey, SystemClock,
    VerifiedRecord,
};
use anyhow::{Context, ensure};
use jiff::Timestamp;
use serde_json::json;

use super::display::Format;
use super::documents::Documents;
use super::key_file::KeyFile;
use super::nym::read_certificate;
use super::proof::ProofOptions;
use crate::{files, output};

/// Who signs.
#[derive(Debug, clap::Args)]
pub(super) struct SignerFiles {
    #[command(flatten)]
    key: KeyFile,
    /// Sign for somebody else, under a delegation from `agora key delegate`
    #[arg(long, value_name = "FILE")]
    delegation: Option<PathBuf>,
    /// Sign as a pseudonym, with its certificate from `agora key certify`
    #[arg(long, value_name = "FILE", conflicts_with = "delegation")]
    certificate: Option<PathBuf>,
    /// Add a scoped claim that relays take for this long
    #[arg(long, value_name = "TIME", requires = "certificate", value_parser = humantime::parse_duration)]
    claim_for: Option<Duration>,
}

pub(super) struct Signer {
    key: SecretKey,
    delegation: Option<Delegation>,
    certificate: Option<NymCertificate>,
    claim_for: Option<Duration>,
}

impl SignerFiles {
    /// As [`SignerFiles::read`], but a newcomer is given a key.
    pub(super) fn read_or_make(&self) -> anyhow::Result<Signer> {
        let is_own = self.delegation.is_none() && self.certificate.is_none();
        self.with_key(if is_own { self.key.read_or_make() } else { self.key.read() }?)
    }

    pub(super) fn read(&self) -> anyhow::Result<Signer> {
        self.with_key(self.key.read()?)
    }

    fn with_key(&self, key: SecretKey) -> anyhow::Result<Signer> {
        let read_delegation = |path: &Path| {
            let delegation = Delegation::parse(files::read_text(path)?.as_bytes());
            delegation.with_context(|| format!("cannot use {}", path.display()))
        };
        let delegation = self.delegation.as_deref().map(read_delegation).transpose()?;
        let certificate = self.certificate.as_deref().map(read_certificate).transpose()?;
        Ok(Signer { key, delegation, certificate, claim_for: self.claim_for })
    }
}

impl Signer {
    pub(super) fn sign(&self, draft: Draft) -> Result<VerifiedRecord, Refusal> {
        let (key, now) = (&self.key, SystemClock.now());
        match (&self.certificate, self.claim_for) {
            (None, _) => draft.delegated(self.delegation.clone()).sign(key, now),
            (Some(certificate), None) => draft.by_nym(certificate).sign(key, now),
            (Some(certificate), Some(lifetime)) => {
                let expires_at = now.checked_add(lifetime).unwrap_or(Timestamp::MAX);
                draft.by_nym(certificate).sign_with_claim(key, now, expires_at)
            }
        }
    }

    pub(super) fn author(&self) -> Author {
        let key = self.delegation.as_ref().map_or(self.key.public(), Delegation::principal);
        self.certificate.as_ref().map_or(Author::participant(key), |one| one.nym().clone())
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
    proof: ProofOptions,
    #[command(flatten)]
    format: Format,
}

impl Verify {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let claim = self.proof.read()?;
        each_document(&self.file, |text| {
            let record = VerifiedRecord::parse(text)?;
            let (id, author) = (record.id(), record.author());
            let mut members = json!({ "record/id": id, "author/participant-id": author });
            let mut line = format!("ok  {id}  {author}");
            if let Some(claim) = &claim {
                let (index, size) = claim.check(&record)?;
                members["log"] = json!({ "index": index, "size": size });
                line = format!("{line}  at index {index} in the relay's log of size {size}");
            }
            Ok(if self.format.json { members.to_string() } else { line })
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
    for document in Documents::new(files::open(path)?) {
        let document = document.with_context(|| files::cannot_read(path))?;
        total += 1;
        match document.text.and_then(|text| work(&text)) {
            Ok(line) => output::json_line(&line)?,
            Err(refusal) => {
                refused += 1;
                output::notice(format_args!("line {}: {refusal}", document.line));
            }
        }
    }
    ensure!(refused == 0, "{refused} of {total} refused");
    Ok(())
}
