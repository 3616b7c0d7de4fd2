//! One client cannot take what the others need.

use agora_core::vault::Entry;
use agora_core::{Claimant, Rank};
use agora_http::Limits;
use futures_util::FutureExt;
use futures_util::future::{join_all, select_all};
use reqwest::{RequestBuilder, Response};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::coop::unconstrained;

use crate::fixture::{
    OPERATOR, PATIENCE, Setup, TestRelay, answer, by, comment, eventually, key, refusal, settings,
};

const BATCH_BYTES: usize = agora_http::MAX_BATCH_BYTES;

async fn behind_a_proxy() -> TestRelay {
    let limits = Limits { trusted_proxies: settings(json!(["127.0.0.1"])), ..Limits::default() };
    TestRelay::with(Setup { limits, ..Setup::default() }).await
}

fn from(client: u8, request: RequestBuilder) -> RequestBuilder {
    request.header("x-forwarded-for", format!("192.0.2.{client}"))
}

/// Sends a head on a connection that buffers little.
async fn begin(relay: &TestRelay, client: u8, request: &str, fields: &str) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(4096).unwrap();
    let mut link = socket.connect(relay.address).await.unwrap();
    let head = format!("{request} HTTP/1.1\r\nhost: a\r\nx-forwarded-for: 192.0.2.{client}\r\n");
    link.write_all(format!("{head}{fields}\r\n").as_bytes()).await.unwrap();
    link
}

async fn status_on(link: &mut TcpStream) -> u16 {
    let mut start = [0; 12];
    link.read_exact(&mut start).await.unwrap();
    str::from_utf8(&start[9..]).unwrap().parse().unwrap()
}

/// Announces the largest batch. The status is 100 if the relay would read it.
async fn offer(relay: &TestRelay, client: u8, fields: &str) -> (TcpStream, u16) {
    let fields = format!("{fields}content-length: {BATCH_BYTES}\r\nexpect: 100-continue\r\n");
    let mut link = begin(relay, client, "POST /v1/agora/records", &fields).await;
    let status = status_on(&mut link).await;
    (link, status)
}

#[tokio::test]
async fn stalled_uploads_take_a_share_each_and_never_the_operators_room() {
    let (relay, mut stalled) = (behind_a_proxy().await, Vec::new());
    for client in 1..=3 {
        let (mut link, status) = offer(&relay, client, "").await;
        assert_eq!(status, 100);
        link.write_all(&vec![b' '; BATCH_BYTES - 1]).await.unwrap();
        stalled.push(link);
        eventually(async || offer(&relay, client, "").await.1 == 429).await;
    }
    eventually(async || offer(&relay, 4, "").await.1 == 503).await;
    assert_eq!(answer(from(4, relay.submit(&by(1, comment("t", "small"))))).await.0, 201);
    assert_eq!(offer(&relay, 4, &format!("authorization: Bearer {OPERATOR}\r\n")).await.1, 100);
    stalled.clear();
    eventually(async || offer(&relay, 1, "").await.1 == 100).await;
}

#[tokio::test]
async fn unread_answers_keep_only_their_own_client_out() {
    let relay = behind_a_proxy().await;
    let id = "file:1".parse().unwrap();
    let entry = Entry::seal(&id, "file.v1", &vec![0; 5 << 20], &[key(1).public()]).unwrap();
    let put = relay.post("vaults/agora-vault:1/artifacts").bearer_auth(OPERATOR);
    assert_eq!(answer(put.body(entry.canonical().to_owned())).await.0, 201);

    let (mut unread, mut statuses) = (Vec::new(), Vec::new());
    for _ in 0..5 {
        let mut link = begin(&relay, 1, "GET /v1/agora/vault-artifacts/file:1", "").await;
        statuses.push(status_on(&mut link).await);
        unread.push(link);
    }
    assert_eq!(statuses, [200, 200, 200, 200, 429]);
    let look_up = async |client| {
        from(client, relay.get("vault-artifacts/file:1")).send().await.unwrap().status()
    };
    assert_eq!(look_up(2).await, 200);
    unread.clear();
    eventually(async || look_up(1).await == 200).await;
}

#[tokio::test]
async fn a_stream_that_has_no_room_ends_and_can_be_resumed() {
    let relay = behind_a_proxy().await;
    let since = relay.cursor("topics/t/records").await;
    let id = relay.publish(comment("t", "ż".repeat(15_000))).await;
    let follow = || from(1, relay.get("topics/t/subscribe").query(&[("since", &since)]));
    let is_served = async || {
        let mut stream = follow().send().await.unwrap();
        while let Some(chunk) = stream.chunk().await.unwrap() {
            if String::from_utf8_lossy(&chunk).contains("agora.record") {
                return true;
            }
        }
        false
    };
    let mut stalled = Vec::new();
    for length in [BATCH_BYTES, 30 << 10] {
        let fields = format!("content-length: {length}\r\n");
        let mut link = begin(&relay, 1, "POST /v1/agora/records", &fields).await;
        link.write_all(&vec![b' '; length - 1]).await.unwrap();
        stalled.push(link);
    }
    eventually(async || !is_served().await).await;
    assert_eq!(refusal(from(1, relay.get(&format!("records/{id}")))).await, "429 rate_limited");
    stalled.clear();
    eventually(is_served).await;
}

#[tokio::test]
async fn a_clients_selections_wait_behind_its_own_and_hold_up_nobody_else() {
    let relay = behind_a_proxy().await;
    let since = relay.cursor("topics/t/records").await;
    let root = relay.publish(comment("t", "old")).await;
    let hog = Claimant { rank: Rank::Stranger, client: Some([192, 0, 2, 1].into()) };
    let take_turn = || unconstrained(relay.relay.turnstile().pass(hog)).now_or_never();
    let turns: Vec<_> = std::iter::from_fn(take_turn).collect();
    let ask = |client, route: &str| from(client, relay.get(&format!("topics/t/{route}"))).send();
    let hears = async |mut stream: Response, word: &str| {
        while !String::from_utf8_lossy(&stream.chunk().await.unwrap().unwrap()).contains(word) {}
    };
    let from_the_start = format!("subscribe?since={since}");
    let (shared, own) = (ask(1, "subscribe?q=new").await, ask(1, "subscribe?q=word").await);
    let thread = format!("subscribe?thread={root}");
    let _founder = ask(1, &thread).await;
    let joined = [ask(2, "subscribe?q=new").await, ask(2, &thread).await];
    relay.publish(comment("t", "new word").with("record/parent", json!(root))).await;

    let mut held: Vec<_> = ["records", "count"]
        .repeat(10)
        .into_iter()
        .map(|route| ask(1, route).map(|answer| assert_eq!(answer.unwrap().status(), 200)))
        .map(FutureExt::boxed_local)
        .chain([hears(own.unwrap(), "new word").boxed_local()])
        .collect();
    held.push(hears(ask(1, &from_the_start).await.unwrap(), r#""old""#).boxed_local());
    let others = async {
        for stream in joined {
            hears(stream.unwrap(), "new word").await;
        }
        hears(shared.unwrap(), "new word").await;
        hears(ask(2, &from_the_start).await.unwrap(), r#""old""#).await;
        for route in ["records", "count"].repeat(10) {
            assert_eq!(ask(2, route).await.unwrap().status(), 200);
        }
    };
    tokio::select! {
        ((), number, _) = select_all(&mut held) => panic!("request {number} went out of turn"),
        served = tokio::time::timeout(PATIENCE, others) => served.unwrap(),
    }
    drop(turns);
    tokio::time::timeout(PATIENCE, join_all(held)).await.unwrap();
}

#[tokio::test]
async fn streams_of_strangers_leave_room_for_tokens() {
    let limits = settings(json!({ "max_streams": 1 }));
    let relay = TestRelay::with(Setup { limits, ..Setup::default() }).await;
    let follow = || relay.get("topics/t/subscribe");
    let _only = follow().send().await.unwrap();
    assert_eq!(refusal(follow()).await, "503 overloaded");
    assert_eq!(follow().bearer_auth(OPERATOR).send().await.unwrap().status(), 200);
}
