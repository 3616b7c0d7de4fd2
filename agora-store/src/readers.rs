//! The connections that read.
//!
//! sqlx's pool pings a connection's thread after each use. That doubles a read's switches between
//! threads, and tells nothing about a local file.

use std::num::NonZero;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use agora_core::ports::StoreError;
use parking_lot::Mutex;
use sqlx::sqlite::{SqliteArguments, SqliteConnectOptions, SqliteRow};
use sqlx::{ConnectOptions, Connection, SqliteConnection};
use tokio::sync::{Semaphore, oneshot};

use crate::condition::Condition;
use crate::error::{failure, file_is_damaged};

/// How long a read waits for its turn.
const PATIENCE: Duration = Duration::from_secs(5);
/// A connection that is unused for this long is closed, and its cache freed.
const IDLE: Duration = Duration::from_mins(1);

/// Each connection's. It holds the upper levels of the trees. A larger one fills with bodies that
/// are read once, and looking a page up in it then misses the processor's caches.
const CACHE_KIB: usize = 4 << 10;

/// A statement looks this often whether its answer is still wanted, in SQLite's instructions.
const STEPS_BETWEEN_LOOKS: i32 = 10_000;

/// Connections, each with the time of its last use. The last one has the warmest cache.
type Idle = Mutex<Vec<(Interruptible, Instant)>>;

/// A connection whose statement ends when it is dropped. SQLite's thread would otherwise go on.
struct Interruptible {
    db: SqliteConnection,
    _wanted: Arc<()>,
}

/// The only way to read, so that no read can meet damage and leave the writer running.
pub(crate) struct Readers {
    options: SqliteConnectOptions,
    pub(crate) count: u32,
    turns: Semaphore,
    idle: Arc<Idle>,
    condition: Arc<Condition>,
}

/// A connection on loan. It is lent again only if its read has run to the end.
pub(crate) struct Reader(Option<(Interruptible, oneshot::Sender<Interruptible>)>);

impl Readers {
    pub(crate) fn new(condition: Arc<Condition>, options: SqliteConnectOptions) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get).clamp(3, 8);
        let idle = Arc::default();
        tokio::spawn(close_unused(Arc::downgrade(&idle)));
        Self {
            options: options.pragma("cache_size", format!("-{CACHE_KIB}")),
            count: u32::try_from(cores).expect("it is 8 at most"),
            turns: Semaphore::new(cores),
            idle,
            condition,
        }
    }

    /// Runs `read`. Damage that it meets halts the writer, whose commits could spread it.
    pub(crate) async fn run<T, Read: Future<Output = sqlx::Result<T>>>(
        &self,
        read: impl FnOnce(Reader) -> Read,
    ) -> Result<T, StoreError> {
        let turn = tokio::time::timeout(PATIENCE, self.turns.acquire()).await;
        let _turn = turn.map_err(|_| StoreError::Busy)?.map_err(|_| StoreError::Closed)?;
        let attempt = async {
            let (back, mut returned) = oneshot::channel();
            let answer = read(Reader(Some((self.lend().await?, back)))).await?;
            self.idle.lock().extend(returned.try_recv().map(|used| (used, Instant::now())));
            Ok(answer)
        };
        attempt.await.map_err(|error| {
            // The connection itself may be at fault.
            self.idle.lock().clear();
            let is_damaged = file_is_damaged(&error);
            let error = failure(error);
            if is_damaged {
                self.condition.halt(&error);
            }
            error
        })
    }

    /// Decodes each row that `select` gives.
    pub(crate) async fn read<T>(
        &self,
        select: sqlx::query::Query<'_, sqlx::Sqlite, SqliteArguments>,
        decode: impl Fn(&SqliteRow) -> sqlx::Result<T>,
    ) -> Result<Vec<T>, StoreError> {
        let rows =
            self.run(|mut reader| async move { select.fetch_all(&mut *reader).await }).await?;
        rows.iter().map(decode).collect::<sqlx::Result<_>>().map_err(failure)
    }

    /// Waits for the reads in progress, and refuses later ones.
    pub(crate) async fn close(&self) {
        let _all = self.turns.acquire_many(self.count).await;
        self.turns.close();
        let idle = std::mem::take(&mut *self.idle.lock());
        for (connection, _) in idle {
            let _ = connection.db.close().await;
        }
    }

    async fn lend(&self) -> sqlx::Result<Interruptible> {
        if let Some((warmest, _)) = self.idle.lock().pop() {
            return Ok(warmest);
        }
        let (mut db, wanted) = (self.options.connect().await?, Arc::new(()));
        let watched = Arc::downgrade(&wanted);
        let goes_on = move || watched.strong_count() > 0;
        db.lock_handle().await?.set_progress_handler(STEPS_BETWEEN_LOOKS, goes_on);
        Ok(Interruptible { db, _wanted: wanted })
    }
}

async fn close_unused(idle: Weak<Idle>) {
    loop {
        tokio::time::sleep(IDLE).await;
        let Some(idle) = idle.upgrade() else { return };
        idle.lock().retain(|(_, used)| used.elapsed() < IDLE);
    }
}

impl Deref for Reader {
    type Target = SqliteConnection;

    fn deref(&self) -> &SqliteConnection {
        &self.0.as_ref().expect("it is there until the drop").0.db
    }
}

impl DerefMut for Reader {
    fn deref_mut(&mut self) -> &mut SqliteConnection {
        &mut self.0.as_mut().expect("it is there until the drop").0.db
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if let Some((connection, back)) = self.0.take() {
            let _ = back.send(connection);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_read_that_is_given_up_frees_its_reader_and_the_file() {
        let folder = tempfile::tempdir().unwrap();
        let file = SqliteConnectOptions::new().filename(folder.path().join("db"));
        let file = file.busy_timeout(Duration::from_mins(1));
        let mut writer = file.clone().create_if_missing(true).connect().await.unwrap();
        sqlx::query("CREATE TABLE one AS SELECT 1 AS n").execute(&mut writer).await.unwrap();
        let readers = Readers::new(Arc::default(), file);
        let read = |select| readers.read(sqlx::query(select), |row| sqlx::Row::try_get(row, 0));
        let endless = "WITH up (n) AS (SELECT n FROM one UNION ALL SELECT n + 1 FROM up)
                       SELECT count(*) FROM up";
        for _ in 0..=readers.count {
            assert!(tokio::time::timeout(Duration::from_millis(20), read(endless)).await.is_err());
        }
        // Outside WAL mode, this waits for every statement that is running.
        sqlx::query("UPDATE one SET n = 2").execute(&mut writer).await.unwrap();
        assert_eq!(read("SELECT n FROM one").await.ok(), Some(vec![2_i64]));
    }
}
