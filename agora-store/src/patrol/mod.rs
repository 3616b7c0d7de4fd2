//! A slow check of the databases beside a running relay, for damage that no request has met.
//!
//! Each step has a connection of its own. So the patrol holds no snapshot and no memory between
//! steps, and reads the files rather than SQLite's cache.

mod tables;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use agora_core::{Cause, Health, Relay};
use sqlx::SqliteConnection;
use tokio::runtime::Handle;

use self::tables::Table;
use crate::audit::check_records_after;
use crate::database::{Format, RECORDS, VAULT};
use crate::error::OpenError;
use crate::findings::Audit;

const FIRST_ROUND_AFTER: Duration = Duration::from_mins(1);
const BETWEEN_ROUNDS: Duration = Duration::from_hours(24);
const AFTER_A_FAILURE: Duration = Duration::from_mins(10);
/// A step is followed by a pause so many times as long, so the patrol takes 1% of a core.
const IDLENESS: u32 = 100;
/// A step's time may have been spent waiting, as in a process that was suspended.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// How many rows a step reads. The vault's can have megabytes.
const STRIDES: [(&Format, u32); 2] = [(&RECORDS, 1024), (&VAULT, 16)];
const WORK: &str = "The background check";

/// Patrols the databases in `directory` once a day, until the future is dropped.
pub async fn keep_patrolling(directory: PathBuf, relay: Arc<Relay>) {
    let (directory, health) = (&directory, relay.health());
    let rounds = || async move {
        tokio::time::sleep(FIRST_ROUND_AFTER).await;
        loop {
            let is_sound = patrol(directory, health, IDLENESS).await;
            tokio::time::sleep(if is_sound { BETWEEN_ROUNDS } else { AFTER_A_FAILURE }).await;
        }
    };
    health.supervise("The task that checks the databases", rounds).await;
}

/// Reads each row and index entry, and verifies each record, pausing `idleness` times as long as
/// it works. The first problem ends it, and is told to `health`. True if there was none.
pub async fn patrol(directory: &Path, health: &Health, idleness: u32) -> bool {
    let started = Instant::now();
    let outcome = Round { directory, idleness }.run().await;
    if outcome.is_ok() || matches!(outcome, Err(OpenError::Damaged { .. })) {
        health.report(Cause::Damaged, WORK, &outcome);
    }
    // A round that could not finish says nothing of damage, either way.
    let hindrance =
        outcome.as_ref().err().filter(|error| !matches!(error, OpenError::Damaged { .. }));
    health.report(Cause::TaskFailed, WORK, &hindrance.map_or(Ok(()), Err));
    if outcome.is_ok() {
        tracing::info!(
            seconds = started.elapsed().as_secs(),
            "the background check found no damage"
        );
    }
    outcome.is_ok()
}

struct Round<'a> {
    directory: &'a Path,
    idleness: u32,
}

impl Round<'_> {
    async fn run(&self) -> Result<(), OpenError> {
        for (format, rows) in STRIDES {
            for table in self.step(format, async |db, _| Table::all(db).await).await? {
                let mut rest = Some(table);
                while let Some(table) = rest {
                    let read = async move |db: &mut SqliteConnection, audit: &mut Audit| {
                        table.check_next(db, rows, audit).await
                    };
                    rest = self.step(format, read).await?;
                }
            }
        }
        let head = self.step(&RECORDS, async |db, _| {
            sqlx::query_scalar::<_, i64>("SELECT head FROM store").fetch_one(db).await
        });
        let (head, mut rest) = (head.await?, Some(0));
        while let Some(after) = rest {
            let verify = async move |db: &mut SqliteConnection, audit: &mut Audit| {
                check_records_after(db, audit, after, head).await
            };
            rest = self.step(&RECORDS, verify).await?;
        }
        Ok(())
    }

    /// Runs `work` on a thread where its verifying delays no request, and then pauses.
    async fn step<T: Send + 'static>(
        &self,
        format: &'static Format,
        work: impl AsyncFnOnce(&mut SqliteConnection, &mut Audit) -> sqlx::Result<T> + Send + 'static,
    ) -> Result<T, OpenError> {
        let (directory, started) = (self.directory.to_owned(), Instant::now());
        let task = tokio::task::spawn_blocking(move || {
            Handle::current().block_on(async {
                let (mut found, mut audit) = (format.inspect(&directory).await?, Audit::default());
                let (result, path) =
                    (work(&mut found.connection, &mut audit).await, found.path.clone());
                found.close().await?;
                match audit.problems.into_iter().next() {
                    Some(cause) => Err(OpenError::Damaged { path, cause }),
                    None => result.map_err(|error| OpenError::sql(&path, error)),
                }
            })
        });
        let value = task.await.map_err(|error| OpenError::io(self.directory, error.into()))??;
        tokio::time::sleep((started.elapsed() * self.idleness).min(LONGEST_PAUSE)).await;
        Ok(value)
    }
}
