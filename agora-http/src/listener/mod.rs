//! Accepts connections, within caps and time-outs, and drains them at shutdown.

mod request_body;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use agora_core::{Claim, Claimant, Pool, PoolSize, Rank};
use axum::extract::ConnectInfo;
use axum::http::Request;
use axum::http::header::UPGRADE;
use futures_util::future::BoxFuture;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use ipnet::IpNet;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::Service;

use self::request_body::RequestBody;
use crate::shares::remote_client;
use crate::tls::ServerCertificate;

const BACKLOG: u32 = 4096;
/// Bounds a request's head, and what a stalled reader keeps queued in the process.
const BUFFER_BYTES: usize = 64 * 1024;
const DRAIN_TIME: Duration = Duration::from_secs(3);
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
/// Connections past the cap that are held for a moment, only to be told so.
const MAX_REFUSING: usize = 16;
const REFUSAL_TIME: Duration = Duration::from_millis(250);
const REFUSAL: &str = concat!(
    "HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\n",
    "content-type: application/json\r\n\r\n",
    r#"{"error":"overloaded","message":"the server is at its limit of connections"}"#,
);

/// What one listener allows its connections.
#[derive(Debug, Clone)]
pub struct ConnectionLimits {
    /// Connections open at once. Further ones get a 503.
    pub max_connections: usize,
    /// Of those, from one client that is neither on loopback nor among `proxies`.
    pub max_per_client: usize,
    /// The peers that speak for many clients.
    pub proxies: Vec<IpNet>,
    /// For a TLS handshake, for a request's head, and for idling between requests.
    pub header_timeout: Duration,
    /// How long a peer may leave a response unread.
    pub write_timeout: Duration,
}

impl Default for ConnectionLimits {
    fn default() -> Self {
        Self {
            max_connections: 16_384,
            max_per_client: 1024,
            proxies: Vec::new(),
            header_timeout: Duration::from_secs(15),
            write_timeout: Duration::from_mins(2),
        }
    }
}

impl ConnectionLimits {
    fn claimant(&self, peer: SocketAddr) -> Claimant {
        let is_proxy = self.proxies.iter().any(|proxy| proxy.contains(&peer.ip().to_canonical()));
        Claimant { rank: Rank::Stranger, client: remote_client(peer.ip()).filter(|_| !is_proxy) }
    }
}

/// A bound HTTP/1.1 socket. Handlers find the peer's address as [`ConnectInfo`].
pub struct Listener {
    socket: TcpListener,
    limits: ConnectionLimits,
    certificate: Option<Arc<ServerCertificate>>,
    refusal: &'static str,
}

impl Listener {
    /// Binds `address`. Must be called inside a Tokio runtime.
    pub fn bind(address: SocketAddr, limits: ConnectionLimits) -> io::Result<Self> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.set_nodelay(true)?;
        socket.bind(address)?;
        Ok(Self { socket: socket.listen(BACKLOG)?, limits, certificate: None, refusal: REFUSAL })
    }

    /// Speaks HTTPS, with whatever `certificate` holds when each connection arrives.
    #[must_use]
    pub fn with_tls(self, certificate: Arc<ServerCertificate>) -> Self {
        Self { certificate: Some(certificate), ..self }
    }

    /// Answers connections past the cap with `refusal`, a whole HTTP response.
    #[must_use]
    pub(crate) fn refusing_with(self, refusal: &'static str) -> Self {
        Self { refusal, ..self }
    }

    /// The bound address, with the port that the system chose if 0 was asked for.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// Serves until `shutdown`, then gives requests in flight three seconds to finish.
    pub fn serve(
        self,
        routes: axum::Router,
        shutdown: CancellationToken,
    ) -> BoxFuture<'static, ()> {
        // Boxed, so that it is compiled here and not in the caller's crate, which is optimised less.
        Box::pin(self.accept(routes, shutdown))
    }

    async fn accept(self, routes: axum::Router, shutdown: CancellationToken) {
        let (public, share) = (self.limits.max_connections, self.limits.max_per_client);
        let admitted = Pool::new("connections", PoolSize { public, reserve: 0, share });
        let refusing = Arc::new(Semaphore::new(MAX_REFUSING));
        let connections = TaskTracker::new();
        while let Some(accepted) = shutdown.run_until_cancelled(self.socket.accept()).await {
            let (stream, peer) = match accepted {
                Ok(accepted) => accepted,
                Err(error) => {
                    // Out of descriptors, as a rule: trying again at once would only spin.
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                    continue;
                }
            };
            if let Ok(place) = admitted.take(self.limits.claimant(peer), 1) {
                let connection = Connection {
                    peer,
                    slot: ConnectionSlot { _place: Arc::new(place) },
                    routes: routes.clone(),
                    header_timeout: self.limits.header_timeout,
                    write_timeout: self.limits.write_timeout,
                    shutdown: shutdown.child_token(),
                };
                let certificate = self.certificate.clone();
                connections.spawn(connection.run(stream, certificate));
            } else if self.certificate.is_none()
                && let Ok(permit) = refusing.clone().try_acquire_owned()
            {
                let refusing = refuse(stream, self.refusal);
                tokio::spawn(async move {
                    let _ = tokio::time::timeout(REFUSAL_TIME, refusing).await;
                    drop(permit);
                });
            }
        }
        drop(self.socket);
        connections.close();
        let _ = tokio::time::timeout(DRAIN_TIME, connections.wait()).await;
    }
}

async fn refuse(mut stream: TcpStream, refusal: &str) -> io::Result<u64> {
    stream.write_all(refusal.as_bytes()).await?;
    stream.shutdown().await?;
    // Closing with the request unread would reset the connection and discard the answer.
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
}

/// A connection's place under the cap. A handler that upgrades the connection keeps a clone.
#[derive(Clone)]
pub(crate) struct ConnectionSlot {
    _place: Arc<Claim>,
}

struct Connection {
    peer: SocketAddr,
    slot: ConnectionSlot,
    routes: axum::Router,
    header_timeout: Duration,
    write_timeout: Duration,
    shutdown: CancellationToken,
}

impl Connection {
    async fn run(self, stream: TcpStream, certificate: Option<Arc<ServerCertificate>>) {
        let Some(certificate) = certificate else {
            return self.speak_http(stream).await;
        };
        // Boxed, so that plain connections do not carry the room for a TLS session.
        Box::pin(async move {
            let handshake = certificate.acceptor().accept(stream);
            if let Ok(Ok(stream)) = tokio::time::timeout(self.header_timeout, handshake).await {
                self.speak_http(stream).await;
            }
        })
        .await;
    }

    async fn speak_http(self, stream: impl AsyncRead + AsyncWrite + Send + 'static) {
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(self.write_timeout));
        let service = hyper::service::service_fn(move |mut request: Request<_>| {
            request.extensions_mut().insert(ConnectInfo(self.peer));
            if request.headers().contains_key(UPGRADE) {
                request.extensions_mut().insert(self.slot.clone());
            }
            self.routes.clone().call(RequestBody::of(request))
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(self.header_timeout)
            .max_buf_size(BUFFER_BYTES)
            .max_header_size(BUFFER_BYTES)
            // Otherwise an answer may be copied into a buffer that no budget knows of.
            .writev(true)
            .serve_connection(TokioIo::new(Box::pin(stream)), service)
            .with_upgrades();
        tokio::pin!(connection);
        if self.shutdown.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_remote_peer_that_is_no_proxy_is_held_to_a_share() {
        let proxies = vec!["10.0.0.0/8".parse().unwrap()];
        let limits = ConnectionLimits { proxies, ..ConnectionLimits::default() };
        for (peer, client) in [
            ("192.0.2.1:1", "192.0.2.1"),
            ("[::ffff:192.0.2.1]:1", "192.0.2.1"),
            ("[2001:db8::7]:1", "2001:db8::"),
            ("[::ffff:10.1.1.1]:1", ""),
            ("127.0.0.1:1", ""),
        ] {
            assert_eq!(limits.claimant(peer.parse().unwrap()).client, client.parse().ok());
        }
    }
}
