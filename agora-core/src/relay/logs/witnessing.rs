//! Asking witnesses to cosign this relay's logs.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::{Instant, MissedTickBehavior};

use super::standing::{Failure, Standing, Walk, WitnessStatus};
use super::trees::Unavailable;
use crate::ports::{LogState, NotCosigned, StoreError, Witness};
use crate::tlog::{AddCheckpoint, Checkpoint, Epoch, consistency_path};
use crate::{Cause, Relay, Topic, Trouble};

const ROUND: Duration = Duration::from_secs(1);
/// With a round's pause, a silent witness so holds the others up for under five seconds.
const PATIENCE: Duration = Duration::from_secs(4);
const LOGS_AT_ONCE: usize = 16;
/// When more logs than this have grown, walks find the rest.
const MAX_GROWN: usize = 10_000;
const ATTEMPTS: usize = 3;

#[derive(Default)]
pub(super) struct Witnesses {
    asked: OnceLock<Vec<Asked>>,
    grown: Mutex<BTreeSet<Topic>>,
}

struct Asked {
    witness: Arc<dyn Witness>,
    standing: Mutex<Standing>,
}

impl Witnesses {
    pub(super) fn note_growth<'a>(&self, topics: impl Iterator<Item = &'a Topic>) {
        if self.all().is_empty() {
            return;
        }
        let mut grown = self.grown.lock();
        if grown.len() < MAX_GROWN {
            grown.extend(topics.cloned());
        } else {
            self.note_skipped();
        }
    }

    pub(super) fn note_reset(&self, topic: &Topic) {
        self.forget(topic);
        self.note_growth([topic].into_iter());
    }

    pub(super) fn statuses(&self) -> Vec<WitnessStatus> {
        self.all().iter().map(|one| one.standing.lock().status(&*one.witness)).collect()
    }

    pub(super) fn troubles(&self) -> Vec<Trouble> {
        let of = |one: &Asked| one.standing.lock().troubles(one.witness.url(), Instant::now());
        self.all().iter().flat_map(of).collect()
    }

    fn note_skipped(&self) {
        self.all().iter().for_each(|one| one.standing.lock().handle_skipped());
    }

    fn forget(&self, topic: &Topic) {
        self.all().iter().for_each(|one| one.standing.lock().forget(topic));
    }

    fn all(&self) -> &[Asked] {
        self.asked.get().map_or(&[], Vec::as_slice)
    }
}

impl Relay {
    /// Asks `witnesses` to cosign the log of each public topic, until the future is dropped.
    /// It is to be called once.
    pub async fn keep_witnessed(&self, witnesses: Vec<Arc<dyn Witness>>) -> Infallible {
        if witnesses.is_empty() {
            return std::future::pending().await;
        }
        let ask = |witness| Asked { witness, standing: Mutex::new(Standing::new(Instant::now())) };
        let _ = self.logs.witnesses.asked.set(witnesses.into_iter().map(ask).collect());
        let rounds = || async {
            let mut rounds = tokio::time::interval(ROUND);
            rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
            loop {
                rounds.tick().await;
                let round =
                    self.ask_round().await.inspect_err(|_| self.logs.witnesses.note_skipped());
                self.health.report(Cause::WitnessFailing, "Gathering cosignatures", &round);
            }
        };
        self.health.supervise("The task that asks witnesses", rounds).await
    }

    /// The last cosigned checkpoint, unless that was under an earlier key of this relay.
    pub(super) fn witnessed<'a>(&self, log: &'a LogState) -> Option<&'a Checkpoint> {
        log.witnessed.as_ref().filter(|last| last.origin() == self.origin_of(log).to_string())
    }

    /// The witnessed checkpoint, unless the log has grown since.
    fn present<'a>(&self, log: &'a LogState) -> Option<&'a Checkpoint> {
        self.witnessed(log).filter(|checkpoint| checkpoint.head().size == log.size)
    }

    fn is_cosigned(&self, log: &LogState, by: &Asked) -> bool {
        !by.standing.lock().doubts(&log.topic)
            && self.present(log).is_some_and(|checkpoint| checkpoint.is_signed_by(by.witness.key()))
    }

    /// The logs that have grown, and one stretch of each walk.
    async fn ask_round(&self) -> Result<(), StoreError> {
        let witnesses = &self.logs.witnesses;
        let (mut due, mut walked) = (std::mem::take(&mut *witnesses.grown.lock()), Vec::new());
        for one in witnesses.all() {
            let walk = one.standing.lock().poll_walk(Instant::now());
            let Some(Walk { after }) = walk else { continue };
            if after.is_none() {
                // Their logs may be gone.
                due.extend(one.standing.lock().conflicts());
            }
            let logs = self.store.logs(after.as_ref()).await?;
            walked.push((one, logs.last().map(|last| Walk { after: Some(last.topic.clone()) })));
            let lacking = logs.into_iter().filter(|log| !self.is_cosigned(log, one));
            due.extend(lacking.map(|log| log.topic));
        }
        for topics in Vec::from_iter(due).chunks(LOGS_AT_ONCE) {
            let mut cosigned = Vec::new();
            for gathered in join_all(topics.iter().map(|topic| self.gather(topic))).await {
                cosigned.extend(gathered.inspect_err(|_| witnesses.note_skipped()).ok().flatten());
            }
            self.store.keep_witnessed(cosigned).await?;
        }
        for (one, next) in walked {
            one.standing.lock().handle_walked(next);
        }
        Ok(())
    }

    /// The present checkpoint of `topic`, if it has gained a cosignature.
    async fn gather(&self, topic: &Topic) -> Result<Option<(Epoch, Checkpoint)>, Unavailable> {
        let witnesses = &self.logs.witnesses;
        let Some(log) = self.store.log(topic).await?.filter(|_| self.is_public(topic)) else {
            witnesses.forget(topic);
            return Ok(None);
        };
        let lacking = witnesses.all().iter().filter(|one| !self.is_cosigned(&log, one));
        let (resting, awake): (Vec<_>, Vec<_>) =
            lacking.partition(|one| one.standing.lock().is_resting(Instant::now()));
        for one in resting {
            one.standing.lock().handle_skipped();
        }
        if awake.is_empty() {
            return Ok(None);
        }
        let signed = self.checkpoint_of(&log).await?;
        let answers =
            join_all(awake.iter().map(|one| self.ask(&*one.witness, &log, &signed))).await;
        let (mut checkpoint, mut has_gained) =
            (self.present(&log).unwrap_or(&signed).clone(), false);
        for (Asked { witness, standing }, answer) in awake.into_iter().zip(answers) {
            let is_new = !checkpoint.is_signed_by(witness.key());
            let failure = match answer? {
                Ok(lines) if !is_new || checkpoint.add_cosignature(witness.key(), &lines) => {
                    standing.lock().handle_cosigned(topic, self.now());
                    has_gained |= is_new;
                    continue;
                }
                Ok(_) => Failure::Refused("its answer has no valid cosignature by its vkey".into()),
                Err(failure) => failure,
            };
            if standing.lock().handle_failure(topic, failure.clone(), Instant::now()) {
                tracing::warn!(url = witness.url(), ?topic, ?failure, "a witness did not cosign");
            }
        }
        Ok(has_gained.then_some((log.epoch, checkpoint)))
    }

    /// The outer error is the relay's own.
    async fn ask(
        &self,
        witness: &dyn Witness,
        log: &LogState,
        checkpoint: &Checkpoint,
    ) -> Result<Result<String, Failure>, Unavailable> {
        let deadline = Instant::now() + PATIENCE;
        // Only a guess. The witness says where it is, if it is elsewhere.
        let last = self.witnessed(log).map(|last| last.head().size);
        let mut old = last.filter(|size| *size >= log.first_index).unwrap_or(0);
        for _ in 0..ATTEMPTS {
            let hashes = self.nodes_of(log, &consistency_path(old, log.size)).await?;
            let request = AddCheckpoint { old, hashes, checkpoint: checkpoint.clone() };
            let answer = tokio::time::timeout_at(deadline, witness.add_checkpoint(&request)).await;
            let silent = |_| Err(NotCosigned::Away(format!("no answer came within {PATIENCE:?}")));
            return Ok(Err(match answer.unwrap_or_else(silent) {
                Ok(lines) => return Ok(Ok(lines)),
                Err(NotCosigned::Holds(size)) if size > log.size => {
                    // Anyone may bring a witness a checkpoint, also a later one than this.
                    let now = self.store.log_of_epoch(log.epoch).await?;
                    if now.is_none_or(|now| size <= now.size) {
                        return Err(Unavailable::Changed);
                    }
                    Failure::Conflict("a larger tree, so this store was rolled back")
                }
                Err(NotCosigned::Holds(size)) if (1..log.first_index).contains(&size) => {
                    Failure::Conflict("a tree that the log has been pruned past")
                }
                Err(NotCosigned::Holds(size)) if size != old => {
                    old = size;
                    continue;
                }
                Err(NotCosigned::Holds(_) | NotCosigned::Inconsistent) => {
                    Failure::Conflict("a different tree, so this store was rolled back")
                }
                Err(NotCosigned::Refused(why)) => Failure::Refused(why),
                Err(NotCosigned::Away(why)) => Failure::Away(why),
            }));
        }
        Ok(Err(Failure::Refused("it names another size each time".into())))
    }
}
