//! What the relay has cosigned as a witness.

use agora_core::Digest;
use agora_core::ports::{Advance, Cosignings, Step, StoreError};
use agora_core::tlog::TreeHead;
use async_trait::async_trait;
use sqlx::sqlite::SqliteRow;
use sqlx::{Row, SqliteConnection, query, query_as};

use crate::columns::{Hex, integer};
use crate::error::{bad_value, failure};
use crate::script::Script;
use crate::store::SqliteStore;

#[async_trait]
impl Cosignings for SqliteStore {
    async fn cosigned(&self, origin: &str) -> Result<Option<TreeHead>, StoreError> {
        let select =
            query("SELECT size, root FROM cosigned WHERE origin = ?").bind(Digest::of(origin).0);
        let head = |row: &SqliteRow| {
            let root = row.try_get::<&[u8], _>("root")?.try_into();
            Ok(TreeHead {
                size: row.try_get("size")?,
                root: root.map_err(|_| bad_value("cosigned.root"))?,
            })
        };
        Ok(self.readers.read(select, head).await?.pop())
    }

    async fn advance_cosigned(&self, step: Step) -> Result<Advance, StoreError> {
        self.writer
            .run(async move |session| {
                if step.from == 0 {
                    session.check_room()?;
                }
                session.insist(async |db| advance(db, &step).await).await
            })
            .await
    }
}

async fn advance(db: &mut SqliteConnection, step: &Step) -> sqlx::Result<Advance> {
    let (origin, relay) = (Digest::of(&step.origin).0, step.relay.to_string());
    let select = query_as(
        "SELECT ifnull((SELECT size FROM cosigned WHERE origin = ?), 0),
                ifnull((SELECT logs FROM cosigned_relays WHERE key = ?), 0)",
    );
    let (size, logs): (u64, u64) = select.bind(origin).bind(&relay).fetch_one(&mut *db).await?;
    if size != step.from {
        return Ok(Advance::Overtaken(size));
    }
    if size == 0 && logs >= step.most_logs {
        return Ok(Advance::TooManyLogs);
    }
    keeping([(origin.to_vec(), relay, integer(step.to.size), step.to.root.to_vec())])
        .run(db)
        .await?;
    Ok(Advance::Done)
}

/// The hash of an origin, its relay's key, a size and a root.
type Tree = (Vec<u8>, String, i64, Vec<u8>);

/// The statements that keep each of `trees`, unless a larger one of its log is there.
fn keeping(trees: impl IntoIterator<Item = Tree>) -> Script {
    let mut script = Script::default();
    script.for_each(
        trees.into_iter().map(|(origin, relay, size, root)| (Hex(origin), relay, size, Hex(root))),
        "INSERT INTO cosigned_relays (key, logs) SELECT value ->> 1, 1 FROM jsonb_each($1)
         WHERE NOT EXISTS (SELECT 1 FROM cosigned WHERE origin = unhex(value ->> 0))
         ON CONFLICT DO UPDATE SET logs = logs + 1;

         INSERT INTO cosigned
         SELECT unhex(value ->> 0), (SELECT id FROM cosigned_relays WHERE key = value ->> 1),
                value ->> 2, unhex(value ->> 3)
         FROM jsonb_each($1) WHERE true
         ON CONFLICT DO UPDATE SET size = excluded.size, root = excluded.root WHERE excluded.size > size",
    );
    script
}

/// A witness that went back to its backup could cosign a second history.
pub(crate) async fn carry_over_cosigned(
    old: &mut SqliteConnection,
    store: &SqliteStore,
) -> Result<(), StoreError> {
    let mut after = Vec::new();
    loop {
        let select = query_as(
            "SELECT origin, key, size, root FROM cosigned CROSS JOIN cosigned_relays ON id = relay
             WHERE origin > ? ORDER BY origin LIMIT 4096",
        );
        let trees: Vec<Tree> = select.bind(after).fetch_all(&mut *old).await.map_err(failure)?;
        let Some((last, ..)) = trees.last() else { return Ok(()) };
        after = last.clone();
        store.run_script(keeping(trees)).await?;
    }
}
