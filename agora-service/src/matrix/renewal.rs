//! The files of a session whose access token expires.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use agora_matrix::Renewal;
use anyhow::Context;

use crate::files;

/// The access token's file, and beside it the refresh token's.
pub(super) struct SessionFiles {
    access: PathBuf,
    pub(super) refresh: PathBuf,
}

impl SessionFiles {
    pub(super) fn beside(access: &Path) -> Self {
        Self { access: access.to_owned(), refresh: access.with_added_extension("refresh") }
    }

    /// Stores a new session. The last one's refresh token must not outlive it.
    pub(super) fn begin(&self, access: &str, refresh: Option<&str>) -> anyhow::Result<()> {
        match fs::remove_file(&self.refresh) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            other => other.with_context(|| format!("cannot remove {}", self.refresh.display()))?,
        }
        self.write(access, refresh)
    }

    /// The refresh token first: after a crash in between, it gets another access token.
    fn write(&self, access: &str, refresh: Option<&str>) -> anyhow::Result<()> {
        if let Some(refresh) = refresh {
            files::replace_secret(&self.refresh, format!("{refresh}\n"))?;
        }
        files::replace_secret(&self.access, format!("{access}\n"))
    }
}

impl Renewal for SessionFiles {
    fn refresh_token(&self) -> Result<Option<String>, String> {
        let token = self.refresh.exists().then(|| files::read_token(&self.refresh));
        token.transpose().map_err(|error| format!("{error:#}"))
    }

    fn store(&self, access_token: &str, refresh_token: Option<&str>) -> Result<(), String> {
        self.write(access_token, refresh_token).map_err(|error| format!("{error:#}"))
    }
}
