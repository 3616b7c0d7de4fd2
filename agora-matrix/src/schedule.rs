//! Runs jobs that the store says are due, a few at a time.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use agora_core::Refusal;
use agora_core::ports::{Clock, StoreError};
use jiff::Timestamp;
use tokio::sync::Notify;
use tokio::task::{JoinError, JoinSet};

/// The store is asked at least this often, so that no wake-up is essential.
const IDLE: Duration = Duration::from_secs(1);

/// The least time between two looks at the store that a wake-up prompts.
const SETTLE: Duration = Duration::from_millis(10);

/// A job, with its key and the time from which it may start.
type Upcoming<D> = (<D as Duty>::Key, Timestamp, <D as Duty>::Job);

/// One kind of recurring work.
pub(crate) trait Duty: Send + Sync + 'static {
    type Job: Send + 'static;
    /// No two jobs with the same key run at once.
    type Key: PartialEq + Send;

    /// How many jobs run at once.
    const WORKERS: usize;

    /// The `limit` jobs that are due first.
    fn upcoming(
        &self,
        limit: usize,
    ) -> impl Future<Output = Result<Vec<Upcoming<Self>>, StoreError>> + Send;

    /// Does a bounded piece of work, and leaves in the store when the next one is due.
    fn perform(&self, job: Self::Job) -> impl Future<Output = Result<(), Refusal>> + Send;
}

/// Never returns, and panics if a job does. Dropping it abandons the running jobs, as a crash would.
pub(crate) async fn run<D: Duty>(duty: D, clock: &dyn Clock, wake: &Notify) {
    let duty = Arc::new(duty);
    let mut jobs = JoinSet::new();
    let mut running = HashMap::new();
    loop {
        let mut idle = IDLE;
        if running.len() < D::WORKERS {
            // A key stays in `running` until after this read, so no job starts from a stale row.
            let upcoming = duty.upcoming(D::WORKERS).await.unwrap_or_else(|error| {
                tracing::error!(%error, "cannot read the replication schedule");
                Vec::new()
            });
            for (key, due, job) in upcoming {
                if running.len() == D::WORKERS || running.values().any(|busy| *busy == key) {
                    continue;
                }
                let wait = until(due, clock.now());
                if !wait.is_zero() {
                    idle = idle.min(wait);
                    continue;
                }
                running.insert(jobs.spawn(perform(Arc::clone(&duty), job)).id(), key);
            }
        }
        tokio::select! {
            Some(ended) = jobs.join_next_with_id() => {
                running.remove(&ended.as_ref().map_or_else(JoinError::id, |e| e.0));
                if let Err(Ok(panic)) = ended.map_err(JoinError::try_into_panic) {
                    std::panic::resume_unwind(panic);
                }
            }
            () = async { tokio::join!(wake.notified(), tokio::time::sleep(SETTLE)).0 } => {}
            () = tokio::time::sleep(idle) => {}
        }
    }
}

async fn perform<D: Duty>(duty: Arc<D>, job: D::Job) {
    if let Err(error) = duty.perform(job).await {
        tracing::error!(%error, "cannot store the progress of replication");
        tokio::time::sleep(IDLE).await;
    }
}

/// When a job may start. Unless it follows a setback, its time only gives its place in the queue,
/// and a clock that was set back must not hold it up.
pub(crate) fn due(at: Timestamp, setbacks: u32) -> Timestamp {
    if setbacks == 0 { Timestamp::MIN } else { at }
}

/// The time from `now` to `due`, or zero if that has passed.
pub(crate) fn until(due: Timestamp, now: Timestamp) -> Duration {
    due.duration_since(now).try_into().unwrap_or_default()
}
