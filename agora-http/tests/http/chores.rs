//! Trying things out before they are done, undoing an eviction, and what takes the room.

use agora_core::policy::Policy;
use agora_core::{Import, VerifiedRecord};
use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::fixture::{OPERATOR, TestRelay, answer, by, comment, refusal, settings};

const PLAN: &str = "operator/retention/plan";

/// Each line's status.
async fn batch(relay: &TestRelay, route: &str, token: &str, all: &[&VerifiedRecord]) -> Vec<u64> {
    let lines: Vec<_> = all.iter().map(|record| record.canonical()).collect();
    let request = relay.post(route).bearer_auth(token).body(lines.join("\n"));
    let text = request.send().await.unwrap().text().await.unwrap();
    let status = |line| serde_json::from_str::<Value>(line).unwrap()["status"].as_u64().unwrap();
    text.lines().map(status).collect()
}

#[tokio::test]
async fn a_plan_says_what_the_sweep_then_evicts_where_rules_overlap() {
    let relay = TestRelay::start().await;
    let pinned = |n| comment("b", n).with("record/kind", "rule");
    relay.publish_all((0..20).map(|n| comment("a", n)).chain((0..3).map(pinned))).await;
    relay.clock.step(SignedDuration::from_hours(2));
    relay.publish_all((20..320).map(|n| comment(["a", "b", "c"][n % 3], n))).await;
    let size = by(1, comment("a", 100)).canonical().len();
    let rules = json!({ "max_bytes": 150 * size, "rules": [
        { "max_age": "1h" },
        { "topic": "a", "max_count": 50 },
        { "topic": "a*", "kind": "comment", "max_count": 40 },
        { "topic": "b", "max_count": 90, "pin_by_kind": ["rule"] },
    ] });
    assert_eq!(refusal(relay.post(PLAN).json(&rules)).await, "401 unauthorized");
    let unmeant = relay.post(PLAN).bearer_auth(OPERATOR).json(&json!({ "max_bytes": 0 }));
    assert_eq!(refusal(unmeant).await, "400 invalid_query");
    let (_, plan) = answer(relay.post(PLAN).bearer_auth(OPERATOR).json(&rules)).await;
    assert_eq!(relay.read("status").await["storage"]["records"], 323);

    relay
        .relay
        .set_policy(Policy { retention: settings(rules), ..Policy::default() })
        .await
        .unwrap();
    assert_eq!(plan["evicted"], json!(relay.relay.sweep().await.evicted));
    let left = relay.read("topics").await;
    for (topic, left) in ["a", "b", "c"].iter().zip(left["topics"].as_array().unwrap()) {
        let mut planned = plan["topics"].as_array().unwrap().iter();
        let planned = planned.find(|one| one["topic/key"] == *topic).unwrap();
        let count = |part: &str| planned[part]["records"].as_u64().unwrap();
        assert_eq!(left["count"], count("held") - count("evicted"), "{topic}");
    }
    relay.stop().await;
}

#[tokio::test]
async fn only_the_operator_who_asks_for_it_brings_back_an_evicted_record_and_never_an_erased_one() {
    let retention = settings(json!({ "rules": [{ "max_count": 1 }] }));
    let relay = TestRelay::with_policy(Policy { retention, ..Policy::default() }).await;
    let [evicted, erased, kept] = [0, 1, 2].map(|n| by(1, comment("t", n)));
    batch(&relay, "records", OPERATOR, &[&evicted, &erased, &kept]).await;
    let cursor = relay.cursor("topics/t/records").await;
    relay.relay.sweep().await;
    let erase = relay.post(&format!("operator/records/{}/erase", erased.id()));
    assert_eq!(erase.bearer_auth(OPERATOR).send().await.unwrap().status(), 204);

    let all = [&evicted, &erased, &evicted];
    let stranger = relay.client().importing(Import { revives: true, is_dry_run: false });
    assert!(stranger.submit(&evicted).await.unwrap_err().to_string().contains("record_gone"));
    assert_eq!(batch(&relay, "records", OPERATOR, &all).await, [410; 3]);
    for route in ["dry-run?revive=true", "records?revive=true"] {
        assert_eq!(batch(&relay, route, OPERATOR, &all).await, [201, 410, 200], "{route}");
    }
    let relay = relay.restart().await;
    assert_eq!(relay.ids(&format!("topics/t/records?since={cursor}")).await, [evicted.id()]);
}

#[tokio::test]
async fn a_dry_run_answers_as_the_batch_does_and_leaves_no_trace() {
    let policy = Policy { strict_parent_refs: true, ..Policy::default() };
    let relay = TestRelay::with_policy(policy).await;
    let [old, new, absent] = [0, 1, 2].map(|n| by(1, comment("t", n)));
    let reply =
        |to: &VerifiedRecord| by(1, comment("t", "re").with("record/parent", json!(to.id())));
    relay.admit(&old).await;
    let all = [old, reply(&absent), new.clone(), reply(&new), by(1, comment("private/t", 3))];
    let lines = all.map(|record| record.canonical().to_owned());
    let outcomes = async |is_dry_run| {
        let client = relay.client().importing(Import { revives: false, is_dry_run });
        let outcomes = client.submit_all(&lines).await.unwrap().into_iter();
        outcomes.map(|one| one.map(|one| one.is_new()).map_err(|no| no.status)).collect::<Vec<_>>()
    };
    let before = relay.read("status").await["activity"].take();
    let tried = outcomes(true).await;
    assert_eq!(relay.read("status").await["activity"], before);
    assert_eq!(tried, [Ok(false), Err(422), Ok(true), Ok(true), Err(403)]);
    assert_eq!(outcomes(false).await, tried);
}

#[tokio::test]
async fn the_status_counts_every_file_and_names_the_largest_topics_to_token_holders_alone() {
    let relay = TestRelay::start().await;
    relay.publish_all((0..12).map(|n| comment(&format!("t{n}"), "x".repeat(1 + 100 * n)))).await;
    let aside = relay.folder().join("replaced");
    std::fs::create_dir(&aside).unwrap();
    std::fs::write(aside.join("agora.sqlite"), vec![1; 1 << 20]).unwrap();
    let storage = answer(relay.get("status").bearer_auth(OPERATOR)).await.1["storage"].take();

    let files =
        std::fs::read_dir(relay.folder()).unwrap().map(|one| one.unwrap().metadata().unwrap());
    let listed: u64 = files.filter(std::fs::Metadata::is_file).map(|file| file.len()).sum();
    assert_eq!(storage["disk_bytes"], listed + (1 << 20));
    let part = |name: &str| storage["disk"][name].as_u64().unwrap();
    assert!(part("vault_bytes") > 0 && part("other_bytes") >> 20 == 1, "{storage}");
    let largest = storage["largest_topics"].as_array().unwrap();
    assert_eq!(json!([largest.len(), largest[0]["topic/key"]]), json!([10, "t11"]));
    assert_eq!(relay.read("status").await["storage"].get("largest_topics"), None);
}
