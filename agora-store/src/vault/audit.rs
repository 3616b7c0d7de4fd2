//! Re-verifying the vault: every entry, and the counts that quotas rest on.

use agora_core::ports::Handle;
use agora_core::vault::Entry;
use sqlx::{FromRow, SqliteConnection};

use super::read::EntryRow;
use crate::findings::Audit;

const RULES: [(&str, &str); 6] = [
    (
        "the vault has a part of neither a file nor an upload",
        "SELECT count(*) FROM entries AS member WHERE deleted_at IS NULL AND part IS NOT NULL
             AND (subject, bundle) NOT IN (SELECT subject, bundle FROM uploads) AND NOT EXISTS (
                 SELECT 1 FROM entries WHERE subject = member.subject AND bundle = member.bundle
                     AND deleted_at IS NULL AND part IS NULL)",
    ),
    // A deleted one too, unless it is erased and so dated before all time.
    (
        "a file in the vault lacks some of its parts",
        "SELECT count(*) FROM entries AS head WHERE coalesce(deleted_at, 0) >= 0 AND parts <> (
             SELECT count(DISTINCT part) FROM entries WHERE subject = head.subject
                 AND bundle = head.bundle AND deleted_at IS head.deleted_at AND part < head.parts)",
    ),
    (
        "a deleted vault entry is not remembered as such",
        "SELECT count(*) FROM entries WHERE deleted_at IS NOT NULL AND handle NOT IN deletions",
    ),
    (
        "the vault has a body without an entry",
        "SELECT count(*) FROM bodies WHERE handle NOT IN (SELECT handle FROM entries)",
    ),
    (
        "the counts of vault subjects disagree with the entries",
        "WITH counted AS (SELECT subject, sum(deleted_at IS NULL), sum(size * (deleted_at IS NULL)),
                                 count(*), sum(size) FROM entries GROUP BY subject)
         SELECT (SELECT count(*) FROM (SELECT * FROM counted EXCEPT SELECT * FROM subjects))
              + (SELECT count(*) FROM (SELECT * FROM subjects EXCEPT SELECT * FROM counted))",
    ),
    (
        "the vault's totals disagree with the entries",
        "SELECT count(*) FROM totals WHERE (entries, bytes) <>
             (SELECT count(*), total(size) FROM entries WHERE deleted_at IS NULL)",
    ),
];

/// Adds what is found in a vault of today's format to `audit`.
pub(crate) async fn check(db: &mut SqliteConnection, audit: &mut Audit) -> sqlx::Result<()> {
    check_entries(db, audit).await?;
    audit.check_rules(db, &RULES).await
}

#[derive(FromRow)]
struct StoredRow {
    subject: String,
    #[sqlx(flatten)]
    columns: EntryRow,
    body: Option<Vec<u8>>,
}

async fn check_entries(connection: &mut SqliteConnection, audit: &mut Audit) -> sqlx::Result<()> {
    let mut from = Some(Handle::MIN);
    while let Some(handle) = from {
        let row: Option<StoredRow> = sqlx::query_as(
            "SELECT * FROM entries LEFT JOIN bodies USING (handle)
             WHERE handle >= ? ORDER BY handle LIMIT 1",
        )
        .bind(handle)
        .fetch_optional(&mut *connection)
        .await?;
        let Some(row) = row else { break };
        from = row.columns.handle.checked_add(1);
        audit.vault_entries += 1;
        if let Err(problem) = row.check() {
            let (artifact, subject) = (&row.columns.artifact, &row.subject);
            audit.report(format!("the vault entry {artifact} of {subject}: {problem}"));
        }
    }
    Ok(())
}

impl StoredRow {
    fn check(&self) -> Result<(), String> {
        let body = self.body.as_deref().ok_or("its body is missing")?;
        let entry = Entry::parse(body).map_err(|refusal| refusal.to_string())?;
        let stored = &self.columns;
        let columns = [
            ("digest", stored.digest == entry.digest().0 && body == entry.canonical().as_bytes()),
            ("artifact", stored.artifact == entry.artifact().as_str()),
            ("kind", stored.kind == entry.kind()),
            ("entry_id", stored.entry_id == entry.id()),
            ("ciphertext_digest", stored.ciphertext_digest == entry.ciphertext_digest().0),
            ("bundle", stored.role == entry.role().into()),
            ("outline", stored.outline == entry.outline()),
            ("size", stored.size == body.len() as u64),
        ];
        match columns.into_iter().find(|(_, agrees)| !agrees) {
            Some((column, _)) => Err(format!("entries.{column} does not follow from its body")),
            None => Ok(()),
        }
    }
}
