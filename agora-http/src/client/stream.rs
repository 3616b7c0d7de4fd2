//! Following a selection.

use std::collections::VecDeque;
use std::time::Duration;

use agora_core::{Code, MAX_RECORD_TEXT_BYTES, Query, RecordId, Scope, Topic, Use, VerifiedRecord};
use bytes::{Bytes, BytesMut};
use reqwest::Response;

use super::{Client, ClientError, RETRY, Refused, garbled};
use crate::event;

/// More records than any relay of ours sends between two cursors.
const MAX_UNCONFIRMED: usize = 1024;

/// An event as it came.
pub enum RawEvent {
    /// A record's text, not verified.
    Record(Bytes),
    /// The `since` for all that came so far.
    Cursor(String),
    /// Retention removed records that the stream had not reached.
    Pruned,
    /// The records of this topic that follow are read only with a token.
    Protected(Topic),
}

/// One connection's events. Lines are cut here, so that their length has a limit.
pub struct RawStream {
    client: Client,
    response: Response,
    unread: BytesMut,
    name: Bytes,
    unconfirmed: usize,
}

impl Client {
    /// Follows `topics` from the cursor `since`, or from now.
    pub fn follow(&self, topics: Vec<Topic>, since: Option<String>) -> Follower {
        // Too many topics, or none, are for the relay to refuse.
        let scope = Scope::of_topics(topics.clone()).unwrap_or(Scope::Topics(topics));
        self.follow_selection(Query { since, ..Query::new(scope) })
    }

    /// Follows the scope and the filter of `query`, from its `since` or from now.
    pub fn follow_selection(&self, query: Query) -> Follower {
        Follower {
            client: self.clone(),
            query,
            stream: None,
            given: VecDeque::new(),
            pause: None,
            failures: 0,
            has_connected: false,
        }
    }

    /// One connection to the stream of `query`, for a caller that verifies and resumes by itself.
    pub async fn subscribe(&self, query: &Query) -> Result<RawStream, ClientError> {
        let request = self.selecting(query, Use::Stream).await?();
        let response = self.send(request.query(&[("progress", "true")])).await?;
        let (unread, name) = (BytesMut::new(), Bytes::new());
        Ok(RawStream { client: self.clone(), response, unread, name, unconfirmed: 0 })
    }
}

impl RawStream {
    /// The next event. A stream has no proper end, so its end is an error.
    pub async fn next(&mut self) -> Result<RawEvent, ClientError> {
        loop {
            let line = self.line().await?;
            let value = |field: &[u8]| Some(line.slice_ref(line.strip_prefix(field)?.trim_ascii()));
            if let Some(name) = value(b"event:") {
                self.name = name;
            } else if let Some(data) = value(b"data:") {
                match str::from_utf8(&std::mem::take(&mut self.name)) {
                    Ok(event::RECORD) if self.unconfirmed == MAX_UNCONFIRMED => {
                        return Err(garbled("the stream carries no cursors"));
                    }
                    Ok(event::RECORD) => {
                        self.unconfirmed += 1;
                        return Ok(RawEvent::Record(data));
                    }
                    Ok(event::CURSOR) => {
                        self.unconfirmed = 0;
                        return Ok(RawEvent::Cursor(
                            String::from_utf8(data.into()).map_err(garbled)?,
                        ));
                    }
                    Ok(event::PRUNED) => return Ok(RawEvent::Pruned),
                    Ok(event::PROTECTED) => {
                        return serde_json::from_slice(&data)
                            .map(RawEvent::Protected)
                            .map_err(garbled);
                    }
                    _ => {}
                }
            }
        }
    }

    async fn line(&mut self) -> Result<Bytes, ClientError> {
        let mut searched = 0;
        loop {
            if let Some(end) = self.unread[searched..].iter().position(|&byte| byte == b'\n') {
                return Ok(self.unread.split_to(searched + end + 1).freeze());
            }
            searched = self.unread.len();
            if self.unread.len() > MAX_RECORD_TEXT_BYTES {
                return Err(garbled("a line of the stream is longer than any record"));
            }
            let chunk = self.client.patiently(self.response.chunk()).await?;
            let chunk = chunk.ok_or_else(|| self.client.unreachable("it ended the stream"))?;
            self.unread.extend_from_slice(&chunk);
        }
    }
}

/// What a [`Follower`] has to tell.
#[derive(Debug)]
pub enum StreamEvent {
    /// The next record, verified.
    Record(Box<VerifiedRecord>),
    /// Retention removed records that the stream had not reached.
    Pruned,
    /// The stream is open, at first or again.
    Connected,
    /// The stream broke. The next call waits a moment, and resumes where it ended.
    Interrupted(ClientError),
}

/// A subscription that outlives its connections, with no gap. A record comes again only if the
/// relay shows it anew, as after it was hidden.
pub struct Follower {
    client: Client,
    /// Its `since` moves on.
    query: Query,
    stream: Option<RawStream>,
    /// The last ids handed out. A new connection sends again those that came after the cursor.
    given: VecDeque<RecordId>,
    pause: Option<Duration>,
    failures: u32,
    has_connected: bool,
}

impl Follower {
    /// Waits for what happens next. An error is one that no new connection would mend.
    pub async fn next(&mut self) -> Result<StreamEvent, ClientError> {
        loop {
            if let Some(event) = self.step().await? {
                return Ok(event);
            }
        }
    }

    /// The `since` with which to go on later. All that comes before it has been handed out.
    pub fn cursor(&self) -> Option<&str> {
        self.query.since.as_deref()
    }

    /// As [`Follower::next`], but it gives `None` each time that only the cursor has moved.
    pub async fn step(&mut self) -> Result<Option<StreamEvent>, ClientError> {
        match self.advance().await {
            Err(error) if self.may_pass(&error) => {
                self.stream = None;
                // Short, since somebody is waiting for the relay to come back.
                self.pause = Some(error.pause(RETRY, self.failures.min(5)));
                self.failures += 1;
                Ok(Some(StreamEvent::Interrupted(error)))
            }
            other => other,
        }
    }

    /// Some proxies answer 404 while the relay behind them restarts. At first, it is a wrong URL.
    fn may_pass(&self, error: &ClientError) -> bool {
        let is_missing = matches!(error, ClientError::Refused(Refused { status: 404, .. }));
        error.is_transient() || (is_missing && self.has_connected)
    }

    async fn advance(&mut self) -> Result<Option<StreamEvent>, ClientError> {
        if let Some(pause) = self.pause.take() {
            tokio::time::sleep(pause).await;
        }
        let Some(stream) = &mut self.stream else {
            self.client.check_token().await?;
            let mut stream = self.client.subscribe(&self.query).await?;
            // A stream opens with its cursor. Only with that in hand can it be resumed.
            let cursor = loop {
                match stream.next().await? {
                    RawEvent::Cursor(cursor) => break cursor,
                    RawEvent::Protected(_) => {}
                    _ => return Err(garbled("the stream does not open with a cursor")),
                }
            };
            self.has_connected = true;
            (self.query.since, self.stream, self.failures) = (Some(cursor), Some(stream), 0);
            return Ok(Some(StreamEvent::Connected));
        };
        loop {
            match stream.next().await? {
                RawEvent::Pruned => return Ok(Some(StreamEvent::Pruned)),
                RawEvent::Protected(_) => {}
                RawEvent::Cursor(cursor) => {
                    self.query.since = Some(cursor);
                    return Ok(None);
                }
                RawEvent::Record(text) => {
                    let record = VerifiedRecord::parse(&text)?;
                    if !self.query.matches(&record) {
                        let message =
                            format!("{} is not among the records that were asked for", record.id());
                        return Err(Code::TopicMismatch.because(message).into());
                    }
                    if !self.given.contains(&record.id()) {
                        self.given.truncate(MAX_UNCONFIRMED);
                        self.given.push_front(record.id());
                        return Ok(Some(StreamEvent::Record(Box::new(record))));
                    }
                }
            }
        }
    }
}
