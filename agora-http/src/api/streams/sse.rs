//! A stream as server-sent events.

use std::convert::Infallible;
use std::io::Write;

use agora_core::Served;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{StreamExt, stream};

use super::{Event, PRUNED_NOTICE, Stream};
use crate::event::{CURSOR, PRUNED, RECORD};

const COMMENT: Bytes = Bytes::from_static(b":\n\n");

pub(super) fn answer(stream: Stream) -> Response {
    let headers = [
        ("content-type", "text/event-stream"),
        ("cache-control", "no-store, no-transform"),
        ("x-accel-buffering", "no"),
    ];
    let events =
        stream::unfold(stream, async |mut stream| Some((frame(stream.next().await?), stream)));
    // Some proxies and browsers hold the headers back until the body begins.
    let frames = stream::iter([COMMENT]).chain(events).map(Ok::<_, Infallible>);
    (headers, Body::from_stream(frames)).into_response()
}

fn frame(event: Event) -> Bytes {
    match event {
        Event::Records(delivery) => delivery.rendered(render),
        Event::Cursor(cursor) => format!("event: {CURSOR}\ndata: {cursor}\n\n").into(),
        Event::Pruned => format!("event: {PRUNED}\ndata: {PRUNED_NOTICE}\n\n").into(),
        Event::Heartbeat => COMMENT,
    }
}

fn render(records: &[Served]) -> Bytes {
    let mut text = Vec::with_capacity(records.iter().map(|record| record.body.len() + 96).sum());
    for Served { id, body, .. } in records {
        let _ = write!(text, "event: {RECORD}\nid: {id}\ndata: ");
        text.extend_from_slice(body);
        text.extend_from_slice(b"\n\n");
    }
    text.into()
}
