//! Which rooms are followed, and by which account.

use agora_core::Topic;
use agora_core::ports::{Following, Interest};
use serde_json::json;
use sqlx::{SqliteConnection, query, query_as, query_scalar};

pub(super) async fn configure(
    db: &mut SqliteConnection,
    following: Following,
    now: i64,
) -> sqlx::Result<()> {
    query(
        "UPDATE rooms SET listed = NOT listed
         WHERE listed <> (topic IN (SELECT value FROM json_each($1)));

         INSERT INTO rooms (topic, domain, listed, written, read_at, due_at)
         SELECT topics.topic, domains.value, topics.listed, topics.written, topics.read_at, $3
         FROM (SELECT topic, max(listed) AS listed, max(written) AS written, max(read_at) AS read_at
               FROM (SELECT topic, listed, written, read_at FROM rooms
                     UNION ALL SELECT value, 1, 0, NULL FROM json_each($1))
               GROUP BY topic) AS topics,
              (SELECT DISTINCT value FROM json_each($2)) AS domains
         WHERE NOT EXISTS (SELECT 1 FROM rooms WHERE topic = topics.topic AND domain = domains.value);

         -- Sync passes over a room that is set aside, so it is joined and read anew on its return.
         UPDATE rooms
         SET followed = NOT followed, joined = 0, due_at = $3, failures = 0, revision = revision + 1
         WHERE followed <> (domain IN (SELECT value FROM json_each($2))
                            AND (listed OR written OR ($4 AND read_at IS NOT NULL)))",
    )
    .bind(json!(following.listed).to_string())
    .bind(json!(following.domains).to_string())
    .bind(now)
    .bind(following.keep_read)
    .execute(db)
    .await
    .map(drop)
}

pub(super) async fn sign_in(
    db: &mut SqliteConnection,
    user_id: String,
    memberships: Vec<String>,
    now: i64,
) -> sqlx::Result<Option<String>> {
    query(
        "DELETE FROM matrix_account WHERE user_id <> $1;
         UPDATE rooms SET joined = 0, due_at = $3, failures = 0, revision = revision + 1
         WHERE joined AND (room_id NOT IN (SELECT value FROM json_each($2))
                           OR NOT EXISTS (SELECT 1 FROM matrix_account));
         INSERT OR IGNORE INTO matrix_account (only, user_id) VALUES (1, $1)",
    )
    .bind(user_id)
    .bind(json!(memberships).to_string())
    .bind(now)
    .execute(&mut *db)
    .await?;
    query_scalar("SELECT sync_token FROM matrix_account").fetch_one(db).await
}

pub(super) async fn follow(
    db: &mut SqliteConnection,
    topic: Topic,
    interest: Interest,
    domains: Vec<String>,
    now: i64,
) -> sqlx::Result<()> {
    if let Interest::Read { limit } = interest
        && !make_room_for(db, &topic, limit).await?
    {
        return Ok(());
    }
    query(
        "INSERT INTO rooms (topic, domain, due_at)
         SELECT DISTINCT $1, value, $3 FROM json_each($2)
         WHERE NOT EXISTS (SELECT 1 FROM rooms WHERE topic = $1 AND domain = value);

         UPDATE rooms
         SET followed = 1, written = written OR $4, read_at = iif($4, read_at, $3),
             due_at = iif(joined OR (followed AND blocked IS NOT NULL), due_at, min(due_at, $3))
         WHERE topic = $1 AND domain IN (SELECT value FROM json_each($2))",
    )
    .bind(topic.as_str())
    .bind(json!(domains).to_string())
    .bind(now)
    .bind(interest == Interest::Written)
    .execute(db)
    .await
    .map(drop)
}

/// Whether `topic` may be followed for being read. Anyone can ask for topics that do not exist, so
/// those must not keep real ones out.
async fn make_room_for(db: &mut SqliteConnection, topic: &Topic, limit: u32) -> sqlx::Result<bool> {
    let (followed, others): (bool, u32) = query_as(
        "SELECT EXISTS (SELECT 1 FROM rooms WHERE topic = ? AND followed), count(DISTINCT topic)
         FROM rooms WHERE followed AND NOT listed AND NOT written",
    )
    .bind(topic.as_str())
    .fetch_one(&mut *db)
    .await?;
    if followed || others < limit {
        return Ok(true);
    }
    let evicted = query(
        "DELETE FROM rooms WHERE topic = (
             SELECT topic FROM rooms AS oldest
             WHERE followed AND NOT listed AND NOT written AND NOT EXISTS
                 (SELECT 1 FROM rooms WHERE topic = oldest.topic AND +room_id IS NOT NULL)
             ORDER BY read_at LIMIT 1)",
    );
    Ok(evicted.execute(db).await?.rows_affected() > 0)
}
