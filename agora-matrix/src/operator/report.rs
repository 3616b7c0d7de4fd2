//! Rooms and carriers in the operator's terms.

use agora_core::b64;
use serde_json::{Value, json};

use crate::carrier::CarrierVersion;
use crate::client::alias;
use crate::config::Config;
use crate::rooms::{KeptCarrier, Room};
use crate::wire::{HoldKind, RoomReport, RoomState};

/// The state to show: a room does not know that an origin reads nothing.
pub(super) fn shown_state(config: &Config, state: RoomState) -> RoomState {
    let unjoined = matches!(state, RoomState::Seeking | RoomState::Blocked);
    if config.reads() || unjoined { state } else { RoomState::Publishing }
}

pub(super) fn room(config: &Config, room: Room, (pending, blocked): (u64, u64)) -> RoomReport {
    let (state, gap) = (shown_state(config, room.state()), room.gap());
    let reason = match (state, room.hold.as_ref().map(|hold| hold.kind)) {
        (RoomState::Held, Some(HoldKind::Implausible)) => {
            Some("matrix-history-retry-after-implausible".to_owned())
        }
        (RoomState::Held, _) => Some("matrix-history-retry-after-over-ceiling".to_owned()),
        (RoomState::Recovering | RoomState::Stalled | RoomState::Incomplete, _) => {
            Some("matrix-history-gap".to_owned())
        }
        _ => room.blocked,
    };
    RoomReport {
        room: room.number,
        revision: room.revision,
        alias: alias(&room.topic, &room.domain),
        topic: room.topic,
        room_id: room.room_id,
        state,
        reason,
        trouble: room.trouble,
        missing_events: gap.missing,
        accepted_missing_events: gap.accepted,
        gap_since: room.gap_since,
        walk: gap.walk.as_ref().map(|walk| walk.kind),
        next_attempt_at: room.due_at.filter(|_| state != RoomState::Held),
        hold: room.hold,
        pending_publications: pending,
        blocked_publications: blocked,
        controllers: room.controllers,
    }
}

pub(super) fn carrier(kept: KeptCarrier) -> Value {
    let KeptCarrier { event, refused, alternate, .. } = kept;
    let decision = match &refused {
        None => "accepted",
        Some(refused) if refused.deferred => "deferred",
        Some(_) => "rejected",
    };
    let (code, message) = refused.map(|one| (one.reason.code, one.reason.message)).unzip();
    // A homeserver prints a v1 event anew, so nobody can say what its bytes were.
    let exact = event.version == CarrierVersion::V2;
    json!({
        "sequence": kept.sequence,
        "room_id": kept.room_id,
        "event_id": event.id,
        "line": event.line,
        "sender": event.sender,
        "version": event.version,
        "relay/id": event.relay_id,
        "received_at": kept.received_at,
        "decision": decision,
        "record/id": kept.record,
        "reason": code.as_deref().or(alternate.then_some("alternate-envelope-bytes")),
        "message": message,
        "envelope/bytes": kept.envelope.filter(|_| exact).map(b64::encode),
    })
}
