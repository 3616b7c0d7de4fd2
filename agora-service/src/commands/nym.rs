//! Pseudonyms: certifying one, and signing as one.

use std::path::{Path, PathBuf};
use std::time::Duration;

use agora_core::{Clock, NymCertificate, PublicKey, SystemClock, TopicPattern};
use anyhow::Context;

use super::names::public_key;
use crate::{files, output};

/// As a council, certify a key as a pseudonym, and print the certificate
#[derive(Debug, clap::Args)]
pub(crate) struct Certify {
    /// The council's key
    #[arg(long, env = "AGORA_KEY", value_name = "FILE")]
    key: PathBuf,
    /// The pseudonym's key, as `agora key show` prints it
    #[arg(long, value_name = "ID", value_parser = public_key)]
    nym: PublicKey,
    /// A topic in which it may write, or a prefix and `*`. Repeat it for more [default: any]
    #[arg(long)]
    topic: Vec<TopicPattern>,
    /// How long it may write
    #[arg(long, default_value = "30d", value_name = "TIME", value_parser = humantime::parse_duration)]
    valid_for: Duration,
}

impl Certify {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let (council, now) = (files::read_key(&self.key)?, SystemClock.now());
        let expires_at = now.checked_add(self.valid_for).context("--valid-for")?;
        let certificate = NymCertificate::issue(&council, self.nym, &self.topic, now, expires_at)?;
        Ok(output::json_line(&certificate.to_string())?)
    }
}

pub(super) fn read_certificate(path: &Path) -> anyhow::Result<NymCertificate> {
    NymCertificate::parse(files::read_text(path)?.as_bytes())
        .with_context(|| format!("cannot use {}", path.display()))
}
