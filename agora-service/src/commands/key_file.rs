//! The user's key: the one that is named, or else the one in their configuration folder.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use agora_core::SecretKey;
use anyhow::{Context, ensure};
use etcetera::BaseStrategy;

use crate::{files, output};

#[derive(Debug, clap::Args)]
pub(crate) struct KeyFile {
    /// Your key [default: agora/key.pem in your configuration folder]
    #[arg(long, env = "AGORA_KEY", value_name = "FILE")]
    pub(crate) key: Option<PathBuf>,
}

impl KeyFile {
    pub(crate) fn read(&self) -> anyhow::Result<SecretKey> {
        if let Some(path) = &self.key {
            return files::read_key(path);
        }
        let path = default_path()?;
        ensure!(
            path.exists(),
            "there is no key at {}: give --key, or run `agora key new`",
            path.display()
        );
        files::read_key(&path)
    }

    /// For a command that can do without: `None` if no key is named and there is no default one.
    pub(crate) fn read_if_any(&self) -> anyhow::Result<Option<SecretKey>> {
        let is_there = self.key.is_some() || default_path().is_ok_and(|path| path.exists());
        is_there.then(|| self.read()).transpose()
    }

    /// For a first step: makes the default key if it is wanted and missing.
    pub(crate) fn read_or_make(&self) -> anyhow::Result<SecretKey> {
        if self.key.is_none() && !default_path()?.exists() {
            let path = prepare_default_path()?;
            match files::write_secret(&path, SecretKey::generate().to_pem()) {
                Ok(()) => output::notice(format_args!(
                    "made your key, {}; keep a copy, since only it can edit or withdraw your records",
                    path.display()
                )),
                // Another command was first.
                Err(_) if path.exists() => {}
                Err(error) => return Err(error),
            }
        }
        self.read()
    }
}

/// The default key's path, in a folder that is there.
pub(super) fn prepare_default_path() -> anyhow::Result<PathBuf> {
    let path = default_path()?;
    let folder = path.parent().unwrap_or(&path);
    let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    made.with_context(|| format!("cannot make {} for your key; give --key", folder.display()))?;
    Ok(path)
}

fn default_path() -> anyhow::Result<PathBuf> {
    let folders =
        etcetera::choose_base_strategy().context("cannot find your default key; give --key")?;
    Ok(folders.config_dir().join("agora/key.pem"))
}
