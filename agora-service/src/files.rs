//! Small files that people edit, and secrets.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use agora_core::{SecretKey, b64, random_bytes};
use anyhow::{Context, bail, ensure};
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
    match write_whole(path, contents.as_ref(), NamedTempFile::persist_noclobber) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            bail!("{} exists already, and is left as it is", path.display())
        }
        other => other.with_context(|| format!("cannot write {}", path.display())),
    }
}

/// As [`write_secret`], but over any file that is there.
pub(crate) fn replace_secret(path: &Path, contents: impl AsRef<[u8]>) -> anyhow::Result<()> {
    write_whole(path, contents.as_ref(), NamedTempFile::persist)
        .with_context(|| format!("cannot write {}", path.display()))
}

fn write_whole(
    path: &Path,
    contents: &[u8],
    persist: fn(NamedTempFile, PathBuf) -> Result<File, PersistError>,
) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(contents)?;
    file.as_file().sync_all()?;
    persist(file, path.clone())?;
    File::open(folder)?.sync_all()
}

/// Writes the secret that `make` gives, unless the file is there.
pub(crate) fn ensure_secret<T: AsRef<[u8]>>(
    path: &Path,
    make: impl FnOnce() -> T,
) -> anyhow::Result<()> {
    if fs::exists(path)? { Ok(()) } else { write_secret(path, make()) }
}
