//! From events to one commit: unpacking, admission, and what the events say about the room's graph.

use std::sync::Arc;

use agora_core::{Admitted, Origin, RecordId, Refusal, Relay, Topic};

use crate::carrier::{CarrierVersion, unpack};
use crate::client::Event;
use crate::context::Context;
use crate::join::encrypted;
use crate::rooms::{Batch, Carrier, CarrierEvent, KeptCarrier, Link, Reason, Refused, Room};
use crate::text::excerpt;

/// Records and decisions that will commit together.
pub(crate) struct Intake {
    relay: Arc<Relay>,
    records: Vec<Admitted>,
    batches: Vec<Batch>,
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
    pub(crate) fn add_events(&mut self, room: &Room, events: &[Event]) -> &mut Batch {
        let room_id = room.room_id.clone().unwrap_or_default();
        let mut batch = Batch { room: room.number, room_id, ..Batch::default() };
        for event in events {
            self.blind |= event.prev_events.is_none();
            let predecessors = event.prev_events.clone().unwrap_or_default();
            batch.links.push(Link { id: event.id.clone(), depth: event.depth, predecessors });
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
            Err(flaw) => Err(Refused { deferred: false, reason: Reason::new(flaw.code(), flaw) }),
        };
        let event = CarrierEvent {
            id: event.id.clone(),
            sender: excerpt(&event.sender),
            version,
            relay_id: unpacked.relay_id,
            hops: unpacked.hops,
        };
        Carrier { event, envelope: unpacked.envelope.ok(), decision }
    }

    /// Submits a refused carrier to admission again. Only a new decision is committed.
    pub(crate) fn reconsider(&mut self, topic: &Topic, kept: KeptCarrier) {
        let KeptCarrier { room, room_id, event, refused, envelope, .. } = kept;
        let (Some(bytes), Some(refused)) = (&envelope, refused) else { return };
        let decision = self.decide(topic, bytes, event.hops);
        if decision != Err(refused) {
            let carriers = vec![Carrier { event, envelope, decision }];
            self.batches.push(Batch { room, room_id, carriers, ..Batch::default() });
        }
    }

    fn decide(
        &mut self,
        topic: &Topic,
        envelope: &[u8],
        hops: u32,
    ) -> Result<(RecordId, u64), Refused> {
        let (topic, hops) = (topic.clone(), Some(hops.max(1)));
        let origin = Origin::Replica { topic, hops, via: "matrix" };
        let record = self.relay.admit(envelope, &origin).map_err(|why| Refused::from(&why))?;
        let entry = self.records.push_mut(record).entry();
        Ok((entry.id, entry.size))
    }

    /// Stores the records, the decisions and the position in one transaction. A crash before it
    /// repeats the request, and a repeated event is harmless. Returns how many of the records the
    /// store then holds.
    pub(crate) async fn commit(
        self,
        context: &Context,
        sync_token: Option<String>,
    ) -> Result<u64, Refusal> {
        let Self { relay, records, batches, blind } = self;
        if blind {
            context.contact.saw_no_predecessors();
        }
        if batches.is_empty() && sync_token.is_none() {
            return Ok(0);
        }
        let now = context.clock.now();
        let outcomes = context.rooms.take_in(relay, records, batches, sync_token, now).await?;
        Ok(outcomes.iter().flatten().count() as u64)
    }
}
