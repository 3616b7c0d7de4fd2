//! The least that a delivery can take on this machine: one write to each socket, and nothing else.

use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::Arc;

use super::contender::Session;
use crate::relay::link::Link;
use crate::relay::load::several;

const HEAD: &[u8] = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";

/// The sending ends of streams, with no relay behind them.
pub(super) struct BareSockets(Arc<[TcpStream]>);

impl BareSockets {
    /// The sockets, and their subscribers.
    pub(super) async fn open(count: usize) -> anyhow::Result<(Self, Vec<Session<'static>>)> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let pairs = several(count, async || {
            let mut link = Link::open(listener.local_addr()?).await?;
            let (mut socket, _) = listener.accept()?;
            socket.set_nodelay(true)?;
            socket.write_all(HEAD)?;
            link.subscribe("/").await?;
            Ok((socket, Session::Agora(link)))
        });
        let (sockets, audience): (Vec<_>, _) = pairs.await?.into_iter().unzip();
        Ok((Self(sockets.into()), audience))
    }

    /// Writes `text` to every socket as one event, from a thread of its own.
    pub(super) async fn deliver(&self, text: &[u8]) -> anyhow::Result<()> {
        let event = [b"event: agora.record\nid: ", text, b"\n\n"].concat();
        let chunk = [format!("{:x}\r\n", event.len()).as_bytes(), &event, b"\r\n"].concat();
        let sockets = self.0.clone();
        let write = move || -> io::Result<()> {
            sockets.iter().try_for_each(|mut socket| socket.write_all(&chunk))
        };
        Ok(tokio::task::spawn_blocking(write).await??)
    }
}
