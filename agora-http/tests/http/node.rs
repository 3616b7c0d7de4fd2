//! Supervision by a Node. Its daemon is not public, so a stand-in plays it.

mod channel;
mod stand_in;

use std::sync::Arc;

use agora_core::{Author, Delegation, SystemClock, VerifiedRecord, b64};
use agora_http::client::Daemon;
use agora_http::{Host, Lifecycle, Token, tls};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::fixture::{OPERATOR, Setup, TestRelay, answer, eventually, key, refusal, topic};
use crate::vault::entry;

const LIFECYCLE: &str = "the-lifecycle-token";
const CAPABILITY: &str = "the-host-capability-token";
const PARTICIPANT: u8 = 5;

fn draft(topic: &str, author: u8) -> Value {
    json!({
        "topic/key": topic, "record/kind": "comment", "content/schema": "plain-comment.v1",
        "content": { "body": "hello" }, "record/id": "sha256:pending",
        "author/participant-id": Author::participant(key(author).public()),
    })
}

/// The unlock token chooses how the stand-in behaves.
async fn sign(headers: HeaderMap, Json(request): Json<Value>) -> Result<Json<Value>, StatusCode> {
    assert_eq!(headers["x-orbiplex-module-authtok"], CAPABILITY);
    assert_eq!(request["domain"], "agora.record.v1");
    let payload = match request["unlock_token"].as_str() {
        Some("open") => b64::decode(request["payload"].as_str().unwrap()).unwrap(),
        Some("garble") => Vec::new(),
        Some(_) => return Err(StatusCode::UNAUTHORIZED),
        None => return Err(StatusCode::LOCKED),
    };
    let key = key(PARTICIPANT);
    Ok(Json(
        json!({ "alg": "ed25519", "signature": key.sign(payload), "key_public": key.public() }),
    ))
}

async fn supervised() -> (TestRelay, Arc<Daemon>, CancellationToken) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
    let routes = Router::new().route("/v1/host/capabilities/signer.sign", post(sign));
    tokio::spawn(axum::serve(listener, routes).into_future());
    let daemon =
        Arc::new(Daemon::new(url, tls::trusting(None).unwrap(), CAPABILITY, None).unwrap());
    let shutdown = CancellationToken::new();
    let host = Host {
        lifecycle: Some(Lifecycle::new(Token::new(LIFECYCLE), None, shutdown.clone()).unwrap()),
        channel: None,
        daemon: Some(daemon.clone()),
        signer: Some(daemon.clone()),
    };
    (TestRelay::with(Setup { host, ..Setup::default() }).await, daemon, shutdown)
}

#[tokio::test]
async fn a_standalone_relay_offers_a_daemon_nothing() {
    let relay = TestRelay::start().await;
    for target in ["/v1/middleware/init", "/shutdownz", "records.sign"] {
        assert_eq!(refusal(relay.post(target).bearer_auth(OPERATOR)).await, "404 not_found");
    }
    assert_eq!(relay.read("status").await["passport"]["state"], "standalone");
}

#[tokio::test]
async fn each_token_opens_its_own_channel_only() {
    let (relay, _, shutdown) = supervised().await;
    for (target, token) in
        [("/shutdownz", OPERATOR), ("/shutdownz", CAPABILITY), ("records.sign", LIFECYCLE)]
    {
        assert_eq!(refusal(relay.post(target).bearer_auth(token)).await, "401 unauthorized");
    }
    assert!(!shutdown.is_cancelled());
    assert_eq!(answer(relay.post("/shutdownz").bearer_auth(LIFECYCLE)).await.0, 200);
    assert!(shutdown.is_cancelled());
}

#[tokio::test]
async fn the_module_report_leads_to_handlers_that_work() {
    let (relay, ..) = supervised().await;
    let (_, report) = answer(relay.post("/v1/middleware/init").bearer_auth(LIFECYCLE)).await;
    let stored = entry("note:1");
    let body =
        json!({ "vault/subject": "agora-vault:a", "artifact/id": "note:1", "entry": stored });
    let invoke = |operation: &str| {
        let mut handlers = report["host_capability_handlers"].as_array().unwrap().iter();
        let id = format!("agora.vault.{operation}");
        let path = &handlers.find(|handler| handler["capability_id"] == id).unwrap()["invoke_path"];
        answer(relay.post(path.as_str().unwrap()).bearer_auth(LIFECYCLE).json(&body))
    };
    assert_eq!(invoke("put").await.0, 201);
    assert_eq!(invoke("list").await.1["artifacts"][0]["artifact/id"], "note:1");
    assert_eq!(invoke("get").await, (200, stored));
    assert_eq!(invoke("delete").await.0, 200);
    assert_eq!(invoke("get").await.0, 404);
}

#[tokio::test]
async fn the_daemon_signs_only_what_the_relay_would_take_and_is_checked() {
    let (relay, ..) = supervised().await;
    let request = |topic: &str, author: u8, unlock_token: Option<&str>| {
        let body = json!({ "record": draft(topic, author), "unlock_token": unlock_token });
        relay.post("records.sign").bearer_auth(OPERATOR).json(&body)
    };
    let (_, signed) = answer(request("t", PARTICIPANT, Some("open"))).await;
    relay.admit(&VerifiedRecord::parse(signed.to_string().as_bytes()).unwrap()).await;
    for (topic, author, unlock_token, expected) in [
        ("t", PARTICIPANT, None, "423 signer_locked"),
        ("t", PARTICIPANT, Some("wrong"), "403 signer_refused"),
        ("t", PARTICIPANT, Some("garble"), "502 signer_failed"),
        ("t", 6, Some("open"), "422 author_signature_binding_failed"),
        ("private/t", PARTICIPANT, None, "403 topic-namespace/private-not-on-agora"),
    ] {
        assert_eq!(refusal(request(topic, author, unlock_token)).await, expected);
    }
}

#[tokio::test]
async fn the_key_that_is_asked_for_signs_or_none_does() {
    let host = Host { signer: Some(Arc::new(key(PARTICIPANT))), ..Host::default() };
    let with_file = TestRelay::with(Setup { host, ..Setup::default() }).await;
    let (with_daemon, ..) = supervised().await;
    let request = |relay: &TestRelay, author: u8, member: &str, value: Value| {
        let body = json!({ "record": draft("t", author), member: value, "unlock_token": "open" });
        relay.post("records.sign").bearer_auth(OPERATOR).json(&body)
    };
    let delegation = |proxy: u8, granted: &str, end: &str| -> Value {
        let (proxy, topics) = (key(proxy).public(), [topic(granted)]);
        let terms = Delegation::issue(&key(1), proxy, Some(&topics), end.parse().unwrap());
        terms.to_string().parse().unwrap()
    };
    let (later, earlier) = ("2027-01-01T00:00:00Z", "2025-01-01T00:00:00Z");
    let good = delegation(PARTICIPANT, "t", later);

    let (_, signed) = answer(request(&with_file, 1, "key_delegation", good.clone())).await;
    assert_eq!(signed["signature"]["key/delegation"], good);
    with_file.admit(&VerifiedRecord::parse(signed.to_string().as_bytes()).unwrap()).await;
    for (relay, author, terms) in [
        (&with_file, 1, delegation(6, "t", later)),
        (&with_file, 1, delegation(PARTICIPANT, "other", later)),
        (&with_file, 1, delegation(PARTICIPANT, "t", earlier)),
        (&with_file, 1, json!("text")),
        (&with_file, PARTICIPANT, good.clone()),
        (&with_daemon, 1, good),
    ] {
        let refused = refusal(request(relay, author, "key_delegation", terms)).await;
        assert_eq!(refused, "422 delegation_invalid");
    }
    for relay in [&with_file, &with_daemon] {
        let with_key = |kind| request(relay, PARTICIPANT, "key_ref", json!({ "kind": kind }));
        assert_eq!(answer(with_key("primary-participant")).await.0, 200);
        assert_eq!(refusal(with_key("proxy")).await, "403 signer_refused");
    }
}

#[tokio::test]
async fn the_status_follows_what_the_daemon_says_of_the_passport() {
    let (relay, daemon, _) = supervised().await;
    assert_eq!(relay.read("status").await["passport"]["state"], "unknown");
    tokio::spawn(async move { daemon.keep_up(&SystemClock).await });
    eventually(async || relay.read("status").await["passport"]["state"] == "not_issued").await;
}
