//! A stream as WebSocket messages: `{"event":…,"id":…,"data":…}`, as in server-sent events.

use std::error::Error;
use std::time::Duration;

use agora_core::{Code, Served};
use axum::extract::FromRequestParts;
use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use axum::http::header::SEC_WEBSOCKET_VERSION;
use axum::http::request::Parts;
use axum::response::IntoResponse;
use bytes::Bytes;
use futures_util::{SinkExt, stream};
use tokio_tungstenite::tungstenite;

use super::{Event, Stream};
use crate::api::error::{Answer, ApiError};
use crate::event::{CURSOR, RECORD};
use crate::listener::ConnectionSlot;
use crate::shares::cost_of;

/// A subscriber has nothing to say but pings, pongs and goodbye.
const MAX_INCOMING_BYTES: usize = 1024;
const WRITE_BUFFER_BYTES: usize = 16 * 1024;
/// Closing with input unread resets the connection, which would discard the goodbye.
const LINGER: Duration = Duration::from_millis(500);

pub(super) async fn answer(stream: Stream, mut request: Parts) -> Answer {
    let upgrade = match WebSocketUpgrade::from_request_parts(&mut request, &()).await {
        Ok(upgrade) => upgrade,
        Err(rejection) => {
            let refusal = ApiError::from(Code::InvalidQuery.because(rejection.body_text()));
            return Ok(([(SEC_WEBSOCKET_VERSION, "13")], refusal).into_response());
        }
    };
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
            end = listen(&mut socket) => return match end {
                Ok(()) => Ok(()),
                Err(error) => fail(socket, &error).await,
            },
        };
        let mut unsent = None;
        let messages = match event {
            Some(Event::Records(delivery)) => {
                let bytes = delivery.records.iter().map(|record| record.body.len()).sum();
                let Ok(claim) = stream.memory.take(stream.claimant, cost_of(bytes)) else {
                    drop(delivery);
                    return close(&mut socket, close_code::AGAIN, "resume later").await;
                };
                unsent = Some(claim);
                delivery.records.iter().map(record).collect()
            }
            Some(Event::Cursor(cursor)) => {
                vec![Message::text(format!(r#"{{"event":"{CURSOR}","data":"{cursor}"}}"#))]
            }
            Some(Event::Notices(name, data)) => data
                .iter()
                .map(|data| Message::text(format!(r#"{{"event":"{name}","data":{data}}}"#)))
                .collect(),
            Some(Event::Heartbeat) => vec![Message::Ping(Bytes::new())],
            None => return close(&mut socket, close_code::AWAY, "reconnect").await,
        };
        socket.send_all(&mut stream::iter(messages.into_iter().map(Ok))).await?;
        drop(unsent);
    }
}

/// Until the client is gone. It does not return for each frame, which would end a read of the store.
async fn listen(socket: &mut WebSocket) -> Result<(), axum::Error> {
    while socket.recv().await.transpose()?.is_some() {
        // This sends the pong, or the answer to a goodbye, before more is read.
        socket.flush().await?;
    }
    Ok(())
}

async fn fail(mut socket: WebSocket, error: &axum::Error) -> Result<(), axum::Error> {
    let (code, reason) = match error.source().and_then(|cause| cause.downcast_ref()) {
        Some(tungstenite::Error::Capacity(_)) => (close_code::SIZE, "the message is too large"),
        Some(tungstenite::Error::Utf8(_)) => (close_code::INVALID, "the text is not UTF-8"),
        _ => (close_code::PROTOCOL, "the frame breaks the protocol"),
    };
    close(&mut socket, code, reason).await?;
    tokio::time::sleep(LINGER).await;
    Ok(())
}

async fn close(socket: &mut WebSocket, code: u16, reason: &str) -> Result<(), axum::Error> {
    socket.send(Message::Close(Some(CloseFrame { code, reason: reason.into() }))).await
}

fn record(Served { id, body, .. }: &Served) -> Message {
    let body = String::from_utf8_lossy(body);
    Message::text(format!(r#"{{"event":"{RECORD}","id":"{id}","data":{body}}}"#))
}
