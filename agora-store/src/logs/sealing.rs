//! Sealing full tiles. A reader does the work, so the writer only stores the result.

use agora_core::ports::Key;
use agora_core::tlog::{Epoch, Hash, Tile, WIDTH};
use sqlx::sqlite::SqliteRow;
use sqlx::{AssertSqlSafe, Row, SqliteConnection, query, query_as};

use super::entries::{self, IDS, following};
use crate::columns::{Hex, integer};
use crate::error::bad_value;
use crate::script::Script;

const TILES_AT_ONCE: usize = 32;

/// Joins each row to its log, unless that was reset or sealed since it was read. Only then could
/// its entries have been pruned meanwhile.
const UNCHANGED: &str = "jsonb_each($1) CROSS JOIN topics AS t ON t.epoch = unhex(value ->> 0) AND t.sealed = value ->> 1";

/// A log as it was read: its epoch, and how many entries were sealed.
type Read = (Epoch, u64);

#[derive(Default)]
struct Sealed {
    /// Each one's number, its last key, and where it is in `ids`.
    tiles: Vec<(Read, u64, Key, usize)>,
    ids: Vec<u8>,
    /// Each with its level and its place.
    hashes: Vec<(Read, u32, u64, Hash)>,
}

/// The statements that seal some tiles. There are none if no tile is waiting.
pub(super) async fn prepare(
    db: &mut SqliteConnection,
    only: Option<Epoch>,
) -> sqlx::Result<Script> {
    let waiting = query(AssertSqlSafe(format!(
        "SELECT id, epoch, sealed, sealed_through, (records + departures) / 256 AS full_tiles
         FROM topics {} records + departures - sealed >= 256 LIMIT {TILES_AT_ONCE}",
        match only {
            Some(_) => "WHERE epoch = CAST(?1 AS BLOB) AND",
            None => "INDEXED BY unsealed_topics WHERE ?1 IS NULL AND",
        }
    )));
    let mut sealed = Sealed::default();
    for log in waiting.bind(only).fetch_all(&mut *db).await? {
        sealed.add_log(db, &log).await?;
    }
    Ok(sealed.into_script())
}

impl Sealed {
    async fn add_log(&mut self, db: &mut SqliteConnection, log: &SqliteRow) -> sqlx::Result<()> {
        let read @ (_, sealed): Read = (super::epoch(log)?, log.try_get("sealed")?);
        let (topic, mut after): (i64, Key) = (log.try_get("id")?, log.try_get("sealed_through")?);
        let most = TILES_AT_ONCE - self.tiles.len();
        for number in (sealed / WIDTH..log.try_get("full_tiles")?).take(most) {
            let select = query_as(AssertSqlSafe(format!(
                "SELECT ifnull(max(record), 0), ifnull({IDS}, x''),
                        EXISTS (SELECT 1 FROM topics WHERE epoch = CAST(?3 AS BLOB) AND sealed = ?4 + 0)
                 FROM {}",
                following("CAST(?1 AS INTEGER)", "CAST(?2 AS INTEGER)")
            )));
            let select = select.bind(topic).bind(integer(after)).bind(read.0).bind(integer(sealed));
            let (through, ids, is_unchanged): (Key, Vec<u8>, bool) =
                select.fetch_one(&mut *db).await?;
            if !is_unchanged {
                break;
            }
            let root = Tile::of_entries(&entries::ids(&ids)?).root();
            self.add_hash(db, read, number, root.ok_or_else(|| bad_value("topics.departures"))?)
                .await?;
            self.tiles.push((read, number, through, self.ids.len()));
            self.ids.extend(ids);
            after = through;
        }
        Ok(())
    }

    /// Adds a hash of level 1, and those of the higher tiles that it fills.
    async fn add_hash(
        &mut self,
        db: &mut SqliteConnection,
        read: Read,
        mut place: u64,
        mut hash: Hash,
    ) -> sqlx::Result<()> {
        for level in 1.. {
            self.hashes.push((read, level, place, hash));
            if place % WIDTH < WIDTH - 1 {
                break;
            }
            place /= WIDTH;
            let mut tile = entries::hashes(db, read.0, level, place).await?;
            let fresh = self
                .hashes
                .iter()
                .filter(|one| (one.0, one.1, one.2 / WIDTH) == (read, level, place));
            tile.extend(fresh.map(|(.., hash)| *hash));
            hash = Tile::new(tile).root().ok_or_else(|| bad_value("log_hashes"))?;
        }
        Ok(())
    }

    fn into_script(self) -> Script {
        let mut script = Script::default();
        script.for_each(
            (self.hashes.iter()).map(|((epoch, sealed), level, place, hash)| (Hex(epoch), sealed, level, place, Hex(hash))),
            &format!("INSERT INTO log_hashes SELECT t.id, value ->> 2, value ->> 3, unhex(value ->> 4) FROM {UNCHANGED}"),
        );
        let tiles = (self.tiles.iter()).map(|((epoch, sealed), number, through, start)| {
            (Hex(epoch), sealed, number, through, start + 1)
        });
        let insert = format!(
            "INSERT INTO log_tiles
             SELECT t.id, value ->> 2, value ->> 3, substr($2, value ->> 4, 256 * 32) FROM {UNCHANGED};
             UPDATE topics SET (sealed, sealed_through) =
                 (SELECT (number + 1) * 256, through FROM log_tiles WHERE topic = topics.id ORDER BY number DESC LIMIT 1)
             WHERE id IN (SELECT t.id FROM {UNCHANGED})"
        );
        if let Some(script) = script.for_each(tiles, &insert) {
            script.bind(self.ids);
        }
        script
    }
}
