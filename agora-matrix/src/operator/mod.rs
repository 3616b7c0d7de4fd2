//! The operator's view of replication, and their say in it.

mod report;
mod rules;
mod status;

use std::sync::Arc;

use agora_core::ports::{
    AuditEntry, CarrierReport, CarrierSet, Decision, KeptCarrier, MatrixStatus, Objection,
    Replayed, Room, RoomAction, RoomFilter, RoomOrder, RoomReport, RoomResult, RoomTarget,
    StoreError, TransportControl,
};
use agora_core::{Code, Refusal, Relay, VerifiedRecord};
use async_trait::async_trait;

pub(crate) use self::status::transport_report;
use crate::receive::Intake;
use crate::transport::Matrix;

const REPLAY_BATCH: usize = 256;

pub(crate) struct Operator {
    pub(crate) matrix: Arc<Matrix>,
    pub(crate) relay: Arc<Relay>,
}

impl Operator {
    async fn report(&self, room: Room) -> Result<RoomReport, StoreError> {
        let Matrix { config, rooms, outbox, .. } = &*self.matrix;
        let gap = rooms.gap(room.number).await?;
        let written_to = room.domain == config.domain.as_str();
        let unsent = if written_to { outbox.unsent(&room.topic).await? } else { (0, 0) };
        Ok(report::room(config, room, &gap, unsent))
    }

    async fn apply(
        &self,
        action: RoomAction,
        order: &RoomOrder,
        target: RoomTarget,
    ) -> Result<Result<Option<Replayed>, Objection>, Refusal> {
        let Matrix { rooms, outbox, clock, wake, .. } = &*self.matrix;
        let filter = RoomFilter { room: Some(target.room), ..RoomFilter::default() };
        let Some(room) = rooms.rooms(&filter).await?.pop() else {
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
            if !rooms.amend(entry).await? {
                return Ok(Err(rules::stale()));
            }
            tracing::info!(%action, topic = %room.topic, "the operator acted on a room");
        }
        if action == RoomAction::Retry && publishes {
            outbox.requeue_topic(&room.topic).await?;
        }
        for task in [&wake.publisher, &wake.seeker, &wake.history] {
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
        let batch = self.matrix.rooms.carriers(set, after, REPLAY_BATCH).await?;
        let next = batch.get(REPLAY_BATCH - 1).map(|last| last.sequence);
        let mut replayed = Replayed { pruned: room.pruned, next, ..Replayed::default() };
        let (intake, mut replayed) = Intake::gather(&self.relay, move |intake| {
            for kept in batch {
                *match kept.carrier.decision {
                    Decision::Accepted(_) if is_intact(&kept) => &mut replayed.verified,
                    Decision::Accepted(_) => &mut replayed.damaged,
                    _ => {
                        intake.reconsider(kept);
                        &mut replayed.refused
                    }
                } += 1;
            }
            replayed
        })
        .await;
        replayed.admitted = intake.commit(&self.matrix, None).await?;
        replayed.refused -= replayed.admitted;
        Ok(replayed)
    }
}

fn is_intact(KeptCarrier { carrier, .. }: &KeptCarrier) -> bool {
    let record = carrier.envelope.as_ref().and_then(|bytes| VerifiedRecord::parse(bytes).ok());
    record.is_some_and(|record| carrier.decision == Decision::Accepted(record.id()))
}

#[async_trait]
impl TransportControl for Operator {
    async fn status(&self) -> Result<MatrixStatus, StoreError> {
        status::status(&self.matrix).await
    }

    async fn rooms(&self, filter: &RoomFilter) -> Result<Vec<RoomReport>, StoreError> {
        let mut reports = Vec::new();
        for room in self.matrix.rooms.rooms(filter).await? {
            reports.push(self.report(room).await?);
        }
        Ok(reports)
    }

    async fn carriers(
        &self,
        set: CarrierSet,
        after: i64,
        limit: usize,
    ) -> Result<Vec<CarrierReport>, StoreError> {
        let kept = self.matrix.rooms.carriers(set, after, limit).await?;
        Ok(kept.into_iter().map(report::carrier).collect())
    }

    async fn audit_trail(&self, limit: usize) -> Result<Vec<AuditEntry>, StoreError> {
        self.matrix.rooms.audit_trail(limit).await
    }

    async fn act(&self, action: RoomAction, order: RoomOrder) -> Result<Vec<RoomResult>, Refusal> {
        rules::check_form(action, &order).map_err(|flaw| Code::InvalidQuery.because(flaw))?;
        let mut results = Vec::new();
        for &target in &order.rooms {
            let (replay, objection) = match self.apply(action, &order, target).await? {
                Ok(replay) => (replay, None),
                Err(objection) => (None, Some(objection)),
            };
            results.push(RoomResult { room: target.room, objection, replay });
        }
        Ok(results)
    }
}
