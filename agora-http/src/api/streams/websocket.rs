//! A stream as WebSocket messages: `{"event":…,"id":…,"data":…}`, as in server-sent events.

use agora_core::{Code, Served};
use axum::extract::FromRequestParts;
use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use axum::http::request::Parts;
use bytes::Bytes;
use futures_util::{SinkExt, stream};

use super::{Event, PRUNED_NOTICE, Stream};
use crate::api::error::Answer;
use crate::event::{CURSOR, PRUNED, RECORD};
use crate::listener::ConnectionSlot;

/// A subscriber has nothing to say but pings, pongs and goodbye.
const MAX_INCOMING_BYTES: usize = 1024;
const WRITE_BUFFER_BYTES: usize = 16 * 1024;

pub(super) async fn answer(stream: Stream, mut request: Parts) -> Answer {
    let upgrade = WebSocketUpgrade::from_request_parts(&mut request, &())
        .await
        .map_err(|rejection| Code::InvalidQuery.because(rejection.body_text()))?;
    let slot = request.extensions.remove::<ConnectionSlot>();
    Ok(upgrade
        .read_buffer_size(MAX_INCOMING_BYTES)
        .max_frame_size(MAX_INCOMING_BYTES)
        .max_message_size(MAX_INCOMING_BYTES)
        .write_buffer_size(WRITE_BUFFER_BYTES)
        .on_upgrade(async move |socket| {
            let _ = converse(socket, stream).await;
            drop(slot);
        }))
}

async fn converse(mut socket: WebSocket, mut stream: Stream) -> Result<(), axum::Error> {
    loop {
        let event = tokio::select! {
            event = stream.next() => event,
            heard = socket.recv() => match heard.transpose()? {
                // Flushing sends the pong, or the answer to a goodbye, before more is read.
                Some(_) => { socket.flush().await?; continue }
                None => return Ok(()),
            },
        };
        let messages = match event {
            Some(Event::Records(delivery)) => delivery.records.iter().map(record).collect(),
            Some(Event::Cursor(cursor)) => {
                vec![Message::text(format!(r#"{{"event":"{CURSOR}","data":"{cursor}"}}"#))]
            }
            Some(Event::Pruned) => {
                vec![Message::text(format!(r#"{{"event":"{PRUNED}","data":{PRUNED_NOTICE}}}"#))]
            }
            Some(Event::Heartbeat) => vec![Message::Ping(Bytes::new())],
            None => {
                let goodbye = CloseFrame { code: close_code::AWAY, reason: "reconnect".into() };
                return socket.send(Message::Close(Some(goodbye))).await;
            }
        };
        socket.send_all(&mut stream::iter(messages.into_iter().map(Ok))).await?;
    }
}

fn record(Served { id, body, .. }: &Served) -> Message {
    let body = String::from_utf8_lossy(body);
    Message::text(format!(r#"{{"event":"{RECORD}","id":"{id}","data":{body}}}"#))
}
