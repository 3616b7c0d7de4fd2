//! The store port, joined from its parts.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use agora_core::plan::{Planner, Write};
use agora_core::policy::{Cohort, Protections, Rules, Tally};
use agora_core::ports::{
    Census, Checkpoint, CommitListener, Decisions, Disk, Found, Key, Listed, Position, Revisions,
    RunId, Scan, Selection, Shelf, Slice, Store, StoreError, TopicSummary, Usage, Which,
};
use agora_core::{Admitted, Cause, Fingerprint, Outcome, RecordId, Topic, TopicPattern, Trouble};
use async_trait::async_trait;
use jiff::Timestamp;
use sqlx::Row;
use tokio::sync::oneshot;

use crate::data_dir::DataDir;
use crate::database::{Database, RECORDS};
use crate::error::OpenError;
use crate::footprint::{self, Ranking};
use crate::ledger::{self, Ledger, Shared};
use crate::readers::Readers;
use crate::reserve::Reserve;
use crate::writer::Writer;
use crate::{catalog, columns, decisions, offers, revisions, rows, search, select, tidy};

/// A relay's records, in `agora.sqlite`.
pub struct SqliteStore {
    path: PathBuf,
    ranking: Ranking,
    shared: Arc<Shared>,
    reserve: Arc<Reserve>,
    pub(crate) readers: Readers,
    pub(crate) writer: Writer<Ledger>,
}

impl SqliteStore {
    /// Opens the database, and upgrades it if need be. Keep `directory` locked until after
    /// [`SqliteStore::close`].
    pub async fn open(directory: &DataDir) -> Result<Self, OpenError> {
        let Database { path, mut writer, reading, was_empty } = RECORDS.open(directory).await?;
        let ledger = Ledger::load(&mut writer, was_empty).await;
        let ledger = ledger.map_err(|error| OpenError::sql(&path, error))?;
        let (shared, reserve) = (ledger.shared.clone(), directory.reserve.clone());
        let writer = Writer::start(writer, &path, reserve.clone(), ledger);
        let readers = Readers::new(writer.condition.clone(), reading);
        Ok(Self { path, ranking: Ranking::default(), shared, reserve, readers, writer })
    }

    /// Makes the words of `topics`, and of no others, searchable. If the last call named others,
    /// it indexes all records anew, which is safe to interrupt.
    pub async fn search_in(&self, topics: Rules<TopicPattern>) -> Result<(), OpenError> {
        let adopted = self.writer.run(async move |session| search::adopt(session, topics).await);
        adopted.await.map_err(|error| OpenError::store(&self.path, error))
    }

    /// Finishes the writes that are waiting, and closes the files.
    pub async fn close(&self) {
        // Readers first: the last connection to close folds the log into the database.
        self.readers.close().await;
        self.writer.close().await;
    }
}

#[async_trait]
impl Store for SqliteStore {
    fn head(&self) -> Position {
        self.shared.head.load(Ordering::Acquire)
    }

    fn run_at(&self, position: Position) -> RunId {
        self.shared.history.run_at(position)
    }

    fn protections(&self) -> &Protections {
        &self.shared.protections
    }

    fn readers(&self) -> usize {
        self.readers.count as usize
    }

    fn troubles(&self) -> Vec<Trouble> {
        let full =
            "The disk is full: new records and vault entries are refused until there is room.";
        let pending = "An erased record's bytes are still in the database's files, \
                       until a backup or another reader has finished with them.";
        let scrub_waits = self.shared.scrub_waits.load(Ordering::Relaxed);
        let troubles = [
            self.writer.trouble(Cause::StoreFailing),
            (!self.reserve.has_room()).then(|| Cause::DiskFull.because(full)),
            scrub_waits.then(|| Cause::ErasurePending.because(pending)),
        ];
        troubles.into_iter().flatten().collect()
    }

    fn on_commit(&self, listener: CommitListener) {
        let _ = self.shared.listener.set(listener);
    }

    async fn adopt(&self, planner: Planner) -> Result<(), StoreError> {
        self.writer.run(async |session| ledger::adopt(session, planner).await).await
    }

    async fn write(
        &self,
        write: Write,
        checkpoint: Option<Checkpoint>,
    ) -> Result<Vec<Outcome>, StoreError> {
        match (write, checkpoint) {
            (Write::Offer(records), None) => {
                let (ticket, (reply, answer)) = (self.writer.ticket()?, oneshot::channel());
                let number = self.shared.offers.lock().push((records, reply));
                ticket.spend(async move |session| offers::store_offer(session, number).await);
                tokio::select! {
                    biased;
                    answer = answer => answer.unwrap_or(Err(StoreError::Closed)),
                    () = self.writer.ended() => Err(StoreError::Closed),
                }
            }
            (write, checkpoint) => {
                self.writer
                    .run(async move |session| ledger::write(session, &write, checkpoint).await)
                    .await
            }
        }
    }

    async fn scrub(&self) -> Result<bool, StoreError> {
        self.writer.run(ledger::scrub).await
    }

    async fn tidy(&self, evicted_before: Timestamp) -> Result<bool, StoreError> {
        self.writer.run(async move |session| tidy::tidy(session, evicted_before).await).await
    }

    async fn forget_withdrawn(&self, keep: u64) -> Result<u64, StoreError> {
        let through = self.readers.run(|reader| tidy::withdrawn_through(reader, keep)).await?;
        let Some(through) = through else { return Ok(0) };
        let mut forgotten = 0;
        loop {
            let forget = async move |db: &mut _| tidy::forget_withdrawn(db, through).await;
            match self.writer.run(async move |session| session.insist(forget).await).await? {
                0 => return Ok(forgotten),
                some => forgotten += some,
            }
        }
    }

    async fn unsettled(&self) -> Result<Vec<Fingerprint>, StoreError> {
        let select = sqlx::query("SELECT key FROM unsettled");
        self.readers.read(select, |row| columns::fingerprint(row.try_get(0)?)).await
    }

    async fn settled(&self, signers: Vec<Fingerprint>) -> Result<(), StoreError> {
        let signers = columns::list(signers.iter().map(|signer| columns::Hex(signer.0)));
        let settle = async move |db: &mut sqlx::SqliteConnection| {
            let delete =
                "DELETE FROM unsettled WHERE key IN (SELECT unhex(value) FROM json_each(?))";
            sqlx::query(delete).bind(&signers).execute(db).await.map(drop)
        };
        self.writer.run(async move |session| session.insist(settle).await).await
    }

    async fn find(&self, id: RecordId) -> Result<Option<Found>, StoreError> {
        self.readers.run(|reader| rows::find(reader, id)).await
    }

    async fn scan(&self, request: Scan<'_>) -> Result<Slice, StoreError> {
        self.readers.run(|reader| select::scan(reader, request)).await
    }

    async fn count(
        &self,
        selection: Selection<'_>,
        after: Position,
        most: usize,
    ) -> Result<Census, StoreError> {
        self.readers.run(|reader| select::count(reader, selection, after, most)).await
    }

    async fn replies(
        &self,
        ids: &[RecordId],
        most: usize,
    ) -> Result<BTreeMap<RecordId, u64>, StoreError> {
        self.readers.run(|reader| select::replies(reader, ids, most)).await
    }

    async fn revisions(&self, id: RecordId, most: usize) -> Result<Option<Revisions>, StoreError> {
        self.readers.run(|reader| revisions::of(reader, id, most)).await
    }

    async fn list(&self, among: Shelf<'_>, after: u64) -> Result<Vec<Listed>, StoreError> {
        self.readers.run(|reader| catalog::list(reader, among, after)).await
    }

    async fn ids(&self, keys: &[Key]) -> Result<Vec<RecordId>, StoreError> {
        self.readers.run(|reader| catalog::ids(reader, keys)).await
    }

    async fn judged_by(
        &self,
        signer: Fingerprint,
        after: Option<RecordId>,
    ) -> Result<Vec<RecordId>, StoreError> {
        self.readers
            .run(|mut db| async move { decisions::judged_by(&mut db, signer, after).await })
            .await
    }

    async fn decisions(&self, after: Option<RecordId>) -> Result<Decisions, StoreError> {
        self.readers.run(|mut db| async move { decisions::decisions(&mut db, after).await }).await
    }

    async fn topics(
        &self,
        pattern: &TopicPattern,
        which: Which,
        after: Option<&Topic>,
        limit: usize,
    ) -> Result<Vec<TopicSummary>, StoreError> {
        self.readers.run(|reader| catalog::topics(reader, pattern, which, after, limit)).await
    }

    async fn tally(&self, cohort: &Cohort) -> Result<Tally, StoreError> {
        self.readers.run(|reader| catalog::tally(reader, cohort)).await
    }

    async fn usage(&self) -> Result<Usage, StoreError> {
        self.readers.run(catalog::usage).await
    }

    async fn disk(&self) -> Result<Disk, StoreError> {
        let (directory, reserve) = (self.path.with_file_name(""), self.reserve.bytes());
        let measured = tokio::task::spawn_blocking(move || footprint::disk(&directory, reserve));
        measured.await.map_err(|_| StoreError::Closed)
    }

    async fn largest_topics(&self) -> Result<Vec<TopicSummary>, StoreError> {
        self.ranking.read(&self.readers, self.usage().await?.topics).await
    }

    async fn rehearse(&self, records: Vec<Admitted>) -> Result<Vec<Outcome>, StoreError> {
        self.writer.run(async move |session| ledger::rehearse(session, records).await).await
    }
}
