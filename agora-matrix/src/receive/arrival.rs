//! A room's events as they came, and what they say apart from records.

use std::collections::VecDeque;

use crate::carrier::CarrierVersion;
use crate::client::Event;
use crate::context::Context;
use crate::directory::{ANNOUNCEMENT, topics_in};
use crate::join::encrypted;
use crate::power::controllers;
use crate::rooms::{Batch, Link, Room, Walk};
use agora_core::Topic;

/// Events of one room, on their way to a commit.
pub(crate) struct Arrival {
    pub(super) topic: Topic,
    /// The carriers that have yet to be unpacked, oldest first.
    pub(super) carriers: VecDeque<(CarrierVersion, Event)>,
    pub(crate) batch: Batch,
}

impl Arrival {
    /// `events` come oldest first, and are live unless they are a page of a walk.
    pub(crate) fn new(
        context: &Context,
        room: &Room,
        page_of: Option<Walk>,
        events: Vec<Event>,
    ) -> Self {
        let room_id = room.room_id.clone().unwrap_or_default();
        let mut batch = Batch { room: room.number, room_id, page_of, ..Batch::default() };
        let (following, own) = (context.rooms.following(), context.contact.state().user_id);
        let own = own.unwrap_or_default();
        let mut carriers = VecDeque::new();
        for mut event in events {
            if event.prev_events.is_none() {
                context.contact.saw_no_predecessors();
            }
            let predecessors = event.prev_events.take().unwrap_or_default();
            batch.links.push(Link { id: event.id.clone(), depth: event.depth, predecessors });
            match (event.kind.as_str(), event.state_key.as_deref()) {
                ("m.room.encryption", Some("")) => batch.blocked = Some(encrypted(&batch.room_id)),
                ("m.room.power_levels", Some("")) if batch.page_of.is_none() => {
                    let levels = serde_json::from_str(event.content.get()).unwrap_or_default();
                    batch.controllers = Some(controllers(&levels, &own));
                }
                ("m.room.redaction", _) => {
                    batch.redacted.extend(event.redacts.as_str().map(str::to_owned));
                }
                (ANNOUNCEMENT, _) if room.is_directory() => {
                    let topics = topics_in(&event.content);
                    if event.sender == own {
                        batch.announced_by_us.extend_from_slice(&topics);
                    }
                    if let Some(blocked) = following.blocking(&event.sender) {
                        batch.shunned.push(blocked.clone());
                        continue;
                    }
                    let named = (!topics.is_empty()).then_some((event.depth, event.id));
                    batch.first = batch.first.take().into_iter().chain(named).min();
                    batch.announced.extend(topics);
                }
                _ if room.is_directory() => {}
                (kind, _) => {
                    let version = CarrierVersion::of_event_type(kind);
                    carriers.extend(version.map(|version| (version, event)));
                }
            }
        }
        Self { topic: room.topic.clone(), carriers, batch }
    }
}
