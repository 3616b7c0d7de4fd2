use agora_core::plan::Action;
use agora_core::ports::PublicationState;
use agora_core::{RecordId, VerifiedRecord};
use agora_matrix::{RoomAction, RoomState, WriteVersion};
use serde_json::json;

use crate::fixture::{Bench, eventually, listing, topic};
use crate::stand_in::{Call, Fault, V2, bundle};

fn ids(records: &[VerifiedRecord]) -> Vec<RecordId> {
    records.iter().map(|record| record.id()).collect()
}

/// A relay that writes bundles, started with `count` records waiting and `faults` for its sends.
async fn with_backlog(count: usize, faults: Vec<Fault>) -> (Bench, Vec<VerifiedRecord>) {
    let bench = Bench::start(|_| ()).await.stopped().await;
    let mut records = Vec::new();
    for _ in 0..count {
        records.push(bench.submit("a").await);
    }
    bench.server.inject(Call::Send, faults);
    (bench.restart(|setup| setup.config.write_version = WriteVersion::V2Bundle).await, records)
}

fn lost_answer() -> Vec<Fault> {
    vec![Fault::ActAndReply(500, json!({})), Fault::Hang]
}

async fn sends(bench: &Bench, count: usize) {
    eventually(async || bench.server.requests(Call::Send).len() == count).await;
}

#[tokio::test]
async fn what_waits_travels_together_and_a_lone_record_as_ever() {
    let (bench, waiting) = with_backlog(20, Vec::new()).await;
    bench.forwards(&waiting).await;
    let lone = bench.publish("a", 1).await;
    assert_eq!(bench.server.loads(&topic("a")), [ids(&waiting), ids(&lone)]);
    let events = bench.server.events(&topic("a"));
    assert_eq!(events[1]["content"]["schema"], "agora-matrix-carrier.v1");

    let sources = async || bench.control.carriers(json!({"record": waiting[7].id()})).await;
    eventually(async || !sources().await.is_empty()).await;
    let source = sources().await.remove(0);
    assert_eq!((&source["event_id"], &source["line"]), (&events[0]["event_id"], &json!(7)));
}

#[tokio::test]
async fn a_retry_after_a_crash_is_the_same_request_though_more_wait() {
    for count in [1, 5] {
        let (bench, first) = with_backlog(count, lost_answer()).await;
        sends(&bench, 2).await;
        let later = [bench.submit("a").await, bench.submit("a").await];
        let bench = bench.restart(|_| ()).await;
        bench.forwards(&later).await;
        let sent = bench.server.requests(Call::Send);
        assert_eq!((&sent[2].path, &sent[2].body), (&sent[0].path, &sent[0].body));
        assert_eq!(bench.server.loads(&topic("a")), [ids(&first), ids(&later)]);
    }
}

#[tokio::test]
async fn a_record_that_is_hidden_meanwhile_does_not_leave_with_its_bundle() {
    let (bench, mut records) = with_backlog(4, vec![Fault::Hang]).await;
    sends(&bench, 1).await;
    bench.relay.moderate(records.remove(2).id(), Action::Hide).await.unwrap();
    let bench = bench.restart(|_| ()).await;
    bench.forwards(&records).await;
    assert_eq!(bench.server.loads(&topic("a")), [ids(&records)]);
    let sent = bench.server.requests(Call::Send);
    assert_ne!(sent[0].path, sent[1].path);
}

#[tokio::test]
async fn a_bundle_that_is_too_large_for_a_proxy_goes_in_smaller_ones() {
    let (bench, records) = with_backlog(20, vec![Fault::error(413, "")]).await;
    bench.forwards(&records).await;
    let loads = bench.server.loads(&topic("a"));
    assert!((2..5).contains(&loads.len()), "{} events", loads.len());
    assert_eq!(loads.concat(), ids(&records));
}

#[tokio::test]
async fn a_bundle_that_is_forbidden_is_blocked_whole() {
    let (bench, records) = with_backlog(5, vec![Fault::error(403, "M_FORBIDDEN"); 3]).await;
    bench.hurry_until(async || bench.state(&records[0]).await == PublicationState::Blocked).await;
    assert_eq!(bench.status().await.outbox.blocked, 5);
}

#[tokio::test]
async fn each_line_is_judged_by_itself_and_a_flood_is_stored_in_parts() {
    let bench = Bench::start(listing(&["a"])).await;
    bench.await_room("a", RoomState::Complete).await;
    let bench = bench.stopped().await;
    let (good, foreign) = ([bench.record("a"), bench.record("a")], bench.record("b"));
    let line = |record: &VerifiedRecord| format!("{}\n", record.canonical());
    let too_many = line(&bench.record("a")).repeat(1001);
    let mixed = [line(&good[0]), line(&foreign), "{\n".repeat(998)].concat();
    for text in [mixed, too_many, line(&good[1])] {
        bench.server.append(&topic("a"), json!({"type": V2, "content": bundle(&text)}));
    }
    let bench = bench.restart(|_| ()).await;
    bench.receives(&good).await;
    bench.await_room("a", RoomState::Complete).await;
    assert_eq!(bench.status().await.counts.rejected_carriers, 1000);
    let rejected = bench.control.carriers(json!({"decision": "rejected"})).await;
    assert_eq!(
        (&rejected[0]["line"], &rejected[0]["reason"]),
        (&json!(1), &json!("topic_mismatch"))
    );

    // Read again, it adds nothing.
    bench.act(RoomAction::Rescan, "a").await.unwrap();
    bench.await_room("a", RoomState::Complete).await;
    assert_eq!(bench.status().await.counts.rejected_carriers, 1000);
    assert_eq!(bench.control.carriers(json!({"record": good[0].id()})).await.len(), 1);
    bench.restart(|_| ()).await;
}
