//! The one thread that writes to a database.

use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use agora_core::ports::StoreError;
use agora_core::{Cause, Trouble};
use sqlx::{Connection, Executor, SqliteConnection};
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{mpsc, oneshot};

use crate::condition::Condition;
use crate::database::{beside, file_size};
use crate::error::{failure, is_io_error};
use crate::reserve::Reserve;
use crate::script::Script;

/// Calls that may wait for the writer.
const QUEUE: usize = 1024;
/// SQLite restarts its log only at a moment without readers, and a busy relay may have none.
const OVERGROWN_LOG_BYTES: u64 = 48 << 20;
const LONG_LOG_BYTES: u64 = 4 << 20;
const LULL: Duration = Duration::from_millis(500);
/// A backup holds its snapshot for long. Waiting for it at every commit would stall ingest.
const TRUNCATION_PAUSE: Duration = Duration::from_secs(5);

type Task<S> =
    Box<dyn for<'a> FnOnce(&'a mut Session<S>) -> Pin<Box<dyn Future<Output = ()> + 'a>> + Send>;

/// The way to the writing thread, which keeps an `S` between its jobs.
pub(crate) struct Writer<S> {
    /// `None` closes the file.
    jobs: mpsc::Sender<Option<Task<S>>>,
    pub(crate) condition: Arc<Condition>,
    path: PathBuf,
}

/// A place in the writer's queue.
pub(crate) struct Ticket<'a, S>(mpsc::Permit<'a, Option<Task<S>>>);

impl<S: Send + 'static> Writer<S> {
    pub(crate) fn start(
        db: SqliteConnection,
        path: &Path,
        reserve: Arc<Reserve>,
        state: S,
    ) -> Self {
        let (jobs, queue) = mpsc::channel(QUEUE);
        let condition = Arc::<Condition>::default();
        let (log, now) = (beside(path, "-wal"), Instant::now());
        let session = Session {
            db,
            state,
            condition: condition.clone(),
            reserve,
            log,
            last_commit: now,
            next_truncation: now,
        };
        // As a task it would wait behind every ready request, at each statement of a transaction.
        let runtime = tokio::runtime::Handle::current();
        std::thread::spawn(move || runtime.block_on(session.serve(queue)));
        Self { jobs, condition, path: path.to_owned() }
    }

    /// Runs `work`, waiting for room in the queue.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl AsyncFnOnce(&mut Session<S>) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let ticket = Ticket(self.jobs.reserve().await.map_err(|_| StoreError::Closed)?);
        let (reply, answer) = oneshot::channel();
        ticket.spend(async move |session| drop(reply.send(work(session).await)));
        answer.await.unwrap_or(Err(StoreError::Closed))
    }

    /// Refuses at once if the queue is full.
    pub(crate) fn ticket(&self) -> Result<Ticket<'_, S>, StoreError> {
        self.jobs.try_reserve().map(Ticket).map_err(|error| match error {
            TrySendError::Full(()) => StoreError::Busy,
            TrySendError::Closed(()) => StoreError::Closed,
        })
    }

    /// Why writes fail, if they do for another cause than a full disk.
    pub(crate) fn trouble(&self, cause: Cause) -> Option<Trouble> {
        let has_ended = self.jobs.is_closed().then(|| "its writer has ended; restart".to_owned());
        let fault = self.condition.fault().or(has_ended)?;
        Some(cause.because(format!("Writes to {} are failing: {fault}.", self.path.display())))
    }

    /// Finishes what is queued, and closes the file.
    pub(crate) async fn close(&self) {
        let _ = self.jobs.send(None).await;
        self.ended().await;
    }

    pub(crate) async fn ended(&self) {
        self.jobs.closed().await;
    }
}

impl<S> Ticket<'_, S> {
    pub(crate) fn spend(self, work: impl AsyncFnOnce(&mut Session<S>) + Send + 'static) {
        self.0.send(Some(Box::new(|session| Box::pin(async move { work(session).await }))));
    }
}

/// The write connection. What it reads stays true without a transaction, since no other writes.
pub(crate) struct Session<S> {
    db: SqliteConnection,
    pub(crate) state: S,
    condition: Arc<Condition>,
    reserve: Arc<Reserve>,
    log: PathBuf,
    last_commit: Instant,
    next_truncation: Instant,
}

impl<S> Session<S> {
    /// To be asked before anything new is stored.
    pub(crate) fn check_room(&self) -> Result<(), StoreError> {
        if self.reserve.has_room() { Ok(()) } else { Err(StoreError::Full) }
    }

    /// Runs `work` outside a transaction, and draws the consequences if it fails.
    pub(crate) async fn attempt<T>(
        &mut self,
        work: impl AsyncFnOnce(&mut SqliteConnection) -> sqlx::Result<T>,
    ) -> Result<T, StoreError> {
        self.condition.check_running()?;
        let error = match work(&mut self.db).await {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        // After some errors SQLite has rolled back already, and then this one fails.
        let _ = self.db.execute("ROLLBACK").await;
        let (is_io_error, error) = (is_io_error(&error), failure(error));
        match error {
            StoreError::Full => self.reserve.give_up(),
            StoreError::Failed(_) | StoreError::Busy if !is_io_error => {
                self.condition.note_failure(&error);
            }
            _ => self.condition.halt(&error),
        }
        Err(error)
    }

    /// Runs `work` in a transaction.
    pub(crate) async fn transact<T>(
        &mut self,
        work: impl AsyncFnOnce(&mut SqliteConnection) -> sqlx::Result<T>,
    ) -> Result<T, StoreError> {
        let transaction = async |db: &mut SqliteConnection| {
            db.execute("BEGIN IMMEDIATE").await?;
            let value = work(db).await?;
            db.execute("COMMIT").await.map(|_| value)
        };
        let value = self.attempt(transaction).await?;
        self.after_commit().await;
        Ok(value)
    }

    /// As [`Session::transact`], for work that must succeed on a full disk. If it is the first to
    /// find the disk full, it runs again in the room of the reserve.
    pub(crate) async fn insist<T>(
        &mut self,
        work: impl AsyncFn(&mut SqliteConnection) -> sqlx::Result<T>,
    ) -> Result<T, StoreError> {
        match self.transact(&work).await {
            Err(StoreError::Full) => self.transact(&work).await,
            other => other,
        }
    }

    /// As [`Session::transact`], in a single call.
    pub(crate) async fn commit(&mut self, script: Script) -> Result<(), StoreError> {
        self.attempt(async |db| script.between("BEGIN IMMEDIATE", "COMMIT").run(db).await).await?;
        self.after_commit().await;
        Ok(())
    }

    /// Moves the whole log into the database and empties it. False if a reader is in the way, or
    /// was a moment ago.
    pub(crate) async fn truncate_log(&mut self) -> Result<bool, StoreError> {
        if Instant::now() < self.next_truncation {
            return Ok(false);
        }
        let checkpoint = sqlx::query_scalar::<_, bool>("PRAGMA wal_checkpoint(TRUNCATE)");
        let blocked = self.attempt(async |db| checkpoint.fetch_all(db).await).await;
        let is_done = blocked.as_ref().is_ok_and(|blocked| *blocked == [false]);
        if !is_done {
            self.next_truncation = Instant::now() + TRUNCATION_PAUSE;
        }
        blocked.map(|_| is_done)
    }

    /// Readers search the whole log for each page, so a long one is emptied in a lull.
    pub(crate) async fn shorten_log(&mut self) {
        if self.last_commit.elapsed() > LULL && file_size(&self.log) > LONG_LOG_BYTES {
            let _ = self.truncate_log().await;
        }
    }

    /// Gives some free pages back to the disk. True if there are more.
    pub(crate) async fn shrink(&mut self) -> Result<bool, StoreError> {
        const AT_ONCE: u32 = 1024;
        let count = sqlx::query_scalar("PRAGMA freelist_count");
        let free: u32 = self.attempt(async |db| count.fetch_one(db).await).await?;
        if free > 0 {
            self.insist(async |db| db.execute("PRAGMA incremental_vacuum(1024)").await).await?;
        }
        // The file gets shorter only at a checkpoint.
        if (1..=AT_ONCE).contains(&free) {
            self.truncate_log().await?;
        }
        Ok(free > AT_ONCE)
    }

    async fn after_commit(&mut self) {
        self.condition.note_success();
        self.last_commit = Instant::now();
        if file_size(&self.log) > OVERGROWN_LOG_BYTES {
            let _ = self.truncate_log().await;
        }
    }

    async fn serve(mut self, mut queue: mpsc::Receiver<Option<Task<S>>>) {
        while let Some(Some(task)) = queue.recv().await {
            task(&mut self).await;
        }
        // Closing does so too, but not while an interrupted reader has yet to close.
        let _ = self.truncate_log().await;
        if let Err(error) = self.db.close().await {
            tracing::warn!(%error, "the database did not close cleanly");
        }
    }
}
