//! Small files that people edit, and secrets.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use agora_core::{SecretKey, b64, random_bytes};
use anyhow::{Context, ensure};
use tempfile::{NamedTempFile, PersistError};

const MAX_TEXT_BYTES: u64 = 16 << 20;

/// The file, or standard input if `path` is `-`.
pub(crate) fn open(path: &Path) -> anyhow::Result<Box<dyn Read + Send>> {
    if path == "-" {
        return Ok(Box::new(io::stdin()));
    }
    Ok(Box::new(File::open(path).with_context(|| cannot_read(path))?))
}

/// The start of a message about what [`open`] gave.
pub(crate) fn cannot_read(path: &Path) -> String {
    if path == "-" {
        return "cannot read standard input".to_owned();
    }
    format!("cannot read {}", path.display())
}

/// UTF-8 text of 16 MiB at most, without its BOM. `-` is standard input.
pub(crate) fn read_text(path: &Path) -> anyhow::Result<String> {
    let text = io::read_to_string(open(path)?.take(MAX_TEXT_BYTES + 1))
        .with_context(|| format!("{} as UTF-8 text", cannot_read(path)))?;
    ensure!(text.len() as u64 <= MAX_TEXT_BYTES, "{} is larger than 16 MiB", path.display());
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// A token, without the white space around it. No error shows any of it.
pub(crate) fn read_token(path: &Path) -> anyhow::Result<String> {
    let token = read_text(path)?.trim().to_owned();
    ensure!(!token.is_empty(), "{} is empty, and should hold a token", path.display());
    ensure!(
        token.bytes().all(|byte| byte.is_ascii_graphic()),
        "{} should hold one token, in ASCII without spaces",
        path.display()
    );
    Ok(token)
}

/// A PKCS#8 PEM key.
pub(crate) fn read_key(path: &Path) -> anyhow::Result<SecretKey> {
    SecretKey::from_pem(&read_text(path)?).with_context(|| format!("cannot use {}", path.display()))
}

/// 256 random bits as text.
pub(crate) fn new_token() -> String {
    b64::encode(random_bytes::<32>())
}

/// Writes a file that only its owner can read, whole or not at all. It never overwrites one.
pub(crate) fn write_secret(path: &Path, contents: impl AsRef<[u8]>) -> anyhow::Result<()> {
    let mut file = SecretFile::begin(path)?;
    file.write(contents.as_ref())?;
    file.finish()
}

/// As [`write_secret`], but over any file that is there.
pub(crate) fn replace_secret(path: &Path, contents: impl AsRef<[u8]>) -> anyhow::Result<()> {
    let mut file = SecretFile::beside(path)?;
    file.write(contents.as_ref())?;
    file.put_in_place(NamedTempFile::persist)
}

/// [`write_secret`] in steps. Until it is finished it has another name.
pub(crate) struct SecretFile {
    partial: NamedTempFile,
    path: PathBuf,
    folder: PathBuf,
}

impl SecretFile {
    pub(crate) fn begin(path: &Path) -> anyhow::Result<Self> {
        let is_taken = path.symlink_metadata().is_ok();
        ensure!(!is_taken, "{} exists already, and is left as it is", path.display());
        Self::beside(path)
    }

    fn beside(path: &Path) -> anyhow::Result<Self> {
        let create = || {
            let mut folder = std::path::absolute(path)?;
            folder.pop();
            let partial = NamedTempFile::with_prefix_in(".agora-partial-", &folder)?;
            io::Result::Ok(Self { partial, path: path.to_owned(), folder })
        };
        create().with_context(|| cannot_write(path))
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> anyhow::Result<()> {
        self.partial.write_all(bytes).with_context(|| cannot_write(&self.path))
    }

    pub(crate) fn finish(self) -> anyhow::Result<()> {
        self.put_in_place(NamedTempFile::persist_noclobber)
    }

    fn put_in_place(
        self,
        persist: fn(NamedTempFile, PathBuf) -> Result<File, PersistError>,
    ) -> anyhow::Result<()> {
        let Self { partial, path, folder } = self;
        let put = || {
            partial.as_file().sync_all()?;
            persist(partial, path.clone())?;
            File::open(folder)?.sync_all()
        };
        put().with_context(|| cannot_write(&path))
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// Writes the secret that `make` gives, unless the file is there.
pub(crate) fn ensure_secret<T: AsRef<[u8]>>(
    path: &Path,
    make: impl FnOnce() -> T,
) -> anyhow::Result<()> {
    if fs::exists(path)? { Ok(()) } else { write_secret(path, make()) }
}
