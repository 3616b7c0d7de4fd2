//! Opening a SQLite file: the settings, the migrations, and what is refused.

use std::path::{Path, PathBuf};
use std::time::Duration;

use sqlx::migrate::{MigrateError, Migrator};
use sqlx::sqlite::{SqliteAutoVacuum, SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, SqliteConnection};

use crate::OpenError;

/// Short, since the only lock that the writer can meet is a reader's, when it truncates the log.
const WRITER_PATIENCE: Duration = Duration::from_millis(250);

/// One kind of database: its file's name in a data directory, and its migrations.
pub(crate) struct Format {
    pub(crate) file_name: &'static str,
    pub(crate) migrator: Migrator,
}

/// An open database.
pub(crate) struct Database {
    pub(crate) path: PathBuf,
    pub(crate) writer: SqliteConnection,
    pub(crate) reading: SqliteConnectOptions,
}

impl Format {
    /// Opens or creates the file in `directory`, and brings it up to date.
    pub(crate) async fn open(&self, directory: &Path) -> Result<Database, OpenError> {
        let path = directory.join(self.file_name);
        let failed = |error| OpenError::sql(&path, error);
        let mut writing = options(&path);
        if file_size(&path) == 0 {
            // Setting it again would write to the file, be it damaged or on a full disk.
            writing = writing.auto_vacuum(SqliteAutoVacuum::Incremental);
        } else {
            // Read-only first, so that a file that is refused stays as it was.
            self.inspect(directory).await?.close().await.map_err(failed)?;
        }
        let mut writer = writing
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .pragma("fullfsync", "ON")
            // Erasing a record must not leave copies of it in the unused parts of pages.
            .pragma("secure_delete", "FAST")
            // Checkpoints every 16 MiB write a hot index page once for many commits.
            .pragma("wal_autocheckpoint", "4096")
            .pragma("journal_size_limit", "25165824")
            .statement_cache_capacity(200)
            .busy_timeout(WRITER_PATIENCE)
            .connect()
            .await
            .map_err(failed)?;
        self.migrator.run_direct(None, &mut writer, false).await.map_err(|error| match error {
            MigrateError::Execute(cause) | MigrateError::ExecuteMigration(cause, _) => {
                failed(cause)
            }
            other => OpenError::Failed { path: path.clone(), cause: other.into() },
        })?;
        Ok(Database { writer, reading: options(&path).read_only(true), path })
    }

    /// A read-only connection to a file that exists and that this version understands. A relay
    /// may be running on it.
    pub(crate) async fn inspect(&self, directory: &Path) -> Result<SqliteConnection, OpenError> {
        let path = directory.join(self.file_name);
        if !path.is_file() {
            return Err(OpenError::Missing(path));
        }
        let failed = |error| OpenError::sql(&path, error);
        let mut connection = options(&path).read_only(true).connect().await.map_err(failed)?;
        let tables: Vec<String> = sqlx::query_scalar("SELECT name FROM sqlite_schema")
            .fetch_all(&mut connection)
            .await
            .map_err(failed)?;
        if tables.is_empty() {
            return Ok(connection);
        }
        if !tables.iter().any(|table| table == "_sqlx_migrations") {
            return Err(OpenError::Damaged { path, cause: "its tables are not Agora's".into() });
        }
        let applied: Vec<i64> = sqlx::query_scalar("SELECT version FROM _sqlx_migrations")
            .fetch_all(&mut connection)
            .await
            .map_err(failed)?;
        if !applied.iter().all(|version| self.migrator.version_exists(*version)) {
            return Err(OpenError::Newer(path));
        }
        Ok(connection)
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
        let copy = async {
            let name = partial.as_os_str().as_encoded_bytes();
            sqlx::query("VACUUM INTO CAST(? AS TEXT)").bind(name).execute(&mut source).await?;
            source.close().await?;
            let mut copy = options(&partial).connect().await?;
            sqlx::raw_sql(finish).execute(&mut copy).await?;
            copy.close().await
        };
        copy.await.map_err(|error| OpenError::sql(&whole, error))?;
        let publish = || {
            std::fs::File::open(&partial)?.sync_all()?;
            std::fs::rename(&partial, &whole)?;
            std::fs::File::open(target)?.sync_all()
        };
        publish().map_err(|cause| OpenError::io(&whole, cause))
    }
}

/// The write-ahead log beside the database at `path`.
pub(crate) fn log_path(path: &Path) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push("-wal");
    name.into()
}

/// The size of a file, or 0 if it is not there.
pub(crate) fn file_size(path: &Path) -> u64 {
    path.metadata().map_or(0, |file| file.len())
}

fn options(path: &Path) -> SqliteConnectOptions {
    SqliteConnectOptions::new()
        .filename(path)
        .pragma("cache_size", "-16384")
        .pragma("temp_store", "MEMORY")
        .disable_statement_logging()
}
