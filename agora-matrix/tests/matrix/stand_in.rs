//! A homeserver in memory, whose rooms are straight lines of events, and which fails as told.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use agora_core::ports::Clock;
use agora_core::{Digest, Record, RecordId, Topic, VerifiedRecord, b64};
use axum::extract::{Query, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use bytes::Bytes;
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use url::Url;

pub(crate) const DOMAIN: &str = "stand-in.test";
pub(crate) const V2: &str = "org.orbiplex.agora.record.v2";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Call {
    Whoami,
    Memberships,
    Resolve,
    Create,
    Join,
    State,
    Send,
    Sync,
    History,
    Event,
    Leave,
    DeleteAlias,
    Refresh,
}

#[derive(Clone, Debug)]
pub(crate) enum Fault {
    /// Answer this, and do nothing.
    Reply(u16, Value),
    /// Do what was asked, and answer this.
    ActAndReply(u16, Value),
    /// Never answer.
    Hang,
}

impl Fault {
    pub(crate) fn error(status: u16, code: &str) -> Self {
        Self::Reply(status, json!({"errcode": code, "error": "injected"}))
    }

    pub(crate) fn throttle(millis: u64) -> Self {
        Self::Reply(429, json!({"errcode": "M_LIMIT_EXCEEDED", "retry_after_ms": millis}))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) call: Call,
    pub(crate) at: Timestamp,
    /// The path's segments after `v3`.
    pub(crate) path: Vec<String>,
    pub(crate) body: Value,
}

#[derive(Default)]
pub(crate) struct World {
    pub(crate) requests: Vec<Request>,
    /// Events with a depth in this range are kept from history, as if another server had them.
    pub(crate) withheld: std::ops::Range<usize>,
    /// What is sent is answered with success, and dropped.
    pub(crate) is_shadow_banned: bool,
    /// The rooms that the account has left.
    pub(crate) left: HashSet<String>,
    /// The rooms that no server is in.
    pub(crate) deserted: HashSet<String>,
    faults: HashMap<Call, VecDeque<Fault>>,
    aliases: HashMap<String, String>,
    /// Each room's events, with their places in the server's one stream.
    rooms: BTreeMap<String, Vec<(usize, Value)>>,
    transactions: Vec<Vec<String>>,
    stream: usize,
}

#[derive(Clone)]
pub(crate) struct StandIn {
    pub(crate) url: Url,
    world: Arc<Mutex<World>>,
    clock: Arc<dyn Clock>,
}

impl StandIn {
    pub(crate) async fn start(clock: Arc<dyn Clock>) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
        let server = Self { url, world: Arc::default(), clock };
        let routes = Router::new().fallback(answer).with_state(server.clone());
        tokio::spawn(async { axum::serve(listener, routes).await });
        server
    }

    pub(crate) fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock()
    }

    /// The next calls of this kind meet these faults, one each.
    pub(crate) fn inject(&self, call: Call, faults: impl IntoIterator<Item = Fault>) {
        self.world().faults.entry(call).or_default().extend(faults);
    }

    pub(crate) fn requests(&self, call: Call) -> Vec<Request> {
        self.world().requests.iter().filter(|request| request.call == call).cloned().collect()
    }

    /// The topic's room, made if need be.
    pub(crate) fn room(&self, topic: &Topic) -> String {
        self.world().create(&localpart(topic))
    }

    pub(crate) fn has_room(&self, topic: &Topic) -> bool {
        self.world().aliases.contains_key(&format!("#{}:{DOMAIN}", localpart(topic)))
    }

    pub(crate) fn delete_alias(&self, topic: &Topic) {
        self.world().aliases.remove(&format!("#{}:{DOMAIN}", localpart(topic)));
    }

    /// Changes the past of the topic's room, and tells nobody.
    pub(crate) fn tamper(&self, topic: &Topic, change: impl FnOnce(&mut Vec<(usize, Value)>)) {
        let room = self.room(topic);
        change(self.world().rooms.get_mut(&room).unwrap());
    }

    /// The records in each event of the room that the alias names, if it names one.
    pub(crate) fn loads(&self, topic: &Topic) -> Vec<Vec<RecordId>> {
        let events = if self.has_room(topic) { self.events(topic) } else { Vec::new() };
        let loads = events.iter().map(|event| load(&event["content"]));
        loads.filter(|ids| !ids.is_empty()).collect()
    }

    /// Someone else publishes `records`. A sync sees all of them at once.
    pub(crate) fn publish(&self, records: &[VerifiedRecord]) {
        let room = self.room(records[0].topic());
        let mut world = self.world();
        for record in records {
            world.append(&room, json!({"type": V2, "content": carrier(record.canonical())}));
        }
    }

    pub(crate) fn append(&self, topic: &Topic, event: Value) {
        let room = self.room(topic);
        self.world().append(&room, event);
    }

    /// The events in the topic's room, after the one that created it.
    pub(crate) fn events(&self, topic: &Topic) -> Vec<Value> {
        let room = self.room(topic);
        self.world().rooms[&room][1..].iter().map(|(_, event)| event.clone()).collect()
    }
}

fn localpart(topic: &Topic) -> String {
    format!("agora.{}", Digest::of(topic.as_str()).0.map(|byte| format!("{byte:02x}")).concat())
}

/// The records in a carrier or a bundle.
pub(crate) fn load(content: &Value) -> Vec<RecordId> {
    let bytes = |member: &str| content[member].as_str().map(|text| b64::decode(text).unwrap());
    let inflate = |bytes: Vec<u8>| miniz_oxide::inflate::decompress_to_vec_zlib(&bytes).unwrap();
    let text = bytes("bundle/bytes").map(inflate).or(bytes("envelope/bytes")).unwrap_or_default();
    let lines = text.split_inclusive(|byte| *byte == b'\n');
    lines.map(|line| Record::parse(line).unwrap().id()).collect()
}

pub(crate) fn bundle(text: &str) -> Value {
    json!({
        "schema": "agora-matrix-bundle.v1",
        "bundle/encoding": "zlib+base64url",
        "bundle/bytes": b64::encode(miniz_oxide::deflate::compress_to_vec_zlib(text.as_bytes(), 1)),
    })
}

pub(crate) fn carrier(envelope: impl AsRef<[u8]>) -> Value {
    json!({
        "schema": "agora-matrix-carrier.v1",
        "envelope/encoding": "base64url",
        "envelope/bytes": b64::encode(envelope),
        "relay/id": "elsewhere.test",
        "relay/hops": 1,
    })
}

async fn answer(
    State(server): State<StandIn>,
    method: Method,
    uri: Uri,
    Query(query): Query<HashMap<String, String>>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let segments = uri.path().split('/').skip(4);
    let path: Vec<_> =
        segments.map(|segment| segment.replace("%23", "#").replace("%24", "$")).collect();
    let call = match (path[0].as_str(), path.get(2).map(String::as_str)) {
        ("account", _) => Call::Whoami,
        ("joined_rooms", _) => Call::Memberships,
        ("refresh", _) => Call::Refresh,
        ("directory", _) if method == Method::DELETE => Call::DeleteAlias,
        ("directory", _) => Call::Resolve,
        ("createRoom", _) => Call::Create,
        ("join", _) => Call::Join,
        ("sync", _) => Call::Sync,
        ("rooms", Some("state")) => Call::State,
        ("rooms", Some("send")) => Call::Send,
        ("rooms", Some("messages")) => Call::History,
        ("rooms", Some("event")) => Call::Event,
        ("rooms", Some("leave" | "forget")) => Call::Leave,
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    // A token is its user's name.
    let token = headers.get("authorization").map_or("", |value| value.to_str().unwrap());
    let user = format!("@{}:{DOMAIN}", token.trim_start_matches("Bearer "));
    let body = serde_json::from_slice(&body).unwrap_or_default();
    let request = Request { call, at: server.clock.now(), path, body };
    server.world().requests.push(request.clone());
    let since = query.get("since").and_then(|token| token.parse().ok());
    while query.contains_key("timeout") && since == Some(server.world().stream) {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    let fault = server.world().faults.entry(call).or_default().pop_front();
    let (status, body) = match fault {
        _ if token == "Bearer revoked" => (401, json!({"errcode": "M_UNKNOWN_TOKEN"})),
        Some(Fault::Hang) => std::future::pending().await,
        Some(Fault::Reply(status, body)) => (status, body),
        Some(Fault::ActAndReply(status, body)) => {
            server.world().act(&request, &query, &user);
            (status, body)
        }
        None => match server.world().act(&request, &query, &user) {
            Some(body) => (200, body),
            None => (404, json!({"errcode": "M_NOT_FOUND"})),
        },
    };
    let redirect = [("location", "/_matrix/client/v3/account/whoami")];
    (StatusCode::from_u16(status).unwrap(), redirect, Json(body)).into_response()
}

impl World {
    pub(crate) fn lose_every_room(&mut self) {
        self.rooms.clear();
        self.aliases.clear();
    }

    fn create(&mut self, localpart: &str) -> String {
        let fresh = format!("!r{}:{DOMAIN}", self.stream);
        let room = self.aliases.entry(format!("#{localpart}:{DOMAIN}")).or_insert(fresh).clone();
        if !self.rooms.contains_key(&room) {
            let content = json!({"room_version": "10"});
            self.append(
                &room,
                json!({"type": "m.room.create", "state_key": "", "content": content}),
            );
        }
        room
    }

    fn append(&mut self, room: &str, mut event: Value) {
        let events = self.rooms.entry(room.to_owned()).or_default();
        self.stream += 1;
        event["event_id"] = json!(format!("$e{}", self.stream));
        event["depth"] =
            json!(events.last().map_or(0, |last| last.1["depth"].as_u64().unwrap() + 1));
        event["prev_events"] =
            events.last().iter().map(|last| last.1["event_id"].clone()).collect();
        if event["sender"].is_null() {
            event["sender"] = json!("@other:elsewhere.test");
        }
        events.push((self.stream, event));
    }

    fn act(
        &mut self,
        Request { call, path, body, .. }: &Request,
        query: &HashMap<String, String>,
        user: &str,
    ) -> Option<Value> {
        let number = |name| query.get(name).map(|text: &String| text.parse::<usize>().unwrap());
        Some(match call {
            Call::Whoami => json!({"user_id": user}),
            Call::Memberships => {
                let joined = self.rooms.keys().filter(|room| !self.left.contains(*room));
                json!({"joined_rooms": joined.collect::<Vec<_>>()})
            }
            Call::Refresh => json!({"access_token": "relay", "refresh_token": "next"}),
            Call::DeleteAlias => self.aliases.remove(&path[2]).map(|_| json!({}))?,
            Call::Leave => {
                self.left.insert(path[1].clone());
                json!({})
            }
            Call::Event => {
                let mut events = self.rooms.get(&path[1])?.iter().map(|(_, event)| event);
                events.find(|event| event["event_id"] == path[3])?.clone()
            }
            Call::Resolve => json!({"room_id": self.aliases.get(&path[2])?, "servers": [DOMAIN]}),
            Call::Create => json!({"room_id": self.create(body["room_alias_name"].as_str()?)}),
            Call::Join => {
                let room = Some(&path[1])
                    .filter(|id| self.rooms.contains_key(*id) && !self.deserted.contains(*id))?;
                self.left.remove(room);
                json!({"room_id": room})
            }
            Call::State if body.is_null() => {
                let mut events = self.rooms[&path[1]].iter().map(|(_, event)| event);
                events.find(|event| event["type"] == path[3])?["content"].clone()
            }
            Call::State | Call::Send => {
                if !self.transactions.contains(path) {
                    self.transactions.push(path.clone());
                    if !self.is_shadow_banned {
                        self.append(
                            &path[1],
                            json!({"type": path[3], "sender": user, "content": body}),
                        );
                    }
                }
                json!({"event_id": "$sent"})
            }
            Call::Sync => self.sync(number("since"), &serde_json::from_str(&query["filter"]).ok()?),
            Call::History => {
                let from = number("from").unwrap_or(self.stream);
                let span = number("to").unwrap_or(0) + 1..=from;
                let events = self.rooms.get(&path[1])?.iter().enumerate().rev();
                let (places, chunk): (Vec<_>, Vec<_>) = events
                    .filter(|(depth, event)| {
                        span.contains(&event.0) && !self.withheld.contains(depth)
                    })
                    .map(|(_, event)| event.clone())
                    .take(number("limit")?)
                    .unzip();
                let end = places.last().map(|place| (place - 1).to_string());
                json!({"start": from.to_string(), "end": end, "chunk": chunk})
            }
        })
    }

    fn sync(&self, since: Option<usize>, filter: &Value) -> Value {
        let limit = filter["room"]["timeline"]["limit"].as_u64().unwrap().try_into().unwrap();
        let mut joined = json!({});
        for (room, events) in &self.rooms {
            let new = &events[events.partition_point(|event| Some(event.0) <= since)..];
            let (skipped, shown) = new.split_at(new.len().saturating_sub(limit));
            let Some((first, _)) = shown.first() else { continue };
            let outline = filter["event_fields"].is_array();
            let shown = shown.iter().map(|event| if outline { json!({}) } else { event.1.clone() });
            joined[room] = json!({"timeline": {
                "events": shown.collect::<Value>(),
                "limited": !skipped.is_empty(),
                "prev_batch": (first - 1).to_string(),
            }});
        }
        json!({"next_batch": self.stream.to_string(), "rooms": {"join": joined}})
    }
}
