//! Opening a SQLite file: the settings, the migrations, and what is refused.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use sqlx::migrate::{MigrateError, Migrator};
use sqlx::sqlite::{SqliteAutoVacuum, SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Executor, SqliteConnection};
use tempfile::TempDir;

use crate::data_dir::{self, DataDir, private_file, sync};
use crate::error::OpenError;
use crate::reindex;

/// Short, since the only lock that the writer can meet is a reader's, when it truncates the log.
const WRITER_PATIENCE: Duration = Duration::from_millis(250);
/// Checkpoints this far apart write a hot index page once for many commits.
const CHECKPOINT_BYTES: u32 = 40 << 20;
/// A rebuilt file holds its old tables and its new ones for a while.
const ROOM_TO_REBUILD: u64 = 3;
/// An upgrade fills some indexes in no order, so it gains from holding them.
const UPGRADE_CACHE_KIB: u32 = 64 << 10;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

/// A commit writes a page of each index for each record, so its pages are small. The padding of
/// the table `bodies` rests on their size.
pub(crate) static RECORDS: Format = Format {
    file_name: data_dir::RECORDS,
    page_size: 1024,
    migrator: sqlx::migrate!("../migrations/relay"),
};
/// Each entry is padded by a page of this size.
pub(crate) static VAULT: Format = Format {
    file_name: data_dir::VAULT,
    page_size: 2048,
    migrator: sqlx::migrate!("../migrations/vault"),
};

/// One kind of database.
pub(crate) struct Format {
    pub(crate) file_name: &'static str,
    page_size: u32,
    migrator: Migrator,
}

/// An open database.
pub(crate) struct Database {
    pub(crate) path: PathBuf,
    pub(crate) writer: SqliteConnection,
    pub(crate) reading: SqliteConnectOptions,
    pub(crate) was_empty: bool,
}

/// A read-only connection to a file that this version understands.
pub(crate) struct Inspection {
    pub(crate) path: PathBuf,
    pub(crate) connection: SqliteConnection,
    is_migrated: bool,
    page_size: u32,
    /// Whether it can give free pages back. `sqlite3 .dump` keeps neither of these two.
    vacuums: bool,
    _scratch: Option<TempDir>,
}

impl Format {
    /// Opens the file in `directory` and brings it up to date. Only a first start makes one.
    pub(crate) async fn open(&self, directory: &DataDir) -> Result<Database, OpenError> {
        let path = directory.path().join(self.file_name);
        let mut writing = options(&path);
        // Read-only first, so that a file that is refused stays as it was.
        let was_empty = match self.inspect(directory.path()).await {
            Ok(found) if found.page_size == self.page_size && found.vacuums => {
                found.close().await.map(|()| false)?
            }
            Ok(found) => self.rebuild(found).await.map(|()| false)?,
            Err(OpenError::Missing(_)) if directory.is_new() => true,
            Err(error) => return Err(error),
        };
        if was_empty {
            private_file(&path).map_err(|cause| OpenError::io(&path, cause))?;
            // Setting these again would write to the file, be it damaged or on a full disk.
            writing = writing.page_size(self.page_size).auto_vacuum(SqliteAutoVacuum::Incremental);
        }
        let mut writer = writing
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .pragma("fullfsync", "ON")
            .pragma("wal_autocheckpoint", (CHECKPOINT_BYTES / self.page_size).to_string())
            .pragma("journal_size_limit", (CHECKPOINT_BYTES / 10 * 11).to_string())
            .statement_cache_capacity(200)
            .busy_timeout(WRITER_PATIENCE)
            .connect()
            .await
            .map_err(|error| OpenError::sql(&path, error))?;
        self.migrate(&mut writer, &path).await?;
        Ok(Database { writer, reading: options(&path).read_only(true), path, was_empty })
    }

    /// Looks at the file in `directory`, on which a relay may be running.
    pub(crate) async fn inspect(&self, directory: &Path) -> Result<Inspection, OpenError> {
        let path = directory.join(self.file_name);
        if file_size(&path) == 0 {
            return Err(OpenError::Missing(path));
        }
        let failed = |error| OpenError::sql(&path, error);
        // A kill can leave a journal, and only a connection that may write can roll it back.
        let opening = options(&path).read_only(!beside(&path, "-journal").exists());
        let mut connection = opening.connect().await.map_err(failed)?;
        let (tables, is_ours, page_size, vacuums): (u32, bool, u32, bool) = sqlx::query_as(
            "SELECT count(*), total(name = '_sqlx_migrations') > 0,
                    (SELECT * FROM pragma_page_size), (SELECT * FROM pragma_auto_vacuum) = 2
             FROM sqlite_schema",
        )
        .fetch_one(&mut connection)
        .await
        .map_err(failed)?;
        if tables > 0 && !is_ours {
            return Err(OpenError::Damaged { path, cause: "its tables are not Agora's".into() });
        }
        let mut applied: Vec<i64> = Vec::new();
        if is_ours {
            let versions = sqlx::query_scalar("SELECT version FROM _sqlx_migrations");
            applied = versions.fetch_all(&mut connection).await.map_err(failed)?;
        }
        if applied.is_empty() {
            connection.close().await.map_err(failed)?;
            return Err(OpenError::Missing(path));
        }
        if !applied.iter().all(|version| self.migrator.version_exists(*version)) {
            return Err(OpenError::Newer(path));
        }
        let is_migrated = applied.len() == self.migrator.iter().count();
        Ok(Inspection { path, connection, is_migrated, page_size, vacuums, _scratch: None })
    }

    /// `found` in today's format: itself, or an upgraded copy among the temporary files.
    pub(crate) async fn up_to_date(&self, mut found: Inspection) -> Result<Inspection, OpenError> {
        if found.is_migrated {
            return Ok(found);
        }
        let scratch =
            TempDir::new().map_err(|cause| OpenError::io(&std::env::temp_dir(), cause))?;
        self.upgrade_into(&mut found, &scratch.path().join(self.file_name)).await?;
        found.close().await?;
        let copy = self.inspect(scratch.path()).await?;
        Ok(Inspection { _scratch: Some(scratch), ..copy })
    }

    /// Copies one snapshot of the file in `directory` into `target`, and runs `finish` on the
    /// copy. The copy gets its name only once it is whole and on disk.
    pub(crate) async fn copy(
        &self,
        directory: &Path,
        target: &Path,
        finish: &'static str,
    ) -> Result<(), OpenError> {
        let mut source = self.inspect(directory).await?;
        let (partial, whole) = (target.join("partial"), target.join(self.file_name));
        source.snapshot_into(&partial).await?;
        source.close().await?;
        let finishing = async {
            let mut copy = options(&partial).connect().await?;
            copy.execute(finish).await?;
            copy.close().await
        };
        finishing.await.map_err(|error| OpenError::sql(&whole, error))?;
        put_in_place(&partial, &whole)
    }

    /// Makes the file anew beside itself, and then swaps the two. Until then it is untouched, so
    /// an interruption costs only the time.
    async fn rebuild(&self, mut found: Inspection) -> Result<(), OpenError> {
        let (path, fresh) = (found.path.clone(), beside(&found.path, ".upgrade"));
        tracing::info!(file = ?path, bytes = file_size(&path), "upgrading; it is safe to interrupt");
        let _ = fs::remove_file(&fresh);
        let upgraded = self.upgrade_into(&mut found, &fresh).await;
        upgraded.inspect_err(|_| drop(fs::remove_file(&fresh)))?;
        found.close().await?;
        fold_log(&path).await?;
        put_in_place(&fresh, &path)?;
        tracing::info!(file = ?path, bytes = file_size(&path), "upgraded");
        Ok(())
    }

    async fn upgrade_into(&self, found: &mut Inspection, target: &Path) -> Result<(), OpenError> {
        let (folder, failed) = (target.parent().unwrap_or(target), |e| OpenError::sql(target, e));
        let disk = rustix::fs::statvfs(folder).map_err(|e| OpenError::io(folder, e.into()))?;
        let needed = ROOM_TO_REBUILD * size_with_log(&found.path);
        let free = disk.f_bavail * disk.f_frsize;
        if free < needed {
            return Err(OpenError::NoRoom { path: folder.to_owned(), needed, free });
        }
        let upgrade = async {
            // These are for the snapshot. Asking for vacuums would write to a file that has them.
            let vacuums = if found.vacuums { "" } else { "PRAGMA auto_vacuum = INCREMENTAL" };
            let layout = format!("PRAGMA page_size = {}; {vacuums}", self.page_size);
            found.connection.execute(AssertSqlSafe(layout)).await.map_err(failed)?;
            found.snapshot_into(target).await?;
            let unguarded = (options(target).pragma("temp_store", "FILE"))
                .pragma("cache_size", format!("-{UPGRADE_CACHE_KIB}"))
                .journal_mode(SqliteJournalMode::Off)
                .synchronous(SqliteSynchronous::Off);
            let mut copy = unguarded.connect().await.map_err(failed)?;
            self.migrate(&mut copy, target).await?;
            copy.execute("PRAGMA incremental_vacuum").await.map_err(failed)?;
            copy.close().await.map_err(failed)
        };
        let mut upgrade = std::pin::pin!(upgrade);
        loop {
            if let Ok(done) = tokio::time::timeout(PROGRESS_INTERVAL, &mut upgrade).await {
                return done;
            }
            tracing::info!(written = file_size(target), at_most = needed, "still upgrading");
        }
    }

    async fn migrate(&self, db: &mut SqliteConnection, path: &Path) -> Result<(), OpenError> {
        self.migrator.run_direct(None, db, false).await.map_err(|error| match error {
            MigrateError::Execute(cause) | MigrateError::ExecuteMigration(cause, _) => {
                OpenError::sql(path, cause)
            }
            other => OpenError::Failed { path: path.to_owned(), cause: other.into() },
        })?;
        if self.file_name == data_dir::RECORDS {
            reindex::run(db).await.map_err(|error| OpenError::sql(path, error))?;
        }
        Ok(())
    }
}

impl Inspection {
    pub(crate) async fn close(self) -> Result<(), OpenError> {
        self.connection.close().await.map_err(|error| OpenError::sql(&self.path, error))
    }

    async fn snapshot_into(&mut self, target: &Path) -> Result<(), OpenError> {
        private_file(target).map_err(|cause| OpenError::io(target, cause))?;
        let copy = sqlx::query("VACUUM INTO CAST(? AS TEXT)")
            .bind(no_uri(target).into_os_string().into_encoded_bytes());
        let copied = copy.execute(&mut self.connection).await;
        copied.map(drop).map_err(|error| OpenError::sql(&self.path, error))
    }
}

/// Moves a database's log into it and removes the log, which would otherwise be applied to
/// whichever file takes its name. It fails while anyone else has the file open.
pub(crate) async fn fold_log(path: &Path) -> Result<(), OpenError> {
    let alone = options(path).journal_mode(SqliteJournalMode::Delete);
    let fold = async { alone.connect().await?.close().await };
    fold.await.map_err(|error| OpenError::sql(path, error))
}

pub(crate) fn put_in_place(file: &Path, place: &Path) -> Result<(), OpenError> {
    let put = || {
        sync(file)?;
        fs::rename(file, place)?;
        sync(std::path::absolute(place)?.parent().unwrap_or(place))
    };
    put().map_err(|cause| OpenError::io(place, cause))
}

/// `path` with `suffix` after its name, as SQLite names a database's logs.
pub(crate) fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// SQLite reads a name that starts with `file:` as a URI, which may lead elsewhere.
pub(crate) fn no_uri(path: &Path) -> PathBuf {
    Path::new(".").join(path)
}

/// The size of a file, or 0 if it is not there.
pub(crate) fn file_size(path: &Path) -> u64 {
    path.metadata().map_or(0, |file| file.len())
}

pub(crate) fn size_with_log(path: &Path) -> u64 {
    file_size(path) + file_size(&beside(path, "-wal"))
}

fn options(path: &Path) -> SqliteConnectOptions {
    SqliteConnectOptions::new()
        .filename(no_uri(path))
        // Room for a batch's pages and no more: a commit that splits a page walks all of it.
        .pragma("cache_size", "-6144")
        .pragma("temp_store", "MEMORY")
        // What is deleted must not stay in free pages, where a later erasure would miss it.
        .pragma("secure_delete", "ON")
        .disable_statement_logging()
}
