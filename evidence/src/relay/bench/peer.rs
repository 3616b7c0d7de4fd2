//! nostr-rs-relay, and the little of Nostr (NIP-01) that the benchmark speaks.

use std::cell::Cell;
use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use agora_core::Digest;
use anyhow::{Context, ensure};
use bytes::Bytes;
use futures_util::{FutureExt, SinkExt, StreamExt};
use secp256k1::{Keypair, Secp256k1, SignOnly};
use serde_json::json;
use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio::process::Command;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{Message, Utf8Bytes};
use tokio_tungstenite::{WebSocketStream, client_async_with_config};

use crate::relay::corpus::{AUTHORS, Note};
use crate::relay::load::until;
use crate::relay::process::Process;

const TEXT_NOTE: u32 = 1;
/// Nostr's envelope is shorter than Agora's by this much, so its text is made longer.
const PADDING: usize = 163;
const PATIENCE: Duration = Duration::from_mins(1);
/// The peer drops a query that meets a checkpoint, and tells nobody.
const QUERY_PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Peer {
    pub(super) process: Process,
    pub(super) directory: TempDir,
    address: SocketAddr,
    signer: Signer,
    /// Queries that had to be asked again.
    pub(super) unanswered: Cell<usize>,
}

impl Peer {
    /// With its defaults, but for the address. Without `RUST_LOG` it logs nothing.
    pub(super) async fn start(binary: &Path) -> anyhow::Result<Self> {
        let directory = tempfile::Builder::new().prefix("agora-evidence-").tempdir()?;
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let settings = directory.path().join("config.toml");
        let network = format!("[network]\naddress = '127.0.0.1'\nport = {}\n", address.port());
        fs::write(&settings, network)?;
        let mut command = Command::new(binary);
        command.env_clear().arg("--config").arg(settings).arg("--db").arg(directory.path());
        let process = Process::spawn(command.stdout(Stdio::null()))?;
        until("the peer's port", async || Ok(TcpStream::connect(address).await.is_ok())).await?;
        Ok(Self { process, directory, address, signer: Signer::new(), unanswered: Cell::new(0) })
    }

    pub(super) async fn connect(&self) -> anyhow::Result<Socket> {
        let stream = TcpStream::connect(self.address).await?;
        stream.set_nodelay(true)?;
        let settings = WebSocketConfig::default().read_buffer_size(16 << 10);
        let url = format!("ws://{}/", self.address);
        Ok(Socket(client_async_with_config(url, stream, Some(settings)).await?.0))
    }

    pub(super) fn submission(&self, note: &Note) -> Bytes {
        format!(r#"["EVENT",{}]"#, self.signer.event(note)).into()
    }
}

/// The newest events with `value` under the tag `name`. Without `kinds`, the peer cannot use its
/// best index.
pub(super) fn query(name: &str, value: &str, limit: usize) -> Bytes {
    json!(["REQ", "q", { "kinds": [TEXT_NOTE], name: [value], "limit": limit }]).to_string().into()
}

struct Signer {
    context: Secp256k1<SignOnly>,
    keys: Vec<Keypair>,
}

impl Signer {
    fn new() -> Self {
        let context = Secp256k1::signing_only();
        let key = |seed| Keypair::from_seckey_byte_array(&context, [seed; 32]);
        let keys = (1..=AUTHORS).map(|seed| key(seed).expect("it is below the order")).collect();
        Self { context, keys }
    }

    fn event(&self, note: &Note) -> String {
        let key = &self.keys[note.author];
        let author = hex::encode(key.x_only_public_key().0.serialize());
        let mut tags = vec![json!(["t", note.topic])];
        tags.extend(
            note.subject.iter().map(|id| json!(["r", format!("https://example.org/{id}")])),
        );
        tags.extend(note.tag.iter().map(|tag| json!(["l", tag])));
        let text = [&note.text, &note.text[..PADDING]].concat();
        let id = Digest::of(json!([0, author, note.second, TEXT_NOTE, tags, text]).to_string()).0;
        let signature = self.context.sign_schnorr_no_aux_rand(&id, key);
        let event = json!({
            "id": hex::encode(id), "pubkey": author, "created_at": note.second, "kind": TEXT_NOTE,
            "tags": tags, "content": text, "sig": hex::encode(signature.to_byte_array()),
        });
        event.to_string()
    }
}

pub(super) struct Socket(WebSocketStream<TcpStream>);

impl Socket {
    pub(super) async fn submit(&mut self, request: &Bytes) -> anyhow::Result<()> {
        self.send(request.clone()).await?;
        let answer = self.next().await?;
        ensure!(answer.ends_with(r#"",true,""]"#), "the peer answered {answer}");
        Ok(())
    }

    /// How many stored events match, or `None` if the peer dropped the query. The subscription
    /// stays open.
    pub(super) async fn ask(&mut self, query: &Bytes) -> anyhow::Result<Option<usize>> {
        self.send(query.clone()).await?;
        let count = tokio::time::timeout(QUERY_PATIENCE, async {
            let mut count = 0;
            while !self.next().await?.starts_with(r#"["EOSE""#) {
                count += 1;
            }
            Ok(count)
        });
        count.await.ok().transpose()
    }

    pub(super) async fn unsubscribe(&mut self) -> anyhow::Result<()> {
        self.send(Bytes::from_static(br#"["CLOSE","q"]"#)).await
    }

    pub(super) async fn next_event(&mut self) -> anyhow::Result<()> {
        while !self.next().await?.starts_with(r#"["EVENT""#) {}
        Ok(())
    }

    async fn send(&mut self, text: Bytes) -> anyhow::Result<()> {
        Ok(self.0.send(Message::Text(text.try_into()?)).await?)
    }

    async fn next(&mut self) -> anyhow::Result<Utf8Bytes> {
        loop {
            let message = if let Some(ready) = self.0.next().now_or_never() {
                ready
            } else {
                // The peer leaves Nagle's algorithm on, so a delayed ACK would stall it for 40 ms.
                self.0.get_ref().set_quickack(true)?;
                tokio::time::timeout(PATIENCE, self.0.next()).await.context("the peer is silent")?
            };
            if let Message::Text(text) = message.context("the peer closed a connection")?? {
                return Ok(text);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::relay::corpus::Corpus;

    #[test]
    fn an_event_is_as_long_as_the_same_record() {
        let mut corpus = Corpus::new();
        let note = Note { subject: None, ..corpus.note("load/1".to_owned()) };
        assert_eq!(Signer::new().event(&note).len(), corpus.sign(&note).text.len());
    }
}
