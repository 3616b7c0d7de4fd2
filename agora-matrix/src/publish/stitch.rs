//! Making sure that a newcomer to a room hears of the records that were sent while it joined.
//!
//! A homeserver does not pass an event on to a server whose join is still under way, and nothing
//! on that server names the event until the room's next one does. In a room that falls quiet, the
//! newcomer would lack a record and not know it. So when a join follows closely on a send, the
//! relay restates its own membership: the one event that a locked room allows besides records.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use agora_core::Topic;
use jiff::Timestamp;
use parking_lot::Mutex;
use ruma_common::{OwnedRoomId, RoomId, UserId};
use serde_json::{Value, json};

use crate::client::Event;
use crate::context::Context;
use crate::join::Joiner;
use crate::rooms::Room;

/// Marks a restated membership, so that other relays do not take it for a join.
const MARK: &str = "org.orbiplex.agora.after";

/// No join takes longer than this.
const RECENT: Duration = Duration::from_mins(2);

/// Long enough for a busy room's next record to do the job.
const INTERVAL: Duration = Duration::from_secs(2);

pub(crate) struct Stitcher {
    joiner: Arc<Joiner>,
    /// Rooms that were sent to within [`RECENT`].
    active: Mutex<HashMap<OwnedRoomId, Active>>,
}

struct Active {
    sent_at: Timestamp,
    /// A join that came after the last send began: the room's topic, and the event's id.
    join: Option<(Topic, String)>,
}

impl Stitcher {
    pub(crate) fn new(joiner: Arc<Joiner>) -> Self {
        Self { joiner, active: Mutex::default() }
    }

    /// Notes that an event is about to be sent. It will name every join that was seen so far.
    pub(super) fn sending(&self, room: &RoomId, now: Timestamp) {
        if self.joiner.context.config.reads() {
            self.active.lock().insert(room.to_owned(), Active { sent_at: now, join: None });
        }
    }

    /// Looks for joins from other servers among the live `events` of `room`.
    pub(crate) fn observe(&self, room: &Room, events: &[Event]) {
        let Some(join) = events.iter().rfind(|event| self.is_remote_join(event)) else { return };
        if let Some(id) = room.room_id.as_deref().and_then(|id| RoomId::parse(id).ok())
            && let Some(active) = self.active.lock().get_mut(&id)
        {
            active.join = Some((room.topic.clone(), join.id.clone()));
        }
    }

    fn is_remote_join(&self, event: &Event) -> bool {
        let own = self.joiner.user.server_name();
        event.kind == "m.room.member"
            && UserId::parse(&event.sender).is_ok_and(|sender| sender.server_name() != own)
            && serde_json::from_str::<Value>(event.content.get())
                .is_ok_and(|content| content["membership"] == "join" && content[MARK].is_null())
    }

    /// Never returns.
    pub(crate) async fn run(&self) {
        loop {
            tokio::time::sleep(INTERVAL).await;
            let now = self.joiner.context.clock.now();
            let due: Vec<_> = {
                let mut active = self.active.lock();
                active.retain(|_, room| room.sent_at + RECENT > now);
                let joined =
                    |(id, room): (&OwnedRoomId, &Active)| Some((id.clone(), room.join.clone()?));
                active.iter().filter_map(joined).collect()
            };
            for (room, join) in due {
                self.stitch(&room, join).await;
            }
        }
    }

    /// After a failure the join stays noted, for the next round.
    async fn stitch(&self, room: &RoomId, join: (Topic, String)) {
        let Context { config, homeserver, .. } = &*self.joiner.context;
        let (_turn, _) = self.joiner.context.take_turn(&join.0, config.domain.as_str()).await;
        if self.active.lock().get(room).is_none_or(|active| active.join.is_none()) {
            return;
        }
        let content = json!({"membership": "join", MARK: join.1});
        match homeserver.set_membership(room, &self.joiner.user, &content).await {
            Ok(()) => {
                if let Some(active) = self.active.lock().get_mut(room) {
                    active.join.take_if(|noted| *noted == join);
                }
            }
            Err(failure) => tracing::debug!(%room, %failure, "cannot restate the membership"),
        }
    }
}
