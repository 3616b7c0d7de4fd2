//! Submitting records, singly and in batches.

use agora_core::policy::Policy;
use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::fixture::{OPERATOR, TestRelay, answer, by, comment, refusal};

#[tokio::test]
async fn the_stored_form_is_canonical_with_stamps_and_a_duplicate_gets_the_first_copy() {
    let (relay, record) = (TestRelay::start().await, by(1, comment("a/b", "żółw")));
    let mut respelt = record.members().clone();
    respelt["relay/hops"] = json!(7);
    let post = || relay.post("topics/a%2Fb/records").body(format!("\u{feff}{respelt:#}")).send();
    let first = post().await.unwrap();
    assert_eq!(first.status(), 201);
    assert!(first.headers()["link"].to_str().unwrap().contains("/publication>"));
    let stamps =
        r#","relay/received-at":"2026-01-01T00:00:00.000Z","relay/id":"test","relay/hops":0}"#;
    let stored = format!("{}{stamps}", record.canonical().strip_suffix('}').unwrap());
    assert_eq!(first.text().await.unwrap(), stored);

    relay.clock.step(jiff::SignedDuration::from_secs(5));
    let second = post().await.unwrap();
    assert_eq!((second.status().as_u16(), second.text().await.unwrap()), (200, stored));
    relay.stop().await;
}

#[tokio::test]
async fn of_concurrent_duplicates_exactly_one_is_new() {
    let (relay, record) = (TestRelay::start().await, by(1, comment("t", "once")));
    let answers = join_all((0..16).map(|_| answer(relay.submit(&record)))).await;
    assert_eq!(answers.iter().filter(|(status, _)| *status == 201).count(), 1);
    assert!(answers.iter().all(|(_, body)| *body == answers[0].1));
    relay.stop().await;
}

#[tokio::test]
async fn each_refusal_has_its_status_and_code() {
    let relay = TestRelay::start().await;
    let good = by(1, comment("t", "good")).canonical().to_owned();
    for (topic, body, expected) in [
        ("t", "{".to_owned(), "400 malformed_json"),
        ("%20t", good.clone(), "400 invalid_topic_key"),
        ("%E9", good.clone(), "400 invalid_topic_key"),
        ("other", good.clone(), "422 topic_mismatch"),
        ("t", good.replace("good", "evil"), "422 record_id_mismatch"),
        ("t", good.replace("good", &"x".repeat(50_000)), "413 record_too_large"),
        ("t", format!("{good}{}", " ".repeat(256 * 1024)), "413 payload_too_large"),
    ] {
        assert_eq!(
            refusal(relay.post(&format!("topics/{topic}/records")).body(body)).await,
            expected
        );
    }
    assert_eq!(refusal(relay.get("nothing")).await, "404 not_found");
    assert_eq!(refusal(relay.post("status")).await, "405 method_not_allowed");
    assert_eq!(relay.ids("topics/t/records").await, []);
}

#[tokio::test]
async fn each_line_of_a_batch_has_its_own_outcome() {
    let relay = TestRelay::start().await;
    let [first, second] = ["a", "b"].map(|topic| by(1, comment(topic, "hello")));
    let body =
        format!("\u{feff}{0}\r\n\r\n{{oops\n{1}\n{0}\n", first.canonical(), second.canonical());
    let text = relay.post("records").body(body).send().await.unwrap().text().await.unwrap();
    let outcomes = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let told: Vec<_> = outcomes
        .map(|one| json!([one["line"], one["status"], one["record/id"], one["error"]]))
        .collect();
    let expected = json!([
        [1, 201, first.id(), null],
        [3, 400, null, "malformed_json"],
        [4, 201, second.id(), null],
        [5, 200, first.id(), null],
    ]);
    assert_eq!(json!(told), expected);
    let too_many = relay.post("records").body("\n".repeat(10_001));
    assert_eq!(refusal(too_many).await, "413 payload_too_large");
    relay.stop().await;
}

#[tokio::test]
async fn long_batches_that_take_turns_on_the_cores_each_keep_their_order() {
    let relay = TestRelay::start().await;
    let batches = ["a", "b", "c"].map(async |topic| {
        // Refused lines are cheap, and carry a batch through several rounds.
        let records: Vec<_> = (0..50).map(|number| by(1, comment(topic, number))).collect();
        let lines = records.iter().map(|one| format!("{}\n{}", one.canonical(), "{\n".repeat(49)));
        let sent = relay.post("records").body(lines.collect::<String>()).send().await.unwrap();
        let text = sent.text().await.unwrap();
        let outcomes = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let statuses: Vec<_> = outcomes.map(|one| one["status"].clone()).collect();
        assert_eq!(statuses, [&[201][..], &[400; 49]].concat().repeat(50));
        let ids: Vec<_> = records.iter().map(|record| record.id()).collect();
        assert_eq!(relay.ids(&format!("topics/{topic}/records")).await, ids);
    });
    join_all(batches).await;
    relay.stop().await;
}

#[tokio::test]
async fn strict_references_are_met_in_order_and_waived_for_the_operator() {
    let relay =
        TestRelay::with_policy(Policy { strict_parent_refs: true, ..Policy::default() }).await;
    let parent = comment("t", "parent");
    let id = json!(by(1, parent.clone()).id());
    let child = comment("t", "child").with("record/parent", id.clone());
    let successor = by(1, comment("elsewhere", "next").with("record/supersedes", id));
    assert_eq!(refusal(relay.submit(&by(1, child.clone()))).await, "422 dangling_parent");
    relay.publish_all([parent, child]).await;
    assert_eq!(refusal(relay.submit(&successor)).await, "422 dangling_supersedes");
    assert_eq!(answer(relay.submit(&successor).bearer_auth(OPERATOR)).await.0, 201);
    relay.stop().await;
}
