//! Which run of a store gave out which positions, and when it was restored.

use agora_core::plan::Restoration;
use agora_core::ports::{Position, RunId};
use agora_core::{Clock, SystemClock, random_bytes};
use sqlx::SqliteConnection;

use crate::columns;
use crate::error::bad_value;

pub(crate) struct History {
    /// Each run's first position. The last is the present one, which is stored with its first.
    runs: Vec<(Position, RunId)>,
    pub(crate) restorations: Vec<Restoration>,
}

impl History {
    /// A file without an id is new, or is a backup. A backup will give out positions anew, so it
    /// becomes another store.
    pub(crate) async fn begin(db: &mut SqliteConnection, is_new: bool) -> sqlx::Result<Self> {
        if sqlx::query_scalar("SELECT id IS NULL FROM store").fetch_one(&mut *db).await? {
            let identify = sqlx::query(sqlx::AssertSqlSafe(format!(
                "BEGIN IMMEDIATE;
                 DELETE FROM runs;
                 INSERT INTO restorations SELECT head, $1 FROM store WHERE NOT $2;
                 UPDATE store SET id = $3;
                 {};
                 COMMIT",
                crate::logs::begin_all_anew()
            )));
            let identify = identify.bind(SystemClock.now().as_millisecond()).bind(is_new);
            identify.bind(random_bytes::<16>()).execute(&mut *db).await?;
        }
        let runs: Vec<(Position, Vec<u8>)> = sqlx::query_as(
            "SELECT 0, id FROM store UNION ALL SELECT * FROM runs
             UNION ALL SELECT head + 1, ? FROM store ORDER BY 1",
        )
        .bind(random_bytes::<16>())
        .fetch_all(&mut *db)
        .await?;
        let restorations: Vec<(Position, i64)> =
            sqlx::query_as("SELECT * FROM restorations ORDER BY head").fetch_all(db).await?;
        let run = |(first, id): (_, Vec<u8>)| {
            Ok((first, id.try_into().map_err(|_| bad_value("runs.id"))?))
        };
        let restoration = |(head, at)| Ok(Restoration { head, at: columns::time(at)? });
        Ok(Self {
            runs: runs.into_iter().map(run).collect::<sqlx::Result<_>>()?,
            restorations: restorations.into_iter().map(restoration).collect::<sqlx::Result<_>>()?,
        })
    }

    /// The present run, and its first position.
    pub(crate) fn present(&self) -> (Position, RunId) {
        self.runs[self.runs.len() - 1]
    }

    pub(crate) fn run_at(&self, position: Position) -> RunId {
        self.runs[self.runs.partition_point(|(first, _)| *first <= position) - 1].1
    }
}
