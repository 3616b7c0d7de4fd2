//! Eviction by age, count and size, and pins.

use agora_core::Draft;
use agora_core::plan::Action;
use agora_core::policy::Policy;
use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::fixture::{TestRelay, about, answer, by, comment, ids, refusal, settings};

const PAGE: &str = "topics/t/records";

fn retaining(retention: Value) -> Policy {
    Policy { retention: settings(retention), ..Policy::default() }
}

async fn with_rules(rules: Value) -> TestRelay {
    TestRelay::with_policy(retaining(json!({ "rules": rules }))).await
}

fn size_of_a_comment() -> usize {
    by(1, comment("t", 0)).canonical().len()
}

#[tokio::test]
async fn every_matching_rule_applies_to_each_topic_by_itself() {
    let relay =
        with_rules(json!([{ "topic": "t*", "max_count": 3 }, { "kind": "note", "max_count": 1 }]))
            .await;
    let note = |topic, n| comment(topic, n).with("record/kind", "note");
    let first = relay.publish_all((0..300).map(|n| comment("t", n))).await;
    let second = relay.publish_all([note("t2", 1), comment("t2", 2), note("t2", 3)]).await;
    let unbounded = relay.publish_all((0..5).map(|n| comment("u", n))).await;
    assert_eq!(relay.relay.sweep().await.evicted.records, 298);
    assert_eq!(relay.ids(PAGE).await, first[297..]);
    assert_eq!(relay.ids("topics/t2/records").await, second[1..]);
    assert_eq!(relay.ids("topics/u/records").await, unbounded);
    let told = relay.read("topics/t/retention").await;
    assert_eq!(
        json!([told["max_count"], told["by_kind"]["note"]["max_count"], told["max_bytes"]]),
        json!([3, 1, null])
    );
    relay.stop().await;
}

#[tokio::test]
async fn age_counts_from_receipt_even_after_the_clock_ran_ahead() {
    let relay = with_rules(json!([{ "max_age": "1h" }])).await;
    relay.clock.step(SignedDuration::from_hours(1000));
    let stamped_ahead = relay.publish(comment("t", "while the clock was wrong")).await;
    relay.clock.step(SignedDuration::from_hours(-1000));
    relay.publish(comment("t", "old")).await;
    relay.clock.step(SignedDuration::from_mins(59));
    let young =
        relay.publish(comment("t", "young").with("authored/at", "2001-01-01T00:00:00Z")).await;
    assert_eq!(relay.relay.sweep().await.evicted.records, 0);
    relay.clock.step(SignedDuration::from_mins(2));
    relay.relay.sweep().await;
    assert_eq!(relay.ids(PAGE).await, [stamped_ahead, young]);
}

#[tokio::test]
async fn a_tombstone_refuses_replay_until_it_expires_and_no_position_is_reused() {
    let relay = with_rules(json!([{ "max_count": 0 }])).await;
    let record = by(1, comment("t", "brief"));
    relay.admit(&record).await;
    let passed = relay.cursor(PAGE).await;
    relay.relay.sweep().await;
    let relay = relay.restart().await;
    let (status, gone) = answer(relay.get(&format!("records/{}", record.id()))).await;
    assert_eq!(
        json!([status, gone["record/id"], gone["reason"]]),
        json!([410, record.id(), "retention_expired"])
    );
    assert_eq!(refusal(relay.submit(&record)).await, "410 record_gone");
    assert_eq!(relay.read("topics").await["topics"], json!([]));

    relay.clock.step(SignedDuration::from_hours(91 * 24));
    relay.relay.sweep().await;
    relay.admit(&record).await;
    assert_eq!(relay.ids(&format!("{PAGE}?since={passed}")).await, [record.id()]);
    relay.stop().await;
}

#[tokio::test]
async fn only_a_reader_who_missed_records_is_told() {
    let relay = with_rules(json!([{ "max_count": 1 }])).await;
    let mut cursors = Vec::new();
    for n in 0..2 {
        for target in [PAGE, "about/thing/x/records"] {
            cursors.push((format!("{target}?since={}", relay.cursor(target).await), n == 0));
        }
        relay.publish(comment("t", n).with("record/about", about("x"))).await;
    }
    for days_later in [0, 100] {
        relay.clock.step(SignedDuration::from_hours(24 * days_later));
        relay.relay.sweep().await;
        for (target, missed) in &cursors {
            let page = relay.read(target).await;
            assert_eq!(
                (ids(&page).len(), page.get("cursor_pruned").is_some()),
                (1, *missed),
                "{target}"
            );
        }
    }
}

#[tokio::test]
async fn sizes_bound_a_topic_and_the_whole_store() {
    let size = size_of_a_comment();
    let rules = json!([{ "topic": "t", "max_bytes": 2 * size + 1 }]);
    let relay =
        TestRelay::with_policy(retaining(json!({ "max_bytes": 3 * size, "rules": rules }))).await;
    let all = relay
        .publish_all(["u", "u", "t", "t", "t"].into_iter().zip(0..).map(|(key, n)| comment(key, n)))
        .await;
    relay.relay.sweep().await;
    assert_eq!(relay.ids(PAGE).await, all[3..]);
    assert_eq!(relay.ids("topics/u/records").await, [all[1]]);
    relay.stop().await;
}

#[tokio::test]
async fn pinned_records_stay_and_once_they_fill_a_bound_new_ones_are_refused() {
    let relay = with_rules(
        json!([{ "topic": "t", "max_count": 2, "max_age": "1h", "pin_by_kind": ["rule"] }]),
    )
    .await;
    let pinned = |n| by(1, comment("t", n).with("record/kind", "rule"));
    let first = relay.admit(&pinned(0)).await;
    let comments = relay.publish_all((0..3).map(|n| comment("t", n))).await;
    relay.relay.sweep().await;
    assert_eq!(relay.ids(PAGE).await, [first, comments[2]]);

    let batch = [pinned(1), pinned(2)].map(|record| record.canonical().to_owned());
    let outcomes = relay.client().submit_all(&batch).await.unwrap();
    assert!(
        outcomes[1].as_ref().unwrap_err().message.contains("pinned records (2,"),
        "{outcomes:?}"
    );
    assert_eq!(refusal(relay.submit(&by(1, comment("t", "late")))).await, "507 storage_full");
    assert_eq!(answer(relay.submit(&pinned(0))).await.0, 200);
    relay.clock.step(SignedDuration::from_hours(2));
    relay.relay.sweep().await;
    assert_eq!(relay.ids(PAGE).await, [first, pinned(1).id()]);
    relay.stop().await;
}

#[tokio::test]
async fn pins_follow_the_policy_for_records_that_are_stored_already() {
    let (relay, size) = (TestRelay::start().await, size_of_a_comment());
    let all = relay.publish_all([comment("t", 0), comment("t", 1), comment("u", 2)]).await;
    let rules = json!([{ "topic": "t*", "pin_by_kind": ["comment"] }]);
    relay
        .relay
        .set_policy(retaining(json!({ "max_bytes": 2 * size, "rules": rules })))
        .await
        .unwrap();
    relay.relay.sweep().await;
    assert_eq!(
        (relay.ids(PAGE).await, relay.ids("topics/u/records").await),
        (all[..2].to_vec(), vec![])
    );
    assert_eq!(refusal(relay.submit(&by(1, comment("u", 3)))).await, "507 storage_full");

    relay.relay.set_policy(retaining(json!({ "max_bytes": size }))).await.unwrap();
    relay.relay.sweep().await;
    assert_eq!(relay.ids(PAGE).await, [all[1]]);
    relay.stop().await;
}

#[tokio::test]
async fn freed_space_goes_back_to_the_disk() {
    let relay = with_rules(json!([{ "max_count": 10 }])).await;
    relay.publish_all((0..100).map(|n| comment("t", n).with("padding", "x".repeat(40_000)))).await;
    let on_disk = async || relay.read("status").await["storage"]["disk_bytes"].as_u64().unwrap();
    let before = on_disk().await;
    relay.relay.sweep().await;
    assert!(on_disk().await < before / 4);
    relay.stop().await;
}

#[tokio::test]
async fn only_the_oldest_withdrawals_are_forgotten_for_room_and_never_an_erasure() {
    let relay = TestRelay::start().await;
    let erased = by(1, comment("old", "erased"));
    relay.relay.moderate(relay.admit(&erased).await, Action::Erase).await.unwrap();
    let withdrawn = [("old", 1), ("old", 2), ("new", 3)].map(|(key, n)| by(1, comment(key, n)));
    for record in &withdrawn {
        let id = relay.admit(record).await;
        relay.publish(Draft::withdrawal(record.topic(), &[id], None)).await;
        relay.clock.step(SignedDuration::from_secs(1));
    }
    relay.relay.sweep().await;
    assert_eq!(relay.relay.store().forget_withdrawn(3).await.unwrap(), 0);
    assert_eq!(relay.relay.store().forget_withdrawn(1).await.unwrap(), 2);
    for (record, status) in [(&erased, 410), (&withdrawn[1], 404), (&withdrawn[2], 410)] {
        assert_eq!(answer(relay.get(&format!("records/{}", record.id()))).await.0, status);
    }
    relay.stop().await;
}
