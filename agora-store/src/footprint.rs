//! What takes the room: which files, and which topics.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use agora_core::ports::{Disk, StoreError, TopicSummary};
use rustix::fs::statvfs;
use sqlx::FromRow;
use tokio::sync::Mutex;

use crate::catalog::summary;
use crate::data_dir::{RECORDS, VAULT};
use crate::readers::Readers;

/// The data directory may be one that holds much else.
const MAX_ENTRIES: usize = 2000;
/// A ranking reads every topic's row. With more of them than this, it is kept for a while.
const FEW_TOPICS: u64 = 1000;
const RANKING_LIFETIME: Duration = Duration::from_mins(1);

/// It blocks.
pub(crate) fn disk(directory: &Path, reserve_bytes: u64) -> Disk {
    let free_bytes = statvfs(directory).map_or(0, |disk| disk.f_bavail * disk.f_frsize);
    let mut disk = Disk { reserve_bytes, free_bytes, ..Disk::default() };
    // Breadth first, so that the databases are counted before the limit is reached.
    let (mut folders, mut entries) = (VecDeque::from([PathBuf::from(directory)]), 0);
    while let Some(folder) = folders.pop_front() {
        for entry in
            fs::read_dir(&folder).into_iter().flatten().flatten().take(MAX_ENTRIES - entries)
        {
            entries += 1;
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push_back(entry.path());
                continue;
            }
            let name = entry.file_name();
            let is = |database: &str| {
                folder == directory && name.as_encoded_bytes().starts_with(database.as_bytes())
            };
            let part = match (is(RECORDS), is(VAULT)) {
                (true, _) => &mut disk.records_bytes,
                (_, true) => &mut disk.vault_bytes,
                _ => &mut disk.other_bytes,
            };
            *part += entry.metadata().map_or(0, |file| file.len());
        }
    }
    disk
}

/// The largest topics. An index by size would be rewritten by every commit.
#[derive(Default)]
pub(crate) struct Ranking(Mutex<Option<(Instant, Vec<TopicSummary>)>>);

impl Ranking {
    /// `topics` is how many the store has.
    pub(crate) async fn read(
        &self,
        readers: &Readers,
        topics: u64,
    ) -> Result<Vec<TopicSummary>, StoreError> {
        let mut kept = self.0.lock().await;
        if let Some((_, ranking)) =
            kept.as_ref().filter(|(at, _)| topics > FEW_TOPICS && at.elapsed() < RANKING_LIFETIME)
        {
            return Ok(ranking.clone());
        }
        let select = sqlx::query(
            "SELECT key, records, bytes, NULL FROM topics INDEXED BY listed_topics
             WHERE listing > 0 ORDER BY bytes DESC, key LIMIT 10",
        );
        let ranking = readers.read(select, |row| summary(FromRow::from_row(row)?)).await?;
        *kept = Some((Instant::now(), ranking.clone()));
        Ok(ranking)
    }
}
