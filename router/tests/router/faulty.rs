//! A Registry and a Router behind a minimal HTTP server that injects faults.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use agora_router::{
    AdmissionToken, Agent, Delivery, Inbox, MessageId, Origin, PrivateKey, RegisterResult,
    Registration, RegistryClient, RegistryServer, Route, RouterClient, RouterLimits, RouterServer,
    SignedMessage, SystemClock,
};
use http::{HeaderMap, HeaderName};
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;

pub(crate) const PATIENCE: Duration = Duration::from_mins(1);
pub(crate) const JSON: &str = "application/json";

/// What happens to one request.
pub(crate) enum Fault {
    /// The connection closes before the server sees it.
    LoseRequest,
    /// The connection closes after the server has acted.
    LoseAnswer,
    /// The Router restarts just before it.
    Restart,
    Hang,
    /// Answers with this status, media type and body instead.
    Answer(u16, &'static str, String),
    /// Replaces the first text with the second in the true answer.
    Replace(String, String),
}

pub(crate) struct Network {
    pub(crate) origin: Origin,
    pub(crate) registry: RegistryClient,
    pub(crate) router: RouterClient,
    pub(crate) token: AdmissionToken,
    registry_server: RegistryServer,
    router_server: Mutex<Arc<RouterServer>>,
    faults: Mutex<VecDeque<(Route, Fault)>>,
    _directory: TempDir,
}

impl Network {
    /// The ring holds three messages.
    pub(crate) async fn start() -> Arc<Self> {
        let (directory, token) = (TempDir::new().unwrap(), AdmissionToken::generate());
        let server =
            RegistryServer::open(directory.path(), token.clone(), SystemClock).await.unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin: Origin = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
        let registry = RegistryClient::new(origin.clone(), server.public_key().clone(), PATIENCE);
        let network = Arc::new(Self {
            router: RouterClient::new(origin.clone(), PATIENCE, PATIENCE),
            router_server: Mutex::new(new_router(&registry)),
            registry_server: server,
            faults: Mutex::default(),
            _directory: directory,
            origin,
            registry,
            token,
        });
        let serving = network.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serving.clone().answer(stream));
            }
        });
        network
    }

    /// Spoils the next requests to `route`, one for each fault.
    pub(crate) fn inject(&self, route: Route, faults: impl IntoIterator<Item = Fault>) {
        self.faults.lock().extend(faults.into_iter().map(|fault| (route, fault)));
    }

    pub(crate) fn restart_router(&self) {
        *self.router_server.lock() = new_router(&self.registry);
    }

    pub(crate) async fn enroll(&self, name: &str) -> Agent {
        let key = PrivateKey::generate();
        let request = Registration::new(name.parse().unwrap(), key.public_key().clone());
        match self.registry.register(&request, &key, &self.token).await {
            Ok(RegisterResult::Registered(card)) => Agent::new(card, key).unwrap(),
            other => panic!("expected a card, got {other:?}"),
        }
    }

    pub(crate) async fn inbox(&self, agent: &Agent) -> Inbox {
        Inbox::open(self.router.clone(), self.registry.clone(), agent.clone()).await.unwrap()
    }

    pub(crate) async fn say(&self, from: &Agent, to: &Agent, text: &str) -> SignedMessage {
        let message = note(from, to, text);
        self.router.publish(from, &message).await.unwrap();
        message
    }

    async fn answer(self: Arc<Self>, stream: TcpStream) {
        let mut stream = BufReader::new(stream);
        let Some((route, fields, body)) = read_request(&mut stream).await else { return };
        let fault = self.faults.lock().pop_front_if(|(target, _)| *target == route);
        let fault = fault.map(|(_, fault)| fault);
        let (status, media_type, answer) = match fault {
            Some(Fault::LoseRequest) => return,
            Some(Fault::Hang) => std::future::pending().await,
            Some(Fault::Answer(status, media_type, answer)) => (status, media_type, answer),
            _ => {
                if matches!(fault, Some(Fault::Restart)) {
                    self.restart_router();
                }
                let (status, answer) = self.true_answer(route, &fields, &body).await;
                match fault {
                    Some(Fault::LoseAnswer) => return,
                    Some(Fault::Replace(from, to)) => (status, JSON, answer.replace(&from, &to)),
                    _ => (status, JSON, answer),
                }
            }
        };
        let response = format!(
            "HTTP/1.1 {status} \r\ncontent-type: {media_type}\r\nconnection: close\r\n\r\n{answer}"
        );
        let _ = stream.write_all(response.as_bytes()).await;
    }

    async fn true_answer(&self, route: Route, fields: &HeaderMap, body: &[u8]) -> (u16, String) {
        let router = self.router_server.lock().clone();
        let result = match route {
            Route::Send => router.send(fields, body).await,
            Route::Poll => router.poll(fields, body).await,
            Route::Register => self.registry_server.register(fields, body).await,
            Route::Lookup => self.registry_server.lookup(fields, body).await,
        };
        match result.map_err(agora_router::Refusal::encode) {
            Ok(answer) => (200, answer),
            Err((status, answer)) => (status.as_u16(), answer),
        }
    }
}

fn new_router(registry: &RegistryClient) -> Arc<RouterServer> {
    let limits = RouterLimits { retained_messages: 3.try_into().unwrap(), ..Default::default() };
    Arc::new(
        RouterServer::new(limits, registry.clone(), SystemClock, CancellationToken::new()).unwrap(),
    )
}

async fn read_request(stream: &mut BufReader<TcpStream>) -> Option<(Route, HeaderMap, Vec<u8>)> {
    let mut lines = stream.lines();
    let first = lines.next_line().await.ok()??;
    let routes = [Route::Send, Route::Poll, Route::Register, Route::Lookup];
    let route = routes.into_iter().find(|route| first.contains(route.path()))?;
    let mut fields = HeaderMap::new();
    while let Some((name, value)) = lines.next_line().await.ok()??.split_once(": ") {
        fields.append(name.parse::<HeaderName>().ok()?, value.parse().ok()?);
    }
    let mut body = vec![0; fields["content-length"].to_str().ok()?.parse().ok()?];
    stream.read_exact(&mut body).await.ok()?;
    Some((route, fields, body))
}

pub(crate) fn note(from: &Agent, to: &Agent, text: &str) -> SignedMessage {
    from.sign_message([to.id()], MessageId::random(), text.as_bytes()).unwrap()
}

/// The bodies of the inbox's next batch.
pub(crate) async fn texts(inbox: &mut Inbox) -> Vec<String> {
    match inbox.next().await {
        Ok(Delivery::Messages(messages)) => {
            messages.iter().map(|message| String::from_utf8_lossy(message.body()).into()).collect()
        }
        other => panic!("expected messages, got {other:?}"),
    }
}
