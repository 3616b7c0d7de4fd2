use std::ops::Range;
use std::sync::Arc;

use agora_core::RecordId;
use agora_core::ports::{Edit, Note, StoreError, TransportState};
use agora_store::{DataDir, SqliteStore};
use async_trait::async_trait;
use tempfile::TempDir;
use tokio::sync::Notify;

use super::NOW;
use crate::rooms::{Following, Interest, Ledger};
use crate::wire::RoomFilter;

/// A real store, whose edits wait to be let go, and then answer as told.
struct Faulty {
    store: SqliteStore,
    stores: bool,
    answer: Result<(), StoreError>,
    reached: Notify,
    let_go: Notify,
}

#[async_trait]
impl TransportState for Faulty {
    async fn notes(
        &self,
        space: &'static str,
        keys: Range<Vec<u8>>,
        limit: usize,
    ) -> Result<Vec<Note>, StoreError> {
        self.store.notes(space, keys, limit).await
    }

    async fn notes_of(
        &self,
        space: &'static str,
        ids: &[RecordId],
    ) -> Result<Vec<Note>, StoreError> {
        self.store.notes_of(space, ids).await
    }

    async fn count_notes(
        &self,
        space: &'static str,
        keys: Range<Vec<u8>>,
    ) -> Result<u64, StoreError> {
        self.store.count_notes(space, keys).await
    }

    async fn edit(&self, edits: Vec<Edit>) -> Result<(), StoreError> {
        if self.stores {
            self.store.edit(edits).await?;
        }
        self.reached.notify_one();
        self.let_go.notified().await;
        self.answer.clone()
    }
}

#[tokio::test]
async fn memory_follows_the_disk_when_the_caller_is_dropped_or_the_write_fails() {
    let failed = Err(StoreError::Full);
    for (stores, answer) in [(true, Ok(())), (true, failed.clone()), (false, failed)] {
        let folder = TempDir::new().unwrap();
        let store = SqliteStore::open(&DataDir::lock(folder.path()).unwrap()).await.unwrap();
        let (reached, let_go) = Default::default();
        let state = Arc::new(Faulty { store, stores, answer, reached, let_go });
        let domains = vec!["a.test".to_owned()];
        let following = Arc::new(Following { domains, ..Following::default() });
        let ledger = Ledger::open(state.clone(), following.clone(), NOW).await.unwrap();
        let rooms = || ledger.rooms(&RoomFilter::default());

        let topics = ["a".parse().unwrap()];
        tokio::select! {
            _ = ledger.follow(&topics, Interest::Written, NOW) => unreachable!(),
            () = state.reached.notified() => assert_eq!(rooms(), []),
        }
        state.let_go.notify_one();
        // It waits for its turn, and so for the write.
        ledger.pruned(1).await.unwrap();
        let reopened = Ledger::open(state, following, NOW).await.unwrap();
        assert_eq!(rooms(), reopened.rooms(&RoomFilter::default()));
        assert_eq!(rooms().len(), usize::from(stores));
    }
}
