//! Subscribing, by server-sent events or by WebSocket.

mod sse;
mod websocket;

use std::sync::Arc;
use std::time::Duration;

use agora_core::{Claim, Claimant, Code, Delivery, News, Pool, Resume, Subscription, Topic};
use axum::Extension;
use axum::extract::{FromRequestParts, State};
use axum::http::header::UPGRADE;
use axum::http::request::Parts;
use futures_util::future::BoxFuture;
use serde::Deserialize;
use tokio::time::{Instant, Interval, MissedTickBehavior};
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::error::Answer;
use super::extract::{self, Params, TopicInPath};
use super::openapi::KeyParam;
use super::visitor::Visitor;
use super::{Api, Routes, Shared};

/// Well inside the minute after which proxies give up on a silent answer.
const HEARTBEAT: Duration = Duration::from_secs(15);

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(subscribe, subscribe_by_post))
        .routes(routes!(subscribe_to_several))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct StreamParams {
    /// A cursor: first replay what came after it.
    since: Option<String>,
    /// As the `Last-Event-ID` header, which a browser cannot set on a WebSocket.
    last_event_id: Option<String>,
    /// Also send `agora.cursor` events, whose data is the `since` for all that was sent so far.
    #[serde(default)]
    #[param(required = false)]
    progress: bool,
}

/// Follow a topic
///
/// Server-sent events named `agora.record`, or WebSocket messages if the request is an upgrade.
/// With `Last-Event-ID` or `since` it first replays, with no gap. Events that hold only an
/// `id` are resume points, and the stream opens with one.
#[utoipa::path(
    get, path = "/v1/agora/topics/{key}/subscribe", tag = "streams", params(KeyParam, StreamParams),
    responses((status = 200, description = "The stream", body = String, content_type = "text/event-stream"))
)]
async fn subscribe(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    TopicInPath(topic): TopicInPath,
    request: Parts,
) -> Answer {
    open(&api, visitor, vec![topic], request).await
}

/// Follow a topic, by POST
#[utoipa::path(
    post, path = "/v1/agora/topics/{key}/subscribe", tag = "streams", params(KeyParam, StreamParams),
    responses((status = 200, description = "The stream", body = String, content_type = "text/event-stream"))
)]
async fn subscribe_by_post(
    api: Shared,
    visitor: Extension<Visitor>,
    topic: TopicInPath,
    request: Parts,
) -> Answer {
    subscribe(api, visitor, topic, request).await
}

/// Follow up to 32 topics on one stream
#[utoipa::path(
    get, path = "/v1/agora/subscribe", tag = "streams",
    params(("topic" = Vec<String>, Query, description = "A topic key; repeat it for more"), StreamParams),
    responses((status = 200, description = "The stream", body = String, content_type = "text/event-stream"))
)]
async fn subscribe_to_several(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    Params(pairs): Params<Vec<(String, String)>>,
    request: Parts,
) -> Answer {
    let keys = pairs.iter().filter(|(name, _)| name == "topic");
    let topics = keys.map(|(_, key)| extract::topic(key)).collect::<Answer<_>>()?;
    open(&api, visitor, topics, request).await
}

async fn open(api: &Api, visitor: Visitor, topics: Vec<Topic>, mut request: Parts) -> Answer {
    let Params::<StreamParams>(params) = Params::from_request_parts(&mut request, &()).await?;
    let header = request.headers.get("last-event-id").map(|id| id.to_str()).transpose();
    let header = header.map_err(|_| Code::InvalidCursor.because("Last-Event-ID is not ASCII"))?;
    let last_id = header.filter(|id| !id.is_empty()).or(params.last_event_id.as_deref());
    let resume = match (last_id, &params.since) {
        (Some(id), _) => Resume::AfterEvent(id),
        (None, Some(cursor)) => Resume::Since(cursor),
        (None, None) => Resume::Live,
    };
    let slot = api.throttle.streams.take(visitor.claimant(), 1)?;
    let subscription = api.relay.subscribe(topics, resume, visitor.caller).await?;
    let mut heartbeat = tokio::time::interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
    heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let progress = params.progress;
    let stream = Stream {
        subscription,
        heartbeat,
        progress,
        owes_cursor: progress,
        owed: None,
        token_lapse: api.tokens.lapse(&request.headers, visitor.caller.rights),
        memory: api.throttle.memory.clone(),
        claimant: visitor.claimant(),
        _slot: slot,
    };
    let upgrade = request.headers.get(UPGRADE);
    if upgrade.is_some_and(|to| to.as_bytes().eq_ignore_ascii_case(b"websocket")) {
        websocket::answer(stream, request).await
    } else {
        Ok(sse::answer(stream))
    }
}

/// What a subscriber is sent, in either framing.
enum Event {
    Records(Arc<Delivery>),
    Cursor(String),
    Pruned,
    Protected(Topic),
    Heartbeat,
}

struct Stream {
    subscription: Subscription,
    heartbeat: Interval,
    progress: bool,
    owes_cursor: bool,
    /// A delivery whose notice of pruning has gone ahead.
    owed: Option<Arc<Delivery>>,
    token_lapse: BoxFuture<'static, ()>,
    /// What is sent counts here until the socket has taken it.
    memory: Pool,
    claimant: Claimant,
    _slot: Claim,
}

impl Stream {
    /// `None` when the stream is over. A client that reconnects is then told why. Dropping the
    /// future loses nothing.
    async fn next(&mut self) -> Option<Event> {
        if let Some(delivery) = self.owed.take() {
            return Some(Event::Records(delivery));
        }
        if std::mem::take(&mut self.owes_cursor) {
            return Some(Event::Cursor(self.subscription.cursor()));
        }
        let news = tokio::select! {
            biased;
            () = &mut self.token_lapse => return None,
            news = self.subscription.next() => news.ok()??,
            _ = self.heartbeat.tick() => return Some(Event::Heartbeat),
        };
        let delivery = match news {
            News::Records(delivery) => delivery,
            News::Protected(topic) => return Some(Event::Protected(topic)),
        };
        self.owes_cursor = self.progress;
        if delivery.pruned {
            self.owed = Some(delivery);
            return Some(Event::Pruned);
        }
        Some(Event::Records(delivery))
    }
}

/// The data of an `agora.pruned` event.
const PRUNED_NOTICE: &str =
    r#"{"message":"retention removed records that this stream had not reached"}"#;
