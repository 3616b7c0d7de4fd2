//! The store port, joined from its parts.

use std::path::PathBuf;
use std::sync::atomic::Ordering;

use agora_core::policy::Cohort;
use agora_core::ports::{
    Candidate, Checkpoint, CommitListener, Found, Position, Scan, Slice, Standing, Store,
    StoreError, StoreId, Tally, TopicSummary, Usage,
};
use agora_core::{Admitted, Outcome, RecordId, Topic, random_bytes};
use async_trait::async_trait;
use jiff::Timestamp;
use sqlx::sqlite::{SqliteArguments, SqliteRow};
use sqlx::{Sqlite, SqliteConnection};

use crate::database::{Database, Format, file_size, log_path};
use crate::error::{bad_value, failure};
use crate::readers::Readers;
use crate::writer::Writer;
use crate::{DataDir, OpenError, append, catalog, removal, scan, standing, transport_state};

pub(crate) static FORMAT: Format =
    Format { file_name: "agora.sqlite", migrator: sqlx::migrate!("../migrations/relay") };

pub(crate) type Statement<'q> = sqlx::query::Query<'q, Sqlite, SqliteArguments>;

/// A relay's records, in `agora.sqlite`.
pub struct SqliteStore {
    id: StoreId,
    path: PathBuf,
    pub(crate) readers: Readers,
    pub(crate) writer: Writer,
}

impl SqliteStore {
    /// Opens or creates the database. Keep `directory` locked until after [`SqliteStore::close`].
    pub async fn open(directory: &DataDir) -> Result<Self, OpenError> {
        let Database { path, mut writer, reading } = FORMAT.open(directory.path()).await?;
        let (id, head) =
            identify(&mut writer).await.map_err(|error| OpenError::sql(&path, error))?;
        let writer = Writer::start(writer, log_path(&path), head);
        Ok(Self { id, path, readers: Readers::beside(&writer, reading), writer })
    }

    /// Finishes the writes that are waiting, and closes the files.
    pub async fn close(&self) {
        // Readers first: the last connection to close folds the log into the database.
        self.readers.close().await;
        self.writer.close().await;
    }

    /// Decodes each row that `select` gives.
    pub(crate) async fn read<T>(
        &self,
        select: Statement<'_>,
        decode: impl Fn(&SqliteRow) -> sqlx::Result<T>,
    ) -> Result<Vec<T>, StoreError> {
        let rows = self
            .readers
            .run(|mut reader| async move { select.fetch_all(&mut *reader).await })
            .await?;
        rows.iter().map(decode).collect::<sqlx::Result<_>>().map_err(failure)
    }

    /// Runs `update` in a transaction of its own, and says how many rows it changed.
    pub(crate) async fn write(&self, update: Statement<'static>) -> Result<u64, StoreError> {
        let done =
            self.writer.transact(|session| Box::pin(update.execute(&mut session.connection)));
        Ok(done.await?.rows_affected())
    }
}

async fn identify(writer: &mut SqliteConnection) -> sqlx::Result<(StoreId, Position)> {
    sqlx::query("UPDATE store SET id = ? WHERE id IS NULL")
        .bind(random_bytes::<16>())
        .execute(&mut *writer)
        .await?;
    let (id, head): (Vec<u8>, _) =
        sqlx::query_as("SELECT id, head FROM store").fetch_one(writer).await?;
    Ok((id.try_into().map_err(|_| bad_value("store.id"))?, head))
}

#[async_trait]
impl Store for SqliteStore {
    fn id(&self) -> StoreId {
        self.id
    }

    fn head(&self) -> Position {
        self.writer.published.head.load(Ordering::Acquire)
    }

    fn fault(&self) -> Option<String> {
        self.writer.published.fault()
    }

    fn on_commit(&self, listener: CommitListener) {
        let _ = self.writer.published.listener.set(listener);
    }

    async fn append(
        &self,
        records: Vec<Admitted>,
        checkpoint: Option<Checkpoint>,
    ) -> Result<Vec<Outcome>, StoreError> {
        let Some(checkpoint) = checkpoint else { return self.writer.append(records).await };
        self.writer
            .transact(|session| {
                Box::pin(async move {
                    let outcomes = append::append(session, &records).await?;
                    transport_state::apply(&mut session.connection, checkpoint(&outcomes)).await?;
                    Ok(outcomes)
                })
            })
            .await
    }

    async fn find(&self, id: RecordId) -> Result<Option<Found>, StoreError> {
        self.readers.run(|reader| scan::find(reader, id)).await
    }

    async fn scan(&self, request: Scan<'_>) -> Result<Slice, StoreError> {
        self.readers.run(|reader| scan::scan(reader, request)).await
    }

    async fn look_back(
        &self,
        cohort: &Cohort,
        through: Position,
        count: usize,
    ) -> Result<Option<Position>, StoreError> {
        self.readers.run(|reader| catalog::look_back(reader, cohort, through, count)).await
    }

    async fn topics(
        &self,
        after: Option<&Topic>,
        limit: usize,
    ) -> Result<Vec<TopicSummary>, StoreError> {
        self.readers.run(|reader| catalog::topics(reader, after, limit)).await
    }

    async fn tally(&self, cohort: &Cohort) -> Result<Tally, StoreError> {
        self.readers.run(|reader| catalog::tally(reader, cohort)).await
    }

    async fn usage(&self) -> Result<Usage, StoreError> {
        let disk_bytes = file_size(&self.path) + file_size(&log_path(&self.path));
        self.readers.run(|reader| catalog::usage(reader, disk_bytes)).await
    }

    async fn oldest(&self, cohort: &Cohort, after: Position) -> Result<Vec<Candidate>, StoreError> {
        self.readers.run(|reader| catalog::oldest(reader, cohort, after)).await
    }

    async fn evict(&self, positions: Vec<Position>, now: Timestamp) -> Result<Tally, StoreError> {
        self.writer.transact(move |session| Box::pin(removal::evict(session, positions, now))).await
    }

    async fn erase(&self, id: RecordId, now: Timestamp) -> Result<bool, StoreError> {
        removal::erase(&self.writer, id, now).await
    }

    async fn tidy(&self, evicted_before: Timestamp) -> Result<bool, StoreError> {
        removal::tidy(&self.writer, evicted_before).await
    }

    async fn release(&self, due: Timestamp) -> Result<bool, StoreError> {
        let due = self.readers.run(|reader| standing::due(reader, due)).await?;
        if due.is_empty() {
            return Ok(false);
        }
        self.writer.transact(|session| Box::pin(standing::release(session, due))).await?;
        Ok(true)
    }

    async fn set_hidden(&self, id: RecordId, hidden: bool) -> Result<(), StoreError> {
        self.writer
            .transact(move |session| Box::pin(standing::set_hidden(session, id, hidden)))
            .await
    }

    async fn adopt(&self, standing: Standing) -> Result<(), StoreError> {
        self.writer.transact(|session| Box::pin(standing::adopt(session, standing))).await
    }
}
