//! Subscribing, by server-sent events or by WebSocket.

mod sse;
mod websocket;

use std::sync::Arc;
use std::time::Duration;

use agora_core::{Claim, Claimant, Code, Delivery, News, Pool, Query, Resume, Subscription, Use};
use axum::extract::State;
use axum::http::header::UPGRADE;
use axum::http::request::Parts;
use futures_util::future::BoxFuture;
use serde_json::json;
use tokio::time::{Instant, Interval, MissedTickBehavior};
use utoipa_axum::routes;

use super::error::Answer;
use super::openapi::{FilterParams, StreamParams};
use super::selection::{Asked, in_every_scope};
use super::{Routes, Shared};
use crate::event::{CHANGED, PROTECTED, PRUNED};

/// Well inside the minute after which proxies give up on a silent answer.
const HEARTBEAT: Duration = Duration::from_secs(15);

pub(super) fn routes() -> Routes {
    in_every_scope(&routes!(subscribe, subscribe_by_post))
}

/// Follow a selection
///
/// Server-sent events named `agora.record`, or WebSocket messages if the request is an upgrade.
/// With `Last-Event-ID` or `since` it first replays, with no gap. Events that hold only an
/// `id` are resume points, and the stream opens with one.
#[utoipa::path(
    get, path = "/v1/agora/subscribe", tag = "streams", params(FilterParams, StreamParams),
    responses((status = 200, description = "The stream", body = String, content_type = "text/event-stream"))
)]
async fn subscribe(State(api): Shared, mut asked: Asked, request: Parts) -> Answer {
    let (visitor, parameters) = (asked.visitor, &mut asked.parameters);
    let last_id: Option<String> = parameters.take("last_event_id")?;
    let progress = parameters.take("progress")?.unwrap_or_default();
    let wants_changes = parameters.take("changes")?.unwrap_or_default();
    let (Query { scope, filter, since, .. }, _) = asked.open(&api, Use::Stream)?;
    let header = request.headers.get("last-event-id").map(|id| id.to_str()).transpose();
    let header = header.map_err(|_| Code::InvalidCursor.because("Last-Event-ID is not ASCII"))?;
    let resume = match (header.filter(|id| !id.is_empty()).or(last_id.as_deref()), &since) {
        (Some(id), _) => Resume::AfterEvent(id),
        (None, Some(cursor)) => Resume::Since(cursor),
        (None, None) => Resume::Live,
    };
    let slot = api.throttle.streams.take(visitor.claimant(), 1)?;
    let mut subscription = api.relay.subscribe(scope, filter, resume, visitor.caller).await?;
    if wants_changes {
        subscription.hear_of_retractions();
    }
    let mut heartbeat = tokio::time::interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
    heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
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

/// Follow a selection, by POST
#[utoipa::path(
    post, path = "/v1/agora/subscribe", tag = "streams", params(FilterParams, StreamParams),
    responses((status = 200, description = "The stream", body = String, content_type = "text/event-stream"))
)]
async fn subscribe_by_post(api: Shared, asked: Asked, request: Parts) -> Answer {
    subscribe(api, asked, request).await
}

/// What a subscriber is sent, in either framing.
enum Event {
    Records(Arc<Delivery>),
    Cursor(String),
    /// Events of this name, each with one of these as its data, in JSON.
    Notices(&'static str, Vec<String>),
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
            News::Protected(topics) => return Some(notices(PROTECTED, &topics)),
            News::Retracted(records) => return Some(notices(CHANGED, &records)),
        };
        self.owes_cursor = self.progress;
        if delivery.pruned {
            self.owed = Some(delivery);
            let message = "retention removed records that this stream had not reached";
            return Some(notices(PRUNED, &[json!({ "message": message })]));
        }
        Some(Event::Records(delivery))
    }
}

fn notices(name: &'static str, data: &[impl serde::Serialize]) -> Event {
    Event::Notices(name, data.iter().map(|one| json!(one).to_string()).collect())
}
