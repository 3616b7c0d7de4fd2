//! A Registry and Routers as child processes on loopback, and the lightest client that can load them.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use agora_router::{
    AdmissionToken, Agent, Clock, PollCursor, PollRequest, PrivateKey, PublicKey, RegisterResult,
    Registration, RegistryClient, RegistryServer, Route, RouterInstanceId, SendMode, SendRequest,
    SignedMessage, SystemClock,
};
use anyhow::{Context, bail, ensure};
use serde_json::Value;
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(30);

/// A child that listens, and is killed when dropped.
struct Server {
    child: Child,
    address: SocketAddr,
}

impl Server {
    fn start(command: impl FnOnce(SocketAddr) -> Command) -> anyhow::Result<Self> {
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let child = command(address).stderr(Stdio::null()).spawn().context("cannot run agora")?;
        let mut server = Self { child, address };
        // Listening is not enough: the Registry binds before it opens its database.
        let health = b"GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n";
        while !matches!(Connection::open(address).and_then(|mut c| c.call(health)), Ok((204, _))) {
            if let Some(status) = server.child.try_wait()? {
                bail!("a server ended before it was ready: {status}");
            }
            sleep(Duration::from_millis(20));
        }
        Ok(server)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

pub(super) struct Registry {
    pub(super) agents: Vec<Agent>,
    agora: PathBuf,
    server: Server,
    key: PublicKey,
    _directory: TempDir,
}

impl Registry {
    pub(super) fn start(agora: &Path, agent_count: usize) -> anyhow::Result<Self> {
        let (directory, token) = (TempDir::new()?, AdmissionToken::generate());
        let token_file = directory.path().join("token");
        fs::write(&token_file, token.reveal())?;
        let server = Server::start(|address| {
            let mut command = Command::new(agora);
            command.args(["registry", "serve", "--listen", &address.to_string()]);
            command.arg("--data-dir").arg(directory.path());
            command.arg("--admission-token-file").arg(token_file);
            command
        })?;
        let runtime = tokio::runtime::Runtime::new()?;
        let key = runtime.block_on(RegistryServer::public_key_in(directory.path()))?;
        let origin = format!("http://{}", server.address).parse()?;
        let client = RegistryClient::new(origin, key.clone(), PATIENCE);
        let enroll = |number| {
            let key = PrivateKey::generate();
            let request =
                Registration::new(format!("agent-{number}").parse()?, key.public_key().clone());
            match runtime.block_on(client.register(&request, &key, &token))? {
                RegisterResult::Registered(card) => Ok(Agent::new(card, key)?),
                other => bail!("cannot register: {other:?}"),
            }
        };
        let agents = (0..agent_count).map(enroll).collect::<Result<_, _>>()?;
        Ok(Self { agents, agora: agora.to_owned(), server, key, _directory: directory })
    }

    /// Starts a Router. `settings` are named without their common prefix.
    pub(super) fn start_router(&self, settings: &[(&str, &str)]) -> anyhow::Result<Router> {
        let server = Server::start(|address| {
            let mut command = Command::new(&self.agora);
            (command.args(["router", "serve"]).env_clear())
                .env("SHARNESS_ROUTER_PORT", address.port().to_string())
                .env("SHARNESS_ROUTER_REGISTRY_ORIGIN", format!("http://{}", self.server.address))
                .env("SHARNESS_ROUTER_REGISTRY_SIGNER_PUBLIC_KEY", self.key.to_string())
                .envs(
                    settings.iter().map(|(key, value)| (format!("SHARNESS_ROUTER_{key}"), value)),
                );
            command
        })?;
        let mut router = Router { server, instance: [0; 16].into() };
        router.instance =
            text_member(&router.anchor(&self.agents[0])?, "routerInstanceId")?.parse()?;
        Ok(router)
    }
}

pub(super) struct Router {
    server: Server,
    instance: RouterInstanceId,
}

impl Router {
    pub(super) fn pid(&self) -> u32 {
        self.server.child.id()
    }

    pub(super) fn connect(&self) -> anyhow::Result<Connection> {
        Connection::open(self.server.address)
    }

    /// The bytes of a request that is valid for `lifetime` seconds from now.
    fn sign(
        &self,
        caller: &Agent,
        route: Route,
        body: &str,
        lifetime: i64,
    ) -> anyhow::Result<Vec<u8>> {
        let (host, now) = (self.server.address.to_string().parse()?, SystemClock.now().as_second());
        let mut request = Vec::new();
        write!(request, "POST {} HTTP/1.1\r\n", route.path())?;
        for (name, value) in
            &caller.sign_request(route, host, body.as_bytes(), now..=now + lifetime)?
        {
            write!(request, "{name}: {}\r\n", value.to_str()?)?;
        }
        write!(request, "content-length: {}\r\n\r\n{body}", body.len())?;
        Ok(request)
    }

    pub(super) fn sign_send(
        &self,
        caller: &Agent,
        message: &SignedMessage,
        lifetime: i64,
    ) -> anyhow::Result<Vec<u8>> {
        let request =
            SendRequest { expected_instance: self.instance, mode: SendMode::Initial, message };
        self.sign(caller, Route::Send, &request.encode(caller.id()), lifetime)
    }

    pub(super) fn sign_poll(
        &self,
        caller: &Agent,
        request: PollRequest<'_>,
    ) -> anyhow::Result<Vec<u8>> {
        self.sign(caller, Route::Poll, &request.encode(caller.id()), 300)
    }

    /// The text of an empty batch.
    pub(super) fn anchor(&self, caller: &Agent) -> anyhow::Result<String> {
        let (status, batch) =
            self.connect()?.call(&self.sign_poll(caller, PollRequest::Anchor)?)?;
        ensure!(status == 200, "a poll got {status} {batch}");
        Ok(batch)
    }

    /// Starts a poll that continues after `batch`, on a connection of its own.
    pub(super) fn hold(&self, caller: &Agent, batch: &str) -> anyhow::Result<Connection> {
        let cursor: PollCursor = text_member(batch, "pollCursor")?.parse()?;
        let mut connection = self.connect()?;
        connection.write(&self.sign_poll(caller, PollRequest::After(&cursor))?)?;
        Ok(connection)
    }

    /// Sends `requests`, `width` at a time, and counts those that were carried out. The rest must
    /// have been refused for overload.
    pub(super) fn load(&self, requests: &[Vec<u8>], width: usize) -> anyhow::Result<usize> {
        let mut connections = (0..width).map(|_| self.connect()).collect::<Result<Vec<_>, _>>()?;
        let mut done = 0;
        for wave in requests.chunks(width) {
            for (connection, request) in connections.iter_mut().zip(wave) {
                connection.write(request)?;
            }
            for connection in &mut connections[..wave.len()] {
                match connection.read()? {
                    (200, body)
                        if body.contains(r#""accepted""#) || body.contains(r#""batch""#) =>
                    {
                        done += 1;
                    }
                    (429, _) => {}
                    (status, body) => bail!("a request got {status} {body}"),
                }
            }
        }
        Ok(done)
    }
}

fn text_member(object: &str, name: &str) -> anyhow::Result<String> {
    let value = object.parse::<Value>()?;
    Ok(value[name].as_str().with_context(|| format!("no {name} in {object}"))?.to_owned())
}

/// HTTP/1.1 for requests signed beforehand. A general client would use more CPU than the Router.
pub(super) struct Connection(BufReader<TcpStream>);

impl Connection {
    fn open(address: SocketAddr) -> anyhow::Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        Ok(Self(BufReader::new(stream)))
    }

    pub(super) fn write(&mut self, request: &[u8]) -> io::Result<()> {
        self.0.get_mut().write_all(request)
    }

    /// The next response's status and body.
    pub(super) fn read(&mut self) -> anyhow::Result<(u16, String)> {
        let mut lines = (&mut self.0).lines();
        let first = lines.next().context("the server hung up")??;
        let status = first.split(' ').nth(1).context("no status line")?.parse()?;
        let mut len = 0;
        while let Some(line) = lines.next().transpose()?.filter(|line| !line.is_empty()) {
            len = line.strip_prefix("content-length: ").map_or(Ok(len), str::parse)?;
        }
        Ok((status, io::read_to_string((&mut self.0).take(len))?))
    }

    fn call(&mut self, request: &[u8]) -> anyhow::Result<(u16, String)> {
        self.write(request)?;
        self.read()
    }

    /// Hangs up, and says whether the request was still unanswered.
    pub(super) fn was_waiting(self) -> bool {
        let stream = self.0.into_inner();
        let peeked = stream.set_nonblocking(true).and_then(|()| stream.peek(&mut [0]));
        peeked.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }
}
