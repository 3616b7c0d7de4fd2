//! Carrying records to their topic's room.
//!
//! Rooms are served in parallel and in turns, but within a room one event is sent at a time.
//! Events that are in flight together fork the room's graph, and after an outage another
//! homeserver may be told of one branch only.

mod attempts;
mod load;
mod stitch;

use std::sync::Arc;
use std::time::Duration;

use agora_core::Record;
use agora_core::forwarding::{Courier, Reply, Setback, Terms};
use agora_core::ports::PublicationState::{self, Blocked, Forwarded, Pending, RejectedPermanent};
use agora_core::ports::{Outgoing, Publication, StoreError, UPSTREAM};
use async_trait::async_trait;
use ruma_common::RoomId;

use self::attempts::{Attempt, LIMIT, Stage, Verdict};
use self::load::{Load, Packer};
pub(crate) use self::stitch::Stitcher;
use crate::backoff::PATIENT;
use crate::carrier::{CarrierVersion, Intent, WriteVersion, bundle};
use crate::client::Failure;
use crate::context::Context;
use crate::join::{Joiner, Unjoined, is_barred};
use crate::rooms::{Evidence, Interest, Reason, Room};

/// How long a topic rests while its room is sought. The seeker ends the rest when it is found.
const WHILE_SOUGHT: Duration = Duration::from_mins(1);

pub(crate) struct Publisher {
    context: Arc<Context>,
    joiner: Arc<Joiner>,
    stitcher: Arc<Stitcher>,
    packer: Packer,
}

#[async_trait]
impl Courier for Publisher {
    fn terms(&self) -> Terms {
        let bundles = self.context.config.write_version == WriteVersion::V2Bundle;
        let records = if bundles { bundle::MAX_RECORDS } else { 1 };
        Terms { workers: 8, topics: 1, records, backoff: PATIENT }
    }

    async fn carry(&self, records: &[Outgoing]) -> Result<Reply, StoreError> {
        let context = &*self.context;
        let Some(first @ Outgoing { topic, .. }) = records.first() else {
            return Ok(Reply::default());
        };
        let room = context.own_room(topic);
        if let Some(head) = room.as_ref().and_then(|room| room.forgotten_at)
            && first.key <= head
        {
            let dropped = records.iter().take_while(|record| record.key <= head);
            return Ok(idle(dropped.map(|_| Publication::default()).collect()));
        }
        let attempt = match Attempt::next(first.attempts) {
            Ok(attempt) => attempt,
            Err(reason) => return Ok(reply(&records[..1], Verdict::Block(reason))),
        };
        let is_written = room.as_ref().is_some_and(|room| room.written && room.followed);
        if !is_written || room.is_some_and(|room| room.keeps_past) {
            if records.iter().any(opens_its_topic) {
                context.follow(topic, Interest::Written).await?;
            } else if !is_written {
                context.follow(topic, Interest::Retracted).await?;
            }
        }
        // After a refusal, the likeliest cause is that the account is no longer a member.
        let is_ready =
            |room: &Room| room.followed && (room.joined || is_barred(room) || first.attempts > 0);
        // Asked before the turn is, which the seeker holds for as long as it creates the room.
        let room = context.own_room(topic);
        if !room.as_ref().is_some_and(is_ready) {
            return Ok(await_room(first, room));
        }
        let (_turn, room) = context.take_turn(topic, context.config.domain.as_str()).await;
        let Some(room) = room.filter(is_ready) else { return Ok(await_room(first, None)) };
        let joined = match room.joined_id().filter(|_| first.attempts == 0) {
            Some(room_id) => Ok(room_id),
            None => self.joiner.join(&room).await?,
        };
        match joined {
            Ok(room_id) => self.send(&room, &room_id, records, attempt).await,
            Err(cause) => Ok(self.stay_outside(first, attempt, cause)),
        }
    }
}

/// Whether it is a client's write that does more than take something back.
fn opens_its_topic(record: &Outgoing) -> bool {
    let is_repair = record.intent.parse().is_ok_and(|intent: Intent| intent.salt.is_some());
    let retracts = |record: Record| record.is_withdrawal() || record.is_marker();
    !is_repair && !Record::parse(&record.author_bytes).is_ok_and(retracts)
}

impl Publisher {
    pub(crate) fn new(joiner: Arc<Joiner>, stitcher: Arc<Stitcher>) -> Self {
        Self { context: Arc::clone(&joiner.context), joiner, stitcher, packer: Packer::new() }
    }

    async fn send(
        &self,
        room: &Room,
        room_id: &RoomId,
        records: &[Outgoing],
        attempt: Attempt,
    ) -> Result<Reply, StoreError> {
        let Context { config, homeserver, rooms, outbox, clock, contact, .. } = &*self.context;
        let first = &records[0];
        // An outbox that the HTTP mirror filled has no intents: its records go as v2.
        let unstated = |()| Intent { version: CarrierVersion::V2, ..self.context.intent() };
        let intent: Intent = first.intent.parse().unwrap_or_else(unstated);
        // The comparison reads the room's id here: a record counts as sent to that room alone.
        let message = Some(room_id.to_string());
        let forwarded = Publication { message, ..publication(Forwarded, None, first.attempts + 1) };
        if intent.salt.is_some()
            && let arrived @ 1.. = self.arrived(room, records).await?
        {
            return Ok(idle(vec![forwarded; arrived]));
        }
        let Load { run, content } = self.packer.pack(&self.context, room, &intent, records).await?;
        let records = &records[..run.count];
        let content = match content {
            Ok(content) => content,
            Err(error) => {
                let reason = Reason::new("matrix-content-refused", error);
                return Ok(reply(records, Verdict::Reject(reason)));
            }
        };
        if attempt.is_last() {
            let marks = records.iter().map(|one| (one.key, publication(Pending, None, LIMIT)));
            outbox.settle(UPSTREAM, marks.collect()).await?;
        }
        let transaction = intent.transaction_id(&run.digest, room_id.as_str());
        let (kind, bytes) = (intent.version.event_type(), content.get().len());
        self.stitcher.sending(room_id, clock.now());
        if let Err(failure) = homeserver.send(room_id, kind, &transaction, content).await {
            let mut verdict = attempt.judge(Stage::Send, &failure);
            // What no retry can mend in a bundle, a smaller one may.
            if run.count > 1 && matches!(verdict, Verdict::Reject(_)) {
                self.packer.shrink(bytes);
                rooms.thaw(room.number, run.first).await?;
                let cause = failure.to_string();
                verdict = Verdict::Wait { refusals: first.attempts, rest: None, cause };
            }
            // Only the first keeps count, unless all were marked above.
            let is_waiting = matches!(verdict, Verdict::Wait { .. }) && !attempt.is_last();
            let judged = if is_waiting { &records[..1] } else { records };
            let setback = self.setback(first, Stage::Send, &failure);
            return Ok(Reply { setback, ..reply(judged, verdict) });
        }
        contact.sent();
        // Where there is a sync loop, a send that works must not hide that it fails.
        if !config.reads() {
            contact.answered();
        }
        // A crash before this is noted repeats the transaction id, which is harmless.
        Ok(Reply { publications: vec![forwarded; run.count], ..Reply::default() })
    }

    /// How many of the leading `records` are in the room by now. Every relay that holds a missing
    /// record sets out to send it.
    async fn arrived(&self, room: &Room, records: &[Outgoing]) -> Result<usize, StoreError> {
        let rooms = &self.context.rooms;
        let ids: Vec<_> = records.iter().map(|record| record.id).collect();
        let evidence = rooms.evidence(rooms.room(room.number).as_slice(), &ids).await?;
        Ok(ids.iter().take_while(|id| evidence.get(id) == Some(&Evidence::Present)).count())
    }

    fn stay_outside(&self, record: &Outgoing, attempt: Attempt, cause: Unjoined) -> Reply {
        let alone = std::slice::from_ref(record);
        let reason = match cause {
            Unjoined::Absent(_, cause) => {
                return reply(alone, Verdict::Wait { refusals: 0, rest: None, cause });
            }
            Unjoined::Unfit(reason) => reason,
            Unjoined::Failed(failure) => {
                let setback = self.setback(record, Stage::Join, &failure);
                match attempt.judge(Stage::Join, &failure) {
                    Verdict::Block(reason) => reason,
                    other => return Reply { setback, ..reply(alone, other) },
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
        let is_general = self.context.contact.note(failure, self.context.clock.now());
        let is_throttled = stage == Stage::Send && matches!(failure, Failure::Throttled(_));
        (is_general || is_throttled).then_some(Setback::Destination)
    }
}

/// The reply when no request was needed.
fn idle(publications: Vec<Publication>) -> Reply {
    Reply { publications, is_idle: true, ..Reply::default() }
}

fn await_room(record: &Outgoing, room: Option<Room>) -> Reply {
    let trouble = room.and_then(|room| room.trouble);
    let cause = trouble.unwrap_or_else(|| "its room is being looked for".to_owned());
    let verdict = Verdict::Wait { refusals: record.attempts, rest: Some(WHILE_SOUGHT), cause };
    Reply { is_idle: true, ..reply(std::slice::from_ref(record), verdict) }
}

/// The reply in which `verdict` holds for all of `records`.
fn reply(records: &[Outgoing], verdict: Verdict) -> Reply {
    let (Outgoing { id, attempts, .. }, count) = (&records[0], records.len());
    let (state, reason) = match verdict {
        Verdict::Wait { refusals, rest, cause } => {
            let waiting =
                publication(Pending, Some(Reason::new("matrix-waiting", cause)), refusals);
            return Reply { publications: vec![waiting; count], rest, ..Reply::default() };
        }
        Verdict::Block(reason) => (Blocked, reason),
        Verdict::Reject(reason) => (RejectedPermanent, reason),
    };
    tracing::warn!(%id, count, reason.code, reason.message, "records are not forwarded");
    let publications = vec![publication(state, Some(reason), LIMIT.min(attempts + 1)); count];
    Reply { publications, ..Reply::default() }
}

fn publication(state: PublicationState, reason: Option<Reason>, attempts: u32) -> Publication {
    let (reason, message) = reason.map(|reason| (reason.code, reason.message)).unzip();
    Publication { state, reason, message, attempts }
}
