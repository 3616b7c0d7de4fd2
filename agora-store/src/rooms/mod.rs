//! The port for replication through Matrix.
//!
//! Scripts of several statements number their parameters as `$1`. With `?1`, sqlx miscounts when a
//! statement skips a number, and leaves later ones unbound.

mod carriers;
mod changes;
mod checkpoint;
mod following;
mod rows;

use std::time::Duration;

use agora_core::Topic;
use agora_core::ports::{
    AuditEntry, CarrierSet, Following, Gap, Hold, Interest, KeptCarrier, MAX_LISTED, Room,
    RoomChange, RoomCounts, RoomFilter, RoomNumber, RoomStore, StoreError,
};
use async_trait::async_trait;
use jiff::Timestamp;
use sqlx::sqlite::SqliteRow;
use sqlx::{QueryBuilder, Row, query};

pub(crate) use self::checkpoint::apply;
use crate::SqliteStore;
use crate::columns::{self, integer};
use crate::error::bad_value;

fn listed(limit: usize) -> i64 {
    integer(limit.min(MAX_LISTED))
}

#[async_trait]
impl RoomStore for SqliteStore {
    async fn configure(&self, following: Following, now: Timestamp) -> Result<(), StoreError> {
        let now = now.as_millisecond();
        self.writer
            .transact(move |s| Box::pin(following::configure(&mut s.connection, following, now)))
            .await
    }

    async fn set_back(
        &self,
        step: Duration,
        now: Timestamp,
        horizon: Duration,
    ) -> Result<(), StoreError> {
        let [step, horizon] = [step, horizon].map(|span| integer(span.as_millis()));
        let update = query(
            "UPDATE outbox_lanes SET due_at = iif(due_at - $1 - $2 > $3, $2, due_at - $1)
             WHERE due_at > $2;
             UPDATE rooms SET due_at = iif(due_at - $1 - $2 > $3, $2, due_at - $1)
             WHERE due_at > $2;
             UPDATE rooms SET hold_until = iif(hold_until - $1 - $2 > $3, $2, hold_until - $1)
             WHERE hold_until > $2",
        );
        let update = update.bind(step).bind(now.as_millisecond()).bind(horizon);
        self.write(update).await.map(drop)
    }

    async fn sign_in(
        &self,
        user_id: &str,
        memberships: Vec<String>,
        now: Timestamp,
    ) -> Result<Option<String>, StoreError> {
        let (user_id, now) = (user_id.to_owned(), now.as_millisecond());
        self.writer
            .transact(move |s| {
                Box::pin(following::sign_in(&mut s.connection, user_id, memberships, now))
            })
            .await
    }

    async fn follow(
        &self,
        topic: &Topic,
        interest: Interest,
        domains: &[String],
        now: Timestamp,
    ) -> Result<(), StoreError> {
        // Reading a topic whose rooms are all joined must not cost a write.
        let settled = query(
            "SELECT 1 FROM rooms WHERE topic = CAST(? AS TEXT) AND followed
             GROUP BY topic HAVING min(joined)",
        );
        let settled = settled.bind(topic.as_str());
        if interest != Interest::Written && !self.read(settled, |_| Ok(())).await?.is_empty() {
            return Ok(());
        }
        let (topic, domains, now) = (topic.clone(), domains.to_vec(), now.as_millisecond());
        self.writer
            .transact(move |s| {
                Box::pin(following::follow(&mut s.connection, topic, interest, domains, now))
            })
            .await
    }

    async fn rooms(&self, filter: &RoomFilter) -> Result<Vec<Room>, StoreError> {
        let mut select = QueryBuilder::new("SELECT * FROM followed_rooms WHERE number > ");
        select.push_bind(filter.after);
        if let Some(number) = filter.room {
            select.push(" AND number = ").push_bind(number);
        }
        if let Some(topic) = &filter.topic {
            select.push(" AND topic = ").push_bind(topic.as_str());
        }
        if let Some(room_id) = &filter.room_id {
            select.push(" AND room_id = ").push_bind(room_id);
        }
        if filter.troubled {
            select.push(
                " AND (state IN ('blocked', 'held', 'stalled', 'recovering') OR EXISTS
                      (SELECT 1 FROM topics JOIN outbox ON outbox.topic = topics.id
                       WHERE key = followed_rooms.topic AND outbox.state = 'blocked'))",
            );
        }
        select
            .push(" ORDER BY number LIMIT ")
            .push_bind(listed(filter.limit.unwrap_or(MAX_LISTED)));
        self.read(select.build(), rows::room).await
    }

    async fn due_rooms(&self, joined: bool, limit: usize) -> Result<Vec<Room>, StoreError> {
        let select = query(
            "SELECT * FROM followed_rooms
             WHERE joined = ? AND due_at IS NOT NULL AND NOT (joined AND state = 'held')
             ORDER BY due_at LIMIT ?",
        );
        self.read(select.bind(joined).bind(listed(limit)), rows::room).await
    }

    async fn gap(&self, room: RoomNumber) -> Result<Gap, StoreError> {
        let select = query(
            "SELECT * FROM (SELECT count(*) FILTER (WHERE NOT accepted) AS missing,
                                   count(*) FILTER (WHERE accepted) AS accepted,
                                   min(named_at) FILTER (WHERE NOT accepted) AS lowest,
                                   max(named_at) FILTER (WHERE NOT accepted) AS highest
                            FROM room_events_missing WHERE room = $1)
             LEFT JOIN room_walks ON room = $1
             ORDER BY kind = 'search', kind = 'whole', id LIMIT 1",
        );
        let gap = |row: &SqliteRow| {
            Ok(Gap {
                missing: row.try_get("missing")?,
                accepted: row.try_get("accepted")?,
                named_at: Option::zip(row.try_get("lowest")?, row.try_get("highest")?),
                walk: rows::walk(row)?,
            })
        };
        Ok(self.read(select.bind(room), gap).await?.pop().unwrap_or_default())
    }

    async fn longest_hold(&self) -> Result<Option<Hold>, StoreError> {
        // A hold without an end counts only while the operator can see its room.
        let select = query(
            "SELECT hold, hold_until, hold_delay FROM rooms
             WHERE hold IS NOT NULL AND (followed OR hold_until IS NOT NULL)
             ORDER BY hold_until DESC NULLS FIRST LIMIT 1",
        );
        Ok(self.read(select, rows::hold).await?.pop().flatten())
    }

    async fn change(
        &self,
        room: RoomNumber,
        change: RoomChange,
        now: Timestamp,
    ) -> Result<(), StoreError> {
        let now = now.as_millisecond();
        self.writer
            .transact(move |s| Box::pin(changes::apply(&mut s.connection, room, change, now)))
            .await
    }

    async fn carriers(
        &self,
        set: CarrierSet,
        after: i64,
        limit: usize,
    ) -> Result<Vec<KeptCarrier>, StoreError> {
        let mut select = QueryBuilder::new(
            "SELECT c.*, rooms.topic,
                    coalesce(envelope, (SELECT bytes FROM author_bytes WHERE id = record_id)) AS carried
             FROM room_carriers AS c CROSS JOIN rooms ON number = room WHERE ",
        );
        match set {
            CarrierSet::Record(id) => select.push("record_id = ").push_bind(id.0),
            CarrierSet::Room(room) => select.push("room = ").push_bind(room),
            CarrierSet::Rejected => select.push("decision <> 'accepted' AND decision = 'rejected'"),
            CarrierSet::Deferred => select.push("decision <> 'accepted' AND decision = 'deferred'"),
        };
        select.push(" AND sequence > ").push_bind(after);
        select.push(" ORDER BY sequence LIMIT ").push_bind(listed(limit));
        self.read(select.build(), rows::carrier).await
    }

    async fn amend(&self, entry: AuditEntry) -> Result<bool, StoreError> {
        self.writer.transact(|s| Box::pin(changes::amend(&mut s.connection, entry))).await
    }

    async fn audit_trail(&self, limit: usize) -> Result<Vec<AuditEntry>, StoreError> {
        let select = query("SELECT entry FROM room_audit ORDER BY sequence DESC LIMIT ?");
        let entry = |row: &SqliteRow| {
            serde_json::from_str(row.try_get("entry")?).map_err(|_| bad_value("room_audit.entry"))
        };
        self.read(select.bind(listed(limit)), entry).await
    }

    async fn room_counts(&self) -> Result<RoomCounts, StoreError> {
        let by_state = query("SELECT state, count(*) AS rooms FROM followed_rooms GROUP BY state");
        let count = |row: &SqliteRow| Ok((columns::named(row, "state")?, row.try_get("rooms")?));
        let rooms = self.read(by_state, count).await?.into_iter().collect();
        let others = query(
            "SELECT (SELECT min(gap_since) FROM rooms WHERE followed) AS oldest,
                    (SELECT count(DISTINCT topic) FROM rooms
                     WHERE followed AND NOT listed AND NOT written) AS read,
                    count(*) FILTER (WHERE decision = 'rejected') AS rejected,
                    count(*) FILTER (WHERE decision = 'deferred') AS deferred
             FROM refused_carriers",
        );
        let counts = |row: &SqliteRow| {
            Ok(RoomCounts {
                oldest_gap_since: rows::time(row, "oldest")?,
                read_topics: row.try_get("read")?,
                rejected_carriers: row.try_get("rejected")?,
                deferred_carriers: row.try_get("deferred")?,
                ..RoomCounts::default()
            })
        };
        Ok(RoomCounts { rooms, ..self.read(others, counts).await?.pop().unwrap_or_default() })
    }
}
