//! HTTP/1.1 and server-sent events on a bare socket, since the client shares the server's cores.

use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::Duration;

use agora_core::RecordId;
use anyhow::{Context, ensure};
use bytes::{Buf, Bytes, BytesMut};
use memchr::memmem::Finder;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::corpus::{Corpus, Note};

/// Longer than any pause of a working relay, whose streams have a heartbeat.
const PATIENCE: Duration = Duration::from_mins(1);
const READ_BYTES: usize = 16 << 10;
pub(super) const BATCH_LINES: usize = 1000;
/// Stands once in each record that a relay serves.
pub(super) const RECORD_MARK: &str = r#""relay/hops""#;

static EVENT_END: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new("\n\n"));

pub(super) fn get(path: &str) -> Bytes {
    format!("GET {path} HTTP/1.1\r\nhost: localhost\r\n\r\n").into()
}

pub(super) fn post(path: &str, body: &str) -> Bytes {
    let length = body.len();
    format!("POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {length}\r\n\r\n{body}")
        .into()
}

pub(super) fn records_path(topic: &str) -> String {
    format!("/v1/agora/topics/{}/records", topic.replace('/', "%2F"))
}

pub(super) fn subscribe_path(topic: &str) -> String {
    format!("/v1/agora/topics/{}/subscribe", topic.replace('/', "%2F"))
}

pub(super) fn submission(corpus: &Corpus, note: &Note) -> Bytes {
    post(&records_path(&note.topic), &corpus.sign(note).text)
}

/// A request with many records, and their ids.
pub(super) struct Batch {
    pub(super) request: Bytes,
    pub(super) ids: Vec<RecordId>,
}

impl Batch {
    pub(super) fn of(corpus: &Corpus, notes: &[Note]) -> Self {
        let lines = notes.iter().map(|note| corpus.sign(note)).map(|one| (one.id, one.text + "\n"));
        let (ids, body): (_, String) = lines.unzip();
        Self { request: post("/v1/agora/records", &body), ids }
    }

    pub(super) fn all(corpus: &Corpus, notes: &[Note]) -> Vec<Self> {
        notes.chunks(BATCH_LINES).map(|notes| Self::of(corpus, notes)).collect()
    }
}

pub(super) struct Answer {
    pub(super) status: u16,
    pub(super) body: Bytes,
}

impl Answer {
    pub(super) fn expect(self, status: u16) -> anyhow::Result<Self> {
        ensure!(self.status == status, "expected {status}, got {}", self.excerpt());
        Ok(self)
    }

    pub(super) fn count(&self, text: &str) -> usize {
        memchr::memmem::find_iter(&self.body, text).count()
    }

    /// How many lines of a batch were answered with `status`.
    pub(super) fn lines_with(&self, status: u16) -> usize {
        self.count(&format!(r#""status":{status}"#))
    }

    pub(super) fn json<T: serde::de::DeserializeOwned>(&self) -> anyhow::Result<T> {
        serde_json::from_slice(&self.body).with_context(|| self.excerpt())
    }

    pub(super) fn excerpt(&self) -> String {
        let start = String::from_utf8_lossy(&self.body[..self.body.len().min(300)]);
        format!("{} {start}", self.status)
    }
}

enum Framing {
    Length(usize),
    Chunks,
    UntilClosed,
}

/// One connection.
pub(super) struct Link {
    socket: TcpStream,
    received: BytesMut,
    /// The part of a stream's body that is not handed out yet.
    events: BytesMut,
}

impl Link {
    pub(super) async fn open(address: SocketAddr) -> anyhow::Result<Self> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        Ok(Self { socket, received: BytesMut::new(), events: BytesMut::new() })
    }

    pub(super) async fn send(&mut self, request: &[u8]) -> anyhow::Result<()> {
        Ok(tokio::time::timeout(PATIENCE, self.socket.write_all(request)).await??)
    }

    pub(super) async fn exchange(&mut self, request: &[u8]) -> anyhow::Result<Answer> {
        self.send(request).await?;
        let (status, framing) = self.head().await?;
        let body = match framing {
            Framing::Length(length) => self.take(length).await?,
            Framing::Chunks => {
                while self.chunk().await? {}
                self.events.split()
            }
            Framing::UntilClosed => {
                while self.read(READ_BYTES).await? {}
                self.received.split()
            }
        };
        Ok(Answer { status, body: body.freeze() })
    }

    /// Fails unless every line is stored as new.
    pub(super) async fn store(&mut self, batch: &Batch) -> anyhow::Result<()> {
        let answer = self.exchange(&batch.request).await?.expect(200)?;
        let (stored, lines) = (answer.lines_with(201), batch.ids.len());
        ensure!(stored == lines, "{stored} of {lines} stored: {}", answer.excerpt());
        Ok(())
    }

    /// Asks for a stream, and gives the answer's status.
    pub(super) async fn subscribe(&mut self, path: &str) -> anyhow::Result<u16> {
        self.send(&get(path)).await?;
        Ok(self.head().await?.0)
    }

    /// The stream's next record, from its id on.
    pub(super) async fn next_record(&mut self) -> anyhow::Result<BytesMut> {
        const START: &[u8] = b"event: agora.record\nid: ";
        loop {
            while let Some(end) = EVENT_END.find(&self.events) {
                let mut event = self.events.split_to(end + 2);
                if event.starts_with(START) {
                    return Ok(event.split_off(START.len()));
                }
            }
            ensure!(self.chunk().await?, "the relay ended a stream");
        }
    }

    /// Fails unless the stream's next records are `expected`, in that order.
    pub(super) async fn receive(&mut self, expected: &[RecordId]) -> anyhow::Result<()> {
        for (number, id) in expected.iter().enumerate() {
            let found = self.next_id().await?;
            ensure!(found == *id, "record {number} of a stream is {found}, not {id}");
        }
        Ok(())
    }

    pub(super) async fn next_id(&mut self) -> anyhow::Result<RecordId> {
        let event = self.next_record().await?;
        let end = memchr::memchr(b'\n', &event).context("an event has no data")?;
        Ok(str::from_utf8(&event[..end])?.parse()?)
    }

    async fn head(&mut self) -> anyhow::Result<(u16, Framing)> {
        loop {
            let mut headers = [httparse::EMPTY_HEADER; 32];
            let mut head = httparse::Response::new(&mut headers);
            if let httparse::Status::Complete(length) = head.parse(&self.received)? {
                let named = |name| head.headers.iter().find(|header| header.name == name);
                let framing = match (named("content-length"), named("transfer-encoding")) {
                    (Some(length), _) => Framing::Length(str::from_utf8(length.value)?.parse()?),
                    (None, Some(_)) => Framing::Chunks,
                    (None, None) => Framing::UntilClosed,
                };
                let status = head.code.context("an answer has no status")?;
                self.received.advance(length);
                return Ok((status, framing));
            }
            self.read_more(READ_BYTES).await?;
        }
    }

    /// Moves one chunk to `events`. False at the end of the body.
    async fn chunk(&mut self) -> anyhow::Result<bool> {
        loop {
            let size = httparse::parse_chunk_size(&self.received).ok().context("a bad chunk")?;
            if let httparse::Status::Complete((start, size)) = size {
                let end = start + usize::try_from(size)?;
                let chunk = self.take(end + 2).await?;
                self.events.extend_from_slice(&chunk[start..end]);
                return Ok(size > 0);
            }
            self.read_more(READ_BYTES).await?;
        }
    }

    async fn take(&mut self, length: usize) -> anyhow::Result<BytesMut> {
        while self.received.len() < length {
            self.read_more(length - self.received.len()).await?;
        }
        Ok(self.received.split_to(length))
    }

    async fn read_more(&mut self, room: usize) -> anyhow::Result<()> {
        ensure!(self.read(room).await?, "the relay closed a connection");
        Ok(())
    }

    async fn read(&mut self, room: usize) -> anyhow::Result<bool> {
        self.received.reserve(room);
        let read = tokio::time::timeout(PATIENCE, self.socket.read_buf(&mut self.received));
        Ok(read.await.context("the relay is silent")?? > 0)
    }
}
