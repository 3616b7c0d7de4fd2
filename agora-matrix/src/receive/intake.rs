//! From events to commits: unpacking and admission.

use std::collections::VecDeque;
use std::sync::Arc;

use agora_core::{Admitted, Origin, RecordId, Refusal, Relay, Topic};

use super::arrival::Arrival;
use crate::blocking::off_the_runtime;
use crate::carrier::{CarrierVersion, Envelope, bundle, is_redacted, unpack};
use crate::client::Event;
use crate::context::Context;
use crate::rooms::{Batch, Carrier, CarrierEvent, Following, KeptCarrier, Reason, Refused};
use crate::text::excerpt;

/// Records and decisions that will commit together.
pub(crate) struct Intake {
    relay: Arc<Relay>,
    following: Arc<Following>,
    records: Vec<Admitted>,
    batches: Vec<Batch>,
    /// How many envelopes it holds, and their bytes.
    size: (usize, usize),
}

impl Intake {
    /// Runs `fill` off the async threads: it may verify thousands of signatures.
    pub(crate) async fn gather<T: Send + 'static>(
        context: &Context,
        relay: &Arc<Relay>,
        fill: impl FnOnce(&mut Self) -> T + Send + 'static,
    ) -> (Self, T) {
        let (relay, following) = (Arc::clone(relay), context.rooms.following());
        let mut intake =
            Self { relay, following, records: Vec::new(), batches: Vec::new(), size: (0, 0) };
        off_the_runtime(move || {
            let result = fill(&mut intake);
            (intake, result)
        })
        .await
    }

    /// Stores `arrivals`. A small event can inflate to a megabyte, so their records may take
    /// several commits. A room's graph commits with its last ones, and `sync_token` last of all.
    pub(crate) async fn receive(
        context: &Context,
        relay: &Arc<Relay>,
        mut arrivals: VecDeque<Arrival>,
        mut sync_token: Option<String>,
    ) -> Result<(), Refusal> {
        let announces = arrivals.iter().any(|arrival| !arrival.batch.announced.is_empty());
        loop {
            let (intake, rest) =
                Self::gather(context, relay, move |intake| intake.fill(arrivals)).await;
            intake.commit(context, sync_token.take_if(|_| rest.is_empty())).await?;
            if rest.is_empty() {
                break;
            }
            arrivals = rest;
        }
        if announces {
            context.wake.discovery.notify_one();
        }
        Ok(())
    }

    /// Takes about a bundle's worth of `arrivals`, and returns the rest.
    fn fill(&mut self, mut arrivals: VecDeque<Arrival>) -> VecDeque<Arrival> {
        while let Some(mut arrival) = arrivals.pop_front() {
            while self.size.0 < bundle::MAX_RECORDS
                && self.size.1 < bundle::MAX_INFLATED_BYTES
                && let Some((version, event)) = arrival.carriers.pop_front()
            {
                self.add(&arrival.topic, version, &event, &mut arrival.batch);
            }
            if !arrival.carriers.is_empty() {
                self.batches.push(arrival.batch.split_off_carriers());
                arrivals.push_front(arrival);
                break;
            }
            self.batches.push(arrival.batch);
        }
        arrivals
    }

    fn add(&mut self, topic: &Topic, version: CarrierVersion, event: &Event, batch: &mut Batch) {
        let (id, sender) = (event.id.clone(), excerpt(&event.sender));
        batch.intact.extend((!is_redacted(&event.content)).then(|| id.clone()));
        let whole = CarrierEvent { id, sender, version, relay_id: None, hops: 0, line: None };
        if let Err(refused) = self.check_sender(&event.sender, batch) {
            batch.carriers.push(Carrier { event: whole, envelope: None, decision: Err(refused) });
            return;
        }
        let (unpacked, admitted_before) = (unpack(version, &event.content), self.records.len());
        let whole = CarrierEvent { relay_id: unpacked.relay_id, hops: unpacked.hops, ..whole };
        for Envelope { line, bytes } in unpacked.envelopes {
            let decision = match &bytes {
                Ok(envelope) => self.decide(topic, envelope, whole.hops),
                Err(flaw) => {
                    Err(Refused { deferred: false, reason: Reason::new(flaw.code(), flaw) })
                }
            };
            self.size =
                (self.size.0 + 1, self.size.1 + bytes.as_ref().map_or(0, bytes::Bytes::len));
            let event = CarrierEvent { line, ..whole.clone() };
            batch.carriers.push(Carrier { event, envelope: bytes.ok(), decision });
        }
        if self.records.len() > admitted_before {
            batch.first = batch.first.take().into_iter().chain([(event.depth, whole.id)]).min();
        }
    }

    fn check_sender(&self, sender: &str, batch: &mut Batch) -> Result<(), Refused> {
        if let Some(blocked) = self.following.blocking(sender) {
            batch.shunned.push(blocked.clone());
            let reason =
                Reason::new("matrix-sender-blocked", "matrix_blocked_senders names its sender");
            return Err(Refused { deferred: false, reason });
        }
        Ok(())
    }

    /// Submits a refused carrier to admission again. Only a new decision is committed.
    pub(crate) fn reconsider(&mut self, topic: &Topic, kept: KeptCarrier) {
        let KeptCarrier { room, room_id, event, refused, envelope, .. } = kept;
        let (Some(bytes), Some(refused)) = (&envelope, refused) else { return };
        let mut batch = Batch { room, room_id, ..Batch::default() };
        let decision = (self.check_sender(&event.sender, &mut batch))
            .and_then(|()| self.decide(topic, bytes, event.hops));
        if decision != Err(refused) {
            batch.carriers.push(Carrier { event, envelope, decision });
            self.batches.push(batch);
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
        let Self { relay, records, batches, .. } = self;
        if batches.is_empty() && sync_token.is_none() {
            return Ok(0);
        }
        let now = context.clock.now();
        let outcomes = context.rooms.take_in(relay, records, batches, sync_token, now).await?;
        Ok(outcomes.iter().flatten().count() as u64)
    }
}
