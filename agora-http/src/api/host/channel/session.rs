//! One session: the order of its frames, and the calls in flight. None of them outlives it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use agora_core::{Code, Digest, Refusal, Relay};
use axum::http::StatusCode;
use futures_util::{Stream, StreamExt};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep_until, timeout};
use tokio_tungstenite::tungstenite::{self, Message};

use super::bridge::{self, Bridge};
use super::wire::{
    self, Accepted, CALL, CallResult, Cancel, FRAME, Frame, Kind, Operation, Payload, Shutdown,
};
use crate::client::Daemon;

/// No id may be forgotten within a session, so after this many another session takes over.
const MAX_REQUESTS: usize = 65_536;
/// As long as the listener gives its requests.
const DRAIN: Duration = Duration::from_secs(3);
const CALL_PREFIX: &str = "agora-request:";

type Caller = oneshot::Sender<Result<(StatusCode, Value), String>>;

/// A call to the daemon. Its caller gives it up by dropping the other end of `caller`.
pub(super) struct Call {
    pub(super) capability: &'static str,
    pub(super) request: Value,
    pub(super) caller: Caller,
}

pub(super) struct Session<'a> {
    terms: Accepted,
    bridge: &'a Bridge,
    relay: &'a Relay,
    writer: mpsc::Sender<Message>,
    last_sent: u64,
    last_received: u64,
    seen: HashSet<Digest>,
    /// The daemon's requests that wait for an answer.
    serving: HashMap<String, AbortHandle>,
    handlers: JoinSet<(Frame, Option<Result<Payload, Refusal>>)>,
    /// The relay's, by the number of the frame that made each.
    waiting: BTreeMap<u64, Caller>,
    stop_by: Option<Instant>,
}

impl<'a> Session<'a> {
    pub(super) fn new(
        terms: Accepted,
        bridge: &'a Bridge,
        relay: &'a Relay,
        writer: mpsc::Sender<Message>,
    ) -> Self {
        Self {
            terms,
            bridge,
            relay,
            writer,
            last_sent: 0,
            last_received: 0,
            seen: HashSet::new(),
            serving: HashMap::new(),
            handlers: JoinSet::new(),
            waiting: BTreeMap::new(),
            stop_by: None,
        }
    }

    /// Ends well once the relay stops, or the session is used up. An error says why it was lost.
    pub(super) async fn run(
        mut self,
        mut reader: impl Stream<Item = tungstenite::Result<Message>> + Unpin,
        mut calls: mpsc::Receiver<Call>,
    ) -> Result<(), String> {
        let (silence, mut heard_at) = (self.terms.limits.silence(), Instant::now());
        let mut pulse = interval(self.terms.limits.pulse());
        pulse.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let shutdown = &self.bridge.daemon.shutdown;
        while !(self.is_closing() && self.serving.is_empty() && self.waiting.is_empty()) {
            let has_room = self.waiting.len() < self.terms.limits.outward;
            tokio::select! {
                message = reader.next() => {
                    heard_at = Instant::now();
                    if let Some(text) = text_of(message)? {
                        self.receive(&text).await?;
                    }
                }
                Some(call) = calls.recv(), if has_room => self.call(call).await?,
                number = abandoned(&mut self.waiting) => self.cancel(number).await?,
                Some(handled) = self.handlers.join_next() => match handled {
                    Ok((request, answer)) => self.finish(request, answer).await?,
                    Err(error) if error.is_cancelled() => {}
                    Err(_) => return Err("a handler panicked".into()),
                },
                _ = pulse.tick() => self.beat().await?,
                () = sleep_until(heard_at + silence) => {
                    return Err(format!("the daemon was silent for {silence:?}"));
                }
                () = shutdown.cancelled(), if self.stop_by.is_none() => self.stop_within(DRAIN),
                () = sleep_until(self.stop_by.unwrap_or(heard_at)), if self.stop_by.is_some() => break,
            }
        }
        Ok(())
    }

    fn is_closing(&self) -> bool {
        self.stop_by.is_some() || self.seen.len() >= MAX_REQUESTS
    }

    fn stop_within(&mut self, time: Duration) {
        self.stop_by.get_or_insert(Instant::now() + time.min(DRAIN));
        self.bridge.daemon.shutdown.cancel();
    }

    fn time_until(&self, deadline: Timestamp) -> Duration {
        self.relay.now().duration_until(deadline).try_into().unwrap_or_default()
    }

    async fn receive(&mut self, text: &str) -> Result<(), String> {
        let violation = |what| Err(format!("the daemon sent {what}"));
        if text.len() > self.terms.limits.frame_bytes {
            return violation("a frame past the agreed size");
        }
        let frame: Frame = wire::read(text, "frame")?;
        if (frame.schema.as_str(), frame.version) != (FRAME, 1)
            || [&frame.id, &frame.trace].into_iter().flatten().any(|id| !wire::is_id(id))
        {
            return violation("a malformed frame");
        }
        if (&frame.session, frame.epoch) != (&self.terms.session, self.terms.epoch) {
            return violation("a frame of another session");
        }
        if frame.sequence <= std::mem::replace(&mut self.last_received, frame.sequence) {
            return violation("a frame out of order");
        }
        let payload = frame.payload.get();
        match (frame.kind, frame.operation, frame.id.clone().zip(frame.deadline), &frame.reply_to) {
            (
                Kind::Request,
                Operation::Init | Operation::Invoke | Operation::Http,
                Some((id, deadline)),
                None,
            ) => self.serve(id, deadline, frame).await?,
            (Kind::Response, Operation::Capability, None, Some(id)) => {
                let number = id.strip_prefix(CALL_PREFIX).and_then(|number| number.parse().ok());
                let Some(number) = number.filter(|number| *number <= self.last_sent) else {
                    return violation("an answer to no call");
                };
                let result: CallResult = wire::read(payload, "result")?;
                // An answer may cross its cancellation.
                if let Some(caller) = self.waiting.remove(&number) {
                    _ = caller.send(result.into_answer());
                }
            }
            (Kind::Control, Operation::Cancel, None, None) => {
                let Cancel { target } = wire::read(payload, "cancellation")?;
                self.serving.remove(&target).inspect(AbortHandle::abort);
            }
            (Kind::Control, Operation::Shutdown, None, None) => {
                let Shutdown { deadline } = wire::read(payload, "shutdown")?;
                self.stop_within(self.time_until(deadline));
            }
            (Kind::Control, Operation::Heartbeat, None, None)
            | (Kind::Event, Operation::Observe, None, None) => {}
            _ => return violation("a frame that is not for a module"),
        }
        Ok(())
    }

    async fn serve(&mut self, id: String, deadline: Timestamp, frame: Frame) -> Result<(), String> {
        if self.seen.contains(&Digest::of(&id)) {
            return Err("the daemon used a request's id twice".into());
        }
        let is_busy = self.is_closing() || self.serving.len() >= self.terms.limits.inward;
        if self.seen.len() < MAX_REQUESTS {
            self.seen.insert(Digest::of(&id));
        }
        let (time, bridge) = (self.time_until(deadline), self.bridge.clone());
        if is_busy {
            let refusal = Code::Overloaded.because("the channel takes no more requests for now");
            return self.reply(id, frame, Err(refusal)).await;
        }
        if time.is_zero() {
            let refusal = Code::RequestTimeout.because("the request came after its deadline");
            return self.reply(id, frame, Err(refusal)).await;
        }
        let handler = self.handlers.spawn(async move {
            let answer = timeout(time, bridge.answer(&frame)).await.ok();
            (frame, answer)
        });
        self.serving.insert(id, handler);
        Ok(())
    }

    /// The daemon has forgotten a request that it cancelled, or whose time ran out.
    async fn finish(
        &mut self,
        request: Frame,
        answer: Option<Result<Payload, Refusal>>,
    ) -> Result<(), String> {
        let served = request.id.as_ref().and_then(|id| self.serving.remove_entry(id));
        let Some(((id, _), answer)) = served.zip(answer) else { return Ok(()) };
        self.reply(id, request, answer).await
    }

    async fn reply(
        &mut self,
        id: String,
        request: Frame,
        answer: Result<Payload, Refusal>,
    ) -> Result<(), String> {
        let Frame { operation, trace, .. } = request;
        let text_for = |answer: Result<Payload, Refusal>| {
            let payload = answer.unwrap_or_else(|why| bridge::refused(operation, &id, &why));
            let frame = self.frame(Kind::Response, operation, payload);
            self.encode(&Frame { reply_to: Some(id.clone()), trace: trace.clone(), ..frame })
        };
        let text = text_for(answer).or_else(|_| text_for(Err(bridge::too_large())))?;
        self.send(text).await
    }

    async fn call(&mut self, call: Call) -> Result<(), String> {
        let Call { capability, request, caller } = call;
        let members = json!({
            "capability/id": capability,
            "request/schema": format!("{capability}.request.v1"),
            "request": request,
        });
        let frame = self.frame(Kind::Request, Operation::Capability, Payload::new(CALL, members));
        let (number, deadline) = (frame.sequence, Some(self.relay.now() + Daemon::PATIENCE));
        match self.encode(&Frame { id: Some(format!("{CALL_PREFIX}{number}")), deadline, ..frame })
        {
            Ok(_) if caller.is_closed() => {}
            Ok(text) => {
                self.waiting.insert(number, caller);
                self.send(text).await?;
            }
            Err(cause) => _ = caller.send(Err(cause)),
        }
        Ok(())
    }

    async fn cancel(&mut self, number: u64) -> Result<(), String> {
        self.waiting.remove(&number);
        let target = format!("{CALL_PREFIX}{number}");
        let members = json!({ "cancel/target": target, "reason": "the caller waits no longer" });
        self.control(Operation::Cancel, "middleware-channel-request-cancel.v1", members).await
    }

    /// A daemon need send no heartbeats of its own, but it must answer a ping.
    async fn beat(&mut self) -> Result<(), String> {
        self.write(Message::Ping(bytes::Bytes::new())).await?;
        let members = json!({ "sent/at": self.relay.now() });
        self.control(Operation::Heartbeat, "middleware-channel-heartbeat.v1", members).await
    }

    async fn control(
        &mut self,
        operation: Operation,
        schema: &'static str,
        members: Value,
    ) -> Result<(), String> {
        let frame = self.frame(Kind::Control, operation, Payload::new(schema, members));
        self.send(self.encode(&frame)?).await
    }

    /// The frame that is to be sent next.
    fn frame(&self, kind: Kind, operation: Operation, payload: Payload) -> Frame {
        Frame {
            schema: FRAME.to_owned(),
            version: 1,
            session: self.terms.session.clone(),
            epoch: self.terms.epoch,
            sequence: self.last_sent + 1,
            kind,
            operation,
            id: None,
            reply_to: None,
            deadline: None,
            trace: None,
            payload_schema: payload.schema.to_owned(),
            payload: payload.text,
        }
    }

    fn encode(&self, frame: &Frame) -> Result<String, String> {
        let text = serde_json::to_string(frame).expect("its keys are text");
        let limit = self.terms.limits.frame_bytes;
        if text.len() > limit {
            return Err(format!("the daemon takes frames of {limit} bytes at most"));
        }
        Ok(text)
    }

    async fn send(&mut self, frame: String) -> Result<(), String> {
        self.last_sent += 1;
        self.write(frame.into()).await
    }

    async fn write(&self, message: Message) -> Result<(), String> {
        let sent = self.writer.send_timeout(message, self.terms.limits.silence().min(DRAIN)).await;
        sent.map_err(|_| "the daemon has stopped reading".to_owned())
    }
}

/// `None` for a ping or a pong.
pub(super) fn text_of(
    message: Option<tungstenite::Result<Message>>,
) -> Result<Option<tungstenite::Utf8Bytes>, String> {
    match message.transpose().map_err(|error| error.to_string())? {
        Some(Message::Text(text)) => Ok(Some(text)),
        Some(Message::Ping(_) | Message::Pong(_)) => Ok(None),
        Some(Message::Close(_)) | None => Err("the daemon closed it".into()),
        Some(_) => Err("the daemon sent a frame that is not text".into()),
    }
}

/// The number of a call whose caller has gone.
async fn abandoned(waiting: &mut BTreeMap<u64, Caller>) -> u64 {
    poll_fn(|context| {
        let gone = |(number, caller): (&u64, &mut Caller)| {
            caller.poll_closed(context).is_ready().then_some(*number)
        };
        waiting.iter_mut().find_map(gone).map_or(Poll::Pending, Poll::Ready)
    })
    .await
}
