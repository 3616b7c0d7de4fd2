//! The one WebSocket on which a newer daemon and the relay call each other.

mod bridge;
mod session;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use agora_core::{Backoff, Cause, Relay};
use axum::Router;
use axum::http::header::{AUTHORIZATION, SEC_WEBSOCKET_PROTOCOL};
use axum::http::{HeaderValue, Request, StatusCode};
use futures_util::{SinkExt, StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout};
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream, connect_async_with_config};
use tokio_util::sync::CancellationToken;
use tracing::Dispatch;
use tracing::instrument::WithSubscriber;
use url::{Host, Url};

use self::bridge::Bridge;
use self::session::{Call, Session};
use self::wire::{Accepted, MAX_FRAME_BYTES, MAX_IN_FLIGHT, Payload};
use super::lifecycle::{FromDaemon, MODULE_ID};
use crate::client::{ClientError, Daemon};

const WORK: &str = "The channel to the Node";
const SUBPROTOCOL: &str = "orbiplex.middleware-channel.v1";
const ATTACH_TIMEOUT: Duration = Duration::from_secs(5);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
/// A daemon restarts a module that stays away for five seconds.
const RECONNECT: Backoff =
    Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(2) };
const MAX_QUEUED_CALLS: usize = 256;

type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

/// How a daemon knows the relay that it has launched.
pub struct Launch {
    /// Where the daemon listens: `ws://`, on loopback.
    pub url: Url,
    /// The launch's id.
    pub id: String,
    /// The launch's token.
    pub token: String,
    /// The token's header, which is `Authorization` by default.
    pub header: Option<String>,
    /// The executor's id in the daemon's configuration, `agora-service-channel` by default.
    pub executor: Option<String>,
    /// The component's id there, `middleware.agora-service` by default.
    pub component: Option<String>,
}

/// The relay's end of the channel.
pub struct Channel {
    upgrade: Request<()>,
    hello: Payload,
    shutdown: CancellationToken,
    /// Each session has its own queue, so no call reaches the next one.
    calls: Mutex<Option<mpsc::Sender<Call>>>,
}

impl Channel {
    /// Checks `launch`, and sends nothing yet. The daemon may cancel `shutdown`.
    pub fn new(launch: Launch, shutdown: CancellationToken) -> Result<Self, ClientError> {
        let Launch { url, id, token, header, executor, component } = launch;
        let is_loopback = match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            name => name == Some(Host::Domain("localhost")),
        };
        let is_usable = is_loopback && url.scheme() == "ws" && !url.authority().contains('@');
        let upgrade = url.as_str().into_client_request().ok().filter(|_| is_usable);
        let mut upgrade = upgrade
            .ok_or(ClientError::Setup("give a ws:// URL on loopback, without credentials"))?;
        let (header, token) = Daemon::credential(&token, header.as_deref(), AUTHORIZATION)?;
        let headers = upgrade.headers_mut();
        headers.insert(header, token);
        headers.insert(SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static(SUBPROTOCOL));

        let executor = executor.unwrap_or_else(|| format!("{MODULE_ID}-channel"));
        let component = component.unwrap_or_else(|| format!("middleware.{MODULE_ID}"));
        if ![&id, &executor, &component].into_iter().all(|id| wire::is_id(id)) {
            return Err(ClientError::Setup(
                "the ids of launch, executor and component take 1 to 256 of A-Z a-z 0-9 . _ : / - \
                 and start with a letter or a digit",
            ));
        }
        let hello = json!({
            "executor/id": executor,
            "module/id": MODULE_ID,
            "component/id": component,
            "launch/instance-id": id,
            "contract/versions": ["v1"],
            "channel/features": ["bidirectional-rpc", "cancellation", "heartbeat"],
            "limits/requested": {
                "frame/max-bytes": MAX_FRAME_BYTES,
                "in-flight/host-to-module": MAX_IN_FLIGHT,
                "in-flight/module-to-host": MAX_IN_FLIGHT,
                "observer/queue-capacity": 1,
            },
        });
        let hello = Payload::new("middleware-channel-hello.v1", hello);
        Ok(Self { upgrade, hello, shutdown, calls: Mutex::default() })
    }

    pub(super) fn is_attached(&self) -> bool {
        self.calls.lock().as_ref().is_some_and(|calls| !calls.is_closed())
    }

    /// Serves the daemon from `routes`, and attaches again whenever the channel is lost. It ends
    /// after the shutdown, once the calls in flight are answered.
    pub async fn run(self: Arc<Self>, relay: Arc<Relay>, routes: Router) {
        let bridge = Bridge { routes, daemon: FromDaemon { shutdown: self.shutdown.clone() } };
        let drained = CancellationToken::new();
        let task = || async {
            self.stay_attached(&relay, &bridge).await;
            drained.cancel();
            std::future::pending::<()>().await;
        };
        drained.run_until_cancelled(relay.health().supervise(WORK, task)).await;
    }

    async fn stay_attached(&self, relay: &Relay, bridge: &Bridge) {
        let report = |result| relay.health().report(Cause::NodeUnreachable, WORK, &result);
        let mut failures = 0_u32;
        // At `trace`, the WebSocket library would log the token and every frame.
        let attach = || timeout(ATTACH_TIMEOUT, self.attach()).with_subscriber(Dispatch::none());
        while let Some(attached) = self.shutdown.run_until_cancelled(attach()).await {
            let ended = match attached {
                Ok(Ok((socket, terms))) => {
                    tracing::info!(epoch = terms.epoch, "attached to the Node's channel");
                    report(Ok(()));
                    let (began, session) =
                        (Instant::now(), self.converse(socket, terms, bridge, relay));
                    let ended = session.with_subscriber(Dispatch::none()).await;
                    if began.elapsed() > RECONNECT.longest {
                        failures = 0;
                    }
                    ended
                }
                Ok(Err(cause)) => Err(cause),
                Err(_) => Err(format!("the daemon did not accept it within {ATTACH_TIMEOUT:?}")),
            };
            report(ended);
            self.shutdown.run_until_cancelled(tokio::time::sleep(RECONNECT.delay(failures))).await;
            failures = failures.saturating_add(1);
        }
    }

    async fn attach(&self) -> Result<(Socket, Accepted), String> {
        let limit = Some(MAX_FRAME_BYTES);
        let config = WebSocketConfig::default().max_frame_size(limit).max_message_size(limit);
        let greeting = async {
            let upgrade = self.upgrade.clone();
            let (mut socket, _) = connect_async_with_config(upgrade, Some(config), true).await?;
            socket.send(self.hello.text.get().into()).await.map(|()| socket)
        };
        let mut socket = greeting.await.map_err(|error| error.to_string())?;
        loop {
            if let Some(text) = session::text_of(socket.next().await)? {
                return Ok((socket, Accepted::parse(&text)?));
            }
        }
    }

    /// Writing has its own queue, or two ends that both write at length would wait for each other.
    async fn converse(
        &self,
        socket: Socket,
        terms: Accepted,
        bridge: &Bridge,
        relay: &Relay,
    ) -> Result<(), String> {
        let (sink, reader) = socket.split();
        let (writer, mut outgoing) = mpsc::channel(2 * MAX_IN_FLIGHT);
        let (caller, calls) = mpsc::channel(MAX_QUEUED_CALLS);
        *self.calls.lock() = Some(caller);
        let outgoing = stream::poll_fn(|context| outgoing.poll_recv(context));
        let mut writing = std::pin::pin!(outgoing.map(Ok).forward(sink));
        tokio::select! {
            ended = Session::new(terms, bridge, relay, writer).run(reader, calls) => {
                // The queue has ended with the session: the rest of it is sent, and then Close.
                _ = timeout(CLOSE_TIMEOUT, writing).await;
                ended
            }
            written = &mut writing => written.map_err(|error| error.to_string()),
        }
    }

    /// The daemon, as it is reached through this channel.
    pub fn daemon(self: &Arc<Self>) -> Daemon {
        let channel = self.clone();
        Daemon::over(Box::new(move |capability, request| {
            Box::pin(channel.clone().call(capability, request))
        }))
    }

    async fn call(
        self: Arc<Self>,
        capability: &'static str,
        request: Value,
    ) -> Result<(StatusCode, Value), String> {
        let calls = self.calls.lock().clone().filter(|calls| !calls.is_closed());
        let calls = calls.ok_or("the channel to the daemon is not attached")?;
        let (caller, answer) = oneshot::channel();
        let call = Call { capability, request, caller };
        calls.try_send(call).map_err(|_| "too many calls wait for the daemon")?;
        let answer = timeout(Daemon::PATIENCE, answer).await;
        let answer = answer.map_err(|_| "no answer from the daemon in time")?;
        answer.map_err(|_| "the channel to the daemon was lost")?
    }
}
