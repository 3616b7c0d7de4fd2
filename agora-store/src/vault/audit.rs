//! Re-verifying the vault: its pages, every entry, and the counts that quotas rest on.

use std::path::Path;

use agora_core::ports::Handle;
use agora_core::vault::Entry;
use sqlx::{Connection, FromRow, SqliteConnection};

use super::FORMAT;
use super::read::EntryRow;
use crate::audit::{check_pages, check_rules};
use crate::error::failure;
use crate::{Audit, OpenError};

const RULES: [(&str, &str); 3] = [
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

/// Adds what is found in the vault of `directory`, if it has one, to `audit`.
pub(crate) async fn check(directory: &Path, audit: &mut Audit) -> Result<(), OpenError> {
    let mut connection = match FORMAT.inspect(directory).await {
        Err(OpenError::Missing(_)) => return Ok(()),
        other => other?,
    };
    let check = async {
        check_pages(&mut connection, audit).await?;
        check_entries(&mut connection, audit).await?;
        check_rules(&mut connection, &RULES, audit).await?;
        connection.close().await
    };
    if let Err(error) = check.await {
        audit.report(format!("the check of the vault could not finish: {}", failure(error)));
    }
    Ok(())
}

#[derive(FromRow)]
struct StoredRow {
    handle: Handle,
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
        from = row.handle.checked_add(1);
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
            ("size", stored.size == body.len() as u64),
        ];
        match columns.into_iter().find(|(_, agrees)| !agrees) {
            Some((column, _)) => Err(format!("entries.{column} does not follow from its body")),
            None => Ok(()),
        }
    }
}
