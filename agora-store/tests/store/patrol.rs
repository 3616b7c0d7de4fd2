//! The background check.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use agora_core::{Cause, Health};
use agora_store::patrol;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection};
use tempfile::TempDir;

use crate::opening::{add_all, open, tamper};

/// More than one step reads.
const RECORDS: usize = 1100;

async fn causes(folder: &Path, health: &Health) -> Vec<Cause> {
    let is_sound = patrol(folder, health, 0).await;
    let troubles = health.troubles();
    assert_eq!(is_sound, troubles.is_empty(), "{troubles:?}");
    troubles.iter().inspect(|one| println!("{}", one.message)).map(|one| one.cause).collect()
}

/// Where the last leaf of each table and index that has rows lies in the file.
async fn last_leaves(file: &Path) -> Vec<(String, u32)> {
    let mut db = SqliteConnectOptions::new().filename(file).connect().await.unwrap();
    let select = sqlx::query_as(
        "SELECT name, max(pgoffset) FROM dbstat
         WHERE pagetype = 'leaf' AND ncell > 0 AND name IN ('bodies', 'bodies_by_id', 'subjects',
             'records_by_author', 'records_by_topic', 'listed_topics') GROUP BY name",
    );
    let leaves = select.fetch_all(&mut db).await.unwrap();
    db.close().await.unwrap();
    leaves
}

#[tokio::test]
async fn damage_anywhere_is_reported_until_a_round_finds_none() {
    let (folder, health) = (TempDir::new().unwrap(), Health::default());
    let (folder, texts) = (folder.path(), (0..RECORDS).map(|n| format!("text {n}.")));
    let (store, texts) = (Arc::new(open(folder).await.unwrap()), texts.collect::<Vec<_>>());
    assert!(add_all(&store, &texts.iter().map(String::as_str).collect::<Vec<_>>()).await);
    assert_eq!(causes(folder, &health).await, []);
    store.close().await;

    let file = folder.join("agora.sqlite");
    let (leaves, sound) = (last_leaves(&file).await, fs::read(&file).unwrap());
    assert!(leaves.len() >= 4, "{leaves:?}");
    let text = sound.windows(10).position(|bytes| bytes == b"text 1099.").unwrap();
    let pages = leaves.into_iter().map(|(name, at)| (name, at as usize, 1024));
    for (name, at, length) in pages.chain([("one letter".to_owned(), text, 1)]) {
        let mut damaged = sound.clone();
        damaged[at..][..length].fill(b'x');
        fs::write(&file, &damaged).unwrap();
        assert_eq!(causes(folder, &Health::default()).await, [Cause::Damaged], "{name}");
        assert!(fs::read(&file).unwrap() == damaged, "the patrol wrote to the file");
    }

    // The index is sound in itself, and no longer that of its table.
    fs::write(&file, &sound).unwrap();
    let misdefine = "CREATE INDEX odd ON records (size) WHERE record < 1050;
        PRAGMA writable_schema = ON;
        UPDATE sqlite_schema SET sql = replace(sql, '1050', '2000') WHERE name = 'odd'";
    tamper(folder, misdefine).await;
    assert_eq!(causes(folder, &health).await, [Cause::Damaged]);
    fs::write(&file, &sound).unwrap();
    assert_eq!(causes(folder, &health).await, []);
}
