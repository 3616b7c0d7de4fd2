//! Tokens, rates, caps and time-outs.

use agora_http::Limits;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::fixture::{
    OPERATOR, Setup, TestRelay, answer, by, comment, eventually, refusal, settings,
};

async fn limited(limits: Value) -> TestRelay {
    let limits = Limits { trusted_proxies: settings(json!(["127.0.0.1"])), ..settings(limits) };
    TestRelay::with(Setup { limits, ..Setup::default() }).await
}

/// Whatever the relay answers to `request`, up to its closing the connection.
async fn exchange(relay: &TestRelay, request: &str) -> String {
    let (mut stream, mut text) = (TcpStream::connect(relay.address).await.unwrap(), String::new());
    stream.write_all(request.as_bytes()).await.unwrap();
    stream.read_to_string(&mut text).await.unwrap();
    text
}

#[tokio::test]
async fn a_client_token_closes_the_api_and_opens_no_operator_route() {
    let relay = TestRelay::with(Setup { client_token: Some("door"), ..Setup::default() }).await;
    for stranger in
        [relay.get("status"), relay.get("topics").bearer_auth("doo"), relay.post("records")]
    {
        assert_eq!(refusal(stranger).await, "401 unauthorized");
    }
    for known in [
        relay.get("topics").bearer_auth("door"),
        relay.get("topics").header("x-orbiplex-agora-authtok", "door"),
        relay.get("topics").bearer_auth(OPERATOR),
        relay.get("/healthz"),
    ] {
        assert_eq!(answer(known).await.0, 200);
    }
    let operate = relay.post("operator/records/x/hide").bearer_auth("door");
    assert_eq!(refusal(operate).await, "401 unauthorized");
}

#[tokio::test]
async fn each_client_has_its_own_rate_and_direct_loopback_has_none() {
    let relay = limited(json!({ "requests_per_second": 1, "request_burst": 2 })).await;
    let from = |address: &str| relay.get("schemas").header("x-forwarded-for", address);
    eventually(async || answer(from("2001:db8::1")).await.0 == 429).await;
    eventually(async || {
        let response = from("2001:db8::2").send().await.unwrap();
        response.status() == 429 && response.headers().contains_key("retry-after")
    })
    .await;
    assert_eq!(answer(from("2001:db8:0:1::1")).await.0, 200);
    for _ in 0..10 {
        assert_eq!(answer(relay.get("schemas")).await.0, 200);
        assert_eq!(answer(from("2001:db8::1").bearer_auth(OPERATOR)).await.0, 200);
        assert_eq!(
            answer(relay.get("/healthz").header("x-forwarded-for", "2001:db8::1")).await.0,
            200
        );
    }
}

#[tokio::test]
async fn a_batch_is_charged_by_its_records() {
    let relay = limited(json!({ "records_per_second": 1, "record_burst": 100 })).await;
    let line = format!("{}\n", by(1, comment("t", "hello")).canonical());
    let batch = |lines| {
        relay.post("records").header("x-forwarded-for", "192.0.2.1").body(line.repeat(lines))
    };
    assert_eq!(refusal(batch(101)).await, "413 payload_too_large");
    assert_eq!(answer(batch(100)).await.0, 200);
    assert_eq!(refusal(batch(100)).await, "429 rate_limited");
}

#[tokio::test]
async fn streams_are_capped_for_each_client_and_in_all_while_publishing_goes_on() {
    let relay = limited(json!({ "max_streams": 2, "max_streams_per_client": 1 })).await;
    let from = |address: &str| relay.get("topics/t/subscribe").header("x-forwarded-for", address);
    let first = from("192.0.2.1").send().await.unwrap();
    assert_eq!(refusal(from("192.0.2.1")).await, "429 rate_limited");
    let _second = from("192.0.2.2").send().await.unwrap();
    assert_eq!(refusal(from("192.0.2.3")).await, "503 overloaded");
    relay.publish(comment("t", "still")).await;
    drop(first);
    eventually(async || from("192.0.2.1").send().await.unwrap().status() == 200).await;
}

#[tokio::test]
async fn a_connection_past_the_cap_is_told_so() {
    let relay = limited(json!({ "max_connections": 1, "header_timeout": "1h" })).await;
    let held = TcpStream::connect(relay.address).await.unwrap();
    assert!(exchange(&relay, "").await.starts_with("HTTP/1.1 503"));
    drop(held);
    eventually(async || relay.get("/healthz").send().await.is_ok_and(|r| r.status() == 200)).await;
}

#[tokio::test]
async fn slow_heads_and_bodies_are_cut_off() {
    let relay = limited(json!({ "header_timeout": "100ms" })).await;
    assert_eq!(exchange(&relay, "GET /healthz HTT").await, "");
    let relay = limited(json!({ "body_timeout": "100ms" })).await;
    let unfinished = "POST /v1/agora/records HTTP/1.1\r\nhost: a\r\ncontent-length: 9\r\n\r\n{";
    assert!(exchange(&relay, unfinished).await.starts_with("HTTP/1.1 408"));
    let huge = "POST /v1/agora/records HTTP/1.1\r\nhost: a\r\ncontent-length: 99999999999\r\n\r\n";
    assert!(exchange(&relay, huge).await.starts_with("HTTP/1.1 413"));
}

#[tokio::test]
async fn a_page_from_elsewhere_may_read_public_topics_only() {
    let relay = TestRelay::start().await;
    let from_a_page = async |method, target: &str| {
        let request = relay.request(method, target).header("origin", "https://app.example");
        let response = request.send().await.unwrap();
        (response.status().as_u16(), response.headers().contains_key("access-control-allow-origin"))
    };
    assert_eq!(from_a_page(Method::GET, "topics/t/records").await, (200, true));
    assert_eq!(from_a_page(Method::OPTIONS, "topics/t/records").await, (204, true));
    assert_eq!(from_a_page(Method::GET, "topics/local/t/records").await.0, 403);
    assert_eq!(from_a_page(Method::OPTIONS, "operator/records/x/hide").await, (401, false));
}
