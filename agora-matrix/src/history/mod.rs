//! Filling gaps from a room's history.
//!
//! A job is one page of one room. The room then goes to the back of the queue, so a long history
//! holds up no short one.

mod plan;

use std::sync::Arc;

use agora_core::ports::StoreError;
use agora_core::{Refusal, Relay};
use jiff::Timestamp;
use ruma_common::RoomId;

use self::plan::Step;
use crate::backoff::{self, PATIENT};
use crate::client::{Failure, Page};
use crate::context::Context;
use crate::receive::{Arrival, Intake};
use crate::rooms::{Change, Room, Walk};
use crate::schedule::{Duty, due};
use crate::wire::WalkKind;

const PAGE: u32 = 64;

/// For when a full page exceeds what the client reads. JSON escapes can make an event six times
/// its 64 KiB.
const SMALL_PAGE: u32 = 16;

pub(crate) struct History {
    context: Arc<Context>,
    relay: Arc<Relay>,
}

impl History {
    pub(crate) fn new(context: Arc<Context>, relay: Arc<Relay>) -> Self {
        Self { context, relay }
    }

    async fn fetch(&self, room: &Room, walk: &Walk) -> Result<Page, Failure> {
        let id = RoomId::parse(room.room_id.as_deref().unwrap_or_default())
            .map_err(|error| Failure::Lost(error.to_string()))?;
        let (from, to) = (walk.from.as_deref(), walk.to.as_deref());
        let page = match self.context.homeserver.history(&id, from, to, PAGE).await {
            Err(Failure::Oversized) => {
                self.context.homeserver.history(&id, from, to, SMALL_PAGE).await
            }
            other => other,
        }?;
        // With no event seen, none would be missing, and the room would pass for complete.
        if from.is_none() && page.events.is_empty() && page.end.is_none() {
            return Err(Failure::Lost("a room's history lacks even the account's join".to_owned()));
        }
        Ok(page)
    }

    /// Reads and commits a page. If that comes to nothing, returns what to note about the room.
    async fn read(&self, room: &Room, walk: Walk) -> Result<Option<Change>, Refusal> {
        let Page { events, end } = match self.fetch(room, &walk).await {
            Ok(page) => page,
            Err(failure) => return Ok(Some(self.after_failure(room, &failure))),
        };
        let whole = walk.kind == WalkKind::Whole;
        let depth = events.iter().map(|event| event.depth).min();
        let progress = plan::advance(walk.clone(), depth, end);
        let change =
            progress.as_ref().err().map(|cycle| self.in_vain(room, cycle.to_string(), false));
        let mut arrival = Arrival::new(&self.context, room, Some(walk), events);
        arrival.batch.progress = progress.ok();
        // The room's present state was inspected just before, and outranks its past.
        arrival.batch.blocked.take_if(|_| whole);
        Intake::receive(&self.context, &self.relay, [arrival].into(), None).await?;
        Ok(change)
    }

    fn after_failure(&self, room: &Room, failure: &Failure) -> Change {
        let Context { config, clock, contact, .. } = &*self.context;
        match failure {
            Failure::Throttled(millis) => {
                let millis = millis.unwrap_or(PATIENT.delay(room.failures).as_millis());
                let hold = backoff::hold(millis, config.max_retry_after, clock.now());
                if hold.needs_operator() {
                    tracing::warn!(topic = %room.topic, hold.delay_ms, "history recovery is held");
                }
                Change::Held(hold)
            }
            Failure::Refused { status, code, .. }
                if status.is_client_error() && !code.is_empty() =>
            {
                self.in_vain(room, failure.to_string(), false)
            }
            _ => {
                contact.note(failure, clock.now());
                let retry_at = clock.now() + PATIENT.delay(room.failures);
                Change::Failed { trouble: failure.to_string(), retry_at }
            }
        }
    }

    fn in_vain(&self, room: &Room, trouble: String, resume: bool) -> Change {
        let retry_at = plan::pause(room.fruitless).map(|pause| self.context.clock.now() + pause);
        if retry_at.is_none() {
            tracing::warn!(topic = %room.topic, trouble, "a gap in a room's history stays open");
        }
        Change::Fruitless { revision: room.revision, trouble, retry_at, resume }
    }
}

impl Duty for History {
    type Job = Room;
    type Key = i64;
    const WORKERS: usize = 2;

    async fn upcoming(&self, limit: usize) -> Result<Vec<(i64, Timestamp, Room)>, StoreError> {
        let rooms = self.context.rooms.due(true, limit);
        let not_before = self.context.rooms.held_until();
        let job = |room: Room| {
            let due = due(room.due_at?, room.failures.max(room.fruitless));
            Some((room.number, due.max(not_before), room))
        };
        Ok(rooms.into_iter().filter_map(job).collect())
    }

    async fn perform(&self, room: Room) -> Result<(), Refusal> {
        let Context { rooms, clock, .. } = &*self.context;
        // If the gap grows meanwhile, the room's revision voids the verdict.
        let gap = room.gap();
        let missing = gap.missing;
        let change = match plan::next_step(gap, room.fruitless) {
            Step::Read(walk) => self.read(&room, walk).await?,
            Step::Rest { resume } => {
                let trouble = format!("the homeserver does not supply {missing} missing event(s)");
                Some(self.in_vain(&room, trouble, resume))
            }
            Step::Done => Some(Change::Recovered { revision: room.revision }),
        };
        if let Some(change) = change {
            rooms.change(room.number, change, clock.now()).await?;
        }
        Ok(())
    }
}
