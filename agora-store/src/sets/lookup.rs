//! Many records by their ids. sqlx costs by the row, so SQL joins each answer into one.

use agora_core::plan::{Flags, Tombstone};
use agora_core::ports::{Key, Located, Position, Row};
use agora_core::{RecordId, Topic};
use bytes::Bytes;
use serde::de::DeserializeOwned;
use sqlx::{AssertSqlSafe, SqliteConnection};

use crate::columns::{self, Hex, list};
use crate::error::bad_value;
use crate::facts;
use crate::rows::IS_DANGLING;

type Columns = (Position, usize, Key, usize, Topic, u8, u8, i64);

pub(super) async fn locate(
    db: &mut SqliteConnection,
    ids: &[RecordId],
) -> sqlx::Result<(Vec<Located>, Vec<Tombstone>)> {
    let wanted = list(ids.iter().map(|id| Hex(id.0)));
    let select = sqlx::query_scalar(AssertSqlSafe(format!(
        "SELECT json_group_array(json_array(
             position, wanted.key, record, length(body), t.key, flags, {IS_DANGLING}, received_at))
         FROM json_each(?) AS wanted
         CROSS JOIN bodies AS b ON prefix = substr(unhex(value), 1, 6) AND b.id = unhex(value)
         CROSS JOIN records AS r USING (record) CROSS JOIN topics AS t ON t.id = r.topic"
    )));
    let packed: String = select.bind(&wanted).fetch_one(&mut *db).await?;
    let mut rows: Vec<Columns> = unpack(&packed)?;
    rows.sort_unstable();
    let held = rows.into_iter().map(|(position, index, key, bytes, topic, flags, dangles, at)| {
        let (id, flags, is_dangling) = (ids[index], Flags(flags), dangles > 0);
        let row = Row { position, id, topic, flags, is_dangling, body: Bytes::new() };
        Ok(Located { key, bytes, received_at: columns::time(at)?, row })
    });
    let held = held.collect::<sqlx::Result<Vec<_>>>()?;
    if held.len() == ids.len() {
        return Ok((held, Vec::new()));
    }
    // Second, since a record only ever moves this way.
    let select = sqlx::query(
        "SELECT s.id, t.key AS topic, resume, erased, removed_at FROM json_each(?)
         CROSS JOIN tombstones AS s ON s.id = unhex(value) CROSS JOIN topics AS t ON t.id = s.topic",
    );
    let gone = select.bind(&wanted).fetch_all(db).await?;
    Ok((held, gone.iter().map(facts::tombstone).collect::<Result<_, _>>()?))
}

pub(super) async fn bodies(
    db: &mut SqliteConnection,
    keys: &[Key],
) -> sqlx::Result<Vec<(Key, Bytes)>> {
    let select = sqlx::query_as(
        "SELECT json_group_array(json_array(record, length(body))),
                CAST(ifnull(group_concat(body, ''), '') AS BLOB)
         FROM json_each(?) CROSS JOIN bodies ON record = value",
    );
    let (lengths, joined): (String, Vec<u8>) = select.bind(list(keys)).fetch_one(db).await?;
    let mut joined = Bytes::from(joined);
    let cut = |(key, length): (Key, usize)| {
        let body = (length <= joined.len()).then(|| joined.split_to(length));
        Ok((key, body.ok_or_else(|| bad_value("bodies.body"))?))
    };
    unpack(&lengths)?.into_iter().map(cut).collect()
}

pub(super) fn unpack<T: DeserializeOwned>(packed: &str) -> sqlx::Result<Vec<T>> {
    serde_json::from_str(packed).map_err(|error| sqlx::Error::Decode(error.into()))
}
