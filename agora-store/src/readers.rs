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
use tokio::sync::Semaphore;

use crate::condition::Condition;
use crate::error::{failure, file_is_damaged};

/// How long a read waits for its turn.
const PATIENCE: Duration = Duration::from_secs(5);
/// A connection that is unused for this long is closed, and its cache freed.
const IDLE: Duration = Duration::from_mins(1);

/// Each connection's. It holds the upper levels of the trees. A larger one fills with bodies that
/// are read once, and looking a page up in it then misses the processor's caches.
const CACHE_KIB: usize = 4 << 10;

/// Connections, each with the time of its last use. The last one has the warmest cache.
type Idle = Mutex<Vec<(SqliteConnection, Instant)>>;

/// The only way to read, so that no read can meet damage and leave the writer running.
pub(crate) struct Readers {
    options: SqliteConnectOptions,
    count: u32,
    turns: Semaphore,
    idle: Arc<Idle>,
    condition: Arc<Condition>,
}

/// A connection on loan. If its read is dropped halfway, the next one queues behind the rest.
pub(crate) struct Reader<'a> {
    connection: Option<SqliteConnection>,
    idle: &'a Idle,
}

impl Readers {
    pub(crate) fn new(condition: Arc<Condition>, options: SqliteConnectOptions) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get).clamp(2, 8);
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
    pub(crate) async fn run<'a, T, Read: Future<Output = sqlx::Result<T>>>(
        &'a self,
        read: impl FnOnce(Reader<'a>) -> Read,
    ) -> Result<T, StoreError> {
        let turn = tokio::time::timeout(PATIENCE, self.turns.acquire()).await;
        let _turn = turn.map_err(|_| StoreError::Busy)?.map_err(|_| StoreError::Closed)?;
        let attempt = async { read(self.lend().await?).await };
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
            let _ = connection.close().await;
        }
    }

    async fn lend(&self) -> sqlx::Result<Reader<'_>> {
        let warmest = self.idle.lock().pop();
        let connection = match warmest {
            Some((connection, _)) => connection,
            None => self.options.connect().await?,
        };
        Ok(Reader { connection: Some(connection), idle: &self.idle })
    }
}

async fn close_unused(idle: Weak<Idle>) {
    loop {
        tokio::time::sleep(IDLE).await;
        let Some(idle) = idle.upgrade() else { return };
        idle.lock().retain(|(_, used)| used.elapsed() < IDLE);
    }
}

impl Deref for Reader<'_> {
    type Target = SqliteConnection;

    fn deref(&self) -> &SqliteConnection {
        self.connection.as_ref().expect("it is there until the drop")
    }
}

impl DerefMut for Reader<'_> {
    fn deref_mut(&mut self) -> &mut SqliteConnection {
        self.connection.as_mut().expect("it is there until the drop")
    }
}

impl Drop for Reader<'_> {
    fn drop(&mut self) {
        self.idle.lock().extend(self.connection.take().map(|used| (used, Instant::now())));
    }
}
