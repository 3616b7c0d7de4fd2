//! A consistent copy of a data directory's databases.

use std::path::Path;

use crate::{DataDir, OpenError, store, vault};

/// Copies the databases in `source`, on which a relay may be running, into `target`.
pub async fn back_up(source: &Path, target: &DataDir) -> Result<(), OpenError> {
    // The vault first: a copy that was cut short then lacks the relay's database, and cannot be
    // taken for a whole one.
    match vault::FORMAT.copy(source, target.path(), "").await {
        Ok(()) | Err(OpenError::Missing(_)) => {}
        Err(error) => return Err(error),
    }
    // A restored copy will give out positions anew, so it must not honour the old cursors.
    store::FORMAT.copy(source, target.path(), "UPDATE store SET id = NULL").await
}
