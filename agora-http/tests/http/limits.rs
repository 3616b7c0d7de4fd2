//! Tokens, rates, caps and time-outs.

use agora_http::Limits;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

use crate::fixture::{
    OPERATOR, Setup, TestRelay, answer, by, comment, eventually, refusal, settings,
};

async fn limited(limits: Value) -> TestRelay {
    let limits = Limits { trusted_proxies: settings(json!(["127.0.0.1"])), ..settings(limits) };
    TestRelay::with(Setup { limits, ..Setup::default() }).await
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
async fn a_connection_past_the_cap_is_told_so_unless_it_shows_a_token() {
    let relay = limited(json!({ "max_connections": 1, "header_timeout": "1h" })).await;
    let held = TcpStream::connect(relay.address).await.unwrap();
    let mut silent = Vec::new();
    for _ in 0..40 {
        silent.push(TcpStream::connect(relay.address).await.unwrap());
    }
    assert_eq!(silent.remove(0).read(&mut [0]).await.unwrap(), 0);
    assert_eq!(refusal(relay.get("/healthz")).await, "503 overloaded");
    assert_eq!(refusal(relay.get("status").bearer_auth("guessed")).await, "503 overloaded");
    assert_eq!(answer(relay.get("operator/rejections").bearer_auth(OPERATOR)).await.0, 200);

    let mut stream = relay.get("topics/t/subscribe").bearer_auth(OPERATOR).send().await.unwrap();
    for _ in 0..40 {
        silent.push(TcpStream::connect(relay.address).await.unwrap());
    }
    let record = relay.submit(&by(1, comment("t", "still heard"))).bearer_auth(OPERATOR);
    assert_eq!(answer(record).await.0, 201);
    while !String::from_utf8_lossy(&stream.chunk().await.unwrap().unwrap()).contains("heard") {}
    drop(stream);
    drop(held);
    eventually(async || relay.get("/healthz").send().await.is_ok_and(|r| r.status() == 200)).await;
}

#[tokio::test]
async fn slow_heads_and_bodies_are_cut_off() {
    let relay = limited(json!({ "header_timeout": "100ms" })).await;
    assert_eq!(relay.exchange("GET /healthz HTT").await, "");
    let relay = limited(json!({ "body_timeout": "100ms" })).await;
    let unfinished =
        "POST /v1/agora/records HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9\r\n\r\n{";
    assert!(relay.exchange(unfinished).await.starts_with("HTTP/1.1 408"));
    let huge =
        "POST /v1/agora/records HTTP/1.1\r\nhost: localhost\r\ncontent-length: 99999999999\r\n\r\n";
    assert!(relay.exchange(huge).await.starts_with("HTTP/1.1 413"));
}
