//! Filling gaps from a room's history.
//!
//! A job is one page of one room. The room then goes to the back of the queue, so a long history
//! holds up no short one.

mod plan;

use std::sync::Arc;

use agora_core::ports::{HoldKind, Room, RoomChange, StoreError, Walk, WalkKind};
use agora_core::{Refusal, Relay};
use jiff::Timestamp;
use ruma_common::RoomId;

use self::plan::Step;
use crate::backoff::{self, PATIENT};
use crate::client::{Failure, Page};
use crate::receive::Intake;
use crate::schedule::{Duty, due};
use crate::transport::Matrix;

const PAGE: u32 = 64;

/// For when a full page exceeds what the client reads. JSON escapes can make an event six times
/// its 64 KiB.
const SMALL_PAGE: u32 = 16;

pub(crate) struct History {
    matrix: Arc<Matrix>,
    relay: Arc<Relay>,
}

impl History {
    pub(crate) fn new(matrix: Arc<Matrix>, relay: Arc<Relay>) -> Self {
        Self { matrix, relay }
    }

    async fn fetch(&self, room: &Room, walk: &Walk) -> Result<Page, Failure> {
        let id = RoomId::parse(room.room_id.as_deref().unwrap_or_default())
            .map_err(|error| Failure::Lost(error.to_string()))?;
        let (from, to) = (walk.from.as_deref(), walk.to.as_deref());
        let page = match self.matrix.homeserver.history(&id, from, to, PAGE).await {
            Err(Failure::Oversized) => {
                self.matrix.homeserver.history(&id, from, to, SMALL_PAGE).await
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
    async fn read(&self, room: &Room, walk: Walk) -> Result<Option<RoomChange>, Refusal> {
        let Page { events, end } = match self.fetch(room, &walk).await {
            Ok(page) => page,
            Err(failure) => return Ok(Some(self.after_failure(room, &failure))),
        };
        let whole = walk.kind == WalkKind::Whole;
        let progress = plan::advance(walk, events.iter().map(|event| event.depth).min(), end);
        let change =
            progress.as_ref().err().map(|cycle| self.in_vain(room, cycle.to_string(), false));
        let room = room.clone();
        let intake = Intake::gather(&self.relay, move |intake| {
            let batch = intake.add_events(&room, &events);
            batch.progress = progress.ok();
            // The room's present state was inspected just before, and outranks its past.
            batch.blocked.take_if(|_| whole);
        });
        intake.await.0.commit(&self.matrix, None).await?;
        Ok(change)
    }

    fn after_failure(&self, room: &Room, failure: &Failure) -> RoomChange {
        let Matrix { config, clock, contact, .. } = &*self.matrix;
        match failure {
            Failure::Throttled(millis) => {
                let millis = millis.unwrap_or(PATIENT.delay(room.failures).as_millis());
                let hold = backoff::hold(millis, config.max_retry_after, clock.now());
                if hold.kind != HoldKind::Waiting {
                    tracing::warn!(topic = %room.topic, hold.delay_ms, "history recovery is held");
                }
                RoomChange::Held(hold)
            }
            Failure::Refused { status, code, .. }
                if status.is_client_error() && !code.is_empty() =>
            {
                self.in_vain(room, failure.to_string(), false)
            }
            _ => {
                if failure.stops_everything() {
                    contact.failed(failure);
                }
                let retry_at = clock.now() + PATIENT.delay(room.failures);
                RoomChange::Failed { trouble: failure.to_string(), retry_at }
            }
        }
    }

    fn in_vain(&self, room: &Room, trouble: String, resume: bool) -> RoomChange {
        let retry_at = plan::pause(room.fruitless).map(|pause| self.matrix.clock.now() + pause);
        if retry_at.is_none() {
            tracing::warn!(topic = %room.topic, trouble, "a gap in a room's history stays open");
        }
        RoomChange::Fruitless { revision: room.revision, trouble, retry_at, resume }
    }
}

impl Duty for History {
    type Job = Room;
    type Key = i64;
    const WORKERS: usize = 2;

    async fn upcoming(&self, limit: usize) -> Result<Vec<(i64, Timestamp, Room)>, StoreError> {
        let rooms = self.matrix.rooms.due_rooms(true, limit).await?;
        if rooms.is_empty() {
            return Ok(Vec::new());
        }
        let not_before = match self.matrix.rooms.longest_hold().await? {
            Some(hold) => hold.not_before.unwrap_or(Timestamp::MAX),
            None => Timestamp::MIN,
        };
        let job = |room: Room| {
            let due = due(room.due_at?, room.failures.max(room.fruitless));
            Some((room.number, due.max(not_before), room))
        };
        Ok(rooms.into_iter().filter_map(job).collect())
    }

    async fn perform(&self, room: Room) -> Result<(), Refusal> {
        let Matrix { rooms, clock, .. } = &*self.matrix;
        // Read after the room: if the gap grows in between, the room's revision voids the verdict.
        let gap = rooms.gap(room.number).await?;
        let missing = gap.missing;
        let change = match plan::next_step(gap, room.fruitless) {
            Step::Read(walk) => self.read(&room, walk).await?,
            Step::Rest { resume } => {
                let trouble = format!("the homeserver does not supply {missing} missing event(s)");
                Some(self.in_vain(&room, trouble, resume))
            }
            Step::Done => Some(RoomChange::Recovered { revision: room.revision }),
        };
        if let Some(change) = change {
            rooms.change(room.number, change, clock.now()).await?;
        }
        Ok(())
    }
}
