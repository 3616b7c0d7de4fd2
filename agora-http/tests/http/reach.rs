//! Who reaches a relay: host names, origins, tokens and caches.

use agora_http::{Cors, Limits};
use reqwest::Method;
use serde_json::{Value, json};

use crate::fixture::{OPERATOR, Setup, TestRelay, answer, by, comment, refusal, settings};

const SITE: &str = "https://site.example";

async fn relay_with(cors: Value, proxies: Value) -> TestRelay {
    let limits =
        Limits { cors: settings(cors), trusted_proxies: settings(proxies), ..Limits::default() };
    TestRelay::with(Setup { limits, ..Setup::default() }).await
}

#[tokio::test]
async fn a_page_reads_writes_and_follows_only_from_an_allowed_origin() {
    for (cors, proxies, origin, is_allowed) in [
        (json!(null), json!([]), SITE, false),
        (json!(null), json!([]), "null", false),
        (json!(null), json!([]), "http://localhost.site.example", false),
        (json!(null), json!([]), "http://localhost:5173", true),
        (json!(null), json!(["127.0.0.1"]), SITE, true),
        (json!(true), json!([]), SITE, true),
        (json!(false), json!(["127.0.0.1"]), "http://localhost:5173", false),
        (json!(["HTTPS://Site.example:443/"]), json!([]), SITE, true),
        (json!([SITE]), json!([]), "https://site.example:8443", false),
    ] {
        let relay = relay_with(cors.clone(), proxies).await;
        for request in [
            relay.submit(&by(1, comment("t", "hello"))),
            relay.get("topics/t/records"),
            relay.get("topics/t/subscribe"),
            relay.request(Method::OPTIONS, "topics/t/records"),
        ] {
            let request = request.header("origin", origin);
            if is_allowed {
                let response = request.send().await.unwrap().error_for_status().unwrap();
                let allowed = &response.headers()["access-control-allow-origin"];
                assert!(allowed == "*" || allowed == origin, "{origin} under {cors}");
            } else {
                assert_eq!(refusal(request).await, "403 origin_denied", "{origin} under {cors}");
            }
        }
        assert_eq!(relay.ids("topics/t/records").await.len(), usize::from(is_allowed));
        let own = relay.get("topics").header("origin", format!("http://{}", relay.address));
        assert_eq!(answer(own).await.0, 200);
    }
}

#[test]
fn a_listed_origin_that_could_never_match_is_an_error() {
    for origin in ["site.example", "https://site.example/app", "https://*.example", "*"] {
        let error = serde_json::from_value::<Cors>(json!([origin])).unwrap_err();
        assert!(error.to_string().contains("list of origins"), "{error}");
    }
}

#[tokio::test]
async fn an_allowed_page_gets_neither_local_topics_nor_the_operators_routes() {
    let relay = relay_with(json!(true), json!([])).await;
    let local = relay.get("topics/local/t/records").bearer_auth(OPERATOR).header("origin", SITE);
    assert_eq!(answer(local).await.0, 403);
    let preflight =
        relay.request(Method::OPTIONS, "operator/records/x/hide").header("origin", SITE);
    let response = preflight.send().await.unwrap();
    assert!(!response.headers().contains_key("access-control-allow-origin"));
}

#[tokio::test]
async fn a_private_relay_answers_to_loopback_names_only() {
    let named =
        |relay: &TestRelay, host| relay.get("topics").bearer_auth(OPERATOR).header("host", host);
    let private = relay_with(json!(true), json!([])).await;
    assert_eq!(refusal(named(&private, "site.example")).await, "403 origin_denied");
    for host in ["LocalHost:1", "127.0.0.2", "[::1]:1"] {
        assert_eq!(answer(named(&private, host)).await.0, 200);
    }
    let proxied = relay_with(json!(null), json!(["127.0.0.1"])).await;
    assert_eq!(answer(named(&proxied, "site.example")).await.0, 200);
}

#[tokio::test]
async fn totals_are_for_token_holders_and_direct_loopback_clients() {
    let relay = relay_with(json!(null), json!(["127.0.0.1"])).await;
    for (name, value) in [("x-forwarded-for", "192.0.2.1"), ("host", "site.example")] {
        let remote = |target| relay.get(target).header(name, value);
        assert_eq!(refusal(remote("/metrics")).await, "401 unauthorized");
        assert_eq!(answer(remote("/metrics").bearer_auth(OPERATOR)).await.0, 200);
        let (_, public) = answer(remote("status")).await;
        let (_, full) = answer(remote("status").bearer_auth(OPERATOR)).await;
        for totals in ["storage", "vault", "activity", "outbox"] {
            assert!(public.get(totals).is_none() && full[totals].is_object(), "{totals}");
        }
    }
    let bare_proxy = relay.exchange("GET /metrics HTTP/1.0\r\nhost: 127.0.0.1\r\n\r\n").await;
    assert!(bare_proxy.starts_with("HTTP/1.0 401"), "{bare_proxy}");
}

#[tokio::test]
async fn what_a_token_opened_stays_out_of_caches() {
    let relay = TestRelay::with(Setup { client_token: Some("door"), ..Setup::default() }).await;
    let page = relay.get("topics/t/records").header("x-orbiplex-agora-authtok", "door");
    let response = page.send().await.unwrap().error_for_status().unwrap();
    assert_eq!(response.headers()["cache-control"], "no-store");
}

#[tokio::test]
async fn a_replaced_token_is_refused_and_its_streams_end() {
    let relay = TestRelay::start().await;
    let follow = || relay.get("topics/t/subscribe");
    let mut opened = follow().bearer_auth(OPERATOR).send().await.unwrap();
    let mut public = follow().send().await.unwrap();
    let hears = async |stream: &mut reqwest::Response, text: &str| {
        while let Some(chunk) = stream.chunk().await.unwrap() {
            if String::from_utf8_lossy(&chunk).contains(text) {
                return true;
            }
        }
        false
    };
    relay.operator_token.replace(OPERATOR);
    relay.publish(comment("t", "before")).await;
    assert!(hears(&mut opened, "before").await);

    relay.operator_token.replace("another");
    relay.publish(comment("t", "after")).await;
    assert!(!hears(&mut opened, "after").await);
    assert!(hears(&mut public, "after").await);
    assert_eq!(refusal(relay.get("topics").bearer_auth(OPERATOR)).await, "401 unauthorized");
    assert_eq!(answer(relay.get("topics").bearer_auth("another")).await.0, 200);
    let (_, status) = answer(relay.get("status").bearer_auth(OPERATOR)).await;
    assert_eq!(status["caller"]["rights"], "anonymous");
}
