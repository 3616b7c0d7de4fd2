//! Peers and `agora sync`, between real relays.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use agora_core::plan::Action;
use agora_core::policy::Policy;
use agora_core::ports::{Direction, PeerList, PeerReport, PeerState};
use agora_core::{RecordId, TopicPattern};
use agora_http::client::Client;
use agora_http::{Limits, Listener, tls};
use agora_peer::{Peer, SyncTerms};
use axum::body::Body;
use axum::http::{Method, Uri};
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::fixture::{
    OPERATOR, Setup, TestRelay, answer, by, client_of, comment, eventually, key, refusal, settings,
};
use crate::link::Link;

pub(crate) fn peer(address: SocketAddr) -> Peer {
    Peer {
        client: client_of(address),
        topics: vec![TopicPattern::default()],
        direction: Direction::Both,
        compare_interval: Peer::COMPARE_INTERVAL,
    }
}

fn operator_of(address: SocketAddr) -> Client {
    let url = format!("http://{address}").parse().unwrap();
    Client::new(url, tls::trusting(None).unwrap(), Some(OPERATOR)).unwrap()
}

async fn ours(policy: Policy, peers: Vec<Peer>) -> TestRelay {
    TestRelay::with(Setup { policy, peers, seed: 50, ..Setup::default() }).await
}

fn ruled(rule: Value) -> Policy {
    Policy { acl: settings(Value::Array(vec![rule])), ..Policy::default() }
}

pub(crate) async fn holds(relay: &TestRelay, id: RecordId) -> bool {
    answer(relay.get(&format!("records/{id}")).bearer_auth(OPERATOR)).await.0 == 200
}

pub(crate) async fn arrival(relay: &TestRelay, id: RecordId) {
    eventually(async || holds(relay, id).await).await;
}

pub(crate) async fn comes_to(relay: &TestRelay, state: PeerState) -> PeerReport {
    eventually(async || relay.peers.reports()[0].state == state).await;
    relay.peers.reports().remove(0)
}

/// Pulled, pushed, withheld, gone and refused.
async fn sync(ours: Client, theirs: Client, is_dry: bool) -> [u64; 5] {
    let terms = SyncTerms { topics: settings(json!(["*"])), direction: Direction::Both, is_dry };
    let tally = watch::Sender::default();
    agora_peer::sync(ours, theirs, terms, &tally).await.unwrap();
    let tally = tally.borrow();
    [tally.pulled, tally.pushed, tally.withheld, tally.gone, tally.refused]
}

#[tokio::test(flavor = "multi_thread")]
async fn sync_moves_the_difference_in_order_and_counts_what_must_stay() {
    let closed = ruled(json!({ "topic": "closed", "authors": [] }));
    let (ours, theirs) = (TestRelay::with_policy(closed).await, TestRelay::start().await);
    let shared = || (0..600).map(|n| comment("t", n));
    let erased = ours.publish_all(shared()).await[7];
    theirs.publish_all(shared().chain([comment("closed", 0)])).await;
    ours.relay.moderate(erased, Action::Erase).await.unwrap();
    let news = theirs.publish_all((0..5).map(|n| comment("t", format!("new {n}")))).await;
    theirs.relay.moderate(news[4], Action::Hide).await.unwrap();
    let mine = ours.publish_all([comment("mine", 0), comment("local/x", 0)]).await;

    let link = Link::to(Some(theirs.address)).await;
    let run = |is_dry| sync(operator_of(ours.address), client_of(link.address), is_dry);
    assert_eq!(run(true).await, [5, 1, 1, 1, 0]);
    assert!(link.bytes() < 600 * 32, "{}", link.bytes());
    assert_eq!([run(false).await, run(false).await], [[4, 1, 1, 1, 1], [0, 0, 1, 1, 1]]);
    assert_eq!(ours.ids("topics/t/records?back=4").await, news[..4]);
    assert_eq!([holds(&theirs, mine[0]).await, holds(&theirs, mine[1]).await], [true, false]);
}

#[tokio::test(flavor = "multi_thread")]
async fn what_was_evicted_does_not_come_again_once_its_ids_are_forgotten() {
    let retention = settings(json!({ "rules": [{ "max_count": 3 }] }));
    let ours = TestRelay::with_policy(Policy { retention, ..Policy::default() }).await;
    let theirs = TestRelay::start().await;
    let newest = theirs.publish_all((0..600).map(|n| comment("t", n))).await.split_off(597);
    let run = || sync(operator_of(ours.address), client_of(theirs.address), false);
    assert_eq!(run().await, [600, 0, 0, 0, 0]);
    ours.relay.sweep().await;
    for relay in [&ours, &theirs] {
        relay.clock.step(jiff::SignedDuration::from_hours(100 * 24));
    }
    eventually(async || {
        ours.relay.sweep().await;
        ours.read("log?topic=t").await["first_index"] == 512
    })
    .await;
    assert_eq!(run().await, [0, 0, 0, 597, 0]);
    assert_eq!(ours.ids("topics/t/records").await, newest);
    theirs.publish(comment("t", "later")).await;
    assert_eq!(run().await, [1, 0, 0, 597, 0]);
}

#[tokio::test]
async fn sync_pulls_a_protected_topic_only_into_a_relay_that_will_protect_it() {
    let theirs = TestRelay::with_policy(ruled(json!({ "topic": "t", "read": "token" }))).await;
    let secret = theirs.publish(comment("t", "secret")).await;
    let (ours, third) = (TestRelay::start().await, TestRelay::start().await);
    assert_eq!(sync(ours.client(), operator_of(theirs.address), false).await, [0, 0, 0, 0, 1]);
    assert!(!holds(&ours, secret).await);

    let with =
        |other: &TestRelay| sync(operator_of(ours.address), operator_of(other.address), false);
    assert_eq!([with(&theirs).await, with(&third).await], [[1, 0, 0, 0, 0], [0, 0, 1, 0, 0]]);
    assert_eq!(refusal(ours.get("topics/t/records")).await, "401 unauthorized");
}

#[tokio::test]
async fn a_peer_gets_the_past_and_the_new_and_an_outage_is_told_and_made_good() {
    let theirs = TestRelay::start().await;
    let (past, link) =
        (theirs.publish(comment("a", 0)).await, Link::to(Some(theirs.address)).await);
    let ours = ours(Policy::default(), vec![peer(link.address)]).await;
    comes_to(&ours, PeerState::InStep).await;
    assert!(holds(&ours, past).await);
    arrival(&ours, theirs.publish(comment("b", 0)).await).await;
    let early = comment("c", 0).sign(&key(1), "2030-01-01T00:00:00Z".parse().unwrap()).unwrap();
    let premature = ours.admit(&early).await;
    arrival(&theirs, ours.publish(comment("c", 1)).await).await;
    assert!(!holds(&theirs, premature).await);

    link.lead_to(None);
    let [mine, yours] =
        [ours.publish(comment("a", 1)).await, theirs.publish(comment("a", 2)).await];
    comes_to(&ours, PeerState::Unreachable).await;
    let status = ours.read("status").await;
    assert_eq!((&status["causes"], &status["peers"]), (&json!(["peer_unreachable"]), &Value::Null));
    link.lead_to(Some(theirs.address));
    let report = comes_to(&ours, PeerState::InStep).await;
    assert!(holds(&ours, yours).await && holds(&theirs, mine).await);
    assert_eq!((report.pulled, report.withheld, theirs.relay.activity().duplicates), (3, 1, 0));
}

#[tokio::test]
async fn a_refusal_is_a_difference_until_a_comparison_finds_it_mended() {
    let theirs = TestRelay::with_policy(ruled(json!({ "topic": "closed", "authors": [] }))).await;
    let ours = ours(Policy::default(), vec![peer(theirs.address)]).await;
    comes_to(&ours, PeerState::InStep).await;
    let refused = ours.publish(comment("closed", 0)).await;
    arrival(&theirs, ours.publish(comment("open", 0)).await).await;
    let reason = comes_to(&ours, PeerState::Differs).await.reasons.remove(0);
    assert!(reason.contains("\"closed\"") && reason.contains("topic_acl_denied"), "{reason}");

    theirs.relay.set_policy(Policy::default()).await.unwrap();
    ours.peers.replace(vec![peer(theirs.address)]);
    comes_to(&ours, PeerState::InStep).await;
    assert!(holds(&theirs, refused).await);
}

#[tokio::test]
async fn a_named_topic_that_the_peer_will_not_show_stops_no_other() {
    let theirs = TestRelay::with_policy(ruled(json!({ "topic": "staff", "read": "token" }))).await;
    let named = Peer { topics: settings(json!(["staff", "t"])), ..peer(theirs.address) };
    let ours = ours(Policy::default(), vec![named]).await;
    assert!(comes_to(&ours, PeerState::Differs).await.reasons[0].contains("needs a token"));
    theirs.admit(&by(1, comment("other", 0))).await;
    arrival(&ours, theirs.publish(comment("t", 0)).await).await;
    assert_eq!(ours.relay.activity().stored, 1);
}

#[tokio::test]
async fn nothing_crosses_to_a_peer_with_another_key_than_the_pinned_one() {
    let theirs = TestRelay::start().await;
    let pinned = |seed| {
        let client = theirs.client().with_relay_key(key(seed).public());
        vec![Peer { client, ..peer(theirs.address) }]
    };
    let ours = ours(Policy::default(), pinned(9)).await;
    let mine = ours.publish(comment("t", 0)).await;
    assert!(comes_to(&ours, PeerState::Unreachable).await.reasons[0].contains("attested by"));
    assert!(!holds(&theirs, mine).await);
    ours.peers.replace(pinned(0));
    arrival(&theirs, mine).await;
}

#[tokio::test(start_paused = true)]
async fn a_peer_that_has_hung_is_given_up_in_time_for_the_next_attempt() {
    let hung = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let client = client_of(hung.local_addr().unwrap());
    let met = tokio::time::timeout(Duration::from_secs(26), client.meet()).await;
    assert!(met.unwrap().unwrap_err().is_transient());
}

/// `relay` behind a proxy that answers for every stream with `events`, and then ends it.
fn streaming(relay: Arc<TestRelay>, events: String) -> SocketAddr {
    let pass_on = move |method: Method, uri: Uri, body: Bytes| {
        let (request, events) = (relay.request(method, &uri.to_string()), events.clone());
        async move {
            if uri.path().ends_with("/subscribe") {
                // The end comes late, so that the events are dealt with first.
                let end = tokio::time::sleep(Duration::from_millis(200)).map(|()| String::new());
                let parts = stream::iter([events]).chain(stream::once(end));
                return Body::from_stream(parts.map(Ok::<_, std::convert::Infallible>));
            }
            request.body(body).send().await.unwrap().bytes().await.unwrap().into()
        }
    };
    let listener =
        Listener::bind(([127, 0, 0, 1], 0).into(), Limits::default().for_listener()).unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(listener.serve(axum::Router::new().fallback(pass_on), CancellationToken::new()));
    address
}

#[tokio::test]
async fn a_peer_that_is_only_pushed_to_cannot_write_by_its_stream() {
    let unasked = by(1, comment("t", "unasked"));
    let events = format!(
        "event: agora.cursor\ndata: x\n\nevent: agora.record\ndata: {}\n\n",
        unasked.canonical()
    );
    let address = streaming(Arc::new(TestRelay::start().await), events);
    let going = |direction| vec![Peer { direction, ..peer(address) }];
    let ours = ours(Policy::default(), going(Direction::Push)).await;
    for state in [PeerState::InStep, PeerState::CatchingUp] {
        comes_to(&ours, state).await;
    }
    assert!(!holds(&ours, unasked.id()).await);
    ours.peers.replace(going(Direction::Pull));
    arrival(&ours, unasked.id()).await;
}
