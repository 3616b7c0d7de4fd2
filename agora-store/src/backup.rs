//! A consistent copy of a data directory's databases.

use std::path::Path;

use crate::{DataDir, OpenError, store};

/// Copies the databases in `source`, on which a relay may be running, into `target`.
pub async fn back_up(source: &Path, target: &DataDir) -> Result<(), OpenError> {
    // A restored copy will give out positions anew, so it must not honour the old cursors.
    store::FORMAT.copy(source, target.path(), "UPDATE store SET id = NULL").await
}
