//! From events to one commit: unpacking, admission, and what the events say about the room's graph.

use std::collections::HashSet;
use std::sync::Arc;

use agora_core::ports::{
    Carrier, Checkpoint, Decision, KeptCarrier, Reason, Room, RoomBatch, RoomsCheckpoint,
};
use agora_core::{Admitted, Origin, Refusal, Relay, Topic};

use crate::carrier::{CarrierVersion, unpack};
use crate::client::Event;
use crate::join::encrypted;
use crate::text::excerpt;
use crate::transport::Matrix;

/// Records and decisions that will commit together.
pub(crate) struct Intake {
    relay: Arc<Relay>,
    records: Vec<Admitted>,
    batches: Vec<RoomBatch>,
    blind: bool,
}

impl Intake {
    /// Runs `fill` off the async threads: a full reply holds thousands of signatures.
    pub(crate) async fn gather<T: Send + 'static>(
        relay: &Arc<Relay>,
        fill: impl FnOnce(&mut Self) -> T + Send + 'static,
    ) -> (Self, T) {
        let relay = Arc::clone(relay);
        let mut intake = Self { relay, records: Vec::new(), batches: Vec::new(), blind: false };
        let filled = tokio::task::spawn_blocking(move || {
            let result = fill(&mut intake);
            (intake, result)
        });
        match filled.await.map_err(tokio::task::JoinError::try_into_panic) {
            Ok(filled) => filled,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and is about to drop this task.
            Err(Err(_)) => std::future::pending().await,
        }
    }

    /// Adds `events` of `room`, oldest first, and returns their batch.
    pub(crate) fn add_events(&mut self, room: &Room, events: &[Event]) -> &mut RoomBatch {
        let room_id = room.room_id.clone().unwrap_or_default();
        let mut batch = RoomBatch { room: room.number, room_id, ..RoomBatch::default() };
        let present: HashSet<&str> = events.iter().map(|event| event.id.as_str()).collect();
        for event in events {
            batch.seen.push(event.id.clone());
            self.blind |= event.prev_events.is_none();
            let absent = event.prev_events.iter().flatten().filter(|id| !present.contains(&***id));
            batch.named.extend(absent.map(|id| (id.clone(), event.depth)));
            if event.kind == "m.room.encryption" && event.state_key.as_deref() == Some("") {
                batch.blocked = Some(encrypted(&batch.room_id));
            }
            if let Some(version) = CarrierVersion::of_event_type(&event.kind) {
                batch.carriers.push(self.carrier(&room.topic, version, event));
            }
        }
        self.batches.push_mut(batch)
    }

    fn carrier(&mut self, topic: &Topic, version: CarrierVersion, event: &Event) -> Carrier {
        let unpacked = unpack(version, &event.content);
        let decision = match &unpacked.envelope {
            Ok(envelope) => self.decide(topic, envelope, unpacked.hops),
            Err(flaw) => Decision::Rejected(Reason::new(flaw.code(), flaw)),
        };
        Carrier {
            event_id: event.id.clone(),
            sender: excerpt(&event.sender),
            version: version.to_string(),
            relay_id: unpacked.relay_id,
            hops: unpacked.hops,
            envelope: unpacked.envelope.ok(),
            decision,
        }
    }

    /// Submits a refused carrier to admission again. Only a new decision is committed.
    pub(crate) fn reconsider(&mut self, kept: KeptCarrier) {
        let KeptCarrier { room, room_id, topic, mut carrier, .. } = kept;
        let Some(envelope) = &carrier.envelope else { return };
        let decision = self.decide(&topic, envelope, carrier.hops);
        if decision != carrier.decision {
            carrier.decision = decision;
            let carriers = vec![carrier];
            self.batches.push(RoomBatch { room, room_id, carriers, ..RoomBatch::default() });
        }
    }

    fn decide(&mut self, topic: &Topic, envelope: &[u8], hops: u32) -> Decision {
        let origin = Origin::Replica { topic: topic.clone(), hops: Some(hops.max(1)) };
        match self.relay.admit(envelope, &origin) {
            Ok(record) => Decision::Accepted(self.records.push_mut(record).entry.id),
            Err(refusal) => Decision::from(&refusal),
        }
    }

    /// Stores the records, the decisions and the position in one transaction. A crash before it
    /// repeats the request, and a repeated event is harmless. Returns how many of the records the
    /// store then holds.
    pub(crate) async fn commit(
        self,
        matrix: &Matrix,
        sync_token: Option<String>,
    ) -> Result<u64, Refusal> {
        let Self { relay, records, batches, blind } = self;
        if blind {
            matrix.contact.saw_no_predecessors();
        }
        if batches.is_empty() && sync_token.is_none() {
            return Ok(0);
        }
        let checkpoint = RoomsCheckpoint { now: matrix.clock.now(), sync_token, batches };
        let outcomes = relay.commit(records, Some(Checkpoint::Rooms(checkpoint))).await?;
        Ok(outcomes.iter().flatten().count() as u64)
    }
}
