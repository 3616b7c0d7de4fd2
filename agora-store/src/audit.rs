//! Re-verifying a store: its pages, every record, and everything that is derived from them.

use std::path::Path;

use agora_core::VerifiedRecord;
use agora_core::ports::IndexEntry;
use sqlx::{Connection, FromRow, SqliteConnection};

use crate::columns::hex_list_or_null;
use crate::error::failure;
use crate::{OpenError, store, vault};

const MAX_LISTED: usize = 100;

/// Each statement counts the rows that break the rule beside it.
const RULES: [(&str, &str); 8] = [
    (
        "the subject index disagrees with the records",
        "WITH named AS (SELECT unhex(value) AS key, position FROM records, json_each(subjects))
         SELECT (SELECT count(*) FROM named WHERE NOT EXISTS (
                     SELECT 1 FROM subjects WHERE key = named.key AND position = named.position))
              + abs((SELECT count(*) FROM named) - (SELECT count(*) FROM subjects))",
    ),
    (
        "the counts of kinds disagree with the records",
        "WITH counted AS (SELECT topic, kind, count(*), sum(size) FROM records GROUP BY topic, kind),
              kept AS (SELECT topic, kind, records, bytes FROM tallies)
         SELECT (SELECT count(*) FROM (SELECT * FROM counted EXCEPT SELECT * FROM kept))
              + (SELECT count(*) FROM (SELECT * FROM kept EXCEPT SELECT * FROM counted))",
    ),
    (
        "the counts of topics disagree with the records",
        "SELECT count(*) FROM topics WHERE occupied <> (records > 0) OR (records, bytes) <>
             (SELECT total(records), total(bytes) FROM tallies WHERE topic = topics.id)",
    ),
    (
        "the store's totals disagree with the records",
        "SELECT count(*) FROM store WHERE (records, bytes, topics, pinned_records, pinned_bytes) <>
             (SELECT total(records), total(bytes), count(DISTINCT topic),
                     total(pinned * records), total(pinned * bytes) FROM tallies)",
    ),
    (
        "a position lies past the head, or is used twice",
        "SELECT (SELECT count(*) FROM records WHERE position > (SELECT head FROM store))
              + (SELECT count(*) FROM tombstones WHERE position > (SELECT head FROM store)
                 OR position IN (SELECT position FROM records))",
    ),
    (
        "a record has a tombstone",
        "SELECT count(*) FROM tombstones CROSS JOIN records USING (id)",
    ),
    (
        "pending publications are missing from the queue of topics",
        "SELECT count(*) FROM outbox
         WHERE state = 'pending' AND topic NOT IN (SELECT topic FROM outbox_lanes)",
    ),
    (
        "the outbox disagrees with the records or with its counts",
        "SELECT (SELECT count(*) FROM outbox WHERE topic IS NOT
                     (SELECT topic FROM records WHERE position = outbox.position))
              + (SELECT count(*) FROM outbox_counts WHERE records <>
                     (SELECT count(*) FROM outbox WHERE state = outbox_counts.state))",
    ),
];

/// A backup may be older than this table.
const NOTES_RULE: (&str, &str) = (
    "a transport's notes have outlived their records",
    "SELECT count(*) FROM transport_state
     WHERE record IS NOT NULL AND record NOT IN (SELECT id FROM records)",
);

/// What an audit found.
#[derive(Debug, Default, serde::Serialize)]
pub struct Audit {
    /// How many records it verified.
    pub records: u64,
    /// How many vault entries it verified, deleted ones included.
    pub vault_entries: u64,
    /// How many things are wrong.
    pub problem_count: u64,
    /// The first hundred of them.
    pub problems: Vec<String>,
}

impl Audit {
    pub(crate) fn report(&mut self, problem: String) {
        self.problem_count += 1;
        if self.problems.len() < MAX_LISTED {
            self.problems.push(problem);
        }
    }
}

/// Checks the databases in `directory` without changing them. A relay may be running on it.
pub async fn audit(directory: &Path) -> Result<Audit, OpenError> {
    let mut connection = store::FORMAT.inspect(directory).await?;
    let mut audit = Audit::default();
    let check = async {
        check_pages(&mut connection, &mut audit).await?;
        check_records(&mut connection, &mut audit).await?;
        check_rules(&mut connection, &RULES, &mut audit).await?;
        let notes = sqlx::query("SELECT 1 FROM sqlite_schema WHERE name = 'transport_state'");
        if notes.fetch_optional(&mut connection).await?.is_some() {
            check_rules(&mut connection, &[NOTES_RULE], &mut audit).await?;
        }
        connection.close().await
    };
    if let Err(error) = check.await {
        audit.report(format!("the check could not finish: {}", failure(error)));
    }
    vault::audit::check(directory, &mut audit).await?;
    Ok(audit)
}

/// Reports each rule whose statement counts any rows.
pub(crate) async fn check_rules(
    connection: &mut SqliteConnection,
    rules: &[(&str, &'static str)],
    audit: &mut Audit,
) -> sqlx::Result<()> {
    for &(rule, statement) in rules {
        let broken: u64 = sqlx::query_scalar(statement).fetch_one(&mut *connection).await?;
        if broken > 0 {
            audit.report(format!("{rule} (rows: {broken})"));
        }
    }
    Ok(())
}

/// SQLite's own check, which also compares each of its indexes with its table.
pub(crate) async fn check_pages(
    connection: &mut SqliteConnection,
    audit: &mut Audit,
) -> sqlx::Result<()> {
    let findings: Vec<String> =
        sqlx::query_scalar("PRAGMA integrity_check").fetch_all(connection).await?;
    findings
        .into_iter()
        .filter(|finding| finding != "ok")
        .for_each(|finding| audit.report(finding));
    Ok(())
}

#[derive(FromRow)]
struct StoredRow {
    position: i64,
    id: Vec<u8>,
    topic: Option<String>,
    kind: String,
    author: Vec<u8>,
    delegation: Option<Vec<u8>>,
    subjects: Option<String>,
    size: u64,
    body: Vec<u8>,
}

async fn check_records(connection: &mut SqliteConnection, audit: &mut Audit) -> sqlx::Result<()> {
    // Bounded, or a busy relay could add records faster than they are checked.
    let head: i64 =
        sqlx::query_scalar("SELECT head FROM store").fetch_one(&mut *connection).await?;
    let mut after = 0;
    loop {
        let rows: Vec<StoredRow> = sqlx::query_as(
            "SELECT position, id, (SELECT key FROM topics WHERE id = topic) AS topic, kind, author,
                    delegation, subjects, size, body
             FROM records WHERE position > ? AND position <= ? ORDER BY position LIMIT 256",
        )
        .bind(after)
        .bind(head)
        .fetch_all(&mut *connection)
        .await?;
        let Some(last) = rows.last() else { return Ok(()) };
        after = last.position;
        for row in rows {
            audit.records += 1;
            if let Err(problem) = row.check() {
                audit.report(format!("the record at position {}: {problem}", row.position));
            }
        }
    }
}

impl StoredRow {
    fn check(&self) -> Result<(), String> {
        let record = VerifiedRecord::parse(&self.body).map_err(|refusal| refusal.to_string())?;
        let entry = IndexEntry::of(&record);
        let columns = [
            ("body", self.body == record.to_line().as_bytes()),
            ("id", self.id == entry.id.0),
            ("topic", self.topic.as_deref() == Some(entry.topic.as_str())),
            ("kind", self.kind == entry.kind),
            ("author", self.author == entry.author.0),
            ("delegation", self.delegation == entry.delegation.map(|id| id.0.to_vec())),
            ("subjects", self.subjects == hex_list_or_null(entry.subjects.iter().map(|key| key.0))),
            ("size", self.size == entry.size),
        ];
        match columns.into_iter().find(|(_, agrees)| !agrees) {
            Some((column, _)) => Err(format!("records.{column} does not follow from {}", entry.id)),
            None => Ok(()),
        }
    }
}
