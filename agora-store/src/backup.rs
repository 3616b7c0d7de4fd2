//! A consistent copy of a data directory.

use std::fs;
use std::io::Write;
use std::path::Path;

use crate::data_dir::{DataDir, LOCK, make_private_folder, private_file};
use crate::database::{RECORDS, VAULT};
use crate::error::OpenError;

/// Copies `source`, on which a relay may be running, into `target`, which is empty or not there.
///
/// The records come last. A copy that was cut short lacks them, and is refused like any data
/// directory that has lost a file.
pub async fn back_up(source: &Path, target: &Path) -> Result<(), OpenError> {
    RECORDS.inspect(source).await?.close().await?;
    let key = source.join(DataDir::KEY);
    let key = fs::read(&key).map_err(|cause| OpenError::io(&key, cause))?;
    // A relay makes a new token where it finds none.
    let token = fs::read(source.join(DataDir::TOKEN)).ok();
    let named = source.join(DataDir::NAMED_TOKENS);
    let named = named.exists().then(|| fs::read(&named).map_err(|e| OpenError::io(&named, e)));
    let files = [
        (LOCK, Some(Vec::new())),
        (DataDir::KEY, Some(key)),
        (DataDir::TOKEN, token),
        (DataDir::NAMED_TOKENS, named.transpose()?),
    ];
    let write = || {
        make_private_folder(target)?;
        files.into_iter().try_for_each(|(name, contents)| {
            let Some(contents) = contents else { return Ok(()) };
            let mut file = private_file(&target.join(name))?;
            file.write_all(&contents).and_then(|()| file.sync_all())
        })
    };
    write().map_err(|cause| OpenError::io(target, cause))?;
    VAULT.copy(source, target, "").await?;
    // A restored copy will give out positions anew, so it must not honour the old cursors.
    RECORDS.copy(source, target, "UPDATE store SET id = NULL").await
}
