//! How one witness stands, and when to ask it. It does no I/O.
//!
//! Logs that grow are sent at once. Whatever a witness has missed, also before the start, is found
//! by a *walk* through all logs, so nothing need be queued for it. The first walk also sends those
//! that it has cosigned, since the store may have been rolled back to that cosignature.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use tokio::time::Instant;

use crate::ports::Witness;
use crate::tlog::NoteKey;
use crate::{Backoff, Cause, Topic, Trouble};

const RETRY: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(30) };
/// A witness may restart without the operator's being called.
const GRACE: Duration = Duration::from_mins(1);
/// Further ones take their places as these are mended.
const MAX_CONFLICTS: usize = 100;

/// How a witness stands, for the status.
#[derive(Debug, Clone, Serialize)]
pub struct WitnessStatus {
    /// Where it is.
    pub url: String,
    /// Its key.
    pub vkey: NoteKey,
    /// In a word.
    pub state: WitnessState,
    /// How many it has given since the start.
    pub cosignatures: u64,
    /// When it gave the last.
    pub cosigned_at: Option<Timestamp>,
    /// Why it has not cosigned everything.
    pub error: Option<String>,
    /// Topics whose logs it cannot cosign until they are reset.
    pub conflicts: Vec<Topic>,
}

/// How a witness stands, in a word.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum WitnessState {
    /// It has cosigned all that it was asked to.
    InStep,
    /// The relay is looking for logs that it has missed.
    CatchingUp,
    /// It is away, or refuses.
    Failing,
    /// It holds a tree that a log does not extend.
    Conflict,
}

/// What came of asking a witness about one log.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Failure {
    /// No retry mends it. The words say what the witness holds.
    Conflict(&'static str),
    /// It concerns this log.
    Refused(String),
    /// It concerns every log.
    Away(String),
}

#[derive(Debug)]
pub(super) struct Standing {
    walk: Option<Walk>,
    /// The logs from the first that it has not cosigned since the start.
    unsent: Option<Walk>,
    /// Whether it has missed a log since the last walk began.
    has_missed: bool,
    is_away: bool,
    failures: u32,
    retry_at: Instant,
    error: Option<(Instant, String)>,
    conflicts: BTreeMap<Topic, &'static str>,
    cosignatures: u64,
    cosigned_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Walk {
    pub(super) after: Option<Topic>,
}

impl Standing {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            walk: None,
            unsent: Some(Walk::default()),
            has_missed: true,
            is_away: false,
            failures: 0,
            retry_at: now,
            error: None,
            conflicts: BTreeMap::new(),
            cosignatures: 0,
            cosigned_at: None,
        }
    }

    pub(super) fn is_resting(&self, now: Instant) -> bool {
        self.is_away && now < self.retry_at
    }

    /// Whether a stored cosignature on the log of `topic` may be older than what the witness holds.
    pub(super) fn doubts(&self, topic: &Topic) -> bool {
        self.unsent.as_ref().is_some_and(|unsent| unsent.after.as_ref() < Some(topic))
    }

    /// Where its walk goes on, if one is due.
    pub(super) fn poll_walk(&mut self, now: Instant) -> Option<Walk> {
        if self.walk.is_none() && self.has_missed && now >= self.retry_at {
            (self.walk, self.has_missed) = (Some(Walk::default()), false);
        }
        self.walk.clone().filter(|_| !self.is_resting(now))
    }

    /// The logs up to `next` have been sent, or with `None` all of them.
    pub(super) fn handle_walked(&mut self, next: Option<Walk>) {
        if next.is_none() && !self.has_missed {
            (self.failures, self.error) = (0, None);
        }
        let is_behind = |unsent: &Walk| next.as_ref().is_none_or(|next| next.after > unsent.after);
        if !self.has_missed && self.unsent.as_ref().is_some_and(is_behind) {
            self.unsent.clone_from(&next);
        }
        self.walk = next;
    }

    pub(super) fn handle_skipped(&mut self) {
        self.has_missed = true;
    }

    pub(super) fn handle_cosigned(&mut self, topic: &Topic, at: Timestamp) {
        (self.is_away, self.cosigned_at) = (false, Some(at));
        self.cosignatures += 1;
        self.forget(topic);
    }

    /// True if it is news.
    pub(super) fn handle_failure(&mut self, topic: &Topic, failure: Failure, now: Instant) -> bool {
        let was_away = std::mem::replace(&mut self.is_away, matches!(failure, Failure::Away(_)));
        self.has_missed = true;
        if now >= self.retry_at || (self.is_away && !was_away) {
            self.retry_at = now + RETRY.delay(self.failures);
            self.failures = self.failures.saturating_add(1);
        }
        match failure {
            Failure::Conflict(holds) => {
                self.conflicts.len() < MAX_CONFLICTS
                    && self.conflicts.insert(topic.clone(), holds).is_none()
            }
            Failure::Refused(error) | Failure::Away(error) => {
                let since = self.error.as_ref().map_or(now, |(since, _)| *since);
                self.error.replace((since, error)).is_none()
            }
        }
    }

    /// The log of `topic` is gone, or is no longer to be sent.
    pub(super) fn forget(&mut self, topic: &Topic) {
        self.conflicts.remove(topic);
    }

    pub(super) fn conflicts(&self) -> impl Iterator<Item = Topic> {
        self.conflicts.keys().cloned()
    }

    pub(super) fn status(&self, witness: &dyn Witness) -> WitnessStatus {
        let state = if !self.conflicts.is_empty() {
            WitnessState::Conflict
        } else if self.error.is_some() {
            WitnessState::Failing
        } else if self.has_missed || self.walk.is_some() {
            WitnessState::CatchingUp
        } else {
            WitnessState::InStep
        };
        WitnessStatus {
            url: witness.url().to_owned(),
            vkey: witness.key().clone(),
            state,
            cosignatures: self.cosignatures,
            cosigned_at: self.cosigned_at,
            error: self.error.as_ref().map(|(_, error)| error.clone()),
            conflicts: self.conflicts().collect(),
        }
    }

    pub(super) fn troubles(&self, url: &str, now: Instant) -> Vec<Trouble> {
        let conflicts = self.conflicts.iter().map(|(topic, holds)| {
            Cause::WitnessConflict.because(format!(
                "The witness {url} cannot cosign the log of {topic}: it holds {holds}. \
                 Run `agora admin reset-log` on that topic, and tell its auditors."
            ))
        });
        let failing =
            self.error.iter().filter(|(since, _)| now >= *since + GRACE).map(|(_, error)| {
                Cause::WitnessFailing
                    .because(format!("The witness {url} is not cosigning: {error}."))
            });
        conflicts.chain(failing).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn causes(standing: &Standing, now: Instant) -> Vec<Cause> {
        standing.troubles("w", now).iter().map(|trouble| trouble.cause).collect()
    }

    #[test]
    fn one_that_is_away_rests_and_is_reported_until_a_whole_walk_succeeds() {
        let (start, topic) = (Instant::now(), "a".parse().unwrap());
        let mut standing = Standing::new(start);
        assert_eq!(standing.poll_walk(start), Some(Walk::default()));
        standing.handle_failure(&topic, Failure::Away("silent".into()), start);
        standing.handle_walked(None);
        assert!(standing.is_resting(start) && standing.poll_walk(start).is_none());
        assert_eq!(causes(&standing, start), []);
        assert!(standing.doubts(&topic));

        let later = start + GRACE;
        assert_eq!(standing.poll_walk(later), Some(Walk::default()));
        standing.handle_cosigned(&topic, Timestamp::UNIX_EPOCH);
        assert_eq!(causes(&standing, later), [Cause::WitnessFailing]);
        standing.handle_walked(None);
        assert_eq!((causes(&standing, later), standing.poll_walk(later)), (vec![], None));
        assert!(!standing.doubts(&topic));
    }

    #[test]
    fn a_refusal_or_a_conflict_keeps_no_other_log_waiting() {
        let (now, topic) = (Instant::now(), "a".parse().unwrap());
        let mut standing = Standing::new(now);
        standing.poll_walk(now);
        standing.handle_failure(&topic, Failure::Refused("full".into()), now);
        standing.handle_walked(None);
        assert!(standing.doubts(&topic));
        standing.handle_failure(&topic, Failure::Conflict("a larger tree"), now);
        assert!(!standing.is_resting(now));
        assert_eq!(causes(&standing, now), [Cause::WitnessConflict]);
        standing.forget(&topic);
        assert_eq!(causes(&standing, now), []);
    }
}
