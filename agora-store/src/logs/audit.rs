//! Re-deriving what is stored of the logs.

use agora_core::tlog::Tile;
use sqlx::{AssertSqlSafe, SqliteConnection, query_as};

use super::entries::{self, IDS, following};
use crate::findings::Audit;

const RULES: [(&str, &str); 3] = [
    (
        "a log's counts disagree with its entries, tiles or hashes",
        "SELECT count(*) FROM topics AS t
         WHERE (epoch IS NULL) <> (records + departures = 0)
             OR departures - first_index <> (SELECT count(*) FROM departed WHERE topic = t.id)
             OR sealed > records + departures
             OR (sealed - first_index) / 256 <> (SELECT count(*) FROM log_tiles
                    WHERE topic = t.id AND number * 256 BETWEEN first_index AND sealed - 1)
             OR sealed_through < (SELECT max(through) FROM log_tiles WHERE topic = t.id)
             OR (SELECT count(*) FROM log_hashes WHERE topic = t.id) <> iif(sealed = 0, 0,
                    (SELECT sum((sealed >> 8 * value) - (first_index >> 8 * value + 8 << 8))
                     FROM json_each('[1, 2, 3, 4, 5, 6]')))",
    ),
    (
        "a part of a log has outlived it",
        "SELECT count(*) FROM (SELECT topic FROM departed UNION SELECT topic FROM log_tiles
                               UNION SELECT topic FROM log_hashes UNION SELECT topic FROM witnessed)
         WHERE topic NOT IN (SELECT id FROM topics WHERE epoch IS NOT NULL)",
    ),
    (
        "the counts of cosigned logs are wrong",
        "SELECT count(*) FROM (SELECT relay, count(*) FROM cosigned GROUP BY relay
                               EXCEPT SELECT id, logs FROM cosigned_relays)",
    ),
];

/// A hash's topic, its level, its place, itself, what it is made from, and on level 1 the entries
/// that its tile should have. Last is the topic's key.
type Derivation = (i64, i64, i64, Vec<u8>, Option<Vec<u8>>, Option<Vec<u8>>, String);

pub(crate) async fn check(db: &mut SqliteConnection, audit: &mut Audit) -> sqlx::Result<()> {
    audit.check_rules(db, &RULES).await?;
    let before =
        "ifnull((SELECT through FROM log_tiles WHERE topic = h.topic AND number = h.place - 1), 0)";
    let statement = format!(
        "SELECT topic, level, place, hash,
             CASE level WHEN 1 THEN (SELECT ids FROM log_tiles WHERE topic = h.topic AND number = h.place)
             ELSE (SELECT CAST(group_concat(hash, '' ORDER BY place) AS BLOB) FROM log_hashes
                   WHERE topic = h.topic AND level = h.level - 1
                       AND place BETWEEN h.place * 256 AND h.place * 256 + 255) END,
             CASE WHEN level = 1 AND place * 256 >= first_index THEN (SELECT {IDS} FROM {}) END,
             key
         FROM log_hashes AS h CROSS JOIN topics AS t ON t.id = h.topic
         WHERE (topic, level, place) > (?, ?, ?) ORDER BY topic, level, place LIMIT 64",
        following("h.topic", before)
    );
    let mut after = (0, 0, 0);
    loop {
        let select =
            query_as(AssertSqlSafe(statement.as_str())).bind(after.0).bind(after.1).bind(after.2);
        let rows: Vec<Derivation> = select.fetch_all(&mut *db).await?;
        if rows.is_empty() {
            return Ok(());
        }
        for (topic, level, place, hash, below, held, key) in rows {
            after = (topic, level, place);
            // What is pruned can no longer be checked.
            let Some(below) = below else { continue };
            let tile = match level {
                1 => Tile::of_entries(&entries::ids(&below)?),
                _ => Tile::new(entries::split(&below)?),
            };
            let name = format!("tile {place} of level {} in the log of {key:?}", level - 1);
            if tile.root().is_none_or(|root| hash != root) {
                audit.report(format!("{name} does not fit its hash"));
            } else if level == 1 && held != Some(below) {
                audit.report(format!("{name} disagrees with the records"));
            }
        }
    }
}
