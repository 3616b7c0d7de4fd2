//! Putting a backup in a data directory's place, without bringing back what was removed there.

use std::fs;
use std::path::{Path, PathBuf};

use agora_core::plan::{Planner, Write};
use agora_core::ports::{Store, StoreError};
use jiff::Timestamp;
use sqlx::Connection;

use crate::backup::back_up;
use crate::data_dir::{self, DataDir, make_private_folder, sync};
use crate::database::{
    Database, Format, Inspection, RECORDS, VAULT, beside, fold_log, put_in_place,
};
use crate::error::OpenError;
use crate::store::SqliteStore;
use crate::{decisions, facts, vault};

/// Which of a directory's decisions a restore may give up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Forget {
    /// None.
    Nothing,
    /// Those of a database that cannot be opened.
    Unreadable,
    /// All.
    Everything,
}

/// Makes `directory` hold what `backup` does, less what was hidden, erased or deleted in it. Its
/// tokens and its protected topics stay. Returns where the replaced files are, if there
/// were any.
///
/// All is prepared apart, and each file is then swapped whole, so it is safe to repeat.
pub async fn restore(
    backup: &Path,
    directory: &DataDir,
    forget: Forget,
    now: Timestamp,
) -> Result<Option<PathBuf>, OpenError> {
    let forget = if directory.is_new() { Forget::Everything } else { forget };
    let keeps = forget != Forget::Everything;
    let read = async |format| match read(format, directory).await {
        Err(error) if forget == Forget::Nothing => Err(OpenError::Decisions(Box::new(error))),
        found => Ok(found.ok()),
    };
    let records = read(&RECORDS).await?;
    let vault = if keeps { read(&VAULT).await? } else { None };

    let staging = directory.path().join(".agora-restore-staging");
    let _ = fs::remove_dir_all(&staging);
    let prepare = async {
        back_up(backup, &staging).await?;
        let staged = DataDir::lock(&staging)?;
        let store = SqliteStore::open(&staged).await?;
        let carried = match records {
            Some(old) => carry_over(old, &store, keeps, now).await,
            None => Ok(()),
        };
        store.close().await;
        carried?;
        carry_over_deletions(vault, VAULT.open(&staged).await?, now).await?;
        // Elsewhere they would bring back those that were revoked since.
        let tokens = staging.join(DataDir::NAMED_TOKENS);
        if directory.is_new() && tokens.exists() {
            put_in_place(&tokens, &directory.path().join(DataDir::NAMED_TOKENS))?;
        }
        swap(&staging, directory, now).await
    };
    let replaced = prepare.await;
    let _ = fs::remove_dir_all(&staging);
    replaced.and_then(|replaced| directory.complete().map(|()| replaced))
}

async fn read(format: &Format, directory: &DataDir) -> Result<Inspection, OpenError> {
    format.up_to_date(format.inspect(directory.path()).await?).await
}

async fn carry_over(
    mut old: Inspection,
    store: &SqliteStore,
    with_decisions: bool,
    now: Timestamp,
) -> Result<(), OpenError> {
    let path = old.path.clone();
    let unreadable = |error| OpenError::Decisions(Box::new(OpenError::sql(&path, error)));
    let failed = |error: StoreError| OpenError::store(&path, error);
    match facts::protected(&mut old.connection).await {
        Ok(topics) => store.write(Write::Protect(topics), None).await.map(drop).map_err(failed)?,
        Err(error) if with_decisions => return Err(unreadable(error)),
        Err(error) => tracing::warn!(%error, "cannot read which topics were protected"),
    }
    if with_decisions {
        // A moderator's verdict counts only while the store knows to trust them.
        let standing = facts::standing(&mut old.connection).await.map_err(unreadable)?;
        store.adopt(Planner::offline(standing)).await.map_err(failed)?;
    }
    match crate::logs::carry_over_cosigned(&mut old.connection, store).await {
        Err(error) if with_decisions => return Err(OpenError::Decisions(Box::new(failed(error)))),
        Err(error) => tracing::warn!(%error, "cannot read what this relay has cosigned"),
        Ok(()) => {}
    }
    let mut after = None;
    let mut has_more = with_decisions;
    while has_more {
        let part = decisions::decisions(&mut old.connection, after).await.map_err(unreadable)?;
        store.write(Write::Decide(part.decisions, now), None).await.map_err(failed)?;
        (has_more, after) = (part.next_cursor.is_some(), part.next_cursor);
    }
    // A record that was evicted before its withdrawal has no tombstone that says so.
    let mut has_more = with_decisions;
    while has_more {
        let part =
            decisions::awaited_withdrawals(&mut old.connection, after).await.map_err(unreadable)?;
        let erasures =
            store.readers.run(async |mut db| decisions::taking_back(&mut db, &part).await);
        store
            .write(Write::Decide(erasures.await.map_err(failed)?, now), None)
            .await
            .map_err(failed)?;
        after = part.last().map(|last| last.id);
        has_more = after.is_some();
    }
    store.scrub().await.map_err(failed)?;
    old.close().await
}

async fn carry_over_deletions(
    old: Option<Inspection>,
    Database { mut writer, path, .. }: Database,
    now: Timestamp,
) -> Result<(), OpenError> {
    if let Some(mut old) = old {
        let unreadable = |error| OpenError::Decisions(Box::new(OpenError::sql(&old.path, error)));
        let carried = vault::restore::carry_over(&mut writer, &mut old.connection, &old.path, now);
        carried.await.map_err(unreadable)?;
        old.close().await?;
    }
    writer.close().await.map_err(|error| OpenError::sql(&path, error))
}

async fn swap(
    staging: &Path,
    directory: &DataDir,
    now: Timestamp,
) -> Result<Option<PathBuf>, OpenError> {
    let replaced =
        directory.path().join(format!("replaced-{}", now.strftime("%Y%m%dT%H%M%S%.3fZ")));
    for name in [DataDir::KEY, data_dir::VAULT, data_dir::RECORDS] {
        let (fresh, place) = (staging.join(name), directory.path().join(name));
        if name != DataDir::KEY {
            fold_log(&fresh).await?;
            // If the old file is damaged, its logs go with it as they are.
            if place.exists()
                && let Err(error @ OpenError::Failed { .. }) = fold_log(&place).await
            {
                return Err(error);
            }
        }
        let set_aside = || {
            for suffix in ["", "-wal", "-shm", "-journal"] {
                let old = beside(&place, suffix);
                if old.exists() {
                    make_private_folder(&replaced)?;
                    // The database itself keeps its name until the new one takes it.
                    let keep = if suffix.is_empty() { fs::hard_link } else { fs::rename };
                    keep(&old, &beside(&replaced.join(name), suffix))?;
                    sync(&replaced)?;
                }
            }
            Ok(())
        };
        set_aside().map_err(|cause| OpenError::io(&replaced, cause))?;
        put_in_place(&fresh, &place)?;
    }
    Ok(replaced.exists().then_some(replaced))
}
