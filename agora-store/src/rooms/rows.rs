//! From rows to the port's types.

use agora_core::ports::{Carrier, Decision, Hold, KeptCarrier, Reason, Room, Walk};
use jiff::Timestamp;
use sqlx::Row;
use sqlx::sqlite::SqliteRow;

use crate::columns::{self, named};

pub(super) fn time(row: &SqliteRow, column: &str) -> sqlx::Result<Option<Timestamp>> {
    row.try_get::<Option<i64>, _>(column)?.map(columns::time).transpose()
}

pub(super) fn room(row: &SqliteRow) -> sqlx::Result<Room> {
    Ok(Room {
        number: row.try_get("number")?,
        topic: columns::topic(row.try_get("topic")?)?,
        domain: row.try_get("domain")?,
        room_id: row.try_get("room_id")?,
        joined: row.try_get("joined")?,
        listed: row.try_get("listed")?,
        written: row.try_get("written")?,
        revision: row.try_get("revision")?,
        state: named(row, "state")?,
        blocked: row.try_get("blocked")?,
        trouble: row.try_get("trouble")?,
        due_at: time(row, "due_at")?,
        failures: row.try_get("failures")?,
        fruitless: row.try_get("fruitless")?,
        gap_since: time(row, "gap_since")?,
        hold: hold(row)?,
        pruned: row.try_get("pruned")?,
    })
}

pub(super) fn hold(row: &SqliteRow) -> sqlx::Result<Option<Hold>> {
    let Some(delay_ms) = row.try_get("hold_delay")? else { return Ok(None) };
    Ok(Some(Hold { kind: named(row, "hold")?, not_before: time(row, "hold_until")?, delay_ms }))
}

pub(super) fn walk(row: &SqliteRow) -> sqlx::Result<Option<Walk>> {
    let id @ Some(_) = row.try_get("id")? else { return Ok(None) };
    Ok(Some(Walk {
        id,
        kind: named(row, "kind")?,
        from: row.try_get("from_token")?,
        to: row.try_get("to_token")?,
        depth: row.try_get("depth")?,
        pages: row.try_get("pages")?,
        landmark: row.try_get("landmark")?,
        exhausted: row.try_get("exhausted")?,
    }))
}

pub(super) fn carrier(row: &SqliteRow) -> sqlx::Result<KeptCarrier> {
    let reason = || -> sqlx::Result<_> {
        Ok(Reason { code: row.try_get("code")?, message: row.try_get("message")? })
    };
    let decision = match row.try_get("decision")? {
        "accepted" => Decision::Accepted(columns::record_id(row.try_get("record_id")?)?),
        "deferred" => Decision::Deferred(reason()?),
        _ => Decision::Rejected(reason()?),
    };
    Ok(KeptCarrier {
        sequence: row.try_get("sequence")?,
        room: row.try_get("room")?,
        topic: columns::topic(row.try_get("topic")?)?,
        room_id: row.try_get("room_id")?,
        received_at: columns::time(row.try_get("received_at")?)?,
        alternate: row.try_get("alternate")?,
        carrier: Carrier {
            event_id: row.try_get("event_id")?,
            sender: row.try_get("sender")?,
            version: row.try_get("version")?,
            relay_id: row.try_get("relay_id")?,
            hops: row.try_get("hops")?,
            envelope: row.try_get::<Option<Vec<u8>>, _>("carried")?.map(Into::into),
            decision,
        },
    })
}
