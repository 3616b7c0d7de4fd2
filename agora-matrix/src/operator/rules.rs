//! When an operator's action is allowed. No I/O, and no clock.

use jiff::Timestamp;

use crate::wire::{HoldKind, Objection, RoomAction, RoomOrder, RoomReport, RoomState};

const MAX_ROOMS_PER_ORDER: usize = 100;
const MAX_REASON_CHARS: usize = 500;
const MAX_ACTOR_CHARS: usize = 100;

/// What is wrong with the form of `order`, if anything.
pub(super) fn check_form(action: RoomAction, order: &RoomOrder) -> Result<(), String> {
    if !(1..=MAX_ROOMS_PER_ORDER).contains(&order.rooms.len()) {
        return Err(format!("rooms must name from 1 to {MAX_ROOMS_PER_ORDER} rooms"));
    }
    if action == RoomAction::Replay && order.rooms.len() > 1 {
        return Err("rooms must name one room for a replay".to_owned());
    }
    let overrules = matches!(action, RoomAction::AcceptGap | RoomAction::IgnoreRetryAfter);
    if overrules && order.reason.is_none() {
        return Err(format!("reason is required for {action}"));
    }
    for (name, text, most) in
        [("reason", &order.reason, MAX_REASON_CHARS), ("actor", &order.actor, MAX_ACTOR_CHARS)]
    {
        if text.as_ref().is_some_and(|text| text.trim().is_empty() || text.chars().count() > most) {
            return Err(format!("{name} must have from 1 to {most} characters"));
        }
    }
    Ok(())
}

/// Whether `action` may be applied to `room`, which the operator saw at `revision`.
pub(super) fn permit(
    action: RoomAction,
    room: &RoomReport,
    revision: i64,
    now: Timestamp,
) -> Result<(), Objection> {
    if revision != room.revision {
        return Err(stale());
    }
    let hold = room.hold.as_ref();
    let implausible = hold.is_some_and(|hold| hold.kind == HoldKind::Implausible);
    let not_before = hold.and_then(|hold| hold.not_before).filter(|time| *time > now);
    match (action, not_before) {
        (RoomAction::Retry, _) if implausible => Err(objection(
            "matrix-history-retry-after-implausible",
            "the homeserver asked for a wait of over 24 hours; only ignore-retry-after ends it",
        )),
        (RoomAction::Retry, Some(time)) => Err(objection(
            "matrix-history-not-before",
            format!("the homeserver asked not to be tried before {time:.0}"),
        )),
        (RoomAction::IgnoreRetryAfter, _) if !implausible => Err(objection(
            "no-implausible-delay",
            "only a wait of over 24 hours can be ignored, and this room has none",
        )),
        (RoomAction::AcceptGap, _) if room.gap_since.is_none() => {
            Err(objection("no-gap", "the room has no open gap"))
        }
        (RoomAction::Rescan, _)
            if room.room_id.is_none() || room.state == RoomState::Publishing =>
        {
            Err(objection("room-not-read", "the relay does not read this room"))
        }
        _ => Ok(()),
    }
}

pub(super) fn stale() -> Objection {
    objection("stale-revision", "the room has changed since that revision; look at it again")
}

pub(super) fn objection(code: &str, message: impl Into<String>) -> Objection {
    Objection { error: code.to_owned(), message: message.into() }
}
