//! Each topic's set, for comparing relays.
//!
//! A set is a tree in rows: its items in order, and above them three levels of *spans*, each with
//! the sum of what lies under it. A commit does not touch the tree. It appends its *news*, which
//! every reader adds in, and which are filed once there are enough to share the tree's pages.

mod audit;
mod filing;
mod lookup;
mod news;
#[cfg(test)]
mod tests;
mod tree;
mod view;

use agora_core::plan::Tombstone;
use agora_core::ports::{Key, Located, Sets, StoreError};
use agora_core::reconciliation::{Message, Sum, answer};
use agora_core::{RecordId, Topic};
use async_trait::async_trait;
use bytes::Bytes;
use sqlx::{Connection, SqliteConnection};

pub(crate) use self::audit::check;
pub(crate) use self::filing::{Unfiled, file_when_due, fill};
pub(crate) use self::news::note;
use self::view::View;
use crate::store::SqliteStore;

#[async_trait]
impl Sets for SqliteStore {
    async fn sums(&self, topics: &[Topic]) -> Result<Vec<Sum>, StoreError> {
        self.readers.run(|mut db| async move { news::sums(&mut db, topics).await }).await
    }

    async fn reconcile(&self, topic: &Topic, asked: &Message) -> Result<Message, StoreError> {
        self.readers.run(|mut db| async move { reconcile(&mut db, topic, asked).await }).await
    }

    async fn locate(&self, ids: &[RecordId]) -> Result<(Vec<Located>, Vec<Tombstone>), StoreError> {
        self.readers.run(|mut db| async move { lookup::locate(&mut db, ids).await }).await
    }

    async fn bodies(&self, keys: &[Key]) -> Result<Vec<(Key, Bytes)>, StoreError> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        self.readers.run(|mut db| async move { lookup::bodies(&mut db, keys).await }).await
    }
}

async fn reconcile(
    db: &mut SqliteConnection,
    topic: &Topic,
    asked: &Message,
) -> sqlx::Result<Message> {
    let mut snapshot = db.begin().await?;
    let select = sqlx::query_scalar("SELECT ifnull(max(id), 0) FROM topics WHERE key = ?");
    let topic = select.bind(topic.as_str()).fetch_one(&mut *snapshot).await?;
    let reply = answer(&mut View::open(&mut snapshot, topic).await?, asked).await?;
    snapshot.commit().await.map(|()| reply)
}
