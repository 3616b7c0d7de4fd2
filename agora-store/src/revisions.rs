//! Keeping records that are linked in one line, so that the current one is a single look-up.

use agora_core::RecordId;
use agora_core::plan::Link;
use agora_core::ports::{Key, Revisions};
use sqlx::{AssertSqlSafe, SqliteConnection};

use crate::columns::{self, integer, list};
use crate::readers::Reader;

/// The id of the current revision in the line of the row `v`.
pub(crate) const CURRENT: &str = "(SELECT id FROM revisions WHERE line = v.line AND is_leaf = 1
                                   ORDER BY authored DESC, id DESC LIMIT 1)";

/// The records of both links must be stored, or have been before this transaction.
pub(crate) async fn relink(
    db: &mut SqliteConnection,
    cut: &[Link],
    made: &[Link],
) -> sqlx::Result<()> {
    for link in cut {
        unlink(db, *link).await?;
    }
    for link in made {
        join(db, *link).await?;
    }
    Ok(())
}

async fn join(db: &mut SqliteConnection, Link { newer, older }: Link) -> sqlx::Result<()> {
    for key in [older, newer] {
        let enter = "INSERT OR IGNORE INTO revisions
                     SELECT record, ifnull((SELECT max(line) FROM revisions), 0) + 1, NULL, 1, authored, id
                     FROM records CROSS JOIN bodies USING (record) WHERE record = ?";
        sqlx::query(enter).bind(integer(key)).execute(&mut *db).await?;
    }
    let side = smaller_side(db, newer, older).await?;
    let other = if side.contains(&newer) { older } else { newer };
    let merge = sqlx::query(
        "UPDATE revisions SET line = (SELECT line FROM revisions WHERE record = $4)
         WHERE record IN (SELECT value FROM json_each($3));
         UPDATE revisions SET older = $2 WHERE record = $1;
         UPDATE revisions SET is_leaf = 0 WHERE record = $2",
    );
    let merge = merge.bind(integer(newer)).bind(integer(older)).bind(list(side));
    merge.bind(integer(other)).execute(db).await.map(drop)
}

async fn unlink(db: &mut SqliteConnection, Link { newer, older }: Link) -> sqlx::Result<()> {
    let cut = sqlx::query(
        "UPDATE revisions SET older = NULL WHERE record = $1;
         UPDATE revisions SET is_leaf = NOT EXISTS (SELECT 1 FROM revisions WHERE older = $2 + 0)
         WHERE record = $2",
    );
    cut.bind(integer(newer)).bind(integer(older)).execute(&mut *db).await?;
    let side = smaller_side(db, newer, older).await?;
    let part = sqlx::query(
        "UPDATE revisions SET line = (SELECT max(line) + 1 FROM revisions)
         WHERE record IN (SELECT value FROM json_each($3));
         DELETE FROM revisions WHERE record IN ($1, $2) AND +older IS NULL AND is_leaf",
    );
    part.bind(integer(newer)).bind(integer(older)).bind(list(side)).execute(db).await.map(drop)
}

/// All that is linked to one of two records, at a cost that follows the smaller number. Only
/// these change their line, so no order of arrival makes a long line dear.
async fn smaller_side(db: &mut SqliteConnection, one: Key, other: Key) -> sqlx::Result<Vec<Key>> {
    let mut most = 4;
    loop {
        for start in [one, other] {
            let walk = sqlx::query_scalar(
                "WITH RECURSIVE side (record) AS (
                     SELECT $1 + 0
                     UNION SELECT older FROM side CROSS JOIN revisions USING (record) WHERE older
                     UNION SELECT v.record FROM side CROSS JOIN revisions AS v ON v.record IN
                         (SELECT record FROM revisions WHERE older = side.record LIMIT $2 + 0)
                     LIMIT $2 + 0)
                 SELECT json_group_array(record) FROM side",
            );
            let side: String =
                walk.bind(integer(start)).bind(integer(most)).fetch_one(&mut *db).await?;
            let side: Vec<Key> = columns::unlist(&side)?;
            if side.len() < most {
                return Ok(side);
            }
        }
        most *= 4;
    }
}

pub(crate) async fn of(
    mut reader: Reader,
    id: RecordId,
    most: usize,
) -> sqlx::Result<Option<Revisions>> {
    let select = sqlx::query_as(AssertSqlSafe(format!(
        "SELECT {CURRENT}, (
             SELECT CAST(group_concat(id, '' ORDER BY authored, id) AS BLOB) FROM (
                 SELECT authored, id FROM revisions WHERE line = v.line AND is_leaf IN (0, 1)
                 ORDER BY authored DESC, id DESC LIMIT ?2 + 0))
         FROM bodies AS b CROSS JOIN revisions AS v USING (record)
         WHERE prefix = substr(?1, 1, 6) AND b.id = CAST(?1 AS BLOB)"
    )));
    let found: Option<(Vec<u8>, Vec<u8>)> =
        select.bind(id.0).bind(integer(most)).fetch_optional(&mut *reader).await?;
    let Some((current, all)) = found else { return Ok(None) };
    let revisions = all.chunks(32).map(columns::record_id).collect::<Result<_, _>>()?;
    Ok(Some(Revisions { current: columns::record_id(&current)?, revisions }))
}
