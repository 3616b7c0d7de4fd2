//! Files that are refused, and damage that an audit finds.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use agora_core::plan::Write;
use agora_core::policy::Policy;
use agora_core::ports::{Outbox, Store, StoreError, TransportState};
use agora_core::{
    Clock, Digest, Draft, Identity, Origin, Relay, RelayParts, SecretKey, SystemClock,
};
use agora_store::{DataDir, OpenError, SqliteStore, SqliteVault, audit};
use serde_json::json;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection, SqliteConnection};
use tempfile::TempDir;

pub(crate) async fn open(folder: &Path) -> Result<SqliteStore, OpenError> {
    let directory = DataDir::lock(folder)?;
    SqliteVault::open(&directory).await?.close().await;
    let store = SqliteStore::open(&directory).await?;
    directory.complete().map(|()| store)
}

async fn add(store: &Arc<SqliteStore>, text: &str) -> bool {
    add_all(store, &[text]).await
}

/// Stores comments about a subject as one group, and says whether that worked.
pub(crate) async fn add_all(store: &Arc<SqliteStore>, texts: &[&str]) -> bool {
    let (key, topic) = (SecretKey::generate(), "t".parse().unwrap());
    let about = json!([{ "resource/kind": "thing", "resource/id": "x" }]);
    let sign = |text: &&str| {
        let draft = Draft::comment(&topic, text).with("record/about", about.clone());
        draft.sign(&key, SystemClock.now()).unwrap().canonical().to_owned().into()
    };
    let records: Vec<_> = texts.iter().map(sign).collect();
    let parts = RelayParts {
        identity: Identity { relay_id: "test".into(), key, keeps_local_topics: false },
        policy: Policy::default(),
        store: store.clone(),
        clock: Arc::new(SystemClock),
        transports: Vec::new(),
    };
    let (relay, origin) =
        (Relay::start(parts).await.unwrap(), Origin::Replica { topic, hops: None, via: "test" });
    relay.ingest_all(&records, &origin).await.iter().all(Result::is_ok)
}

async fn filled() -> TempDir {
    let folder = TempDir::new().unwrap();
    let store = Arc::new(open(folder.path()).await.unwrap());
    assert!(add(&store, "hello").await);
    store.close().await;
    folder
}

async fn connect(folder: &Path) -> SqliteConnection {
    SqliteConnectOptions::new().filename(folder.join("agora.sqlite")).connect().await.unwrap()
}

pub(crate) async fn tamper(folder: &Path, statement: &'static str) {
    let mut connection = connect(folder).await;
    sqlx::raw_sql(statement).execute(&mut connection).await.unwrap();
    connection.close().await.unwrap();
}

async fn refusal_that_changes_nothing(folder: &Path) -> OpenError {
    let before = fs::read(folder.join("agora.sqlite")).unwrap();
    let error = open(folder).await.err().unwrap();
    assert_eq!(fs::read(folder.join("agora.sqlite")).unwrap(), before);
    error
}

#[tokio::test]
async fn the_file_is_a_wal_database_that_can_shrink_on_a_sqlite_without_the_wal_race() {
    let folder = filled().await;
    let (journal, vacuum, version): (String, i64, String) = sqlx::query_as(
        "SELECT journal_mode, auto_vacuum, sqlite_version() FROM pragma_journal_mode, pragma_auto_vacuum",
    )
    .fetch_one(&mut connect(folder.path()).await)
    .await
    .unwrap();
    assert_eq!((journal.as_str(), vacuum), ("wal", 2));
    let version: Vec<u32> = version.split('.').map(|part| part.parse().unwrap()).collect();
    assert!(version >= vec![3, 51, 3], "{version:?}");
}

#[tokio::test]
async fn opening_writes_nothing() {
    let folder = filled().await;
    let file = folder.path().join("agora.sqlite");
    let before = fs::read(&file).unwrap();
    open(folder.path()).await.unwrap().close().await;
    assert!(fs::read(&file).unwrap() == before);
}

#[tokio::test]
async fn a_newer_database_is_refused_untouched() {
    let folder = filled().await;
    tamper(folder.path(), "UPDATE _sqlx_migrations SET version = 9999 WHERE version = 1").await;
    assert!(matches!(refusal_that_changes_nothing(folder.path()).await, OpenError::Newer(_)));
}

#[tokio::test]
async fn a_damaged_or_foreign_database_is_refused_untouched() {
    let folder = filled().await;
    let (folder, file) = (folder.path(), folder.path().join("agora.sqlite"));
    let whole = fs::read(&file).unwrap();
    for damaged in [&whole[..whole.len() / 2], &whole[1..], b"not a database"] {
        fs::write(&file, damaged).unwrap();
        assert!(matches!(refusal_that_changes_nothing(folder).await, OpenError::Damaged { .. }));
    }
    fs::write(&file, whole).unwrap();
    tamper(folder, "DROP TABLE _sqlx_migrations").await;
    assert!(matches!(refusal_that_changes_nothing(folder).await, OpenError::Damaged { .. }));
}

#[tokio::test]
async fn damage_that_a_read_meets_stops_all_writing() {
    let folder = filled().await;
    let mut connection = connect(folder.path()).await;
    // No write goes near this index.
    let (page, size): (u32, u32) = sqlx::query_as(
        "SELECT rootpage, page_size FROM sqlite_schema, pragma_page_size WHERE name = 'sqlite_autoindex_transport_state_1'",
    )
    .fetch_one(&mut connection)
    .await
    .unwrap();
    connection.close().await.unwrap();
    let file = folder.path().join("agora.sqlite");
    let mut damaged = fs::read(&file).unwrap();
    damaged[((page - 1) * size) as usize..][..size as usize].fill(0xff);
    fs::write(&file, damaged).unwrap();

    let store = Arc::new(open(folder.path()).await.unwrap());
    assert!(add(&store, "before").await);
    let read = store.note("any", b"key".into()).await;
    assert!(matches!(read, Err(StoreError::Corrupt(_))), "{read:?}");
    assert!(store.troubles()[0].message.contains("damaged"));
    let write = store.write(Write::Evict(vec![Digest::of("any")], SystemClock.now()), None).await;
    assert!(matches!(write, Err(StoreError::Corrupt(_))), "{write:?}");
    assert_eq!(store.usage().await.unwrap().held.records, 2);
}

#[test]
fn a_directory_has_one_holder_at_a_time() {
    let folder = TempDir::new().unwrap();
    let held = DataDir::lock(folder.path()).unwrap();
    assert!(matches!(DataDir::lock(folder.path()), Err(OpenError::Locked(_))));
    drop(held);
    assert!(DataDir::lock(folder.path()).is_ok());
}

#[tokio::test]
async fn a_failed_write_leaves_nothing_and_the_next_one_succeeds() {
    let folder = TempDir::new().unwrap();
    let store = Arc::new(open(folder.path()).await.unwrap());
    let fault =
        "CREATE TRIGGER fault AFTER INSERT ON marks BEGIN SELECT raise(FAIL, 'injected'); END";
    tamper(folder.path(), fault).await;
    assert!(!add(&store, "lost").await);
    assert!(store.troubles()[0].message.contains("injected"));
    assert_eq!((store.head(), store.usage().await.unwrap().held.records), (0, 0));

    tamper(folder.path(), "DROP TRIGGER fault").await;
    assert!(add(&store, "kept").await);
    assert_eq!(store.troubles(), []);
    let audit = audit(folder.path()).await.unwrap();
    assert_eq!((audit.records, audit.problem_count), (1, 0));
}

#[tokio::test]
async fn a_group_of_any_size_whose_last_record_fails_leaves_nothing() {
    let folder = TempDir::new().unwrap();
    let store = Arc::new(open(folder.path()).await.unwrap());
    let fault = "CREATE TRIGGER fault AFTER INSERT ON bodies WHEN instr(NEW.body, 'the last')
                 BEGIN SELECT raise(ABORT, 'injected'); END";
    tamper(folder.path(), fault).await;
    for (round, size) in (1..).zip([1, 2, 32, 33, 70]) {
        assert!(add(&store, "kept").await);
        let numbers: Vec<_> = (1..size).map(|number| format!("lost {number}")).collect();
        let texts: Vec<_> = numbers.iter().map(String::as_str).chain(["the last"]).collect();
        assert!(!add_all(&store, &texts).await);
        let audit = audit(folder.path()).await.unwrap();
        assert_eq!((audit.records, audit.problem_count), (round, 0), "a group of {size}");
    }
}

#[tokio::test]
async fn abandoned_reads_leave_the_store_readable_until_it_is_closed() {
    let folder = filled().await;
    let store = open(folder.path()).await.unwrap();
    for _ in 0..20 {
        assert_eq!(store.usage().await.unwrap().held.records, 1);
        // Starts a read, and drops it at its first wait.
        tokio::select! { biased; _ = store.backlog() => {}, () = async {} => {} }
    }
    store.close().await;
    assert!(matches!(store.usage().await, Err(StoreError::Closed)));
    assert!(!folder.path().join("agora.sqlite-wal").exists());
}

#[tokio::test]
async fn an_audit_finds_each_kind_of_damage() {
    for (statement, told) in [
        ("UPDATE bodies SET body = CAST(replace(body, 'hello', 'jello') AS BLOB)", "record/id"),
        ("UPDATE records SET author = zeroblob(16)", "does not follow from its body"),
        ("UPDATE topics SET key = 'u'", "does not follow from its body"),
        ("INSERT INTO revoked SELECT author FROM records", "flags do not follow"),
        ("DELETE FROM marks", "index of subjects"),
        ("UPDATE tallies SET kind = 'other'", "counts of kinds"),
        ("UPDATE topics SET bytes = 1", "counts of topics"),
        ("UPDATE store SET topics = 2", "totals"),
        ("UPDATE store SET head = 0", "past the head"),
        (
            "INSERT INTO tombstones SELECT id, 0, topic, 0, 0 FROM records JOIN bodies USING (record)",
            "has a tombstone",
        ),
        ("UPDATE outbox_counts SET records = 1", "outbox"),
    ] {
        let folder = filled().await;
        tamper(folder.path(), statement).await;
        let problems = audit(folder.path()).await.unwrap().problems;
        assert!(problems.len() == 1 && problems[0].contains(told), "{statement}: {problems:?}");
    }
}

#[tokio::test]
async fn a_journal_that_a_kill_left_is_rolled_back() {
    let (folder, killed) = (filled().await, TempDir::new().unwrap());
    // With so small a cache, the change reaches the file before its commit.
    let unfinished = "PRAGMA journal_mode = DELETE; PRAGMA cache_size = 1; BEGIN;
                      UPDATE bodies SET body = zeroblob(200000)";
    let mut connection = connect(folder.path()).await;
    sqlx::raw_sql(unfinished).execute(&mut connection).await.unwrap();
    for name in ["agora.sqlite", "agora.sqlite-journal", "agora-vault.v1.sqlite"] {
        fs::copy(folder.path().join(name), killed.path().join(name)).unwrap();
    }
    open(killed.path()).await.unwrap().close().await;
    let audit = audit(killed.path()).await.unwrap();
    assert_eq!((audit.records, audit.problem_count), (1, 0));
}

#[tokio::test]
async fn a_file_that_was_dumped_and_rebuilt_gets_its_layout_back_after_a_cut_short_attempt() {
    let folder = filled().await;
    let as_a_dump_makes_it =
        "PRAGMA journal_mode = DELETE; PRAGMA page_size = 4096; PRAGMA auto_vacuum = 0; VACUUM";
    tamper(folder.path(), as_a_dump_makes_it).await;
    fs::write(folder.path().join("agora.sqlite.upgrade"), "half of it").unwrap();
    open(folder.path()).await.unwrap().close().await;
    let layout = sqlx::query_as("SELECT * FROM pragma_page_size, pragma_auto_vacuum");
    let layout: (u32, u32) = layout.fetch_one(&mut connect(folder.path()).await).await.unwrap();
    assert_eq!((layout, audit(folder.path()).await.unwrap().records), ((1024, 2), 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn steady_writers_never_fill_the_queue() {
    let folder = TempDir::new().unwrap();
    let store = Arc::new(open(folder.path()).await.unwrap());
    let writer = |_| {
        let store = store.clone();
        async move {
            for _ in 0..100 {
                store.write(Write::Offer(Vec::new()), None).await?;
            }
            Ok::<_, StoreError>(())
        }
    };
    let results = (0..64).map(writer).collect::<tokio::task::JoinSet<_>>().join_all().await;
    assert!(results.iter().all(Result::is_ok), "{results:?}");
}
