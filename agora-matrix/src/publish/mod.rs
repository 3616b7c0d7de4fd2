//! Sending what the outbox holds.
//!
//! Rooms are served in parallel and in turns, but within a room one event is sent at a time.
//! Events that are in flight together fork the room's graph, and after an outage another
//! homeserver may be told of one branch only.

mod attempts;
mod stitch;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use agora_core::ports::PublicationState::{self, Blocked, Forwarded, Pending, RejectedPermanent};
use agora_core::ports::{Lane, Outgoing, Publication, StoreError};
use agora_core::{Refusal, Topic};
use jiff::Timestamp;
use parking_lot::Mutex;
use ruma_common::{OwnedRoomId, RoomId};

use self::attempts::{Attempt, LIMIT, Stage, Verdict};
pub(crate) use self::stitch::Stitcher;
use crate::backoff::PATIENT;
use crate::carrier::{CarrierVersion, Intent};
use crate::client::Failure;
use crate::context::Context;
use crate::join::{Joiner, Unjoined};
use crate::rooms::{Interest, Reason, Room};
use crate::schedule::{Duty, due};

/// How many records a room sends before the others get their turn.
const TURN: usize = 16;

/// A worker's pause after a failure. However many rooms are failing, the homeserver sees a bounded
/// rate of requests.
const BREATH: Duration = Duration::from_millis(250);

pub(crate) struct Publisher {
    context: Arc<Context>,
    joiner: Arc<Joiner>,
    stitcher: Arc<Stitcher>,
    outage: Mutex<Outage>,
}

/// Trouble that is the same for every room: no homeserver, or a limit on the account.
#[derive(Clone, Copy, Default)]
struct Outage {
    until: Timestamp,
    rounds: u32,
}

/// `Break` ends the room's turn, and says how long the room rests.
type Flow = Result<ControlFlow<Duration>, StoreError>;

impl Publisher {
    pub(crate) fn new(joiner: Arc<Joiner>, stitcher: Arc<Stitcher>) -> Self {
        Self { context: Arc::clone(&joiner.context), joiner, stitcher, outage: Mutex::default() }
    }

    /// Sends the room's next few records, and says how long it must rest if one was held up.
    async fn take_turn(&self, lane: &Lane) -> Result<Option<Duration>, StoreError> {
        let Context { config, rooms, outbox, clock, wake, .. } = &*self.context;
        let (_turn, room) = loop {
            let (turn, room) = self.joiner.take_turn(&lane.topic, config.domain.as_str()).await;
            if let Some(room) = room.filter(|room| room.written) {
                break (turn, room);
            }
            rooms.follow(&lane.topic, Interest::Written, &config.domains(), clock.now()).await?;
            wake.seeker.notify_one();
        };
        let mut entered =
            room.room_id.as_ref().filter(|_| room.joined).and_then(|id| id.parse().ok());
        for _ in 0..TURN {
            if self.outage.lock().until > clock.now() {
                break;
            }
            let Some(record) = outbox.pending(Some(&lane.topic), 1).await?.pop() else { break };
            if let ControlFlow::Break(rest) =
                self.attempt(lane, &room, &mut entered, &record).await?
            {
                return Ok(Some(rest));
            }
        }
        Ok(None)
    }

    async fn attempt(
        &self,
        lane: &Lane,
        room: &Room,
        entered: &mut Option<OwnedRoomId>,
        record: &Outgoing,
    ) -> Flow {
        let attempt = match Attempt::next(record.attempts) {
            Ok(attempt) => attempt,
            Err(reason) => return self.carry_out(record, Verdict::Block(reason)).await,
        };
        // After a refusal, the likeliest cause is that the account is no longer a member.
        let room_id = match entered.take().filter(|_| record.attempts == 0) {
            Some(room_id) => room_id,
            None => match self.joiner.join(room).await? {
                Ok(room_id) => room_id,
                Err(cause) => return self.stay_outside(lane, record, attempt, cause).await,
            },
        };
        self.send(lane, entered.insert(room_id), record, attempt).await
    }

    async fn send(&self, lane: &Lane, room: &RoomId, record: &Outgoing, attempt: Attempt) -> Flow {
        let Context { homeserver, clock, contact, .. } = &*self.context;
        // An outbox that the HTTP mirror filled has no intents: its records go as v2.
        let intent = record.intent.parse().unwrap_or_else(|()| Intent {
            version: CarrierVersion::V2,
            relay_id: self.context.config.relay_id.clone(),
        });
        let content = match intent.content(&record.author_bytes) {
            Ok(content) => content,
            Err(error) => {
                let reason = Reason::new("matrix-content-refused", error);
                return self.carry_out(record, Verdict::Reject(reason)).await;
            }
        };
        if attempt.is_last() {
            self.settle(record, Pending, None, LIMIT).await?;
        }
        let transaction = intent.transaction_id(&record.id, room.as_str());
        self.stitcher.sending(room, clock.now());
        match homeserver.send(room, intent.version.event_type(), &transaction, content).await {
            Ok(()) => {
                self.outage.lock().rounds = 0;
                // Where there is a sync loop, a send that works must not hide that it fails.
                if !self.context.config.reads() {
                    contact.answered();
                }
                // A crash before this commit repeats the transaction id, which is harmless.
                self.settle(record, Forwarded, None, record.attempts + 1).await?;
                Ok(ControlFlow::Continue(()))
            }
            Err(failure) => {
                let verdict = attempt.judge(Stage::Send, &failure, lane.failures);
                let flow = self.carry_out(record, verdict).await;
                self.note(&lane.topic, Stage::Send, &failure);
                flow
            }
        }
    }

    async fn stay_outside(
        &self,
        lane: &Lane,
        record: &Outgoing,
        attempt: Attempt,
        cause: Unjoined,
    ) -> Flow {
        let reason = match cause {
            Unjoined::Absent(cause) => {
                let (refusals, delay) = (record.attempts, PATIENT.delay(lane.failures));
                return self.carry_out(record, Verdict::Wait { refusals, delay, cause }).await;
            }
            Unjoined::Unfit(reason) => reason,
            Unjoined::Failed(failure) => {
                self.note(&lane.topic, Stage::Join, &failure);
                match attempt.judge(Stage::Join, &failure, lane.failures) {
                    Verdict::Block(reason) => reason,
                    other => return self.carry_out(record, other).await,
                }
            }
        };
        // The records behind this one would fare no better.
        tracing::warn!(topic = %lane.topic, reason.code, "a topic's publications are blocked");
        self.context.outbox.block_topic(&lane.topic, publication(Blocked, Some(reason), 0)).await?;
        Ok(ControlFlow::Break(PATIENT.first))
    }

    async fn carry_out(&self, record: &Outgoing, verdict: Verdict) -> Flow {
        let (state, reason) = match verdict {
            Verdict::Wait { refusals, delay, cause } => {
                let reason = Reason::new("matrix-waiting", cause);
                self.settle(record, Pending, Some(reason), refusals).await?;
                return Ok(ControlFlow::Break(delay));
            }
            Verdict::Block(reason) => (Blocked, reason),
            Verdict::Reject(reason) => (RejectedPermanent, reason),
        };
        tracing::warn!(id = %record.id, reason.code, reason.message, "a record is not forwarded");
        self.settle(record, state, Some(reason), LIMIT.min(record.attempts + 1)).await?;
        Ok(ControlFlow::Continue(()))
    }

    async fn settle(
        &self,
        record: &Outgoing,
        state: PublicationState,
        reason: Option<Reason>,
        attempts: u32,
    ) -> Result<(), StoreError> {
        self.context.outbox.settle(vec![(record.id, publication(state, reason, attempts))]).await
    }

    /// Stops every room if `failure` would befall each of them.
    fn note(&self, topic: &Topic, stage: Stage, failure: &Failure) {
        tracing::debug!(%topic, %failure, "a publication waits");
        let throttled = stage == Stage::Send && matches!(failure, Failure::Throttled(_));
        if failure.stops_everything() {
            self.context.contact.failed(failure);
        } else if !throttled {
            return;
        }
        let now = self.context.clock.now();
        let mut outage = self.outage.lock();
        // Workers that fail together count as one round.
        let rounds = outage.rounds.saturating_add((outage.until <= now).into());
        let until = now + failure.pause(PATIENT, rounds.saturating_sub(1));
        *outage = Outage { until: outage.until.max(until), rounds };
    }
}

fn publication(state: PublicationState, reason: Option<Reason>, attempts: u32) -> Publication {
    let (reason, message) = reason.map(|reason| (reason.code, reason.message)).unzip();
    Publication { state, reason, message, attempts }
}

impl Duty for Publisher {
    type Job = Lane;
    type Key = Topic;
    const WORKERS: usize = 8;

    async fn upcoming(&self, limit: usize) -> Result<Vec<(Topic, Timestamp, Lane)>, StoreError> {
        let resumes = self.outage.lock().until;
        let lanes = self.context.outbox.lanes(limit).await?;
        let job =
            |lane: Lane| (lane.topic.clone(), due(lane.due_at, lane.failures).max(resumes), lane);
        Ok(lanes.into_iter().map(job).collect())
    }

    async fn perform(&self, lane: Lane) -> Result<(), Refusal> {
        let rest = self.take_turn(&lane).await?;
        let due_at = self.context.clock.now() + rest.unwrap_or_default();
        let failures = rest.map_or(0, |_| lane.failures.saturating_add(1));
        self.context.outbox.reschedule(Lane { due_at, failures, ..lane }).await?;
        if rest.is_some() {
            tokio::time::sleep(BREATH).await;
        }
        Ok(())
    }
}
