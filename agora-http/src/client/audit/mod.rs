//! Checking that a relay shows all that it has logged, and has logged one history.

mod matching;
mod records;
mod report;
mod tree;

use agora_core::tlog::{Checkpoint, LogSummary, NoteKey, Origin, Unproven, WIDTH};
use agora_core::{PublicKey, Query, RecordId, Scope, Topic};

use self::records::Comparison;
pub use self::report::{AuditReport, Audited, EntryCounts, Verdict};
use self::tree::Tree;
use super::{Client, ClientError, garbled};

const ATTEMPTS: usize = 3;

/// What to audit, and against what.
#[derive(Debug, Clone, Copy)]
pub struct Audit<'a> {
    /// The topic.
    pub topic: &'a Topic,
    /// The key that must have signed its log and its pages.
    pub relay_key: PublicKey,
    /// What the last audit that was `ok` left.
    pub last: Option<&'a Audited>,
    /// Those who must have cosigned.
    pub witnesses: &'a [NoteKey],
    /// Look only at the entries since `last`.
    pub only_new: bool,
    /// If the log cannot be tied to `last`, go on from what is there.
    pub accept_reset: bool,
}

/// Why an audit has no verdict.
#[derive(Debug, thiserror::Error)]
pub enum AuditError {
    /// A request failed.
    #[error(transparent)]
    Client(#[from] ClientError),
    /// Each attempt met another log than it began with.
    #[error("the log was pruned or replaced during each of {ATTEMPTS} attempts, or lacks tiles")]
    Unsteady,
    /// It would take too much memory.
    #[error("the pages and the log differ in over a million records")]
    TooDifferent,
}

/// Why an attempt ends early.
enum Stop {
    Untrusted(String),
    Reset(&'static str),
    /// With the signed checkpoints that show it.
    Forked(String, Vec<Checkpoint>),
    Failed(AuditError),
}

impl From<ClientError> for Stop {
    fn from(error: ClientError) -> Self {
        match error {
            ClientError::Unverified(refusal) => Self::Untrusted(refusal.message().to_owned()),
            other => Self::Failed(other.into()),
        }
    }
}

impl From<Unproven> for Stop {
    fn from(error: Unproven) -> Self {
        Self::Untrusted(error.to_string())
    }
}

impl Client {
    /// Audits one topic. `progress` is told how many entries are done, and of how many.
    pub async fn audit(
        &self,
        audit: Audit<'_>,
        progress: &(dyn Fn(u64, u64) + Sync),
    ) -> Result<AuditReport, AuditError> {
        let client = &self.clone().with_relay_key(audit.relay_key);
        let mut accused = Vec::new();
        for _ in 0..ATTEMPTS {
            let mut attempt =
                Attempt { client, audit, progress, report: AuditReport::new(audit.topic) };
            let (ended, mut report) = (attempt.run(&mut accused).await, attempt.report);
            match ended {
                Ok(()) => {}
                Err(Stop::Untrusted(why)) => report.find(Verdict::Untrusted, why),
                Err(Stop::Reset(why)) => report.find(Verdict::Reset, why),
                Err(Stop::Forked(why, evidence)) => {
                    report.evidence = evidence;
                    report.find(Verdict::Forked, why);
                }
                Err(Stop::Failed(AuditError::Unsteady)) => continue,
                Err(Stop::Failed(error)) => return Err(error),
            }
            return Ok(report);
        }
        Err(AuditError::Unsteady)
    }
}

struct Attempt<'a> {
    client: &'a Client,
    audit: Audit<'a>,
    progress: &'a (dyn Fn(u64, u64) + Sync),
    report: AuditReport,
}

/// A log whose checkpoint the relay has signed.
struct Log {
    origin: Origin,
    told: LogSummary,
}

impl Log {
    fn size(&self) -> u64 {
        self.told.checkpoint.head().size
    }

    /// What only pruning, or the end of the log, changes.
    fn front(&self) -> (Origin, u64) {
        (self.origin, self.told.first_index)
    }
}

impl<'a> Attempt<'a> {
    /// `accused` are records that the attempt before found fault with.
    async fn run(&mut self, accused: &mut Vec<RecordId>) -> Result<(), Stop> {
        let Audit { topic, only_new, .. } = self.audit;
        let query = Query { limit: Query::MAX_LIMIT, ..Query::new(Scope::Topic(topic.clone())) };
        // Before the checkpoint, so that every later entry's record is past this cursor.
        let cursor = self
            .client
            .raw_page(&Query { back: Some(0), ..query.clone() })
            .await?
            .rest
            .resume_cursor;
        let log = self.read_log().await?;
        self.report.size = log.as_ref().map_or(0, Log::size);
        self.report.pruned = log.as_ref().map_or(0, |log| log.told.first_index);
        // A witness withholds its cosignature from a fork, whose evidence is still to be found.
        let witnessed = match self.witnessed(log.as_ref()) {
            Err(Stop::Untrusted(why)) => {
                self.report.find(Verdict::Untrusted, why);
                None
            }
            other => other?,
        };
        let last = self.tied_to(log.as_ref())?;

        let mut comparison = Comparison::new(self.client, topic, query, self.progress);
        if let Some(log) = &log {
            let earlier = last.map(|last| &last.checkpoint).into_iter().chain(witnessed);
            let mut tree = Tree::open(self.client, log, &earlier.collect::<Vec<_>>()).await?;
            self.report.cosigned = witnessed.map(|witnessed| witnessed.head().size);
            self.report.extends = last.map(|last| last.checkpoint.head().size);
            let since = last.filter(|_| only_new);
            comparison.run(Some(&mut tree), since).await?;
        } else {
            comparison.run(None, None).await?;
        }

        let mut has_moved = false;
        if !comparison.matching.is_clean() {
            let now = self.read_log().await?;
            has_moved = now.as_ref().map(Log::front) != log.as_ref().map(Log::front);
            if let Some((then, now)) =
                log.as_ref().zip(now).filter(|(then, now)| then.origin == now.origin)
            {
                let mut tree = Tree::open(self.client, &now, &[&then.told.checkpoint]).await?;
                comparison.find_strays(&mut tree).await?;
            }
        }
        let faults = comparison.matching.finish();
        let named: Vec<_> = faults.named.iter().map(|(id, _)| *id).collect();
        // Pruning takes entries and tombstones from under an audit, but not the same ones twice.
        if has_moved && !named.is_empty() && !named.iter().any(|id| accused.contains(id)) {
            *accused = named;
            return Err(Stop::Failed(AuditError::Unsteady));
        }
        self.report.counts = faults.counts;
        for (id, fault) in faults.named {
            self.report.find(Verdict::Incomplete, format_args!("{id} {fault}"));
        }
        if named.is_empty() {
            self.report.audited =
                log.map(|log| Audited { checkpoint: log.told.checkpoint, cursor });
        }
        Ok(())
    }

    async fn read_log(&self) -> Result<Option<Log>, Stop> {
        let Some(told) = self.client.log(self.audit.topic).await? else { return Ok(None) };
        let origin = told.checkpoint.verify(Some(self.audit.topic), self.audit.relay_key)?;
        if !told.first_index.is_multiple_of(WIDTH) || told.first_index > told.checkpoint.head().size
        {
            return Err(garbled("first_index is not where one of the log's tiles begins").into());
        }
        Ok(Some(Log { origin, told }))
    }

    /// The checkpoint that the witnesses have cosigned, if any were named.
    fn witnessed<'log>(&self, log: Option<&'log Log>) -> Result<Option<&'log Checkpoint>, Stop> {
        let Audit { topic, relay_key, witnesses, last, accept_reset, .. } = self.audit;
        let lets_log_go = log.is_none() && last.is_some() && accept_reset;
        if witnesses.is_empty() || lets_log_go {
            return Ok(None);
        }
        let none = || Stop::Untrusted("no witness has cosigned what is left of this log".into());
        let (log, witnessed) =
            log.and_then(|log| Some((log, log.told.witnessed.as_ref()?))).ok_or_else(none)?;
        witnessed.verify_witnesses(witnesses)?;
        let is_of_this_log = witnessed.verify(Some(topic), relay_key)? == log.origin;
        if is_of_this_log && witnessed.head().size >= log.told.first_index {
            Ok(Some(witnessed))
        } else {
            Err(none())
        }
    }

    /// The last audit, if its checkpoint is one that `log` must extend.
    fn tied_to(&self, log: Option<&Log>) -> Result<Option<&'a Audited>, Stop> {
        let Some(last) = self.audit.last else { return Ok(None) };
        let why = match log {
            None => "the relay has no log, where it had one",
            Some(log) if last.checkpoint.origin() != log.origin.to_string() => {
                "the relay has begun a new log"
            }
            Some(log) if last.checkpoint.head().size < log.told.first_index => {
                "the log was pruned past the last checkpoint"
            }
            Some(_) => return Ok(Some(last)),
        };
        if self.audit.accept_reset { Ok(None) } else { Err(Stop::Reset(why)) }
    }
}
