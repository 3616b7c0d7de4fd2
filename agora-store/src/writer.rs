//! The one thread that writes.

use std::collections::HashMap;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use agora_core::ports::{Commit, CommitListener, Position, StoreError};
use agora_core::{Admitted, Outcome, Topic};
use parking_lot::Mutex;
use sqlx::{Connection, Executor, SqliteConnection};
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{mpsc, oneshot};

use crate::append::append;
use crate::database::file_size;
use crate::error::{failure, outcome_is_unknown};

/// Calls that may wait for the writer.
const QUEUE: usize = 1024;
/// A group takes no further call once it has this many records, or bytes.
const GROUP_RECORDS: usize = 1024;
const GROUP_BYTES: usize = 4 << 20;
/// SQLite restarts its log only at a moment without readers, and a busy relay may have none.
const OVERGROWN_LOG_BYTES: u64 = 32 << 20;
/// A backup holds its snapshot for long. Waiting for it at every commit would stall ingest.
const TRUNCATION_PAUSE: Duration = Duration::from_secs(5);
const HALTED: &str = "nothing more is written until the relay is restarted";

/// What a job does with the [`Session`].
pub(crate) type Work<'a, T> = Pin<Box<dyn Future<Output = sqlx::Result<T>> + Send + 'a>>;
type Reply<T> = oneshot::Sender<Result<T, StoreError>>;
type Task = Box<
    dyn for<'a> FnOnce(&'a mut Session) -> Pin<Box<dyn Future<Output = ()> + Send + 'a>> + Send,
>;

enum Job {
    /// Shares a transaction with its neighbours in the queue.
    Append(Vec<Admitted>, Reply<Vec<Outcome>>),
    Alone(Task),
    Close,
}

/// What the writer tells everyone else.
#[derive(Default)]
pub(crate) struct Published {
    pub(crate) head: AtomicU64,
    pub(crate) listener: OnceLock<CommitListener>,
    /// Why the last write failed, until one succeeds.
    last_failure: Mutex<Option<String>>,
    halted: OnceLock<StoreError>,
}

impl Published {
    /// Why writes fail, if they do.
    pub(crate) fn fault(&self) -> Option<String> {
        match self.halted.get() {
            Some(error) => Some(format!("{error}; {HALTED}")),
            None => self.last_failure.lock().clone(),
        }
    }

    pub(crate) fn halt(&self, error: &StoreError) {
        if self.halted.set(error.clone()).is_ok() {
            tracing::error!(%error, "{HALTED}");
        }
    }
}

/// The way to the writing thread.
pub(crate) struct Writer {
    jobs: mpsc::Sender<Job>,
    pub(crate) published: Arc<Published>,
}

impl Writer {
    pub(crate) fn start(connection: SqliteConnection, log: PathBuf, head: Position) -> Self {
        let (jobs, queue) = mpsc::channel(QUEUE);
        let published = Arc::new(Published { head: head.into(), ..Published::default() });
        let session = Session {
            connection,
            topic_ids: HashMap::new(),
            commit: Commit::default(),
            in_transaction: false,
            last_position: head,
            published: published.clone(),
            log,
            next_truncation: Instant::now(),
        };
        // As a task it would wait behind every ready request, at each statement of a transaction.
        let runtime = tokio::runtime::Handle::current();
        std::thread::spawn(move || runtime.block_on(session.serve(queue)));
        Self { jobs, published }
    }

    /// Stores `records` in the next group. Refuses at once if the queue is full.
    pub(crate) async fn append(&self, records: Vec<Admitted>) -> Result<Vec<Outcome>, StoreError> {
        let (reply, answer) = oneshot::channel();
        self.jobs.try_send(Job::Append(records, reply)).map_err(|error| match error {
            TrySendError::Full(_) => StoreError::Busy,
            TrySendError::Closed(_) => StoreError::Closed,
        })?;
        answer.await.unwrap_or(Err(StoreError::Closed))
    }

    /// Runs `work` in a transaction of its own, waiting for room in the queue.
    pub(crate) async fn transact<T: Send + 'static>(
        &self,
        work: impl for<'a> FnOnce(&'a mut Session) -> Work<'a, T> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.run(|session| {
            Box::pin(async {
                let written = session.write(|session| {
                    Box::pin(async {
                        session.begin().await?;
                        work(session).await
                    })
                });
                Ok(written.await)
            })
        })
        .await?
    }

    /// Runs `work` between transactions.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl for<'a> FnOnce(&'a mut Session) -> Work<'a, T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let (reply, answer) = oneshot::channel();
        let task: Task = Box::new(|session| {
            Box::pin(async move {
                let _ = reply.send(work(session).await.map_err(failure));
            })
        });
        self.jobs.send(Job::Alone(task)).await.map_err(|_| StoreError::Closed)?;
        answer.await.unwrap_or(Err(StoreError::Closed))
    }

    /// Finishes what is queued, and closes the file.
    pub(crate) async fn close(&self) {
        let _ = self.jobs.send(Job::Close).await;
        self.jobs.closed().await;
    }
}

/// The write connection, and what its thread remembers.
pub(crate) struct Session {
    pub(crate) connection: SqliteConnection,
    pub(crate) topic_ids: HashMap<Topic, i64>,
    /// What the open transaction has added.
    pub(crate) commit: Commit,
    in_transaction: bool,
    last_position: Position,
    published: Arc<Published>,
    log: PathBuf,
    next_truncation: Instant,
}

impl Session {
    /// A new position in `topic`. One whose transaction fails is skipped, not given out again.
    pub(crate) fn next_position(&mut self, topic: &Topic) -> Position {
        self.commit.topics.push(topic.clone());
        self.last_position += 1;
        self.last_position
    }

    /// Opens a transaction, unless one is open.
    pub(crate) async fn begin(&mut self) -> sqlx::Result<()> {
        if !std::mem::replace(&mut self.in_transaction, true) {
            sqlx::query("BEGIN IMMEDIATE").execute(&mut self.connection).await?;
        }
        Ok(())
    }

    /// Moves the whole log into the database and empties it. False if a reader was in the way.
    pub(crate) async fn truncate_log(&mut self) -> sqlx::Result<bool> {
        let blocked: bool = sqlx::query_scalar("PRAGMA wal_checkpoint(TRUNCATE)")
            .fetch_one(&mut self.connection)
            .await?;
        Ok(!blocked)
    }

    async fn serve(mut self, mut queue: mpsc::Receiver<Job>) {
        let mut next = queue.recv().await;
        loop {
            let interrupting = match next {
                Some(Job::Append(records, reply)) => {
                    self.append_group(records, reply, &mut queue).await
                }
                Some(Job::Alone(task)) => {
                    task(&mut self).await;
                    None
                }
                Some(Job::Close) | None => break,
            };
            self.restrain_log().await;
            next = match interrupting {
                None => queue.recv().await,
                job => job,
            };
        }
        if let Err(error) = self.connection.close().await {
            tracing::warn!(%error, "the database did not close cleanly");
        }
    }

    /// Commits whatever is waiting, with no timer. Returns the job that ended the group, if any.
    async fn append_group(
        &mut self,
        mut records: Vec<Admitted>,
        reply: Reply<Vec<Outcome>>,
        queue: &mut mpsc::Receiver<Job>,
    ) -> Option<Job> {
        let weigh = |records: &[Admitted]| records.iter().map(|one| one.body.len()).sum::<usize>();
        let (mut bytes, mut callers) = (weigh(&records), vec![(records.len(), reply)]);
        let mut interrupting = None;
        while interrupting.is_none() && records.len() < GROUP_RECORDS && bytes < GROUP_BYTES {
            match queue.try_recv() {
                Ok(Job::Append(more, reply)) => {
                    bytes += weigh(&more);
                    callers.push((more.len(), reply));
                    records.extend(more);
                }
                Ok(other) => interrupting = Some(other),
                Err(_) => break,
            }
        }
        let result =
            self.write(|session| Box::pin(async move { append(session, &records).await })).await;
        let mut outcomes = result.map(Vec::into_iter);
        for (count, reply) in callers {
            let own = outcomes.as_mut().map(|all| all.take(count).collect());
            let _ = reply.send(own.map_err(|error| error.clone()));
        }
        interrupting
    }

    /// Runs `work`, commits the transaction if it began one, and tells what was added.
    async fn write<T>(
        &mut self,
        work: impl for<'a> FnOnce(&'a mut Session) -> Work<'a, T>,
    ) -> Result<T, StoreError> {
        if let Some(error) = self.published.halted.get() {
            return Err(error.clone());
        }
        let attempt = async {
            let value = work(self).await?;
            if std::mem::take(&mut self.in_transaction) {
                sqlx::query("COMMIT").execute(&mut self.connection).await?;
            }
            Ok(value)
        };
        match attempt.await {
            Ok(value) => {
                self.publish();
                Ok(value)
            }
            Err(error) => Err(self.recover(error).await),
        }
    }

    /// The head moves first, so that whoever is woken or answered finds the records below it.
    fn publish(&mut self) {
        let mut commit = std::mem::take(&mut self.commit);
        if commit.topics.is_empty() {
            return;
        }
        self.published.head.store(self.last_position, Ordering::Release);
        if self.published.last_failure.lock().take().is_some() {
            tracing::info!("the store takes writes again");
        }
        for topics in [&mut commit.topics, &mut commit.queued] {
            topics.sort_unstable();
            topics.dedup();
        }
        if let Some(listener) = self.published.listener.get() {
            listener(&commit);
        }
    }

    async fn recover(&mut self, error: sqlx::Error) -> StoreError {
        // After some errors SQLite has rolled back already, and then this one fails.
        let _ = self.connection.execute("ROLLBACK").await;
        self.in_transaction = false;
        self.topic_ids.clear();
        self.commit = Commit::default();
        let unknown = outcome_is_unknown(&error);
        let error = failure(error);
        let fault = error.to_string();
        if unknown || matches!(error, StoreError::Corrupt(_)) {
            self.published.halt(&error);
        } else if self.published.last_failure.lock().replace(fault.clone()).as_ref() != Some(&fault)
        {
            tracing::error!(fault, "a write failed");
        }
        error
    }

    async fn restrain_log(&mut self) {
        if self.published.halted.get().is_none()
            && Instant::now() >= self.next_truncation
            && file_size(&self.log) > OVERGROWN_LOG_BYTES
            && !self.truncate_log().await.unwrap_or(false)
        {
            self.next_truncation = Instant::now() + TRUNCATION_PAUSE;
        }
    }
}
