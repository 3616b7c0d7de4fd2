//! That an erased record leaves every file.

use std::collections::HashSet;
use std::fs;

use agora_core::RecordId;
use serde_json::json;
use sqlx::{Connection, Executor, SqliteConnection};

use crate::fixture::{OPERATOR, TestRelay, answer, by, comment, refusal};

/// The numbers in the marks `[[number]]` that any file holds.
fn marks_on_disk(relay: &TestRelay) -> HashSet<usize> {
    let files = fs::read_dir(relay.folder()).unwrap();
    let bytes: Vec<_> = files.flat_map(|file| fs::read(file.unwrap().path()).unwrap()).collect();
    let text = String::from_utf8_lossy(&bytes);
    text.split("[[").filter_map(|rest| rest.split_once("]]")?.0.parse().ok()).collect()
}

fn erase(relay: &TestRelay, id: RecordId) -> reqwest::RequestBuilder {
    relay.post(&format!("operator/records/{id}/erase")).bearer_auth(OPERATOR)
}

#[tokio::test(flavor = "multi_thread")]
async fn records_of_any_size_leave_no_copy_beside_writers() {
    let relay = TestRelay::start().await;
    let marked = |n: usize| comment("t", format!("[[{n}]]").repeat(1 + n * n % 700));
    let ids = relay.publish_all((0..240).map(marked)).await;
    let erasing = async {
        for n in (0..240).map(|n| n * 77 % 240).filter(|n| n % 3 != 0) {
            assert_eq!(answer(erase(&relay, ids[n])).await.0, 204);
        }
    };
    let writing = async {
        for n in 0..100 {
            relay.publish(comment("t", n)).await;
        }
    };
    tokio::join!(erasing, writing);
    assert_eq!(marks_on_disk(&relay), (0..240).step_by(3).collect());

    relay.clock.step(jiff::SignedDuration::from_hours(24 * 1000));
    relay.relay.sweep().await;
    let (status, gone) = answer(relay.get(&format!("records/{}", ids[1]))).await;
    assert_eq!((status, &gone["reason"]), (410, &json!("removed_by_policy")));
    assert_eq!(refusal(relay.submit(&by(1, marked(1)))).await, "410 record_gone");
    assert_eq!(refusal(erase(&relay, by(1, marked(240)).id())).await, "404 record_unknown");
    relay.stop().await;
}

#[tokio::test]
async fn under_a_long_read_it_is_pending_even_across_a_restart() {
    let relay = TestRelay::start().await;
    let id = relay.publish(comment("t", "[[1]]")).await;
    let file = relay.folder().join("agora.sqlite");
    let mut reader = SqliteConnection::connect(file.to_str().unwrap()).await.unwrap();
    reader.execute("BEGIN; SELECT count(*) FROM records").await.unwrap();
    assert_eq!(refusal(erase(&relay, id)).await, "503 erasure_pending");
    assert_eq!(refusal(relay.get(&format!("records/{id}"))).await, "410 record_gone");

    let relay = relay.restart().await;
    assert_eq!(relay.read("status").await["causes"], json!(["erasure_pending"]));
    let metrics = relay.get("/metrics").send().await.unwrap().text().await.unwrap();
    assert!(metrics.contains("agora_degraded{cause=\"erasure_pending\"} 1\n"), "{metrics}");
    reader.close().await.unwrap();
    assert!(relay.relay.store().scrub().await.unwrap());
    assert_eq!(relay.read("status").await["status"], "ok");
    assert_eq!(marks_on_disk(&relay), HashSet::new());
}

#[tokio::test]
async fn a_long_read_stops_no_erasure_in_bulk_before_its_end() {
    let relay = TestRelay::start().await;
    relay.publish_all((0..20).map(|n| comment(&format!("junk/{n}"), n))).await;
    let file = relay.folder().join("agora.sqlite");
    let mut reader = SqliteConnection::connect(file.to_str().unwrap()).await.unwrap();
    reader.execute("BEGIN; SELECT count(*) FROM records").await.unwrap();
    let mut target = "operator/records/erase?topic=junk/*".to_owned();
    let last = loop {
        let (_, part) = answer(relay.post(&target).bearer_auth(OPERATOR)).await;
        let Some(since) = part["next_cursor"].as_str() else { break part };
        target = format!("operator/records/erase?topic=junk/*&since={since}");
    };
    assert_eq!(last["error"], "erasure_pending");
    assert_eq!(relay.read("topics").await["topics"], json!([]));
}
