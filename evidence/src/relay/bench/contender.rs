//! The same operations on Agora and on the peer.

use std::time::Duration;

use anyhow::ensure;
use bytes::Bytes;

use super::peer::{self, Peer, Socket};
use crate::relay::corpus::{Corpus, Note};
use crate::relay::link::{self, Link};
use crate::relay::load::{drive, several};
use crate::relay::process::{Process, file_bytes};
use crate::relay::server::Server;

pub(super) const WRITERS: usize = 64;
pub(super) const READERS: usize = 8;
pub(super) const NEWEST: usize = 20;

pub(super) enum Contender {
    Agora(Server),
    Peer(Peer),
}

pub(super) enum Session<'a> {
    Agora(Link),
    Peer(Box<Socket>, &'a Peer),
}

impl Contender {
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Agora(_) => "Agora",
            Self::Peer(_) => "nostr-rs-relay",
        }
    }

    pub(super) fn process(&self) -> &Process {
        match self {
            Self::Agora(server) => &server.process,
            Self::Peer(peer) => &peer.process,
        }
    }

    pub(super) fn submissions(&self, corpus: &Corpus, notes: &[Note]) -> Vec<Bytes> {
        let sign = |note| match self {
            Self::Agora(_) => link::submission(corpus, note),
            Self::Peer(peer) => peer.submission(note),
        };
        notes.iter().map(sign).collect()
    }

    pub(super) fn page_request(&self, topic: &str) -> Bytes {
        match self {
            Self::Agora(_) => link::get(&link::records_path(topic)),
            Self::Peer(_) => peer::query("#t", topic, 100),
        }
    }

    pub(super) fn newest_request(&self, topic: &str) -> Bytes {
        match self {
            Self::Agora(_) => newest(&format!("topic={topic}&by=authored")),
            Self::Peer(_) => peer::query("#t", topic, NEWEST),
        }
    }

    pub(super) fn tag_request(&self, tag: &str) -> Bytes {
        match self {
            Self::Agora(_) => newest(&format!("prefix=&tag={tag}")),
            Self::Peer(_) => peer::query("#l", tag, NEWEST),
        }
    }

    pub(super) async fn sessions(&self, count: usize) -> anyhow::Result<Vec<Session<'_>>> {
        several(count, async || match self {
            Self::Agora(server) => Ok(Session::Agora(server.link().await?)),
            Self::Peer(peer) => Ok(Session::Peer(Box::new(peer.connect().await?), peer)),
        })
        .await
    }

    pub(super) async fn subscribers(
        &self,
        topic: &str,
        count: usize,
    ) -> anyhow::Result<Vec<Session<'_>>> {
        several(count, async || match self {
            Self::Agora(server) => {
                Ok(Session::Agora(server.subscriber(&link::subscribe_path(topic)).await?))
            }
            Self::Peer(peer) => {
                let mut socket = peer.connect().await?;
                socket.ask(&peer::query("#t", topic, 100)).await?;
                Ok(Session::Peer(Box::new(socket), peer))
            }
        })
        .await
    }

    /// Stores `notes` the quickest way.
    pub(super) async fn fill(&self, corpus: &Corpus, notes: &[Note]) -> anyhow::Result<()> {
        if let Self::Agora(server) = self {
            return server.fill(corpus, notes).await;
        }
        let requests = self.submissions(corpus, notes);
        submit_all(&mut self.sessions(WRITERS).await?, &requests).await.map(drop)
    }

    /// Stops it, and gives the size of its database. A write-ahead log does not grow with the
    /// records, so none is counted.
    pub(super) async fn stored_bytes(self) -> anyhow::Result<u64> {
        match self {
            Self::Agora(server) => file_bytes(&server.stop().await?.data(), ""),
            Self::Peer(peer) => {
                peer.process.stop().await?;
                file_bytes(peer.directory.path(), ".db")
            }
        }
    }
}

fn newest(selection: &str) -> Bytes {
    link::get(&format!("/v1/agora/records?{selection}&order=newest&limit={NEWEST}"))
}

pub(super) async fn submit_all(
    sessions: &mut [Session<'_>],
    requests: &[Bytes],
) -> anyhow::Result<Vec<Duration>> {
    drive(sessions, requests, async |session, request| session.submit(request).await).await
}

impl Session<'_> {
    /// Fails unless the record is stored as new.
    pub(super) async fn submit(&mut self, request: &Bytes) -> anyhow::Result<()> {
        match self {
            Self::Agora(link) => link.exchange(request).await?.expect(201).map(drop),
            Self::Peer(socket, _) => socket.submit(request).await,
        }
    }

    /// Fails unless the page has `expected` records.
    pub(super) async fn page(&mut self, request: &Bytes, expected: usize) -> anyhow::Result<()> {
        let count = match self {
            Self::Agora(link) => {
                link.exchange(request).await?.expect(200)?.count(link::RECORD_MARK)
            }
            Self::Peer(socket, peer) => loop {
                if let Some(count) = socket.ask(request).await? {
                    socket.unsubscribe().await?;
                    break count;
                }
                // A new connection, so that a late part of the lost answer is not counted.
                **socket = peer.connect().await?;
                peer.unanswered.update(|count| count + 1);
                ensure!(peer.unanswered.get() < 200, "the peer drops too many queries");
            },
        };
        ensure!(count == expected, "a page has {count} records, not {expected}");
        Ok(())
    }

    pub(super) async fn next_record(&mut self) -> anyhow::Result<()> {
        match self {
            Self::Agora(link) => link.next_record().await.map(drop),
            Self::Peer(socket, _) => socket.next_event().await,
        }
    }
}
