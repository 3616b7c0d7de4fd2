//! The store's rows in the operator's terms.

use agora_core::b64;
use agora_core::ports::{
    CarrierReport, Decision, Gap, HoldKind, KeptCarrier, Room, RoomReport, RoomState,
};

use crate::carrier::CarrierVersion;
use crate::client::alias;
use crate::config::Config;

/// The state to show: the store cannot know that an origin reads nothing.
pub(super) fn shown_state(config: &Config, state: RoomState) -> RoomState {
    let unjoined = matches!(state, RoomState::Seeking | RoomState::Blocked);
    if config.reads() || unjoined { state } else { RoomState::Publishing }
}

pub(super) fn room(
    config: &Config,
    room: Room,
    gap: &Gap,
    (pending, blocked): (u64, u64),
) -> RoomReport {
    let state = shown_state(config, room.state);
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
    }
}

pub(super) fn carrier(kept: KeptCarrier) -> CarrierReport {
    let KeptCarrier { sequence, room_id, received_at, alternate, carrier, .. } = kept;
    let (decision, record_id, refusal) = match carrier.decision {
        Decision::Accepted(id) => ("accepted", Some(id), None),
        Decision::Rejected(reason) => ("rejected", None, Some(reason)),
        Decision::Deferred(reason) => ("deferred", None, Some(reason)),
    };
    let (code, message) = refusal.map(|reason| (reason.code, reason.message)).unzip();
    // A homeserver prints a v1 event anew, so nobody can say what its bytes were.
    let exact = carrier.version == CarrierVersion::V2.to_string();
    CarrierReport {
        sequence,
        room_id,
        event_id: carrier.event_id,
        sender: carrier.sender,
        version: carrier.version,
        relay_id: carrier.relay_id,
        received_at,
        decision: decision.to_owned(),
        record_id,
        reason: code.or_else(|| alternate.then(|| "alternate-envelope-bytes".to_owned())),
        message,
        envelope: carrier.envelope.filter(|_| exact).map(b64::encode),
    }
}
