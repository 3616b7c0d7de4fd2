//! Adding a group of records, all or none.
//!
//! sqlx costs by the statement, so a group takes a few statements in all. What it looks up stays
//! true without a transaction, since no other connection writes.

use std::collections::HashMap;

use agora_core::policy::Cohort;
use agora_core::ports::{Position, Tally};
use agora_core::{Admitted, Outcome, RecordId, Refusal, Removal, Topic};
use bytes::Bytes;
use sqlx::QueryBuilder;

use crate::catalog::pinned_tally;
use crate::claim_nonces::Nonces;
use crate::columns::{self, hex_list, hex_list_or_null, integer, list};
use crate::removal::removal;
use crate::writer::Session;

/// Each number of rows is a prepared statement of its own, so there should be few.
const ROWS_AT_ONCE: usize = 32;
const MAX_REMEMBERED_TOPICS: usize = 10_000;

/// What is known under an id that a group has or points to.
struct Known {
    topic: Topic,
    state: State,
}

enum State {
    /// The body is read only for the group's own ids.
    Stored {
        body: Bytes,
        under_revoked_delegation: bool,
    },
    Gone(Removal),
}

struct NewRow<'a> {
    record: &'a Admitted,
    position: Position,
    awaited: Vec<RecordId>,
}

/// The records of one transaction, decided one by one as if each were alone.
struct Group<'a> {
    known: HashMap<RecordId, Known>,
    pinned: HashMap<&'a Cohort, Tally>,
    nonces: Nonces,
    rows: Vec<NewRow<'a>>,
    supplanted: Vec<RecordId>,
}

pub(crate) async fn append(
    session: &mut Session,
    records: &[Admitted],
) -> sqlx::Result<Vec<Outcome>> {
    let mut group = Group {
        known: look_up(session, records).await?,
        pinned: HashMap::new(),
        nonces: Nonces::look_up(session, records).await?,
        rows: Vec::with_capacity(records.len()),
        supplanted: Vec::new(),
    };
    for bound in records.iter().flat_map(|record| &record.bounds) {
        if !group.pinned.contains_key(&bound.cohort) {
            let tally = pinned_tally(&mut session.connection, &bound.cohort).await?;
            group.pinned.insert(&bound.cohort, tally);
        }
    }
    let outcomes = records.iter().map(|record| group.decide(session, record)).collect();
    // A lone statement commits by itself, and SQLite then keeps no journal to undo it with.
    if group.is_one_insert(session) {
        insert_records(session, &group.rows).await?;
        return Ok(outcomes);
    }
    session.begin().await?;
    if !group.supplanted.is_empty() {
        sqlx::query("DELETE FROM records WHERE id IN (SELECT unhex(value) FROM json_each(?))")
            .bind(hex_list(group.supplanted.iter().map(|id| id.0)))
            .execute(&mut session.connection)
            .await?;
    }
    number_topics(session, &group.rows).await?;
    insert_records(session, &group.rows).await?;
    insert_verdicts(session, &group.rows).await?;
    group.nonces.save(session).await?;
    enqueue(session, &group.rows).await?;
    Ok(outcomes)
}

impl<'a> Group<'a> {
    fn decide(&mut self, session: &mut Session, record: &'a Admitted) -> Outcome {
        let (id, topic) = (record.entry.id, &record.entry.topic);
        let awaited = match self.known.get(&id).map(|known| &known.state) {
            Some(State::Gone(reason)) => return Err(record.gone(*reason)),
            Some(State::Stored { under_revoked_delegation: true, .. }) if !record.is_revoked => {
                let awaited = self.missing_references(record)?;
                self.rows.retain(|row| row.record.entry.id != id);
                self.supplanted.push(id);
                awaited
            }
            Some(State::Stored { body, .. }) => return Ok(record.duplicate_of(body.clone())),
            None => {
                self.nonces.check(record)?;
                let awaited = self.missing_references(record)?;
                self.take_room(record)?;
                self.nonces.spend(record);
                awaited
            }
        };
        let state = State::Stored {
            body: record.body.clone(),
            under_revoked_delegation: record.is_revoked && record.entry.delegation.is_some(),
        };
        self.known.insert(id, Known { topic: topic.clone(), state });
        self.rows.push(NewRow { record, position: session.next_position(topic), awaited });
        Ok(record.stored())
    }

    fn is_one_insert(&self, session: &Session) -> bool {
        let is_only_a_row = |record: &Admitted| {
            record.verdict.is_none()
                && record.claim.is_none()
                && record.publish.is_none()
                && session.topic_ids.contains_key(&record.entry.topic)
        };
        self.rows.len() <= ROWS_AT_ONCE
            && self.supplanted.is_empty()
            && self.rows.iter().all(|row| is_only_a_row(row.record))
    }

    fn missing_references(&self, record: &Admitted) -> Result<Vec<RecordId>, Refusal> {
        let is_here =
            |id| self.known.get(id).is_some_and(|known| known.topic == record.entry.topic);
        let missing = record.references.iter().filter(|reference| !is_here(&reference.target));
        missing
            .map(|reference| reference.if_missing.clone().map_or(Ok(reference.target), Err))
            .collect()
    }

    fn take_room(&mut self, record: &Admitted) -> Result<(), Refusal> {
        for bound in &record.bounds {
            bound.check_room(self.pinned[&bound.cohort], record.entry.size)?;
        }
        if record.is_pinned {
            for (cohort, tally) in &mut self.pinned {
                if record.bounds.iter().any(|bound| bound.cohort == **cohort) {
                    *tally += Tally::of_one(record.entry.size);
                }
            }
        }
        Ok(())
    }
}

async fn look_up(
    session: &mut Session,
    records: &[Admitted],
) -> sqlx::Result<HashMap<RecordId, Known>> {
    type Found = (Vec<u8>, String, Option<bool>, Option<Vec<u8>>, Option<bool>);
    let own = records.iter().map(|record| record.entry.id.0);
    let targets = records.iter().flat_map(|record| &record.references).map(|one| one.target.0);
    let found: Vec<Found> = sqlx::query_as(
        "SELECT r.id, t.key, NULL, iif(wanted.key < ?2, r.body, NULL), r.delegation IN revoked
         FROM json_each(?1) AS wanted
         CROSS JOIN records AS r ON r.id = unhex(wanted.value)
         CROSS JOIN topics AS t ON t.id = r.topic
         UNION ALL
         SELECT s.id, t.key, s.erased, NULL, NULL
         FROM json_each(?1) AS wanted
         CROSS JOIN tombstones AS s ON s.id = unhex(wanted.value)
         CROSS JOIN topics AS t ON t.id = s.topic",
    )
    .bind(hex_list(own.chain(targets)))
    .bind(integer(records.len()))
    .fetch_all(&mut session.connection)
    .await?;
    let mut known = HashMap::with_capacity(records.len());
    for (id, topic, erased, body, revoked) in found {
        let has_body = body.is_some();
        let state = erased.map(removal).map_or_else(
            || State::Stored {
                body: body.unwrap_or_default().into(),
                under_revoked_delegation: revoked == Some(true),
            },
            State::Gone,
        );
        // An id that is both offered and pointed to comes twice, and once without its body.
        let id = columns::record_id(&id)?;
        if has_body || !known.contains_key(&id) {
            known.insert(id, Known { topic: columns::topic(&topic)?, state });
        }
    }
    Ok(known)
}

/// Makes sure that `session.topic_ids` has the topic of every row.
async fn number_topics(session: &mut Session, rows: &[NewRow<'_>]) -> sqlx::Result<()> {
    if session.topic_ids.len() > MAX_REMEMBERED_TOPICS {
        session.topic_ids.clear();
    }
    let topics = rows.iter().map(|row| &row.record.entry.topic);
    let unknown: Vec<_> = topics.filter(|topic| !session.topic_ids.contains_key(topic)).collect();
    if unknown.is_empty() {
        return Ok(());
    }
    let numbered: Vec<(String, i64)> = sqlx::query_as(
        "INSERT OR IGNORE INTO topics (key) SELECT value FROM json_each(?1);
         SELECT key, id FROM topics WHERE key IN (SELECT value FROM json_each(?1))",
    )
    .bind(list(unknown.into_iter().map(Topic::as_str)))
    .fetch_all(&mut session.connection)
    .await?;
    for (key, number) in numbered {
        session.topic_ids.insert(columns::topic(&key)?, number);
    }
    Ok(())
}

async fn insert_records(session: &mut Session, rows: &[NewRow<'_>]) -> sqlx::Result<()> {
    for rows in rows.chunks(ROWS_AT_ONCE) {
        let mut insert = QueryBuilder::new(
            "INSERT INTO records (position, id, topic, kind, author, delegation, subjects, awaited,
                                  premature, received_at, size, body) ",
        );
        insert.push_values(rows, |mut values, NewRow { record, position, awaited }| {
            let entry = &record.entry;
            values
                .push_bind(integer(*position))
                .push_bind(entry.id.0)
                .push_bind(session.topic_ids.get(&entry.topic).copied())
                .push_bind(entry.kind.as_str())
                .push_bind(entry.author.0)
                .push_bind(entry.delegation.map(|id| id.0))
                .push_bind(hex_list_or_null(entry.subjects.iter().map(|key| key.0)))
                .push_bind(hex_list_or_null(awaited.iter().map(|id| id.0)))
                .push_bind(record.premature.map(jiff::Timestamp::as_millisecond))
                .push_bind(record.received_at.as_millisecond())
                .push_bind(integer(entry.size))
                .push_bind(&record.body[..]);
        });
        insert.build().execute(&mut session.connection).await?;
    }
    Ok(())
}

async fn insert_verdicts(session: &mut Session, rows: &[NewRow<'_>]) -> sqlx::Result<()> {
    for record in rows.iter().map(|row| row.record) {
        let Some(verdict) = record.verdict else { continue };
        sqlx::query("REPLACE INTO verdicts VALUES (?, ?, ?, ?, ?, ?)")
            .bind(verdict.target.0)
            .bind(record.entry.author.0)
            .bind(record.entry.id.0)
            .bind(record.entry.delegation.map(|id| id.0))
            .bind(verdict.hide)
            .bind(verdict.decided_at.as_millisecond())
            .execute(&mut session.connection)
            .await?;
    }
    Ok(())
}

async fn enqueue(session: &mut Session, rows: &[NewRow<'_>]) -> sqlx::Result<()> {
    for rows in rows.chunk_by(|one, next| one.record.publish == next.record.publish) {
        let Some(intent) = &rows[0].record.publish else { continue };
        sqlx::query(
            "INSERT INTO outbox (position, topic, intent)
             SELECT position, topic, $2 FROM json_each($1) CROSS JOIN records ON position = value",
        )
        .bind(list(rows.iter().map(|row| row.position)))
        .bind(&**intent)
        .execute(&mut session.connection)
        .await?;
        session.commit.queued.extend(rows.iter().map(|row| row.record.entry.topic.clone()));
    }
    Ok(())
}
