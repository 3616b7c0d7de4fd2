//! The rules of HTTP and WebSocket, and life behind a proxy.

use agora_core::policy::Policy;
use agora_http::Limits;
use futures_util::{SinkExt, StreamExt};
use serde_json::json;
use tokio_tungstenite::tungstenite::Message;

use crate::fixture::{Setup, TestRelay, answer, by, comment, refusal, settings};

#[tokio::test]
async fn a_head_past_64_kib_is_refused() {
    let relay = TestRelay::start().await;
    for (kib, status) in [(63, 200), (65, 431)] {
        let request = relay.get("/healthz").header("x-padding", "x".repeat(kib << 10));
        assert_eq!(answer(request).await.0, status);
    }
}

#[tokio::test]
async fn a_compressed_body_is_refused_as_such() {
    let (relay, record) = (TestRelay::start().await, by(1, comment("t", "hello")));
    let coded = |coding| relay.submit(&record).header("content-encoding", coding);
    assert_eq!(refusal(coded("gzip")).await, "415 unsupported_media_type");
    assert_eq!(answer(coded("identity")).await.0, 201);
}

#[tokio::test]
async fn a_refused_request_is_not_told_to_continue_and_is_listed_with_its_topic() {
    let acl = settings(json!([{ "topic": "closed", "authors": [] }]));
    let relay = TestRelay::with_policy(Policy { acl, ..Policy::default() }).await;
    for (target, length, status) in [
        ("operator/records/x/hide", 9, 401),
        ("vaults/agora-vault:1/artifacts", 9, 401),
        ("topics/%C5%BC%2Ft/records", 300_000, 413),
        ("topics/private/t/records", 9, 403),
        ("topics/node:1/records", 9, 403),
        ("topics/closed/records", 9, 403),
    ] {
        let fields = format!("host: localhost\r\nexpect: 100-continue\r\ncontent-length: {length}");
        let text =
            relay.exchange(&format!("POST /v1/agora/{target} HTTP/1.1\r\n{fields}\r\n\r\n")).await;
        assert!(text.starts_with(&format!("HTTP/1.1 {status}")), "{text}");
    }
    let listed = relay.relay.rejections(9).into_iter().map(|one| json!(one)["topic/key"].take());
    assert_eq!(listed.collect::<Vec<_>>(), ["closed", "node:1", "private/t", "ż/t"]);
}

#[tokio::test]
async fn a_client_that_sends_its_whole_body_first_still_sees_the_refusal() {
    let (relay, body) = (TestRelay::start().await, " ".repeat(6 << 20));
    let fields = format!("host: localhost\r\nconnection: close\r\ncontent-length: {}", body.len());
    let request = format!("POST /v1/agora/topics/%00/records HTTP/1.1\r\n{fields}\r\n\r\n{body}");
    assert!(relay.exchange(&request).await.contains("invalid_topic_key"));
}

#[tokio::test]
async fn a_websocket_names_its_version_and_says_why_it_closes() {
    let relay = TestRelay::start().await;
    let old = (relay.get("topics/t/subscribe").header("sec-websocket-version", "8"))
        .header("connection", "upgrade")
        .header("upgrade", "websocket")
        .header("sec-websocket-key", "AAAAAAAAAAAAAAAAAAAAAA==");
    let refused = old.send().await.unwrap();
    assert_eq!(refused.status(), 400);
    assert_eq!(refused.headers()["sec-websocket-version"], "13");

    let url = format!("ws://{}/v1/agora/topics/t/subscribe", relay.address);
    let (mut socket, _) = tokio_tungstenite::connect_async(url).await.unwrap();
    socket.send(Message::text("x".repeat(2000))).await.unwrap();
    loop {
        if let Message::Close(goodbye) = socket.next().await.unwrap().unwrap() {
            break assert_eq!(u16::from(goodbye.unwrap().code), 1009);
        }
    }
}

#[tokio::test]
async fn links_keep_the_prefix_that_a_trusted_proxy_names() {
    for (proxy, shown, prefix) in [
        ("127.0.0.1", "/agora/", "/agora"),
        ("127.0.0.1", "//site.example", ""),
        ("192.0.2.1", "/agora", ""),
    ] {
        let limits = Limits { trusted_proxies: settings(json!([proxy])), ..Limits::default() };
        let relay = TestRelay::with(Setup { limits, ..Setup::default() }).await;
        let record = by(1, comment("a/b", "hello"));
        let path = format!("/v1/agora/records/{}", record.id());
        for request in [relay.submit(&record), relay.get(&path)] {
            let response = request.header("x-forwarded-prefix", shown).send().await.unwrap();
            let link = format!("<{prefix}{path}/publication>; rel=\"publication\"");
            assert_eq!(response.headers()["link"], link);
        }
        let (_, document) =
            answer(relay.get("/v1/openapi.json").header("x-forwarded-prefix", shown)).await;
        assert_eq!(document["servers"][0]["url"], if prefix.is_empty() { "/" } else { prefix });
    }
}
