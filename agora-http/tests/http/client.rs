//! The typed client, against a stand-in that lies or fails.

use std::sync::Arc;

use agora_core::{Query, Scope};
use agora_http::client::{Client, ClientError};
use agora_http::{ConnectionLimits, Listener};
use axum::Router;
use axum::http::StatusCode;
use parking_lot::Mutex;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::fixture::{TestRelay, by, client_of, comment, key, topic};

fn client_for(routes: Router) -> Client {
    let listener = Listener::bind(([127, 0, 0, 1], 0).into(), ConnectionLimits::default()).unwrap();
    let client = client_of(listener.local_addr().unwrap());
    tokio::spawn(listener.serve(routes, CancellationToken::new()));
    client
}

fn answering(text: String) -> Client {
    client_for(Router::new().fallback(async move || text))
}

#[tokio::test]
async fn a_page_that_was_tampered_with_is_refused() {
    let relay = TestRelay::start().await;
    relay
        .publish_all([comment("t", "pay Alice"), comment("t", "second"), comment("u", "other")])
        .await;
    let (honest, query) =
        (relay.read("topics/t/records").await, Query::new(Scope::Topic(topic("t"))));
    let page = answering(honest.to_string()).page(&query).await.unwrap();
    assert_eq!((page.records.len(), page.attested_by), (2, key(0).public()));

    let mut shortened = honest.clone();
    shortened["records"].as_array_mut().unwrap().pop();
    let mut covered_up = shortened.clone();
    covered_up["query_attestation"]["result/record-ids"].as_array_mut().unwrap().pop();
    for lie in [
        honest.to_string().replace("Alice", "Mallory"),
        shortened.to_string(),
        covered_up.to_string(),
        relay.read("topics/u/records").await.to_string(),
        relay.read("topics/empty/records").await.to_string(),
    ] {
        let result = answering(lie.clone()).page(&query).await;
        assert!(matches!(result, Err(ClientError::Unverified(_))), "{lie}");
    }
}

#[tokio::test]
async fn another_record_than_the_one_asked_for_is_refused() {
    let [wanted, other] = [1, 2].map(|n| by(1, comment("t", n)));
    let result = answering(other.canonical().to_owned()).fetch(wanted.id()).await;
    assert!(matches!(result, Err(ClientError::Unverified(_))));
}

#[tokio::test]
async fn a_submission_is_repeated_with_the_same_bytes() {
    let (record, received) = (by(1, comment("t", "hello")), Arc::new(Mutex::new(Vec::new())));
    let (id, bodies) = (record.id(), received.clone());
    let client = client_for(Router::new().fallback(async move |body: String| {
        let mut bodies = bodies.lock();
        bodies.push(body);
        match bodies.len() {
            1 => (StatusCode::BAD_GATEWAY, "<html>".to_owned()),
            2 => (
                StatusCode::OK,
                json!({ "line": 1, "status": 503, "error": "overloaded" }).to_string(),
            ),
            _ => (StatusCode::OK, json!({ "line": 1, "status": 201, "record/id": id }).to_string()),
        }
    }));
    assert_eq!(client.submit(&record).await.unwrap().id, id);
    assert_eq!(*received.lock(), [record.canonical(); 3]);
}
