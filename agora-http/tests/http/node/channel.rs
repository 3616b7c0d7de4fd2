//! Supervision over the channel, on good days and bad.

use std::sync::Arc;

use agora_core::vault::{Entry, Vault};
use agora_core::{SystemClock, VerifiedRecord, b64};
use agora_http::client::Daemon;
use agora_http::{Api, ApiParts, Channel, Exposure, Host, Launch, Limits, Tokens};
use agora_store::{DataDir, SqliteVault};
use futures_util::SinkExt;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinHandle;
use tokio_tungstenite::tungstenite::Message;
use tokio_util::sync::CancellationToken;

use super::stand_in::{CALL, LAUNCH, StandIn, TOKEN, merged, named};
use super::{PARTICIPANT, draft};
use crate::fixture::{OPERATOR, Setup, TestRelay, answer, eventually, key, refusal};
use crate::vault::entry;

const INVOKE: &str = "middleware.invoke";
const HTTP: &str = "module-http.invoke";
const CAPABILITY: &str = "host-capability.invoke";

fn launch(url: &str) -> Launch {
    let (url, id, token) = (url.parse().unwrap(), LAUNCH.into(), TOKEN.into());
    Launch { url, id, token, header: None, executor: None, component: None }
}

struct Node {
    relay: TestRelay,
    daemon: Arc<Daemon>,
    shutdown: CancellationToken,
    running: JoinHandle<()>,
}

impl Node {
    /// The daemon's port is taken, and refuses connections until it listens.
    async fn absent() -> (Self, TcpSocket) {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let (url, shutdown) =
            (format!("ws://{}/channel", socket.local_addr().unwrap()), CancellationToken::new());
        let channel = Arc::new(Channel::new(launch(&url), shutdown.clone()).unwrap());
        let daemon = Arc::new(channel.daemon());
        let host = || Host {
            lifecycle: None,
            channel: Some(channel.clone()),
            daemon: Some(daemon.clone()),
            signer: Some(daemon.clone()),
        };
        let relay = TestRelay::with(Setup { host: host(), ..Setup::default() }).await;
        let folder = TempDir::new().unwrap();
        let data_dir = DataDir::lock(folder.path()).unwrap();
        let vault = Arc::new(SqliteVault::open(&data_dir).await.unwrap());
        let api = Api::new(ApiParts {
            peers: Arc::new(agora_peer::Peers::new(Vec::new(), None)),
            relay: relay.relay.clone(),
            vault: Arc::new(Vault::new(relay.relay.clone(), vault)),
            host: host(),
            role: "canonical",
            backend: "local-sqlite",
            tokens: Tokens::new(relay.operator_token.clone(), None),
            limits: Limits::default(),
            exposure: Exposure { is_private: true, public_metrics: false },
        });
        let core = relay.relay.clone();
        let running = tokio::spawn(async move {
            channel.run(core, api.into_routes()).await;
            drop((data_dir, folder));
        });
        (Self { relay, daemon, shutdown, running }, socket)
    }

    async fn start(limits: Value) -> (Self, TcpListener, StandIn) {
        let (node, socket) = Self::absent().await;
        let listener = socket.listen(8).unwrap();
        let daemon = StandIn::accept(&listener, 1, limits).await;
        node.becomes_ok().await;
        (node, listener, daemon)
    }

    async fn status(&self) -> Value {
        answer(self.relay.get("status").bearer_auth(OPERATOR)).await.1
    }

    async fn becomes_ok(&self) {
        eventually(async || {
            let status = self.status().await;
            status["status"] == "ok" && status["passport"]["channel"] == "attached"
        })
        .await;
    }

    async fn complains_of(&self, cause: &str) {
        eventually(async || self.status().await["attention"].to_string().contains(cause)).await;
        let status = self.status().await;
        assert_eq!([&status["status"], &status["passport"]["channel"]], ["degraded", "detached"]);
    }

    fn sign(&self) -> reqwest::RequestBuilder {
        let body = json!({ "record": draft("t", PARTICIPANT) });
        self.relay.post("records.sign").bearer_auth(OPERATOR).json(&body)
    }
}

fn signature(call: &Value) -> Value {
    assert_eq!(call["payload"]["capability/id"], "signer.sign");
    let payload = b64::decode(call["payload"]["request"]["payload"].as_str().unwrap()).unwrap();
    let key = key(PARTICIPANT);
    json!({ "alg": "ed25519", "signature": key.sign(payload), "key_public": key.public() })
}

fn vault(operation: &str, entry: &Value) -> Value {
    let request =
        json!({ "vault/subject": "agora-vault:a", "artifact/id": "note:1", "entry": entry });
    let capability = format!("agora.vault.{operation}");
    named(
        CALL,
        json!({ "capability/id": capability, "request/schema": "r.v1", "request": request }),
    )
}

fn http(scope: &str, method: &str, target: &str, body: &str) -> Value {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let members = json!({
        "method": method, "path": path, "query": query,
        "headers": { "authorization": format!("Bearer {OPERATOR}") },
        "body/encoding": "base64url", "body": b64::encode(body),
        "caller/scope": scope, "ui/mount": "/middleware/agora",
    });
    named("middleware-module-http-request.v1", members)
}

/// A request whose handler waits until the daemon has signed.
fn signing_request(daemon: &mut StandIn) -> Value {
    let body = json!({ "record": draft("t", PARTICIPANT) }).to_string();
    daemon.request(HTTP, &http("operator", "POST", "/v1/agora/records.sign", &body))
}

#[test]
fn the_token_goes_to_this_machine_only() {
    let is_taken = |launch| Channel::new(launch, CancellationToken::new()).is_ok();
    assert!(["ws://[::1]:1/c", "ws://localhost:1"].into_iter().all(|url| is_taken(launch(url))));
    for url in ["ws://192.0.2.1", "ws://a.example", "http://127.0.0.1", "ws://a:b@127.0.0.1"] {
        assert!(!is_taken(launch(url)), "{url}");
    }
    assert!(!is_taken(Launch { id: "two words".into(), ..launch("ws://127.0.0.1") }));
}

#[tokio::test]
async fn the_daemon_reaches_the_report_and_the_vault() {
    let (_node, _listener, mut daemon) = Node::start(json!({})).await;
    let report = daemon.ask("middleware.init", &json!({ "schema": "middleware-init" })).await;
    assert_eq!(report["capabilities"][0]["capability_id"], "agora.relay");
    let stored = entry("note:1");
    let mut invoke = async |operation| daemon.ask(INVOKE, &vault(operation, &stored)).await;
    assert_eq!(invoke("put").await["outcome"], "succeeded");
    assert_eq!(invoke("list").await["result"]["artifacts"][0]["artifact/id"], "note:1");
    assert_eq!(invoke("get").await["result"], stored);
    assert_eq!(invoke("delete").await["result"]["deleted"], true);
    for operation in ["get", "unheard-of"] {
        let failure = &invoke(operation).await["failure"];
        assert_eq!([&failure["class"], &failure["code"]], ["terminal", "not_found"]);
    }
    let other = daemon.ask(INVOKE, &json!({ "schema": "peer-message-invoke.v1" })).await;
    assert_eq!(other["failure"]["code"], "invalid_query");
    while daemon.heartbeats < 2 {
        assert!(daemon.read().await);
    }
}

#[tokio::test]
async fn bridged_requests_get_the_rights_of_their_scope() {
    let (node, _listener, mut daemon) = Node::start(json!({})).await;
    let page = daemon.ask(HTTP, &http("operator", "GET", "/", "")).await;
    let direct = node.relay.get("/").send().await.unwrap().bytes().await.unwrap();
    assert_eq!(page["body"], b64::encode(direct));
    for (scope, method, target, status) in [
        ("host", "POST", "/v1/middleware/init", 200),
        ("operator", "POST", "/shutdownz", 404),
        ("public", "GET", "/v1/agora/status", 403),
        ("operator", "GET", "/v1/agora/topics/t/records?limit=1", 200),
        ("operator", "GET", "/v1/agora/topics/t/records?limit=x", 400),
        ("operator", "GET", "/v1/agora/topics/t/subscribe", 413),
        ("operator", "GET", "/two words", 400),
    ] {
        let answer = daemon.ask(HTTP, &http(scope, method, target, "")).await;
        assert_eq!(answer["status"], status, "{scope} {target}");
    }
    assert_eq!(refusal(node.relay.post("/shutdownz").bearer_auth(TOKEN)).await, "404 not_found");
    assert!(!node.shutdown.is_cancelled());
}

#[tokio::test]
async fn the_relay_has_records_signed_and_asks_for_its_passport() {
    let (node, _listener, mut daemon) = Node::start(json!({})).await;
    let signing = tokio::spawn(answer(node.sign()));
    let call = daemon.next(CAPABILITY).await;
    daemon.reply(&call, Ok(signature(&call))).await;
    VerifiedRecord::parse(signing.await.unwrap().1.to_string().as_bytes()).unwrap();
    for (failure, expected) in [
        (("retryable", "key_locked"), "423 signer_locked"),
        (("policy-denied", "caller-blocked"), "403 signer_refused"),
        (("retryable", "host-capability-unavailable"), "502 signer_failed"),
    ] {
        let signing = tokio::spawn(refusal(node.sign()));
        let call = daemon.next(CAPABILITY).await;
        daemon.reply(&call, Err(failure)).await;
        assert_eq!(signing.await.unwrap(), expected);
    }
    let asker = node.daemon.clone();
    tokio::spawn(async move { asker.keep_up(&SystemClock).await });
    let call = daemon.next(CAPABILITY).await;
    assert_eq!(call["payload"]["capability/id"], "capability.passport.lookup");
    daemon.reply(&call, Err(("terminal", "not-found"))).await;
    eventually(async || node.status().await["passport"]["state"] == "not_issued").await;
}

#[tokio::test]
async fn a_daemon_that_is_absent_or_mute_degrades_the_status_until_it_answers() {
    let (node, socket) = Node::absent().await;
    node.complains_of("refused").await;
    assert_eq!(refusal(node.sign()).await, "502 signer_failed");
    let listener = socket.listen(8).unwrap();
    let _mute = listener.accept().await.unwrap();
    node.complains_of("did not accept").await;
    let _asleep = StandIn::accept(&listener, 1, json!({ "heartbeat/timeout-ms": 100 })).await;
    node.complains_of("was silent").await;
    let _greedy = StandIn::accept(&listener, 2, json!({ "in-flight/host-to-module": 99 })).await;
    node.complains_of("not offered").await;
    let _daemon = StandIn::accept(&listener, 3, json!({})).await;
    node.becomes_ok().await;
}

#[tokio::test]
async fn no_call_outlives_its_session() {
    let (node, listener, mut daemon) = Node::start(json!({})).await;
    let signing = tokio::spawn(refusal(node.sign()));
    let inward = signing_request(&mut daemon);
    daemon.send(&inward).await;
    daemon.next(CAPABILITY).await;
    daemon.next(CAPABILITY).await;
    drop(daemon);
    assert_eq!(signing.await.unwrap(), "502 signer_failed");

    let daemon = StandIn::accept(&listener, 2, json!({})).await;
    node.becomes_ok().await;
    node.shutdown.cancel();
    assert_eq!(daemon.until_closed().await, [Value::Null; 0]);
    node.running.await.unwrap();
}

#[tokio::test]
async fn a_frame_against_the_rules_ends_the_session_and_no_more() {
    let small = || json!({ "frame/max-bytes": 4096 });
    let text = |text: &str| Err(Message::from(text));
    let faults = [
        (text("{\"not json"), "malformed"),
        (text(&"[".repeat(4000)), "malformed"),
        (text(&" ".repeat(4097)), "past the agreed size"),
        (text(&" ".repeat((512 << 10) + 1)), "too long"),
        (Err(Message::binary(vec![1])), "not text"),
        (Ok(json!({ "operation": "unheard.of" })), "malformed"),
        (Ok(json!({ "surprise": 1 })), "malformed"),
        (Ok(json!({ "request/id": "two words" })), "malformed"),
        (Ok(json!({ "frame/seq": 1 })), "out of order"),
        (Ok(json!({ "session/epoch": 99 })), "another session"),
        (Ok(json!({ "request/id": "request:1" })), "twice"),
        (Ok(json!({ "operation": CAPABILITY })), "not for a module"),
        (
            Ok(json!({
                "message/kind": "response", "operation": CAPABILITY,
                "request/id": null, "reply/to": "never-sent",
            })),
            "no call",
        ),
    ];
    for (fault, cause) in faults {
        let (node, listener, mut daemon) = Node::start(small()).await;
        let listing = vault("list", &Value::Null);
        assert_eq!(daemon.ask(INVOKE, &listing).await["outcome"], "succeeded");
        let request = daemon.request(INVOKE, &listing);
        let message = fault.map(|members| merged(request, members).to_string().into());
        // The relay may hang up before all of it is written.
        _ = daemon.socket.send(message.unwrap_or_else(|message| message)).await;
        assert_eq!(daemon.until_closed().await, [Value::Null; 0], "{cause}");
        node.complains_of(cause).await;
        let _daemon = StandIn::accept(&listener, 2, small()).await;
        node.becomes_ok().await;
    }
}

#[tokio::test]
async fn what_does_not_fit_a_frame_is_refused_and_the_session_goes_on() {
    let (node, listener, mut daemon) = Node::start(json!({})).await;
    let large = Entry::seal(&"note:1".parse().unwrap(), "f.v1", &[0; 5000], &[key(1).public()]);
    let large = large.unwrap().canonical().parse().unwrap();
    assert_eq!(daemon.ask(INVOKE, &vault("put", &large)).await["outcome"], "succeeded");
    drop(daemon);
    let mut daemon = StandIn::accept(&listener, 2, json!({ "frame/max-bytes": 4096 })).await;
    let fetched = daemon.ask(INVOKE, &vault("get", &Value::Null)).await;
    assert_eq!(fetched["failure"]["code"], "payload_too_large");
    let record =
        merged(draft("t", PARTICIPANT), json!({ "content": { "body": "a".repeat(4000) } }));
    let signing = node.relay.post("records.sign").bearer_auth(OPERATOR);
    let (status, body) = answer(signing.json(&json!({ "record": record }))).await;
    assert!(status == 502 && body.to_string().contains("4096 bytes"), "{body}");
    assert_eq!(daemon.ask(INVOKE, &vault("list", &Value::Null)).await["outcome"], "succeeded");
}

#[tokio::test]
async fn a_request_holds_its_place_until_it_is_cancelled_or_its_time_is_up() {
    let (node, _listener, mut daemon) = Node::start(json!({ "in-flight/host-to-module": 1 })).await;
    let listing = vault("list", &Value::Null);
    let slow = signing_request(&mut daemon);
    daemon.send(&slow).await;
    let call = daemon.next(CAPABILITY).await;
    let failure = &daemon.ask(INVOKE, &listing).await["failure"];
    assert_eq!([&failure["class"], &failure["code"]], ["retryable", "overloaded"]);

    let cancel = json!({ "cancel/target": slow["request/id"], "reason": "enough" });
    let cancel = named("middleware-channel-request-cancel.v1", cancel);
    let cancel = daemon.frame("control", "request.cancel", &cancel);
    daemon.send(&cancel).await;
    assert_eq!(daemon.next("request.cancel").await["payload"]["cancel/target"], call["request/id"]);
    daemon.reply(&call, Ok(signature(&call))).await;

    let late = json!({ "deadline/at": "2026-01-01T00:00:00Z" });
    let late = merged(daemon.request(INVOKE, &vault("put", &entry("note:1"))), late);
    daemon.send(&late).await;
    assert_eq!(daemon.answer_to(&late).await["failure"]["code"], "request_timeout");
    assert_eq!(daemon.ask(INVOKE, &listing).await["result"]["artifacts"], json!([]));

    let hurried = json!({ "deadline/at": "2026-01-01T00:00:02Z" });
    let hurried = merged(signing_request(&mut daemon), hurried);
    daemon.send(&hurried).await;
    daemon.next(CAPABILITY).await;
    daemon.next("request.cancel").await;
    node.shutdown.cancel();
    assert_eq!(daemon.until_closed().await, [Value::Null; 0]);
}

#[tokio::test]
async fn a_call_that_the_daemon_never_answers_fails_and_is_cancelled() {
    let (node, _listener, mut daemon) = Node::start(json!({})).await;
    let signing = tokio::spawn(refusal(node.sign()));
    let call = daemon.next(CAPABILITY).await;
    assert_eq!(daemon.next("request.cancel").await["payload"]["cancel/target"], call["request/id"]);
    assert_eq!(signing.await.unwrap(), "502 signer_failed");
}

#[tokio::test]
async fn a_shutdown_answers_what_is_in_flight_and_takes_nothing_new() {
    let (node, _listener, mut daemon) = Node::start(json!({})).await;
    let slow = signing_request(&mut daemon);
    daemon.send(&slow).await;
    let call = daemon.next(CAPABILITY).await;
    let notice = json!({ "deadline/at": "2026-01-01T00:01:00Z", "reason": "node shutdown" });
    let notice = named("middleware-channel-session-shutdown.v1", notice);
    let notice = daemon.frame("control", "session.shutdown", &notice);
    daemon.send(&notice).await;
    let refused = daemon.ask(INVOKE, &vault("list", &Value::Null)).await;
    assert_eq!(refused["failure"]["class"], "retryable");
    assert!(node.shutdown.is_cancelled());
    daemon.reply(&call, Ok(signature(&call))).await;
    assert_eq!(daemon.answer_to(&slow).await["status"], 200);
    daemon.until_closed().await;
    node.running.await.unwrap();
}
