//! What SQLite's failures mean for a caller.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agora_core::ports::StoreError;

const BUSY: i32 = 5;
const CORRUPT: i32 = 11;
const FULL: i32 = 13;
const NOT_A_DATABASE: i32 = 26;
const IO_ERROR: i32 = 10;
/// As when a quota is used up.
const WRITE_FAILED: i32 = 778;
const SHARED_MEMORY_CANNOT_GROW: i32 = 4874;

/// A data directory or a database that cannot be opened. Nothing in it has been changed.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// Another process holds the lock.
    #[error("another process is using {}; stop it, or choose another --data-dir", .0.display())]
    Locked(PathBuf),
    /// A file of a data directory is not there, or holds nothing.
    #[error(
        "{} is missing or empty; check the path, and if this is a relay's data directory, \
         put a backup there with `agora restore`", .0.display()
    )]
    Missing(PathBuf),
    /// An upgrade would not fit.
    #[error(
        "upgrading the database needs {needed} bytes free in {}, which has {free}; \
         nothing was changed", path.display()
    )]
    NoRoom {
        /// The directory.
        path: PathBuf,
        /// In bytes.
        needed: u64,
        /// In bytes.
        free: u64,
    },
    /// A restore cannot carry over what was decided in the directory.
    #[error(
        "the hides, erasures and deletions there cannot be read: {0}. To restore without them, \
         which brings back what they removed, add --forget-unreadable for that file's alone, \
         or --forget-decisions for all"
    )]
    Decisions(Box<Self>),
    /// Its format is one that this version does not know.
    #[error("{} was written by a newer version of agora; upgrade, or restore a backup", .0.display())]
    Newer(PathBuf),
    /// It is damaged, or is not ours.
    #[error("{} is damaged ({cause}) and was left as it is; restore a backup with `agora restore`", path.display())]
    Damaged {
        /// The database.
        path: PathBuf,
        /// What SQLite said.
        cause: String,
    },
    /// The disk or the driver failed.
    #[error("cannot use {}: {cause}", path.display())]
    Failed {
        /// The file or directory.
        path: PathBuf,
        /// What went wrong.
        cause: Box<dyn std::error::Error + Send + Sync>,
    },
}

impl OpenError {
    pub(crate) fn io(path: &Path, cause: io::Error) -> Self {
        Self::Failed { path: path.to_owned(), cause: cause.into() }
    }

    pub(crate) fn sql(path: &Path, error: sqlx::Error) -> Self {
        Self::store(path, failure(error))
    }

    pub(crate) fn store(path: &Path, error: StoreError) -> Self {
        match error {
            StoreError::Busy => {
                Self::Failed { path: path.to_owned(), cause: "another process has it open".into() }
            }
            StoreError::Corrupt(cause) => Self::Damaged { path: path.to_owned(), cause },
            other => Self::Failed { path: path.to_owned(), cause: other.into() },
        }
    }
}

/// Tells a full disk and damaged data from other failures of the driver.
pub(crate) fn failure(error: sqlx::Error) -> StoreError {
    let code = code_of(&error);
    match (&error, code.map(|code| code & 0xff)) {
        (_, Some(BUSY)) => StoreError::Busy,
        (sqlx::Error::Decode(_) | sqlx::Error::ColumnDecode { .. }, _)
        | (_, Some(CORRUPT | NOT_A_DATABASE)) => StoreError::Corrupt(error.to_string()),
        (_, Some(FULL)) => StoreError::Full,
        _ if matches!(code, Some(WRITE_FAILED | SHARED_MEMORY_CANNOT_GROW)) => StoreError::Full,
        _ => StoreError::Failed(Arc::new(error)),
    }
}

/// After one, nobody knows what the disk holds, and a second fsync may falsely succeed.
pub(crate) fn is_io_error(error: &sqlx::Error) -> bool {
    code_of(error).is_some_and(|code| code & 0xff == IO_ERROR)
}

/// SQLite's own finding, which one bad value in a sound file is not.
pub(crate) fn file_is_damaged(error: &sqlx::Error) -> bool {
    matches!(code_of(error).map(|code| code & 0xff), Some(CORRUPT | NOT_A_DATABASE))
}

/// A stored value that makes no sense. `place` names its table and column.
pub(crate) fn bad_value(place: &str) -> sqlx::Error {
    sqlx::Error::Decode(format!("{place} holds a value that it cannot").into())
}

fn code_of(error: &sqlx::Error) -> Option<i32> {
    error.as_database_error()?.code()?.parse().ok()
}
