//! Where fetched bytes go.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use agora_core::vault::{FileContents, OpenFile};
use anyhow::ensure;

use super::transfer::{Download, Source, progress};
use crate::files::SecretFile;
use crate::output;

#[derive(Debug, clap::Args)]
pub(super) struct Destination {
    /// Write to a new file that only you can read, in place of standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

impl Destination {
    fn file(&self) -> Option<&Path> {
        self.out.as_deref().filter(|path| *path != "-")
    }

    pub(super) async fn receive(&self, source: Source<'_>, file: OpenFile) -> anyhow::Result<()> {
        let is_whole = matches!(file.contents, FileContents::Whole(_));
        let is_shown = self.file().is_none() && io::stdout().is_terminal();
        ensure!(is_whole || !is_shown, "the file is too large for a terminal; give --out FILE");
        let progress = progress(Some(file.size()))?;
        let mut download = Download::new(source, file);
        self.write(async || {
            let bytes = download.next().await?;
            progress.inc(bytes.as_ref().map_or(0, |bytes| bytes.len() as u64));
            Ok(bytes)
        })
        .await
    }

    /// Writes all that `next` gives. A file appears only once it is whole.
    pub(super) async fn write<T: AsRef<[u8]>>(
        &self,
        mut next: impl AsyncFnMut() -> anyhow::Result<Option<T>>,
    ) -> anyhow::Result<()> {
        let mut file = self.file().map(SecretFile::begin).transpose()?;
        while let Some(bytes) = next().await? {
            match &mut file {
                Some(file) => file.write(bytes.as_ref())?,
                None => output::bytes(bytes.as_ref())?,
            }
        }
        file.map_or(Ok(()), SecretFile::finish)
    }
}
