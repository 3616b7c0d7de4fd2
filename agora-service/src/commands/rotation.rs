//! A folder of dated backups.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use jiff::Timestamp;
use jiff::civil::DateTime;

/// It sorts by time, and has no sign that a file system or `scp` would mind.
const NAME: &str = "agora-%Y%m%dT%H%M%S%.3fZ";
/// A backup that is being made, or removed. What a kill leaves there is cleared away next time.
const PARTIAL: &str = ".agora-partial";
/// The latest copy that failed its check.
const DAMAGED: &str = "agora-damaged";

/// The folder, for one backup at a time.
pub(super) struct Rotation {
    folder: PathBuf,
    lock: File,
}

impl Rotation {
    pub(super) fn open(folder: &Path) -> anyhow::Result<Self> {
        let cannot_write = || format!("cannot write in {}", folder.display());
        let lock = fs::create_dir_all(folder).and_then(|()| File::open(folder));
        let lock = lock.with_context(cannot_write)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("another backup is being made in that folder"),
            other => other.with_context(cannot_write)?,
        }
        let rotation = Self { folder: folder.to_owned(), lock };
        clear(&rotation.partial()).with_context(cannot_write)?;
        Ok(rotation)
    }

    /// Where to make the next backup.
    pub(super) fn partial(&self) -> PathBuf {
        self.folder.join(PARTIAL)
    }

    /// Gives that backup its name.
    pub(super) fn complete(&self, time: Timestamp) -> io::Result<PathBuf> {
        let path = self.folder.join(time.strftime(NAME).to_string());
        fs::rename(self.partial(), &path)?;
        self.lock.sync_all().map(|()| path)
    }

    /// Keeps that backup under a name that does not count.
    pub(super) fn set_aside(&self) -> io::Result<PathBuf> {
        let path = self.folder.join(DAMAGED);
        clear(&path).and_then(|()| fs::rename(self.partial(), &path)).map(|()| path)
    }

    /// All but the `count` to keep. `fresh` is among those, even if the clock was set back.
    pub(super) fn outdated(&self, fresh: &Path, count: usize) -> io::Result<Vec<PathBuf>> {
        let mut others = dated(&self.folder)?;
        others.retain(|other| other != fresh);
        others.truncate((others.len() + 1).saturating_sub(count));
        Ok(others)
    }

    /// It loses its name first, so that half of a backup is never taken for one.
    pub(super) fn remove(&self, backup: &Path) -> io::Result<()> {
        fs::rename(backup, self.partial()).and_then(|()| clear(&self.partial()))
    }
}

impl Drop for Rotation {
    fn drop(&mut self) {
        let _ = clear(&self.partial());
    }
}

/// The backups in `folder`, oldest first.
pub(super) fn dated(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut backups = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let is_dated = DateTime::strptime(NAME, entry.file_name().as_encoded_bytes()).is_ok();
        if is_dated && entry.file_type()?.is_dir() {
            backups.push(entry.path());
        }
    }
    backups.sort();
    Ok(backups)
}

fn clear(folder: &Path) -> io::Result<()> {
    if folder.exists() { fs::remove_dir_all(folder) } else { Ok(()) }
}
