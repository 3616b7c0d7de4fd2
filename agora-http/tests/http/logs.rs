//! Topics' logs: their entries, their bounds and their readers.

use agora_core::plan::Action;
use agora_core::policy::Policy;
use agora_core::tlog::{Hash, LogSummary, Proof, TileId, Tiles, WIDTH, leaf_hash, read_bundle};
use agora_core::{RecordId, Removal};
use agora_http::client::Verdict;
use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::audit::Auditor;
use crate::fixture::{
    OPERATOR, Setup, Stopped, TestRelay, answer, by, comment, key, refusal, settings, start_time,
    topic,
};

const MONTHS: SignedDuration = SignedDuration::from_hours(100 * 24);

pub(crate) async fn keeping(count: usize) -> TestRelay {
    let retention = settings(json!({ "rules": [{ "max_count": count }] }));
    TestRelay::with_policy(Policy { retention, ..Policy::default() }).await
}

pub(crate) async fn fill(relay: &TestRelay, numbers: std::ops::Range<usize>) -> Vec<RecordId> {
    relay.publish_all(numbers.map(|number| comment("t", number))).await
}

/// The relay again, and a second one on a plain copy of its files.
pub(crate) async fn with_copy(relay: TestRelay) -> (TestRelay, TestRelay) {
    let (stopped, folder) = (relay.stop().await, tempfile::TempDir::new().unwrap());
    for file in stopped.folder.path().read_dir().unwrap().map(Result::unwrap) {
        std::fs::copy(file.path(), folder.path().join(file.file_name())).unwrap();
    }
    (start_in(stopped.folder).await, start_in(folder).await)
}

async fn start_in(folder: tempfile::TempDir) -> TestRelay {
    let stopped = Some(Stopped { folder, address: ([127, 0, 0, 1], 0).into() });
    TestRelay::with(Setup { stopped, ..Setup::default() }).await
}

async fn database(folder: &tempfile::TempDir) -> sqlx::SqliteConnection {
    let file =
        sqlx::sqlite::SqliteConnectOptions::new().filename(folder.path().join("agora.sqlite"));
    sqlx::ConnectOptions::connect(&file).await.unwrap()
}

pub(crate) async fn log_of(relay: &TestRelay) -> LogSummary {
    settings(relay.read("topics/t/log").await)
}

fn root_of(ids: &[RecordId]) -> Hash {
    Tiles::over(ids.iter().map(|id| leaf_hash(id.0)).collect())
        .hash(&(0..ids.len() as u64))
        .unwrap()
}

/// The log of `t` has exactly these entries, and proves those at its ends.
async fn assert_logged(relay: &TestRelay, ids: &[RecordId]) -> LogSummary {
    let log = log_of(relay).await;
    log.checkpoint.verify(Some(&topic("t")), key(0).public()).unwrap();
    assert_eq!((log.size, log.checkpoint.head().root), (ids.len() as u64, root_of(ids)));
    let mut served = Vec::new();
    for number in log.first_index / WIDTH..log.size.div_ceil(WIDTH) {
        let bundle = agora_core::tlog::Resource::Entries(TileId::within(log.size, 0, number));
        let response = relay.get(&format!("{}/tile/{bundle}", log.path)).send().await.unwrap();
        served.extend(read_bundle(&response.bytes().await.unwrap()).unwrap());
    }
    assert_eq!(served, ids[usize::try_from(log.first_index).unwrap()..]);
    for id in [served[0], served[served.len() - 1]] {
        assert_eq!(relay.client().proof(id, false).await.unwrap().checkpoint, log.checkpoint);
    }
    log
}

#[tokio::test]
async fn each_stored_record_has_one_entry_in_the_order_of_admission() {
    let (relay, mut ids) = (TestRelay::start().await, Vec::new());
    assert_eq!(refusal(relay.get("log?topic=t")).await, "404 not_found");
    for size in [1, 2, 255, 256, 257, 800] {
        relay.publish(comment("elsewhere", size)).await;
        ids.extend(fill(&relay, ids.len()..size).await);
        assert_logged(&relay, &ids).await;
    }
    assert_eq!(answer(relay.submit(&by(1, comment("t", 0)))).await.0, 200);
    let (before, relay) = (log_of(&relay).await, relay.restart().await);
    assert_eq!(assert_logged(&relay, &ids).await.origin, before.origin);
    assert_logged(&relay, &ids).await;
    assert_eq!(relay.read("status").await["activity"]["checkpoints_signed"], 1);
    relay.stop().await;
}

#[tokio::test]
async fn what_happens_to_a_record_changes_no_entry_whether_its_tile_is_sealed_or_not() {
    let relay = keeping(100).await;
    let premature = comment("t", "later").sign(&key(1), start_time() + MONTHS).unwrap();
    let mut ids = vec![relay.admit(&premature).await];
    for size in [200, 520] {
        ids.extend(fill(&relay, ids.len()..size).await);
        let actions =
            [(1, Action::Erase), (2, Action::Hide), (3, Action::Hide), (3, Action::Unhide)];
        for (from_the_end, action) in actions {
            relay.relay.moderate(ids[size - from_the_end], action).await.unwrap();
        }
        assert_logged(&relay, &ids).await;
        assert!(relay.relay.sweep().await.evicted.records > 0);
    }
    assert_logged(&relay.restart().await, &ids).await;
}

#[tokio::test]
async fn a_record_that_is_withdrawn_in_the_commit_that_stores_it_has_its_entry() {
    let (relay, id) = (TestRelay::start().await, by(1, comment("t", 0)).id());
    let withdrawal = (comment("t", "").with("record/kind", "withdrawal"))
        .with("content/schema", "record-withdrawal.v1")
        .with("content", json!({ "records": [id] }));
    let ids = relay.publish_all([comment("t", 0), withdrawal]).await;
    assert_eq!(refusal(relay.get(&format!("records/{id}"))).await, "410 record_gone");
    assert_logged(&relay, &ids).await;
    relay.stop().await;
}

#[tokio::test]
async fn spent_entries_go_in_whole_tiles_and_the_log_with_its_last() {
    let relay = keeping(10).await;
    let mut ids = fill(&relay, 0..521).await;
    relay.relay.sweep().await;
    let first = assert_logged(&relay, &ids).await;
    assert_eq!(first.first_index, 0);

    relay.clock.step(MONTHS);
    relay.relay.sweep().await;
    assert_eq!(assert_logged(&relay, &ids).await.first_index, 256);
    assert_eq!(refusal(relay.get(&format!("{}/tile/0/000", first.path))).await, "404 not_found");
    assert_eq!(
        refusal(relay.get(&format!("records/{}/proof", ids[0]))).await,
        "404 record_unknown"
    );
    let found = relay.client().lookup(&[ids[255], ids[256]]).await.unwrap();
    assert_eq!(
        (found.unknown, found.gone),
        (vec![ids[255]], [(ids[256], Removal::RetentionExpired)].into())
    );

    ids.extend(fill(&relay, 300..301).await);
    assert_logged(&relay, &ids).await;
    for id in &ids[511..] {
        relay.relay.moderate(*id, Action::Erase).await.unwrap();
    }
    relay.relay.sweep().await;
    assert_logged(&relay, &ids).await;
    relay.clock.step(MONTHS);
    relay.relay.sweep().await;
    assert_eq!(refusal(relay.get("log?topic=t")).await, "404 not_found");
    let anew = fill(&relay, 600..601).await;
    assert_ne!(assert_logged(&relay, &anew).await.origin, first.origin);
    relay.stop().await;
}

/// Admitting so many would take long, so their entries are written as an eviction leaves them.
#[tokio::test]
async fn a_log_of_three_levels_is_sealed_and_pruned() {
    let relay = TestRelay::start().await;
    let mut ids = fill(&relay, 0..1).await;
    relay.relay.moderate(ids[0], Action::Erase).await.unwrap();
    let Stopped { folder, .. } = relay.stop().await;
    let lengthen = sqlx::query(
        "WITH RECURSIVE keys (key) AS (VALUES (2) UNION ALL SELECT key + 1 FROM keys WHERE key < 66000)
         INSERT INTO departed SELECT topic, key, unhex(printf('%08x%056x', key, 0)), left_at, received_at FROM keys, departed;
         UPDATE topics SET departures = 66000;
         UPDATE store SET head = 66000",
    );
    lengthen.execute(&mut database(&folder).await).await.unwrap();
    let id = |key: u32| {
        agora_core::Digest([&key.to_be_bytes()[..], &[0; 28]].concat().try_into().unwrap())
    };
    ids.extend((2..=66_000).map(id));

    let relay = start_in(folder).await;
    ids.extend(fill(&relay, 1..2).await);
    assert_logged(&relay, &ids).await;
    let relay = relay.restart().await;
    relay.clock.step(MONTHS);
    relay.relay.sweep().await;
    assert_eq!(assert_logged(&relay, &ids).await.first_index, 65_792);
    let report = Auditor::default().expect(&relay.client(), Verdict::Ok).await;
    assert_eq!((report.counts.served, report.counts.gone), (1, 208));
    relay.stop().await;
}

#[tokio::test]
async fn a_backup_and_a_reset_begin_new_logs_of_what_is_held() {
    let relay = TestRelay::start().await;
    let mut ids = fill(&relay, 0..300).await;
    let old = log_of(&relay).await;
    relay.relay.moderate(ids.remove(1), Action::Erase).await.unwrap();
    let backup = tempfile::TempDir::new().unwrap();
    agora_store::back_up(relay.folder(), backup.path()).await.unwrap();

    assert_eq!(refusal(relay.post("operator/reset-log?topic=t")).await, "401 unauthorized");
    let reset = |key| relay.post(&format!("operator/reset-log?topic={key}")).bearer_auth(OPERATOR);
    assert_eq!((answer(reset("t")).await.0, answer(reset("none")).await.0), (204, 404));
    assert_eq!(refusal(relay.get(&format!("{}/tile/0/000", old.path))).await, "404 not_found");
    for relay in [relay, start_in(backup).await] {
        assert_ne!(assert_logged(&relay, &ids).await.origin, old.origin);
        relay.stop().await;
    }
}

#[tokio::test]
async fn a_log_is_as_closed_as_its_pages_and_only_public_tiles_are_cached() {
    let acl = settings(json!([{ "topic": "staff", "read": "token" }]));
    let relay = TestRelay::with_policy(Policy { acl, ..Policy::default() }).await;
    for (key, is_public) in [("t", true), ("staff", false)] {
        let (id, about) = (relay.publish(comment(key, 0)).await, format!("log?topic={key}"));
        let log: Value = answer(relay.get(&about).bearer_auth(OPERATOR)).await.1;
        let under = |leaf| format!("{}/{leaf}", log["path"].as_str().unwrap());
        let proof = format!("records/{id}/proof");
        let opened = relay.get(&proof).bearer_auth(OPERATOR).send().await.unwrap();
        assert_eq!(opened.text().await.unwrap().parse::<Proof>().unwrap().index, 0);
        for target in [
            about,
            proof,
            under("checkpoint"),
            under("tile/0/000.p/1"),
            under("tile/entries/000.p/1"),
        ] {
            let response = relay.get(&target).send().await.unwrap();
            assert_eq!(response.status().is_success(), is_public, "{target}");
            let caching =
                response.headers().get("cache-control").map(|rule| rule.to_str().unwrap());
            assert_eq!(
                caching.is_some_and(|rule| rule.contains("immutable")),
                is_public && target.contains("/tile/")
            );
        }
    }
}

#[tokio::test]
async fn the_check_finds_a_damaged_log() {
    for (damage, finding) in [
        ("UPDATE log_hashes SET hash = zeroblob(32)", "does not fit its hash"),
        ("UPDATE departed SET id = zeroblob(32)", "disagrees with the records"),
        ("DELETE FROM departed", "a log's counts disagree"),
    ] {
        let relay = TestRelay::start().await;
        relay.relay.moderate(fill(&relay, 0..256).await[9], Action::Erase).await.unwrap();
        log_of(&relay).await;
        let Stopped { folder, .. } = relay.stop().await;
        sqlx::query(damage).execute(&mut database(&folder).await).await.unwrap();
        let problems = agora_store::audit(folder.path()).await.unwrap().problems;
        assert!(problems.iter().any(|problem| problem.contains(finding)), "{damage}: {problems:?}");
    }
}
