//! The status, the metrics and the API's description.

use agora_core::policy::Policy;
use serde_json::json;

use crate::fixture::{OPERATOR, TestRelay, answer, by, comment, refusal, settings};

#[tokio::test]
async fn without_a_token_the_status_gives_counts_for_lists() {
    let acl = settings(json!([{ "topic": "secret-plans/*", "read": "token" }]));
    let relay = TestRelay::with_policy(Policy { acl, ..Policy::default() }).await;
    relay.publish(comment("secret-plans/1", "hello")).await;
    let public = relay.read("status").await;
    assert_eq!(json!([public["status"], public["storage"]["records"]]), json!(["ok", 1]));
    assert_eq!(
        public["operator_visibility"]["topic_acl"]["rules"],
        json!({ "count": 1, "redacted": true })
    );
    assert!(!public.to_string().contains("secret-plans"));
    let (_, full) = answer(relay.get("status").bearer_auth(OPERATOR)).await;
    assert_eq!(full["operator_visibility"]["topic_acl"]["rules"][0]["topic"], "secret-plans/*");
}

#[tokio::test]
async fn metrics_count_outcomes_and_name_no_topic() {
    let (relay, record) = (TestRelay::start().await, by(1, comment("some-topic", "hello")));
    for record in [&record, &record, &by(1, comment("private/x", "no"))] {
        answer(relay.submit(record)).await;
    }
    let text = relay.get("/metrics").send().await.unwrap().text().await.unwrap();
    for sample in [
        "agora_records_stored_total 1",
        "agora_records_duplicate_total 1",
        r#"agora_records_refused_total{reason="topic-namespace/private-not-on-agora"} 1"#,
        r#"agora_http_responses_total{status="403"} 1"#,
        "agora_store_records 1.0",
    ] {
        assert!(text.lines().any(|line| line == sample), "{sample} is not in {text}");
    }
    assert!(!text.contains("some-topic"));
}

#[tokio::test]
async fn the_description_is_whole_and_every_operator_route_needs_the_token() {
    let relay = TestRelay::start().await;
    let document = relay.read("/v1/openapi.json").await;
    for reference in document.to_string().split("\"$ref\":\"#").skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(document.pointer(pointer).is_some(), "{pointer} is not described");
    }
    let paths = document["paths"].as_object().unwrap();
    let guarded: Vec<_> = paths.iter().filter(|(path, _)| path.contains("/operator/")).collect();
    assert!(guarded.len() >= 3);
    for (path, methods) in guarded {
        for method in methods.as_object().unwrap().keys() {
            let request = relay.request(method.to_uppercase().parse().unwrap(), path);
            assert_eq!(refusal(request).await, "401 unauthorized", "{path}");
        }
    }
}
