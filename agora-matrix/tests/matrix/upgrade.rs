//! What the first release stored of rooms opens whole.

use agora_core::plan::Action;
use agora_core::ports::{IndexEntry, TransportState};
use agora_core::{Clock, Draft, SecretKey, SystemClock, VerifiedRecord, b64};
use agora_matrix::RoomState::{Blocked, Complete, Held, Incomplete, Recovering, Seeking, Stalled};
use agora_matrix::{Replayed, RoomAction, RoomFilter, WalkKind};
use agora_store::{DataDir, SqliteVault};
use serde_json::{Value, json};
use sqlx::sqlite::{SqliteAutoVacuum, SqliteConnectOptions};
use sqlx::{ConnectOptions, Connection};
use tempfile::TempDir;

use crate::fixture::{Bench, listing, topic};

/// A relay that has just opened `upgrade.sql`, and does not replicate. Also its one record.
async fn upgraded() -> (Bench, VerifiedRecord) {
    let draft = Draft::new(&topic("complete"), "sample", "sample.v1", json!({}));
    let record = draft.sign(&SecretKey::generate(), SystemClock.now()).unwrap();
    let entry = IndexEntry::of(&record);
    let folder = TempDir::new().unwrap();
    SqliteVault::open(&DataDir::lock(folder.path()).unwrap()).await.unwrap().close().await;
    let file = SqliteConnectOptions::new().filename(folder.path().join("agora.sqlite"));
    let file = file.create_if_missing(true).auto_vacuum(SqliteAutoVacuum::Incremental);
    let mut db = file.connect().await.unwrap();
    sqlx::migrate!("../migrations/relay").run_direct(Some(3), &mut db, false).await.unwrap();
    let insert = sqlx::query(
        "INSERT INTO topics (id, key) VALUES (1, 'complete');
         INSERT INTO records (position, id, topic, kind, author, received_at, size, body)
         VALUES (1, ?1, 1, 'sample', ?2, 0, length(?3), ?3)",
    );
    let insert = insert.bind(entry.id.0).bind(entry.author.0).bind(record.canonical().as_bytes());
    insert.execute(&mut db).await.unwrap();
    sqlx::raw_sql(include_str!("upgrade.sql")).execute(&mut db).await.unwrap();
    db.close().await.unwrap();
    (Bench::idle_in(folder, listing(&["new"])).await, record)
}

async fn value(bench: &Bench, space: &'static str, key: impl Into<Vec<u8>>) -> Value {
    let note = bench.store.note(space, key.into()).await.unwrap().unwrap();
    serde_json::from_slice(&note.value).unwrap()
}

#[tokio::test]
async fn rooms_keep_their_states_gaps_and_numbers() {
    let (bench, _) = upgraded().await;
    let rooms = bench.control.rooms(&RoomFilter::default()).await;
    let millisecond = |time: Option<jiff::Timestamp>| time.map(|time| time.as_millisecond() % 1000);
    let shown = rooms[..8].iter().map(|room| {
        let times = [room.gap_since, room.next_attempt_at].map(millisecond);
        (room.state, times, room.missing_events, room.accepted_missing_events, room.walk)
    });
    let expected = [
        (Complete, [None, None], 0, 0, None),
        (Seeking, [None, Some(1)], 0, 0, None),
        (Blocked, [None, Some(2)], 0, 0, None),
        (Held, [Some(4), None], 0, 0, None),
        (Recovering, [Some(6), Some(7)], 0, 0, Some(WalkKind::Span)),
        (Stalled, [Some(8), None], 2, 0, Some(WalkKind::Search)),
        (Incomplete, [None, None], 0, 1, None),
        (Incomplete, [None, None], 0, 0, None),
    ];
    assert_eq!(shown.collect::<Vec<_>>(), expected);
    assert_eq!((rooms[0].revision, rooms[0].room_id.as_deref()), (7, Some("!complete")));
    assert_eq!(rooms[1].trouble.as_deref(), Some("no \"room\""));
    assert_eq!(rooms[2].reason.as_deref(), Some("matrix-room-encrypted"));
    let hold = json!({"kind": "over-ceiling", "not_before": "2023-11-14T22:13:20.003Z", "delay_ms": "400000"});
    assert_eq!(json!(rooms[3].hold), hold);
    assert_eq!((rooms.len(), rooms[8].topic.as_str(), rooms[8].room), (9, "new", 11));

    let span = json!({"id": 12, "kind": "span", "from": "f", "to": "t", "depth": 40, "pages": 3, "landmark": "l", "exhausted": false});
    assert_eq!(value(&bench, "matrix.rooms", 5_i64.to_be_bytes()).await["walks"][1], span);
    assert_eq!(value(&bench, "matrix.rooms", 9_i64.to_be_bytes()).await["topic"], "aside");
    assert_eq!(value(&bench, "matrix", "summary").await["sync_token"], "77");
    let seen = bench.store.note("matrix.seen", b"\0\0\0\0\0\0\0\x01\0$member".into());
    assert!(seen.await.unwrap().is_some());
    assert_eq!(
        value(&bench, "matrix.events", b"\0\0\0\0\0\0\0\x01$own").await["standing"],
        "traced"
    );
}

#[tokio::test]
async fn carriers_and_the_audit_trail_are_kept_and_go_on() {
    let (bench, record) = upgraded().await;
    let own = record.canonical();
    let carriers = bench.control.carriers(json!({"room": 1})).await;
    let shown = |one: &Value| {
        json!([one["sequence"], one["decision"], one["reason"], one["envelope/bytes"]])
    };
    let expected = json!([
        [1, "accepted", null, b64::encode(own)],
        [2, "accepted", "alternate-envelope-bytes", b64::encode(format!("{own} "))],
        [3, "accepted", null, null],
        [4, "rejected", "malformed_json", b64::encode(&own[..own.len() - 1])],
        [300, "deferred", "overloaded", b64::encode(own)],
    ]);
    assert_eq!(carriers.iter().map(shown).collect::<Value>(), expected);
    assert_eq!(bench.control.carriers(json!({"record": record.id()})).await, carriers[..3]);
    assert_eq!(bench.control.carriers(json!({"decision": "rejected"})).await, carriers[3..4]);
    assert_eq!(bench.control.carriers(json!({"decision": "deferred"})).await, carriers[4..]);

    let replayed =
        Replayed { verified: 3, admitted: 1, refused: 1, pruned: 3, ..Replayed::default() };
    assert_eq!(bench.act(RoomAction::Replay, "complete").await, Ok(Some(replayed)));
    let counts = bench.status().await.counts;
    assert_eq!((counts.rejected_carriers, counts.deferred_carriers), (1, 0));
    assert_eq!(bench.control.carriers(json!({"room": 1, "after": 4})).await[0]["sequence"], 301);
    let actors: Vec<_> = bench.control.audit_trail().await.into_iter().map(|e| e.actor).collect();
    assert_eq!(actors, ["operator", "actor 256", "actor 255"]);

    bench.relay.moderate(record.id(), Action::Erase).await.unwrap();
    let replayed = Replayed { refused: 1, pruned: 7, ..Replayed::default() };
    assert_eq!(bench.act(RoomAction::Replay, "complete").await, Ok(Some(replayed)));
    bench.restart(|_| ()).await;
}
