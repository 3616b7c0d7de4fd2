//! What stands between a relay and `ok`.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fmt::Display;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::Backoff;

const RESTART: Backoff =
    Backoff { first: Duration::from_millis(500), longest: Duration::from_mins(1) };
/// A task that was restarted counts as failed until it has run for this long.
const PROBATION: Duration = Duration::from_mins(10);

/// Why a relay is `degraded`, for programs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// New records and vault entries are refused for lack of room.
    DiskFull,
    /// The records' database takes no writes.
    StoreFailing,
    /// The vault's database takes no writes.
    VaultFailing,
    /// The background check has found damage in a database.
    Damaged,
    /// The bytes of an erased record are still in a file.
    ErasurePending,
    /// Retention, or the purging of the vault, stopped short.
    SweepFailed,
    /// Flags do not yet follow the policy or the clock.
    ReviewFailed,
    /// The settings in force are not those in the files.
    ReloadFailed,
    /// A background task ended, and was started again.
    TaskFailed,
    /// Scoped claims wait for newer revocations.
    ClaimsWaiting,
    /// Records wait for the operator's retry.
    PublicationsBlocked,
    /// Records were refused for good.
    PublicationsRefused,
    /// Records have been pending for long.
    PublicationsOverdue,
    /// The homeserver or the upstream does not answer, or refuses the relay.
    TransportUnreachable,
    /// A peer does not answer, refuses the relay, or is not the relay that it should be.
    PeerUnreachable,
    /// Records could not be moved to a peer, or from it.
    PeerDiffers,
    /// The channel to the Node's daemon is not attached.
    NodeUnreachable,
    /// Records of other relays are known to be missing, or could go missing unnoticed.
    ReplicationIncomplete,
    /// The relay holds records that no room carries, and sends them only if told to.
    RecordsMissing,
    /// A transport follows or keeps as much as it may.
    TransportAtLimit,
    /// A witness is away, or refuses to cosign.
    WitnessFailing,
    /// A witness holds a tree that a topic's log does not extend.
    WitnessConflict,
}

impl Cause {
    /// Trouble of this cause.
    pub fn because(self, message: impl Display) -> Trouble {
        Trouble { cause: self, message: message.to_string() }
    }
}

impl Display for Cause {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

/// Something that needs the operator.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trouble {
    /// For programs.
    pub cause: Cause,
    /// For people: a sentence. Only callers with a token see it.
    pub message: String,
}

/// The trouble that tasks have reported, and have not taken back.
#[derive(Debug, Default)]
pub struct Health(Mutex<BTreeMap<(Cause, &'static str), String>>);

impl Health {
    /// Notes how `work` last went. A failure is logged when it is news.
    pub fn report<T>(&self, cause: Cause, work: &'static str, result: &Result<T, impl Display>) {
        let Err(error) = result else {
            self.0.lock().remove(&(cause, work));
            return;
        };
        let message = format!("{work} failed: {error:#}.");
        if self.0.lock().insert((cause, work), message.clone()).as_ref() != Some(&message) {
            tracing::error!(%cause, detail = message, "the relay is degraded");
        }
    }

    /// Keeps a task running that is meant never to end. Dropping the future stops it.
    pub async fn supervise<Task: Future>(
        &self,
        work: &'static str,
        mut start: impl FnMut() -> Task,
    ) -> Infallible {
        let mut failures = 0_u32;
        loop {
            let mut task = Box::pin(AssertUnwindSafe(start()).catch_unwind());
            let ended = if let Ok(ended) = tokio::time::timeout(PROBATION, &mut task).await {
                ended
            } else {
                self.report(Cause::TaskFailed, work, &Ok::<_, Infallible>(()));
                failures = 0;
                (&mut task).await
            };
            let how = if ended.is_err() { "it panicked" } else { "it ended" };
            drop((ended, task));
            let error = format!("{how} and was started again; the log has the cause");
            self.report(Cause::TaskFailed, work, &Err::<(), _>(error));
            tokio::time::sleep(RESTART.delay(failures)).await;
            failures = failures.saturating_add(1);
        }
    }

    /// All of it.
    pub fn troubles(&self) -> Vec<Trouble> {
        self.0.lock().iter().map(|((cause, _), message)| cause.because(message)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_task_that_dies_is_reported_until_its_successor_has_proved_itself() {
        let (health, starts) = (Health::default(), Mutex::new(0));
        let task = || async {
            *starts.lock() += 1;
            let attempt = *starts.lock();
            assert!(attempt > 1, "the first attempt panics");
            if attempt > 2 {
                std::future::pending::<()>().await;
            }
        };
        let watching = async {
            tokio::time::sleep(Duration::from_mins(1)).await;
            let during = health.troubles();
            tokio::time::sleep(PROBATION).await;
            (during, health.troubles())
        };
        let (during, after) = tokio::select! {
            never = health.supervise("Copying", task) => match never {},
            seen = watching => seen,
        };
        assert_eq!(during.iter().map(|one| one.cause).collect::<Vec<_>>(), [Cause::TaskFailed]);
        assert!(during[0].message.starts_with("Copying failed: it ended"));
        assert_eq!((after, *starts.lock()), (Vec::new(), 3));
    }
}
