//! A data directory, held by one process.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::OpenError;

/// The lock on a data directory. It goes when this is dropped, or when the process dies.
#[derive(Debug)]
pub struct DataDir {
    path: PathBuf,
    _lock: File,
}

impl DataDir {
    /// Takes the lock. A directory that is missing is made, for its owner alone.
    pub fn lock(path: &Path) -> Result<Self, OpenError> {
        let failed = |cause| OpenError::io(path, cause);
        DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(failed)?;
        let lock = File::create(path.join("lock")).map_err(failed)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.to_owned(), _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(OpenError::Locked(path.to_owned())),
            Err(TryLockError::Error(cause)) => Err(failed(cause)),
        }
    }

    /// The directory.
    pub fn path(&self) -> &Path {
        &self.path
    }
}
