//! A stream as server-sent events.

use std::convert::Infallible;
use std::io::Write;

use agora_core::{Delivery, Served};
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{StreamExt, stream};

use super::{Event, Stream};
use crate::event::{CURSOR, RECORD};
use crate::shares::{cost_of, holding};

const COMMENT: Bytes = Bytes::from_static(b":\n\n");

pub(super) fn answer(stream: Stream) -> Response {
    let headers = [
        ("content-type", "text/event-stream"),
        ("cache-control", "no-store, no-transform"),
        ("x-accel-buffering", "no"),
    ];
    // Whoever loses the link before the first record resumes from here.
    let opening = format!("id: {}\n\n", stream.subscription.cursor()).into();
    let events = stream::unfold(stream, async |mut stream| {
        let event = stream.next().await?;
        Some((frame(&stream, event)?, stream))
    });
    let frames = stream::iter([opening]).chain(events).map(Ok::<_, Infallible>);
    (headers, Body::from_stream(frames)).into_response()
}

fn frame(stream: &Stream, event: Event) -> Option<Bytes> {
    Some(match event {
        Event::Records(delivery) => booked(stream, &delivery)?,
        Event::Cursor(cursor) => format!("event: {CURSOR}\ndata: {cursor}\n\n").into(),
        Event::Notices(name, data) => data
            .iter()
            .map(|data| format!("event: {name}\ndata: {data}\n\n"))
            .collect::<Vec<_>>()
            .concat()
            .into(),
        Event::Heartbeat => COMMENT,
    })
}

/// Subscribers share the text, so it is booked once, to the first. If that one has no room, its
/// stream ends, to be resumed later.
fn booked(Stream { memory, claimant, .. }: &Stream, delivery: &Delivery) -> Option<Bytes> {
    let mut fits = true;
    let text = delivery.rendered(|delivery| {
        let text = render(delivery);
        let cost = cost_of(text.len());
        let claim = memory.take(*claimant, cost).unwrap_or_else(|_| {
            fits = false;
            memory.overdraw(*claimant, cost)
        });
        holding(text, claim)
    });
    fits.then_some(text)
}

fn render(Delivery { records, cursor, .. }: &Delivery) -> Bytes {
    let mut text =
        Vec::with_capacity(records.iter().fold(96, |sum, record| sum + record.body.len() + 96));
    for Served { id, body, .. } in records {
        let _ = write!(text, "event: {RECORD}\nid: {id}\ndata: ");
        text.extend_from_slice(body);
        text.extend_from_slice(b"\n\n");
    }
    // Unlike a record's id, a cursor stays safe to resume from whatever befalls the store.
    let _ = write!(text, "id: {cursor}\n\n");
    text.into()
}
