//! A data directory, held by one process.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::statvfs;

use crate::error::OpenError;
use crate::reserve::Reserve;

pub(crate) const RECORDS: &str = "agora.sqlite";
pub(crate) const VAULT: &str = "agora-vault.v1.sqlite";
pub(crate) const LOCK: &str = "lock";
/// There from before a first start makes anything until it has made everything.
const FIRST_START: &str = "first-start";
/// Opening a database takes some room even to read it, which a stop would otherwise give away.
const ROOM_TO_START: &str = "room-to-start";
const ROOM_TO_START_BYTES: u64 = 256 << 10;

/// The lock on a data directory. It goes when this is dropped, or when the process dies.
#[derive(Debug)]
pub struct DataDir {
    path: PathBuf,
    is_new: bool,
    pub(crate) reserve: Arc<Reserve>,
    _lock: File,
}

impl DataDir {
    /// The name of the relay's key.
    pub const KEY: &str = "relay.key";
    /// The name of the operator token.
    pub const TOKEN: &str = "operator.token";
    /// The name of the named tokens' hashes and limits.
    pub const NAMED_TOKENS: &str = "tokens.json";

    /// Takes the lock, and keeps the files from other users. A directory that is missing is made.
    pub fn lock(path: &Path) -> Result<Self, OpenError> {
        let failed = |cause| OpenError::io(path, cause);
        make_private_folder(path).map_err(failed)?;
        let has = |name| path.join(name).exists();
        // Secrets alone may have been put there for the first start.
        let has_secrets = has(Self::KEY) || has(Self::TOKEN);
        let was_used = has(RECORDS) || has(VAULT) || (has_secrets && has(LOCK));
        let lock = private_file(&path.join(LOCK)).map_err(failed)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(OpenError::Locked(path.to_owned())),
            Err(TryLockError::Error(cause)) => return Err(failed(cause)),
        }
        if !was_used {
            private_file(&path.join(FIRST_START)).and_then(|_| sync(path)).map_err(failed)?;
        }
        if statvfs(path).is_ok_and(|disk| disk.f_bavail * disk.f_frsize < ROOM_TO_START_BYTES) {
            let _ = fs::remove_file(path.join(ROOM_TO_START));
        }
        keep_private(path).map_err(failed)?;
        let reserve = Arc::new(Reserve::new(path));
        Ok(Self { path: path.to_owned(), is_new: has(FIRST_START), reserve, _lock: lock })
    }

    /// The directory.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether files that are missing are to be made. Otherwise they are lost.
    pub fn is_new(&self) -> bool {
        self.is_new
    }

    /// Keeps as much room as there is of what the next start needs. Call it once the databases are
    /// closed.
    pub fn keep_room_to_start(&self) {
        let _ = private_file(&self.path.join(ROOM_TO_START)).and_then(|mut file| {
            let missing = ROOM_TO_START_BYTES.saturating_sub(file.metadata()?.len());
            io::copy(&mut io::repeat(1).take(missing), &mut file)
        });
    }

    /// Notes that the key and both databases are there, and must be from now on.
    pub fn complete(&self) -> Result<(), OpenError> {
        if !self.is_new {
            return Ok(());
        }
        (fs::remove_file(self.path.join(FIRST_START)).and_then(|()| sync(&self.path)))
            .map_err(|cause| OpenError::io(&self.path, cause))
    }
}

/// Opens a file, or makes it for its owner alone. SQLite gives a database's logs its mode.
pub(crate) fn private_file(path: &Path) -> io::Result<File> {
    File::options().create(true).append(true).mode(0o600).open(path)
}

pub(crate) fn make_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Puts a file, or a directory's names, on disk.
pub(crate) fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Only the relay's own files, since the directory may hold other things. A secret that is
/// mounted read-only, or is another user's, stays as its provider made it.
fn keep_private(directory: &Path) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let name = entry.file_name().display().to_string();
        let is_secret =
            [DataDir::KEY, DataDir::TOKEN, DataDir::NAMED_TOKENS].contains(&name.as_str());
        if is_secret || name == LOCK || name.starts_with(RECORDS) || name.starts_with(VAULT) {
            let mode = fs::metadata(entry.path()).map_or(0, |file| file.permissions().mode());
            if mode & 0o077 != 0
                && let Err(error) = fs::set_permissions(entry.path(), Permissions::from_mode(0o600))
            {
                tracing::warn!(%error, file = name, "other users can read this file");
            }
        }
    }
    Ok(())
}
