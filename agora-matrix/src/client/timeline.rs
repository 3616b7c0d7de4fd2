//! Reading events, live and from history.
//!
//! Both ask for the federation format and for every type of event. Only then does each event name
//! its predecessors, and only the whole graph shows whether anything is missing.

use std::time::Duration;

use ruma_client_api::message::get_message_events;
use ruma_client_api::room::get_room_event;
use ruma_client_api::sync::sync_events::v3 as sync;
use ruma_common::presence::PresenceState;
use ruma_common::serde::Raw;
use ruma_common::{EventId, RoomId};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::failure::Failure;
use super::homeserver::Homeserver;

const SYNC_WAIT: Duration = Duration::from_secs(30);
const SYNC_EVENTS_PER_ROOM: u32 = 64;

/// A room event. Its content is left unparsed: anyone may have written it.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Event {
    #[serde(rename = "event_id")]
    pub(crate) id: String,
    #[serde(rename = "type")]
    pub(crate) kind: String,
    pub(crate) sender: String,
    pub(crate) state_key: Option<String>,
    pub(crate) content: Box<RawValue>,
    /// `None` from a homeserver that ignores the request for the federation format.
    pub(crate) prev_events: Option<Vec<String>>,
    #[serde(default)]
    pub(crate) depth: i64,
    /// In a redaction, the id of its target.
    #[serde(default)]
    pub(crate) redacts: Value,
}

/// How much a sync is to say about each room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Detail {
    /// Its newest events.
    Events,
    /// Only that something happened, for when the events do not fit into one reply.
    Outline,
}

#[derive(Debug)]
pub(crate) struct SyncReply {
    pub(crate) next_batch: String,
    pub(crate) timelines: Vec<Timeline>,
}

/// What is new in one room.
#[derive(Debug)]
pub(crate) struct Timeline {
    pub(crate) room_id: String,
    /// Oldest first.
    pub(crate) events: Vec<Event>,
    /// If events were left out, the token from which to page back to them.
    pub(crate) skipped_before: Option<String>,
    /// Whether the account is no longer in the room.
    pub(crate) left: bool,
}

/// A page of history.
#[derive(Debug)]
pub(crate) struct Page {
    /// Oldest first. A short or empty page says nothing about the end.
    pub(crate) events: Vec<Event>,
    /// The token of the next older page. Its absence does not prove the history whole.
    pub(crate) end: Option<String>,
}

impl Homeserver {
    /// What happened after `since`. If `wait`, an idle homeserver holds the request for a while.
    pub(crate) async fn sync(
        &self,
        since: Option<&str>,
        detail: Detail,
        wait: bool,
    ) -> Result<SyncReply, Failure> {
        let nothing = json!({"not_types": ["*"]});
        let mut filter = json!({
            "event_format": "federation",
            "presence": nothing,
            "account_data": nothing,
            "room": {
                "state": nothing,
                "ephemeral": nothing,
                "account_data": nothing,
                "timeline": {"limit": SYNC_EVENTS_PER_ROOM},
            },
        });
        if detail == Detail::Outline {
            filter["event_fields"] = json!(["depth"]);
            filter["room"]["timeline"]["limit"] = json!(1);
        }
        let mut request = sync::Request::new();
        request.filter = Some(filter.to_string().into());
        request.since = since.map(str::to_owned);
        request.set_presence = PresenceState::Offline;
        request.timeout = wait.then_some(SYNC_WAIT);
        let timeout = request.timeout.unwrap_or_default() + self.timeout;
        let reply = self.call_with(request, |sent| *sent.timeout_mut() = Some(timeout)).await?;

        let joined = reply.rooms.join.into_iter().map(|(id, room)| (id, room.timeline, false));
        let left = reply.rooms.leave.into_iter().map(|(id, room)| (id, room.timeline, true));
        let newest = || reply.next_batch.clone();
        let timelines = joined.chain(left).map(|(id, timeline, left)| {
            let (events, skipped_before) = match detail {
                Detail::Events => (
                    events(timeline.events.iter()),
                    timeline.limited.then(|| timeline.prev_batch.unwrap_or_else(newest)),
                ),
                Detail::Outline => (Vec::new(), Some(newest())),
            };
            Timeline { room_id: id.to_string(), events, skipped_before, left }
        });
        Ok(SyncReply { timelines: timelines.collect(), next_batch: reply.next_batch })
    }

    /// One event, if the homeserver has it and shows it to the account.
    pub(crate) async fn event(&self, room: &RoomId, id: &str) -> Result<Option<Event>, Failure> {
        let Ok(id) = EventId::parse(id) else { return Ok(None) };
        match self.call(get_room_event::v3::Request::new(room.to_owned(), id)).await {
            Ok(found) => Ok(events([&found.event].into_iter()).pop()),
            Err(failure) if failure.is("M_NOT_FOUND") || failure.is_forbidden() => Ok(None),
            Err(failure) => Err(failure),
        }
    }

    /// Up to `limit` events before `from`, but not before `to`.
    pub(crate) async fn history(
        &self,
        room: &RoomId,
        from: Option<&str>,
        to: Option<&str>,
        limit: u32,
    ) -> Result<Page, Failure> {
        let mut request = get_message_events::v3::Request::backward(room.to_owned());
        request.from = from.map(str::to_owned);
        request.to = to.map(str::to_owned);
        request.limit = limit.into();
        // The specification has no `event_format` in this filter, so ruma's type lacks it.
        let with_format = |request: &mut reqwest::Request| {
            let filter = r#"{"event_format":"federation"}"#;
            request.url_mut().query_pairs_mut().append_pair("filter", filter);
        };
        let reply = self.call_with(request, with_format).await?;
        Ok(Page { events: events(reply.chunk.iter().rev()), end: reply.end })
    }
}

/// The events that can be read. Any other stays missing, and so shows as a gap.
fn events<'a, T: 'a>(raw: impl Iterator<Item = &'a Raw<T>>) -> Vec<Event> {
    raw.filter_map(|event| serde_json::from_str(event.json().get()).ok()).collect()
}
