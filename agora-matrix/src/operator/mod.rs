//! The operator's view of replication, and their say in it.

mod report;
mod rules;
mod status;
mod topics;

use std::sync::Arc;

use agora_core::ports::{Found, StoreError, TransportControl, UPSTREAM};
use agora_core::{Code, Record, RecordId, Refusal, Relay, VerifiedRecord};
use async_trait::async_trait;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub(crate) use self::status::transport_report;
use crate::context::Context;
use crate::receive::Intake;
use crate::rooms::{CarrierSet, KeptCarrier, Room};
use crate::wire::{
    AuditEntry, Objection, Replayed, RoomAction, RoomFilter, RoomNumber, RoomOrder, RoomReport,
    RoomResult, RoomState, RoomTarget, TopicOrder,
};

const REPLAY_BATCH: usize = 256;
const ROOMS_AT_ONCE: usize = 500;

#[derive(Deserialize)]
struct CarrierQuery {
    record: Option<RecordId>,
    room: Option<RoomNumber>,
    decision: Option<String>,
    after: Option<i64>,
    limit: usize,
}

pub(crate) struct Operator {
    pub(crate) context: Arc<Context>,
    pub(crate) relay: Arc<Relay>,
}

impl Operator {
    async fn report(&self, room: Room) -> Result<RoomReport, StoreError> {
        let Context { config, outbox, .. } = &*self.context;
        let written_to = self.context.is_own(&room);
        let unsent = if written_to { outbox.unsent(UPSTREAM, &room.topic).await? } else { (0, 0) };
        Ok(report::room(config, room, unsent))
    }

    async fn rooms(&self, mut filter: RoomFilter) -> Result<Vec<RoomReport>, StoreError> {
        use RoomState::{Blocked, Held, Recovering, Stalled};
        let Context { rooms, outbox, .. } = &*self.context;
        let limit = filter.limit.replace(ROOMS_AT_ONCE).unwrap_or(ROOMS_AT_ONCE);
        let any_blocked = filter.troubled && outbox.backlog().await?.blocked > 0;
        let mut reports = Vec::new();
        while let page = rooms.rooms(&filter)
            && let Some(last) = page.last()
        {
            filter.after = last.number;
            let is_chosen = |room: &Room| {
                room.is_on_show() && !(filter.controlled && room.controllers.is_empty())
            };
            for room in page.into_iter().filter(is_chosen) {
                if reports.len() == limit {
                    return Ok(reports);
                }
                if !filter.troubled
                    || matches!(room.state(), Blocked | Held | Recovering | Stalled)
                    || (any_blocked && outbox.unsent(UPSTREAM, &room.topic).await?.1 > 0)
                {
                    reports.push(self.report(room).await?);
                }
            }
        }
        Ok(reports)
    }

    async fn carriers(&self, query: CarrierQuery) -> Result<Vec<Value>, Refusal> {
        let set = match (query.record, query.room, query.decision.as_deref()) {
            (Some(id), None, None) => CarrierSet::Record(id),
            (None, Some(room), None) => CarrierSet::Room(room),
            (None, None, Some("rejected")) => CarrierSet::Rejected,
            (None, None, Some("deferred")) => CarrierSet::Deferred,
            _ => {
                let message = "give one of record, room, decision=rejected and decision=deferred";
                return Err(Code::InvalidQuery.because(message));
            }
        };
        let kept = self.context.rooms.carriers(set, query.after.unwrap_or(0), query.limit).await?;
        Ok(self.with_envelopes(kept).await?.into_iter().map(report::carrier).collect())
    }

    /// Gives each source that has no bytes of its own those of its record.
    async fn with_envelopes(
        &self,
        batch: Vec<KeptCarrier>,
    ) -> Result<Vec<KeptCarrier>, StoreError> {
        let mut filled = Vec::with_capacity(batch.len());
        for mut kept in batch {
            if let (Some(id), None) = (kept.record, &kept.envelope) {
                // The record may have gone a moment ago, and this source with it.
                let Some(Found::Record(row, _)) = self.relay.store().find(id).await? else {
                    continue;
                };
                let record = Record::parse(&row.body).ok();
                kept.envelope = record.map(|record| record.canonical().to_owned().into());
            }
            filled.push(kept);
        }
        Ok(filled)
    }

    async fn apply(
        &self,
        action: RoomAction,
        order: &RoomOrder,
        target: RoomTarget,
    ) -> Result<Result<Option<Replayed>, Objection>, Refusal> {
        let Context { rooms, clock, wake, .. } = &*self.context;
        let filter = RoomFilter { room: Some(target.room), ..RoomFilter::default() };
        let Some(room) = rooms.rooms(&filter).pop() else {
            return Ok(Err(rules::objection("room-unknown", "no followed room has this number")));
        };
        let before = self.report(room.clone()).await?;
        let at = clock.now();
        if let Err(objection) = rules::permit(action, &before, target.revision, at) {
            return Ok(Err(objection));
        }
        let publishes = before.pending_publications + before.blocked_publications > 0;
        // The batches of a long replay would otherwise push everything else out of the trail.
        if action != RoomAction::Replay || target.after == 0 {
            let actor = order.actor.clone().unwrap_or_else(|| "operator".to_owned());
            let entry = AuditEntry { at, actor, action, reason: order.reason.clone(), before };
            if !rooms.amend(&entry).await? {
                return Ok(Err(rules::stale()));
            }
            tracing::info!(%action, topic = %room.topic, "the operator acted on a room");
        }
        if action == RoomAction::Retry && publishes {
            self.relay.retry_topic(&room.topic).await?;
        }
        for task in [&wake.seeker, &wake.history] {
            task.notify_one();
        }
        match action {
            RoomAction::Replay => Ok(Ok(Some(self.replay(&room, target.after).await?))),
            _ => Ok(Ok(None)),
        }
    }

    /// What was accepted once is only verified: today's policy has no say over it.
    async fn replay(&self, room: &Room, after: i64) -> Result<Replayed, Refusal> {
        let set = CarrierSet::Room(room.number);
        let batch = self.context.rooms.carriers(set, after, REPLAY_BATCH).await?;
        let next = batch.get(REPLAY_BATCH - 1).map(|last| last.sequence);
        let (batch, topic) = (self.with_envelopes(batch).await?, room.topic.clone());
        let pruned = self.context.rooms.pruned(room.number).await?;
        let mut replayed = Replayed { pruned, next, ..Replayed::default() };
        let (intake, mut replayed) = Intake::gather(&self.context, &self.relay, move |intake| {
            for kept in batch {
                *match kept.record {
                    Some(_) if is_intact(&kept) => &mut replayed.verified,
                    Some(_) => &mut replayed.damaged,
                    None => {
                        intake.reconsider(&topic, kept);
                        &mut replayed.refused
                    }
                } += 1;
            }
            replayed
        })
        .await;
        replayed.admitted = intake.commit(&self.context, None).await?;
        replayed.refused -= replayed.admitted;
        Ok(replayed)
    }
}

fn is_intact(kept: &KeptCarrier) -> bool {
    let record = kept.envelope.as_ref().and_then(|bytes| VerifiedRecord::parse(bytes).ok());
    record.is_some_and(|record| kept.record == Some(record.id()))
}

fn read<T: DeserializeOwned>(value: Value) -> Result<T, Refusal> {
    serde_path_to_error::deserialize(value)
        .map_err(|error| Code::InvalidQuery.because(format!("{:.300}", error.to_string())))
}

#[async_trait]
impl TransportControl for Operator {
    async fn view(&self, name: &str, mut parameters: Value) -> Result<Value, Refusal> {
        Ok(match name {
            "status" => json!(status::status(&self.context).await?.0),
            "rooms" => json!({ "rooms": self.rooms(read(parameters)?).await? }),
            "carriers" => json!({ "carriers": self.carriers(read(parameters)?).await? }),
            "audit" => {
                let limit = read(parameters["limit"].take())?;
                json!({ "entries": self.context.rooms.audit_trail(limit).await? })
            }
            _ => return Err(Code::NotFound.because(format!("replication has no {name}"))),
        })
    }

    async fn act(&self, action: &str, order: Value) -> Result<Vec<Value>, Refusal> {
        if let "publish" | "forget" = action {
            let TopicOrder { pattern } = read(order)?;
            let result = match action {
                "publish" => self.publish(&pattern).await?,
                _ => self.forget(&pattern).await?,
            };
            return Ok(vec![json!(result)]);
        }
        let (action, order): (RoomAction, RoomOrder) = (read(action.into())?, read(order)?);
        rules::check_form(action, &order).map_err(|flaw| Code::InvalidQuery.because(flaw))?;
        let mut results = Vec::new();
        for &target in &order.rooms {
            let (replay, objection) = match self.apply(action, &order, target).await? {
                Ok(replay) => (replay, None),
                Err(objection) => (None, Some(objection)),
            };
            results.push(json!(RoomResult { room: target.room, objection, replay }));
        }
        Ok(results)
    }
}
