//! Carrying one record to its topic's room.
//!
//! Rooms are served in parallel and in turns, but within a room one event is sent at a time.
//! Events that are in flight together fork the room's graph, and after an outage another
//! homeserver may be told of one branch only.

mod attempts;
mod stitch;

use std::sync::Arc;

use agora_core::forwarding::{Courier, Reply, Setback, Terms};
use agora_core::ports::PublicationState::{self, Blocked, Forwarded, Pending, RejectedPermanent};
use agora_core::ports::{Outgoing, Publication, StoreError, UPSTREAM};
use async_trait::async_trait;
use ruma_common::RoomId;

use self::attempts::{Attempt, LIMIT, Stage, Verdict};
pub(crate) use self::stitch::Stitcher;
use crate::backoff::PATIENT;
use crate::carrier::{CarrierVersion, Intent};
use crate::client::Failure;
use crate::context::Context;
use crate::join::{Joiner, Unjoined};
use crate::rooms::{Interest, Reason};

pub(crate) struct Publisher {
    context: Arc<Context>,
    joiner: Arc<Joiner>,
    stitcher: Arc<Stitcher>,
}

#[async_trait]
impl Courier for Publisher {
    fn terms(&self) -> Terms {
        Terms { workers: 8, topics: 1, records: 1, backoff: PATIENT }
    }

    async fn carry(&self, records: &[Outgoing]) -> Result<Reply, StoreError> {
        let Context { config, rooms, clock, wake, .. } = &*self.context;
        let Some(record @ Outgoing { topic, .. }) = records.first() else {
            return Ok(Reply::default());
        };
        let attempt = match Attempt::next(record.attempts) {
            Ok(attempt) => attempt,
            Err(reason) => return Ok(reply(record, Verdict::Block(reason))),
        };
        let (_turn, room) = loop {
            let (turn, room) = self.joiner.take_turn(topic, config.domain.as_str()).await;
            if let Some(room) = room.filter(|room| room.written) {
                break (turn, room);
            }
            rooms.follow(topic, Interest::Written, &config.domains(), clock.now()).await?;
            wake.seeker.notify_one();
        };
        // After a refusal, the likeliest cause is that the account is no longer a member.
        let entered = room.room_id.as_ref().filter(|_| room.joined && record.attempts == 0);
        let joined = match entered.and_then(|id| id.parse().ok()) {
            Some(room_id) => Ok(room_id),
            None => self.joiner.join(&room).await?,
        };
        match joined {
            Ok(room_id) => self.send(&room_id, record, attempt).await,
            Err(cause) => Ok(self.stay_outside(record, attempt, cause)),
        }
    }
}

impl Publisher {
    pub(crate) fn new(joiner: Arc<Joiner>, stitcher: Arc<Stitcher>) -> Self {
        Self { context: Arc::clone(&joiner.context), joiner, stitcher }
    }

    async fn send(
        &self,
        room: &RoomId,
        record: &Outgoing,
        attempt: Attempt,
    ) -> Result<Reply, StoreError> {
        let Context { config, homeserver, outbox, clock, contact, .. } = &*self.context;
        // An outbox that the HTTP mirror filled has no intents: its records go as v2.
        let intent = record.intent.parse().unwrap_or_else(|()| Intent {
            version: CarrierVersion::V2,
            relay_id: config.relay_id.clone(),
        });
        let content = match intent.content(&record.author_bytes) {
            Ok(content) => content,
            Err(error) => {
                let reason = Reason::new("matrix-content-refused", error);
                return Ok(reply(record, Verdict::Reject(reason)));
            }
        };
        if attempt.is_last() {
            outbox.settle(UPSTREAM, vec![(record.key, publication(Pending, None, LIMIT))]).await?;
        }
        let transaction = intent.transaction_id(&record.id, room.as_str());
        self.stitcher.sending(room, clock.now());
        let sent = homeserver.send(room, intent.version.event_type(), &transaction, content).await;
        if let Err(failure) = sent {
            let setback = self.setback(record, Stage::Send, &failure);
            return Ok(Reply { setback, ..reply(record, attempt.judge(Stage::Send, &failure)) });
        }
        // Where there is a sync loop, a send that works must not hide that it fails.
        if !config.reads() {
            contact.answered();
        }
        // A crash before this is noted repeats the transaction id, which is harmless.
        let publications = vec![publication(Forwarded, None, record.attempts + 1)];
        Ok(Reply { publications, ..Reply::default() })
    }

    fn stay_outside(&self, record: &Outgoing, attempt: Attempt, cause: Unjoined) -> Reply {
        let reason = match cause {
            Unjoined::Absent(cause) => {
                return reply(
                    record,
                    Verdict::Wait { refusals: record.attempts, rest: None, cause },
                );
            }
            Unjoined::Unfit(reason) => reason,
            Unjoined::Failed(failure) => {
                let setback = self.setback(record, Stage::Join, &failure);
                match attempt.judge(Stage::Join, &failure) {
                    Verdict::Block(reason) => reason,
                    other => return Reply { setback, ..reply(record, other) },
                }
            }
        };
        // The records behind this one would fare no better.
        tracing::warn!(topic = %record.topic, reason.code, "a topic's publications are blocked");
        let setback = Some(Setback::Topics(publication(Blocked, Some(reason), 0)));
        Reply { rest: Some(PATIENT.first), setback, ..Reply::default() }
    }

    /// No homeserver, or a limit on the account, is the same for every room.
    fn setback(&self, record: &Outgoing, stage: Stage, failure: &Failure) -> Option<Setback> {
        tracing::debug!(topic = %record.topic, %failure, "a publication waits");
        if failure.stops_everything() {
            self.context.contact.failed(failure);
        }
        let is_throttled = stage == Stage::Send && matches!(failure, Failure::Throttled(_));
        (failure.stops_everything() || is_throttled).then_some(Setback::Destination)
    }
}

fn reply(record: &Outgoing, verdict: Verdict) -> Reply {
    let (state, reason) = match verdict {
        Verdict::Wait { refusals, rest, cause } => {
            let waiting =
                publication(Pending, Some(Reason::new("matrix-waiting", cause)), refusals);
            return Reply { publications: vec![waiting], rest, ..Reply::default() };
        }
        Verdict::Block(reason) => (Blocked, reason),
        Verdict::Reject(reason) => (RejectedPermanent, reason),
    };
    tracing::warn!(id = %record.id, reason.code, reason.message, "a record is not forwarded");
    let publications = vec![publication(state, Some(reason), LIMIT.min(record.attempts + 1))];
    Reply { publications, ..Reply::default() }
}

fn publication(state: PublicationState, reason: Option<Reason>, attempts: u32) -> Publication {
    let (reason, message) = reason.map(|reason| (reason.code, reason.message)).unzip();
    Publication { state, reason, message, attempts }
}
