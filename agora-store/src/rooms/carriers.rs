//! The events that carried records, or claimed to.

use agora_core::ports::{Carrier, Decision, MAX_DEFERRED, RoomBatch};
use agora_core::{Code, Outcome, Receipt};
use sqlx::{SqliteConnection, query};

use crate::columns::integer;
use crate::store::Statement;

/// Anyone can send a record to its room again, in ever new spellings.
const MAX_SOURCES_PER_RECORD: i64 = 16;
const MAX_REJECTED: i64 = 1024;

/// Keeps the carriers of `batches`. `outcomes` are those of the accepted ones, in order.
pub(super) async fn keep(
    db: &mut SqliteConnection,
    batches: &[RoomBatch],
    outcomes: &[Outcome],
    now: i64,
) -> sqlx::Result<()> {
    let mut outcomes = outcomes.iter();
    let mut any_refused = false;
    for batch in batches {
        for carrier in &batch.carriers {
            let was_admitted = matches!(carrier.decision, Decision::Accepted(_));
            let refused = match was_admitted.then(|| outcomes.next()).flatten() {
                Some(Ok(receipt)) => {
                    forget_refusal(db, batch, carrier).await?;
                    keep_source(db, batch, carrier, receipt, now).await?;
                    continue;
                }
                // The bytes of a record that was evicted or erased must not return by this door.
                Some(Err(refusal)) if refusal.code() == Code::RecordGone => {
                    forget_refusal(db, batch, carrier).await?;
                    continue;
                }
                Some(Err(refusal)) => &Decision::from(refusal),
                None => &carrier.decision,
            };
            keep_refused(db, batch, carrier, refused, now).await?;
            any_refused = true;
        }
    }
    if any_refused { trim(db).await } else { Ok(()) }
}

async fn forget_refusal(
    db: &mut SqliteConnection,
    batch: &RoomBatch,
    carrier: &Carrier,
) -> sqlx::Result<()> {
    query("DELETE FROM room_carriers WHERE room = ? AND event_id = ? AND decision <> 'accepted'")
        .bind(batch.room)
        .bind(&carrier.event_id)
        .execute(db)
        .await
        .map(drop)
}

/// `sql` with the event in its first nine parameters.
fn with_event(
    sql: &'static str,
    batch: &RoomBatch,
    carrier: &Carrier,
    now: i64,
) -> Statement<'static> {
    query(sql)
        .bind(batch.room)
        .bind(&batch.room_id)
        .bind(&carrier.event_id)
        .bind(&carrier.sender)
        .bind(&carrier.version)
        .bind(&carrier.relay_id)
        .bind(carrier.hops)
        .bind(now)
        .bind(carrier.envelope.as_deref())
}

/// The bytes that a record first came in are those of its first plain v2 source, or else its own.
async fn keep_source(
    db: &mut SqliteConnection,
    batch: &RoomBatch,
    carrier: &Carrier,
    receipt: &Receipt,
    now: i64,
) -> sqlx::Result<()> {
    let sql = "INSERT OR IGNORE INTO room_carriers (room, room_id, event_id, sender, version,
                   relay_id, hops, received_at, decision, record_id, alternate, envelope)
               SELECT $1, $2, $3, $4, $5, $6, $7, $8, 'accepted', $10,
                   $5 = 'v2' AND NOT $11 AND $9 <> coalesce(
                       (SELECT envelope FROM room_carriers
                        WHERE record_id = CAST($10 AS BLOB) AND version = 'v2' AND NOT alternate
                        ORDER BY sequence LIMIT 1),
                       bytes),
                   iif($5 = 'v2', nullif($9, bytes), NULL)
               FROM author_bytes
               WHERE id = CAST($10 AS BLOB) AND $12 >
                   (SELECT count(*) FROM room_carriers WHERE record_id = CAST($10 AS BLOB))";
    with_event(sql, batch, carrier, now)
        .bind(receipt.id.0)
        .bind(receipt.is_new)
        .bind(MAX_SOURCES_PER_RECORD)
        .execute(db)
        .await
        .map(drop)
}

/// A source stays one, whatever today's policy makes of it when it is read again.
async fn keep_refused(
    db: &mut SqliteConnection,
    batch: &RoomBatch,
    carrier: &Carrier,
    decision: &Decision,
    now: i64,
) -> sqlx::Result<()> {
    let (decision, reason) = match decision {
        Decision::Rejected(reason) => ("rejected", reason),
        Decision::Deferred(reason) => ("deferred", reason),
        Decision::Accepted(_) => {
            return Err(sqlx::Error::Protocol("an accepted carrier has no record".to_owned()));
        }
    };
    let sql = "INSERT INTO room_carriers (room, room_id, event_id, sender, version, relay_id, hops,
                   received_at, envelope, decision, code, message)
               VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)
               ON CONFLICT DO UPDATE SET decision = $10, code = $11, message = $12
               WHERE decision <> 'accepted'";
    with_event(sql, batch, carrier, now)
        .bind(decision)
        .bind(&reason.code)
        .bind(&reason.message)
        .execute(db)
        .await
        .map(drop)
}

/// Drops the oldest rejected carriers and the newest deferred ones, beyond their limits.
async fn trim(db: &mut SqliteConnection) -> sqlx::Result<()> {
    const SURPLUS: &str = "
        UPDATE rooms SET pruned = pruned + surplus.count, unread = unread OR $1 = 'deferred'
        FROM (SELECT room, count(*) AS count FROM room_carriers
              WHERE sequence IN (SELECT value FROM json_each($2)) GROUP BY room) AS surplus
        WHERE number = surplus.room;
        DELETE FROM room_carriers WHERE sequence IN (SELECT value FROM json_each($2))";
    let (rejected, deferred): (String, String) = sqlx::query_as(
        "SELECT (SELECT json_group_array(sequence) FROM (SELECT sequence FROM refused_carriers
                 WHERE decision = 'rejected' ORDER BY sequence DESC LIMIT -1 OFFSET ?)),
                (SELECT json_group_array(sequence) FROM (SELECT sequence FROM refused_carriers
                 WHERE decision = 'deferred' ORDER BY sequence LIMIT -1 OFFSET ?))",
    )
    .bind(MAX_REJECTED)
    .bind(integer(MAX_DEFERRED))
    .fetch_one(&mut *db)
    .await?;
    for (decision, sequences) in [("rejected", rejected), ("deferred", deferred)] {
        query(SURPLUS).bind(decision).bind(sequences).execute(&mut *db).await?;
    }
    Ok(())
}
