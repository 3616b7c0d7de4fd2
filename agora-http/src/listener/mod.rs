//! Accepts connections, within caps and time-outs, and drains them at shutdown.

mod places;
mod request_body;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use agora_core::{Claimant, Rank};
use axum::extract::ConnectInfo;
use axum::http::header::{CONNECTION, CONTENT_TYPE, RETRY_AFTER, UPGRADE};
use axum::http::{HeaderMap, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::future::{self, BoxFuture, Either};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use ipnet::IpNet;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::Service;

pub(crate) use self::places::ConnectionSlot;
pub use self::places::Ranking;
use self::places::{Lobby, Places};
use self::request_body::RequestBody;
use crate::shares::remote_client;
use crate::tls::ServerCertificate;

const BACKLOG: u32 = 4096;
/// Bounds a request's head, and what a stalled reader keeps queued in the process.
const BUFFER_BYTES: usize = 64 * 1024;
const DRAIN_TIME: Duration = Duration::from_secs(3);
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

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
    ranking: Ranking,
    refusal: fn() -> Response,
}

impl Listener {
    /// Binds `address`. Must be called inside a Tokio runtime.
    pub fn bind(address: SocketAddr, limits: ConnectionLimits) -> io::Result<Self> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.set_nodelay(true)?;
        socket.bind(address)?;
        let (socket, ranking) = (socket.listen(BACKLOG)?, Box::new(|_: &_| Rank::Stranger));
        Ok(Self { socket, limits, certificate: None, ranking, refusal: overloaded })
    }

    /// Speaks HTTPS, with whatever `certificate` holds when each connection arrives.
    #[must_use]
    pub fn with_tls(self, certificate: Arc<ServerCertificate>) -> Self {
        Self { certificate: Some(certificate), ..self }
    }

    /// Keeps a few connections past the cap for those whom `ranking` knows.
    #[must_use]
    pub fn with_ranking(self, ranking: Ranking) -> Self {
        Self { ranking, ..self }
    }

    /// Answers connections past the cap with `refusal`.
    #[must_use]
    pub(crate) fn refusing_with(self, refusal: fn() -> Response) -> Self {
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
        let Self { socket, limits, certificate, ranking, refusal } = self;
        let places = Places::new(limits.max_connections, limits.max_per_client, ranking);
        let server = Arc::new(Server { routes, limits, certificate, places, refusal });
        let (connections, mut lobby) = (TaskTracker::new(), Lobby::default());
        while let Some(accepted) = shutdown.run_until_cancelled(socket.accept()).await {
            let (stream, peer) = match accepted {
                Ok(accepted) => accepted,
                Err(error) => {
                    // Out of descriptors, as a rule: trying again at once would only spin.
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                    continue;
                }
            };
            let (slot, shutdown) = (ConnectionSlot::default(), shutdown.child_token());
            let is_placed = server.admit(&slot, peer, &HeaderMap::new());
            let connection =
                Connection { server: server.clone(), peer, slot: slot.clone(), shutdown };
            let task = connections.spawn(connection.run(stream));
            if !is_placed {
                lobby.enter(&slot, task).await;
            }
        }
        drop(socket);
        connections.close();
        let _ = tokio::time::timeout(DRAIN_TIME, connections.wait()).await;
    }
}

fn overloaded() -> Response {
    let body = r#"{"error":"overloaded","message":"the server is at its limit of connections"}"#;
    let headers = [(CONTENT_TYPE, "application/json"), (RETRY_AFTER, "1")];
    (StatusCode::SERVICE_UNAVAILABLE, headers, body).into_response()
}

/// What all connections share.
struct Server {
    routes: axum::Router,
    limits: ConnectionLimits,
    certificate: Option<Arc<ServerCertificate>>,
    places: Places,
    refusal: fn() -> Response,
}

impl Server {
    fn admit(&self, slot: &ConnectionSlot, peer: SocketAddr, headers: &HeaderMap) -> bool {
        self.places.admit(slot, self.limits.claimant(peer), headers)
    }
}

struct Connection {
    server: Arc<Server>,
    peer: SocketAddr,
    slot: ConnectionSlot,
    shutdown: CancellationToken,
}

impl Connection {
    async fn run(self, stream: TcpStream) {
        let Some(certificate) = self.server.certificate.clone() else {
            return self.speak_http(stream).await;
        };
        // Boxed, so that plain connections do not carry the room for a TLS session.
        Box::pin(async move {
            let handshake = certificate.acceptor().accept(stream);
            let patience = self.server.limits.header_timeout;
            if let Ok(Ok(stream)) = tokio::time::timeout(patience, handshake).await {
                self.speak_http(stream).await;
            }
        })
        .await;
    }

    async fn speak_http(self, stream: impl AsyncRead + AsyncWrite + Send + 'static) {
        let ConnectionLimits { header_timeout, write_timeout, .. } = self.server.limits;
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(write_timeout));
        let service = hyper::service::service_fn(move |request: Request<_>| {
            let mut request = RequestBody::of(request);
            if !self.server.admit(&self.slot, self.peer, request.headers()) {
                let refusal = ([(CONNECTION, "close")], (self.server.refusal)());
                return Either::Left(future::ok(refusal.into_response()));
            }
            request.extensions_mut().insert(ConnectInfo(self.peer));
            if request.headers().contains_key(UPGRADE) {
                request.extensions_mut().insert(self.slot.clone());
            }
            Either::Right(self.server.routes.clone().call(request))
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(header_timeout)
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
