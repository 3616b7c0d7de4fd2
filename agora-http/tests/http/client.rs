//! The typed client, against a stand-in that lies or fails.

use std::sync::Arc;

use agora_core::ports::Signer;
use agora_core::{Filter, Query, Scope};
use agora_http::client::{Client, ClientError, Daemon, RawEvent, StreamEvent};
use agora_http::{ConnectionLimits, Listener, tls};
use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::fixture::{TestRelay, by, client_of, comment, key, topic};

const STATUS: &str = "/v1/agora/status";

fn client_for(routes: Router) -> Client {
    let listener = Listener::bind(([127, 0, 0, 1], 0).into(), ConnectionLimits::default()).unwrap();
    let client = client_of(listener.local_addr().unwrap());
    tokio::spawn(listener.serve(routes, CancellationToken::new()));
    client
}

fn answering(text: String) -> Client {
    let status = json!({ "relay_key": key(0).public() }).to_string();
    client_for(Router::new().route(STATUS, get(async || status)).fallback(async move || text))
}

/// Gives these answers in turn, and 400 after them.
fn answering_in_turn<const N: usize>(answers: [(u16, String); N]) -> Client {
    let answers = Arc::new(Mutex::new(answers.into_iter()));
    client_for(Router::new().fallback(async move || {
        let (status, body) = answers.lock().next().unwrap_or((400, String::new()));
        (StatusCode::from_u16(status).unwrap(), body)
    }))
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
async fn a_page_must_answer_the_whole_query_and_lead_where_it_is_attested_to() {
    let relay = TestRelay::start().await;
    relay.publish_all((0..3).map(|n| comment("t", n))).await;
    let query = Query { limit: 2, ..Query::new(Scope::Topic(topic("t"))) };
    let back = Query { back: Some(2), ..query.clone() };
    let filtered = Query {
        filter: Filter { kinds: vec!["comment".into()], ..Filter::default() },
        ..query.clone()
    };
    let read = async |parameters: &str| relay.read(&format!("topics/t/records?{parameters}")).await;
    let honest = read("limit=2").await;
    let (next, end) =
        (honest["next_cursor"].as_str().unwrap(), relay.cursor("topics/t/records").await);
    let changed = |member: &str, value: Value| {
        let mut page = honest.clone();
        page[member] = value;
        page
    };
    for (query, lie) in [
        (&query, read("limit=1").await),
        (&query, read("limit=2&kind=other").await),
        (&query, read("limit=2&include_flagged=true").await),
        (&query, read(&format!("limit=2&since={next}")).await),
        (&query, read("limit=2&back=1").await),
        (&back, read("limit=2&back=1").await),
        (&back, honest.clone()),
        (&filtered, honest.clone()),
        (&query, changed("next_cursor", Value::Null)),
        (&query, changed("next_cursor", json!(end))),
        (&query, changed("cursor_pruned", json!({}))),
    ] {
        let result = answering(lie.to_string()).raw_page(query).await;
        assert!(matches!(result, Err(ClientError::Unverified(_))), "{lie}");
    }
    assert_eq!(relay.client().page(&back).await.unwrap().records.len(), 2);
    let skipping = answering(changed("resume_cursor", json!(end)).to_string());
    assert_eq!(skipping.page(&query).await.unwrap().resume_cursor, next);
    let marked = answering(changed("protected", json!(true)).to_string());
    assert!(marked.page(&query).await.unwrap().protected);
}

#[tokio::test]
async fn a_forged_start_cursor_does_not_lead_past_the_last_records() {
    let relay = TestRelay::start().await;
    relay.publish_all((0..3).map(|n| comment("t", n))).await;
    let mut page = relay.read("topics/t/records?back=2").await;
    let end = page["resume_cursor"].as_str().unwrap().to_owned();
    (page["start_cursor"], page["back_left"]) = (json!(end), json!(0));
    let status = json!({ "relay_key": key(0).public() });
    let after = relay.read(&format!("topics/t/records?since={end}")).await;
    let client = answering_in_turn([page, status, after].map(|answer| (200, answer.to_string())));
    let query = Query { back: Some(2), ..Query::new(Scope::Topic(topic("t"))) };
    let error = client.page(&query).await.unwrap_err().to_string();
    assert!(error.contains("start_cursor"), "{error}");
}

#[tokio::test]
async fn only_the_relays_key_may_attest_and_a_new_one_is_learnt_after_a_refusal() {
    let relay = TestRelay::start().await;
    let query = Query::new(Scope::Topic(topic("t")));
    let pinned = |seed| relay.client().with_relay_key(key(seed).public());
    assert!(pinned(0).page(&query).await.is_ok());
    assert!(matches!(pinned(9).page(&query).await, Err(ClientError::Unverified(_))));

    let page = (200, relay.read("topics/t/records").await.to_string());
    let status = |seed| (200, json!({ "relay_key": key(seed).public() }).to_string());
    let client = answering_in_turn([page.clone(), status(9), page, status(0)]);
    assert!(matches!(client.raw_page(&query).await, Err(ClientError::Unverified(_))));
    assert!(client.raw_page(&query).await.is_ok());
}

#[tokio::test]
async fn answers_and_refusals_are_bounded() {
    let tiny = format!("[{}0]", r#"{"a":0},"#.repeat(150_000));
    let url = answering(tiny.clone()).origin().parse().unwrap();
    let daemon = Daemon::new(url, tls::trusting(None).unwrap(), "token", None).unwrap();
    assert!(daemon.sign_record("", None).await.unwrap_err().message().contains("too large"));
    let query = Query::new(Scope::Topic(topic("t")));
    let page = format!(r#"{{"records":[],"resume_cursor":"a","query_attestation":{tiny}}}"#);
    for error in [
        answering(page).page(&query).await.unwrap_err(),
        answering_in_turn([(200, tiny)]).status().await.unwrap_err(),
    ] {
        assert!(error.to_string().contains("more than 200000 values"), "{error}");
    }
    for size in [50_000, 1 << 20] {
        let refusal = json!({ "error": "invalid_query", "message": "x".repeat(size) });
        let error = answering_in_turn([(400, refusal.to_string())]).status().await.unwrap_err();
        assert!(matches!(&error, ClientError::Refused(refused) if refused.status == 400));
        assert!(error.to_string().len() < 2100);
    }
}

#[tokio::test]
async fn a_list_of_topics_that_repeats_under_new_cursors_is_given_up() {
    let page = |cursor| {
        let topics = json!([{ "topic/key": "t", "count": 1, "bytes": 1 }]);
        (200, json!({ "topics": topics, "next_cursor": cursor }).to_string())
    };
    let mut pages = answering_in_turn(["a", "b"].map(page)).topics_under("");
    assert_eq!(pages.next().await.unwrap().unwrap().len(), 1);
    assert!(pages.next().await.unwrap_err().to_string().contains("do not move on"));
}

#[tokio::test]
async fn a_follower_outlives_a_404_once_it_has_connected() {
    let record = by(1, comment("t", "hello"));
    let opening =
        "id: a\n\nevent: agora.protected\ndata: \"t\"\n\nevent: agora.cursor\ndata: a\n\n";
    let later = format!("{opening}event: agora.record\ndata: {}\n\n", record.canonical());
    let mut stream =
        answering(later.clone()).subscribe(&Query::new(Scope::Topic(topic("t")))).await.unwrap();
    assert!(matches!(stream.next().await, Ok(RawEvent::Protected(key)) if key == topic("t")));

    let missing = || (404, String::new());
    let client = answering_in_turn([missing(), (200, opening.into()), missing(), (200, later)]);
    assert!(client.follow(vec![topic("t")], None).next().await.is_err());
    let mut follower = client.follow(vec![topic("t")], None);
    let given = loop {
        if let StreamEvent::Record(given) = follower.next().await.unwrap() {
            break given;
        }
    };
    assert_eq!(given.id(), record.id());
}

#[tokio::test]
async fn batches_shrink_to_what_gets_through_and_wait_out_a_rate_limit() {
    let id = by(1, comment("t", "hello")).id();
    let lines: Vec<_> = (0..100).map(|n| format!("{n:03}")).collect();
    for status in [StatusCode::PAYLOAD_TOO_LARGE, StatusCode::REQUEST_TIMEOUT] {
        let received = Arc::new(Mutex::new((0, Vec::new())));
        let shared = received.clone();
        let client = client_for(Router::new().fallback(async move |body: String| {
            let (limited, stored) = &mut *shared.lock();
            let (count, at_once) = (body.lines().count(), [("retry-after", "0")]);
            if count > 10 {
                return (status, at_once, String::new());
            }
            *limited += 1;
            if *limited <= 6 {
                return (StatusCode::TOO_MANY_REQUESTS, at_once, String::new());
            }
            stored.extend(body.lines().map(str::to_owned));
            let outcome = json!({ "status": 201, "record/id": id });
            (StatusCode::OK, at_once, format!("{outcome}\n").repeat(count))
        }));
        assert_eq!(client.submit_all(&lines).await.unwrap().len(), 100);
        assert_eq!(received.lock().1, lines);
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
