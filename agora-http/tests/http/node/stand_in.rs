//! A daemon's end of the channel, which checks every message of the relay's.
//!
//! The published schemas are not part of this project. If `CHANNEL_SCHEMAS` names a folder with
//! them, each message and its payload are validated by them too.

use std::collections::VecDeque;
use std::path::Path;

use futures_util::{SinkExt, StreamExt};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::server::{Request, Response};

use crate::fixture::PATIENCE;

pub(super) const TOKEN: &str = "the-launch-token";
pub(super) const LAUNCH: &str = "middleware-launch:1";
pub(super) const CALL: &str = "middleware-channel-host-capability-call.v1";
const FRAME: &str = "middleware-channel-frame.v1";
const RESULT: &str = "middleware-channel-call-result.v1";

/// `members`, as a message of `schema`.
pub(super) fn named(schema: &str, members: Value) -> Value {
    merged(json!({ "schema": schema, "schema/v": 1 }), members)
}

pub(super) fn merged(mut object: Value, mut members: Value) -> Value {
    object.as_object_mut().unwrap().append(members.as_object_mut().unwrap());
    object
}

pub(super) struct StandIn {
    pub(super) socket: WebSocketStream<TcpStream>,
    pub(super) heartbeats: usize,
    frame_bytes: u64,
    epoch: u32,
    sent: u64,
    received: u64,
    unread: VecDeque<Value>,
}

impl StandIn {
    /// Takes the relay's next connection. `limits` replace the usual ones.
    pub(super) async fn accept(listener: &TcpListener, epoch: u32, limits: Value) -> Self {
        let (stream, _) = tokio::time::timeout(PATIENCE, listener.accept()).await.unwrap().unwrap();
        let upgrade = |request: &Request, mut response: Response| {
            let protocol = &request.headers()["sec-websocket-protocol"];
            assert_eq!(protocol, "orbiplex.middleware-channel.v1");
            assert_eq!(request.headers()["authorization"], format!("Bearer {TOKEN}"));
            assert!(!request.headers().contains_key("origin"));
            response.headers_mut().insert("sec-websocket-protocol", protocol.clone());
            Ok(response)
        };
        let mut socket = tokio_tungstenite::accept_hdr_async(stream, upgrade).await.unwrap();
        let hello: Value = socket.next().await.unwrap().unwrap().to_string().parse().unwrap();
        check(&hello);
        assert_eq!(hello["launch/instance-id"], LAUNCH);
        let pulse = json!({ "heartbeat/interval-ms": 100, "heartbeat/timeout-ms": 300_000 });
        let limits = merged(merged(hello["limits/requested"].clone(), pulse), limits);
        let terms = json!({
            "session/id": format!("session:{epoch}"), "session/epoch": epoch,
            "contract/version": "v1", "limits/effective": limits,
        });
        socket
            .send(named("middleware-channel-accepted.v1", terms).to_string().into())
            .await
            .unwrap();
        let frame_bytes = limits["frame/max-bytes"].as_u64().unwrap();
        let unread = VecDeque::new();
        Self { socket, heartbeats: 0, frame_bytes, epoch, sent: 0, received: 0, unread }
    }

    pub(super) fn frame(&mut self, kind: &str, operation: &str, payload: &Value) -> Value {
        self.sent += 1;
        let members = json!({
            "session/id": format!("session:{}", self.epoch), "session/epoch": self.epoch,
            "frame/seq": self.sent, "message/kind": kind, "operation": operation,
            "payload/schema": payload["schema"], "payload": payload,
        });
        named(FRAME, members)
    }

    pub(super) fn request(&mut self, operation: &str, payload: &Value) -> Value {
        let frame = self.frame("request", operation, payload);
        let id = format!("request:{}", self.sent);
        merged(frame, json!({ "request/id": id, "deadline/at": "2026-01-01T00:01:00Z" }))
    }

    pub(super) async fn send(&mut self, frame: &Value) {
        self.socket.send(frame.to_string().into()).await.unwrap();
    }

    /// Sends a request, and gives the payload of its answer.
    pub(super) async fn ask(&mut self, operation: &str, payload: &Value) -> Value {
        let request = self.request(operation, payload);
        self.send(&request).await;
        self.answer_to(&request).await
    }

    pub(super) async fn answer_to(&mut self, request: &Value) -> Value {
        let mut answer = self.next_where("reply/to", &request["request/id"]).await;
        assert_eq!(answer["operation"], request["operation"]);
        answer["payload"].take()
    }

    pub(super) async fn next(&mut self, operation: &str) -> Value {
        self.next_where("operation", &operation.into()).await
    }

    /// Answers the relay's `call` with a result, or with a failure's class and code.
    pub(super) async fn reply(&mut self, call: &Value, result: Result<Value, (&str, &str)>) {
        let members = match result {
            Ok(result) => json!({
                "outcome": "succeeded", "result/schema": "r.v1", "result": result, "failure": null,
            }),
            Err((class, code)) => json!({
                "outcome": if class == "policy-denied" { "refused" } else { "failed" },
                "result/schema": null, "result": null,
                "failure": { "class": class, "code": code, "message": "no", "tracking/id": "e:1" },
            }),
        };
        let frame = self.frame("response", "host-capability.invoke", &named(RESULT, members));
        self.send(&merged(frame, json!({ "reply/to": call["request/id"] }))).await;
    }

    /// Waits for the relay to close, and gives the frames that nothing has asked for.
    pub(super) async fn until_closed(mut self) -> Vec<Value> {
        while self.read().await {}
        self.unread.into()
    }

    async fn next_where(&mut self, member: &str, value: &Value) -> Value {
        loop {
            if let Some(at) = self.unread.iter().position(|frame| frame[member] == *value) {
                return self.unread.remove(at).unwrap();
            }
            assert!(self.read().await, "the relay closed the channel before {value}");
        }
    }

    /// Reads one message, unless the channel is closed.
    pub(super) async fn read(&mut self) -> bool {
        let text = match tokio::time::timeout(PATIENCE, self.socket.next()).await.unwrap() {
            Some(Ok(Message::Text(text))) => text,
            Some(Ok(Message::Ping(_))) => return true,
            Some(Ok(Message::Close(_)) | Err(_)) | None => return false,
            Some(Ok(other)) => panic!("the relay sent {other:?}"),
        };
        assert!(text.len() as u64 <= self.frame_bytes);
        let frame: Value = text.parse().unwrap();
        check(&frame);
        self.received += 1;
        assert_eq!(frame["frame/seq"], self.received);
        assert_eq!(frame["session/id"], format!("session:{}", self.epoch));
        assert_eq!(frame["session/epoch"], self.epoch);
        if frame["payload/schema"] != "middleware-module-report.v1" {
            assert_eq!(frame["payload/schema"], frame["payload"]["schema"]);
            check(&frame["payload"]);
        }
        if frame["operation"] == "heartbeat" {
            self.heartbeats += 1;
        } else {
            self.unread.push_back(frame);
        }
        true
    }
}

fn check(message: &Value) {
    let schema = message["schema"].as_str().unwrap();
    let own = match (schema, message["message/kind"].as_str()) {
        (FRAME, Some("request")) => "request/id deadline/at",
        (FRAME, Some("response")) => "reply/to",
        (FRAME, Some("control")) => "",
        (CALL, _) => "capability/id request/schema request",
        (RESULT, _) => "outcome result/schema result failure",
        ("middleware-channel-heartbeat.v1", _) => "sent/at",
        ("middleware-channel-request-cancel.v1", _) => "cancel/target reason",
        ("middleware-module-http-response.v1", _) => "status headers body/encoding body",
        ("middleware-channel-hello.v1", _) => {
            "executor/id module/id component/id launch/instance-id contract/versions \
             channel/features limits/requested"
        }
        _ => panic!("no module sends {message}"),
    };
    let outer = "session/id session/epoch frame/seq message/kind operation payload/schema payload";
    let all = format!("schema schema/v {own} {}", if schema == FRAME { outer } else { "" });
    let mut expected: Vec<_> = all.split_whitespace().collect();
    let mut found: Vec<_> = message.as_object().unwrap().keys().collect();
    expected.sort_unstable();
    found.sort_unstable();
    assert_eq!(found, expected);
    for time in ["deadline/at", "sent/at"].iter().filter_map(|name| message[name].as_str()) {
        time.parse::<Timestamp>().unwrap();
    }

    if let Some(folder) = std::env::var_os("CHANNEL_SCHEMAS") {
        let file = Path::new(&folder).join(format!("{schema}.schema.json"));
        let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
        compiler.enable_format_assertions();
        let index = compiler.compile(file.to_str().unwrap(), &mut schemas).unwrap();
        schemas.validate(message, index).unwrap_or_else(|error| panic!("{error:#}"));
    }
}
