//! Forgetting what evicted records left behind, and giving the space back.

use agora_core::policy::Protection;
use agora_core::ports::{Position, StoreError};
use jiff::Timestamp;
use sqlx::SqliteConnection;

use crate::columns::{self, bucket};
use crate::ledger::Ledger;
use crate::readers::Reader;
use crate::script::Script;
use crate::writer::Session;

/// Does a bounded part, oldest first. True if there is more to do.
pub(crate) async fn tidy(
    session: &mut Session<Ledger>,
    before: Timestamp,
) -> Result<bool, StoreError> {
    let before = before.as_millisecond();
    // Topics last, since tombstones and logs name them.
    Ok(session.insist(async |db| forget_records(db, before).await).await?
        || session.insist(async |db| crate::logs::prune(db, before).await).await?
        || forget_topics(session, before).await?
        || session.shrink().await?)
}

async fn forget_records(db: &mut SqliteConnection, before: i64) -> sqlx::Result<bool> {
    let forget = sqlx::query(
        "INSERT INTO forgotten
         SELECT substr(key, 1, 2), through FROM pruned WHERE removed_at < $1
         ORDER BY removed_at, key LIMIT 512
         ON CONFLICT DO UPDATE SET through = max(through, excluded.through);

         DELETE FROM pruned WHERE key IN (
             SELECT key FROM pruned WHERE removed_at < $1 ORDER BY removed_at, key LIMIT 512);

         DELETE FROM claim_nonces WHERE key IN (
             SELECT key FROM claim_nonces WHERE expires_at < $1 LIMIT 512);

         DELETE FROM withdrawals WHERE (target, withdrawer, withdrawal) IN (
             SELECT target, withdrawer, withdrawal FROM withdrawals WHERE ended_at < $1 LIMIT 512);

         DELETE FROM tombstones WHERE id IN (
             SELECT id FROM tombstones WHERE NOT erased AND removed_at < $1 ORDER BY removed_at LIMIT 512)",
    );
    Ok(forget.bind(before).execute(db).await?.rows_affected() > 0)
}

/// When the latest record was withdrawn that is not among the last `keep`.
pub(crate) async fn withdrawn_through(mut reader: Reader, keep: u64) -> sqlx::Result<Option<i64>> {
    let select = sqlx::query_scalar(
        "SELECT removed_at FROM tombstones WHERE erased = 2 ORDER BY removed_at DESC LIMIT 1 OFFSET ?",
    );
    select.bind(columns::integer(keep)).fetch_optional(&mut *reader).await
}

/// Forgets some of the records that were withdrawn by then, and says how many.
pub(crate) async fn forget_withdrawn(db: &mut SqliteConnection, through: i64) -> sqlx::Result<u64> {
    let forget = sqlx::query_scalar(
        "DELETE FROM tombstones WHERE id IN (
             SELECT id FROM tombstones WHERE erased = 2 AND removed_at <= ? LIMIT 512)
         RETURNING topic",
    );
    let topics: Vec<i64> = forget.bind(through).fetch_all(&mut *db).await?;
    let uncount = sqlx::query(
        "UPDATE topics SET erasures = erasures - counted
         FROM (SELECT value, count(*) AS counted FROM json_each(?) GROUP BY value) WHERE id = value",
    );
    uncount.bind(columns::list(&topics)).execute(db).await.map(|_| topics.len() as u64)
}

async fn forget_topics(session: &mut Session<Ledger>, before: i64) -> Result<bool, StoreError> {
    let select = sqlx::query_as::<_, (String, Position)>(
        "SELECT key, pruned_through FROM topics
         WHERE emptied_at < ? AND NOT erasures AND +epoch IS NULL LIMIT 256",
    );
    let emptied = session
        .attempt(async |db| {
            let rows = select.bind(before).fetch_all(db).await?;
            let read = |(key, through): (String, _)| Ok((columns::topic(&key)?, through));
            rows.into_iter().map(read).collect::<sqlx::Result<Vec<_>>>()
        })
        .await?;
    let shared = session.state.shared.clone();
    // A rule's protection is for the records that were held under it.
    let topics = emptied.iter().map(|(topic, _)| topic);
    let unruled: Vec<_> =
        topics.filter(|one| shared.protections.of(one) == Protection::RULED).collect();
    let mut script = Script::default();
    script.for_each(
        emptied.iter().map(|(topic, through)| (topic, bucket(topic.fingerprint()), through)),
        "INSERT INTO forgotten SELECT unhex(value ->> 1), value ->> 2 FROM json_each($1) WHERE true
         ON CONFLICT DO UPDATE SET through = max(through, excluded.through);
         DELETE FROM topics WHERE key IN (SELECT value ->> 0 FROM json_each($1))",
    );
    script.for_each(
        &unruled,
        "DELETE FROM protected WHERE topic IN (SELECT value FROM json_each($1))",
    );
    if !script.is_empty() {
        session.insist(async |db| script.clone().run(db).await).await?;
    }
    for topic in unruled {
        shared.protections.replace(topic.clone(), Protection::default());
    }
    Ok(!emptied.is_empty())
}
