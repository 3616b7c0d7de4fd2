//! A relay in this process, and records for it.

use std::fmt::Display;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use agora_core::policy::Policy;
use agora_core::ports::{ManualClock, Transport};
use agora_core::vault::Vault;
use agora_core::{
    Draft, Identity, RecordId, Relay, RelayParts, SecretKey, Topic, TopicPattern, VerifiedRecord,
};
use agora_http::client::Client;
use agora_http::{
    Api, ApiParts, ClientToken, Exposure, Host, Limits, Listener, Token, Tokens, tls,
};
use agora_peer::{Mirror, Peer, Peers};
use agora_store::{DataDir, SqliteStore, SqliteVault};
use jiff::Timestamp;
use reqwest::{Method, RequestBuilder};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub(crate) const OPERATOR: &str = "the-operator-token";
pub(crate) const PATIENCE: Duration = Duration::from_mins(1);

pub(crate) fn start_time() -> Timestamp {
    "2026-01-01T00:00:00Z".parse().unwrap()
}

pub(crate) fn key(seed: u8) -> SecretKey {
    SecretKey::from_seed(&[seed; 32])
}

pub(crate) fn topic(key: &str) -> Topic {
    key.parse().unwrap()
}

pub(crate) fn comment(key: &str, text: impl Display) -> Draft {
    Draft::comment(&topic(key), &text.to_string())
}

pub(crate) fn about(id: &str) -> Value {
    json!([{ "resource/kind": "thing", "resource/id": id }])
}

pub(crate) fn by(author: u8, draft: Draft) -> VerifiedRecord {
    draft.sign(&key(author), start_time()).unwrap()
}

/// Part of a configuration, written as JSON.
pub(crate) fn settings<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

pub(crate) fn ids(page: &Value) -> Vec<RecordId> {
    let records = page["records"].as_array().unwrap_or_else(|| panic!("not a page: {page}"));
    records.iter().map(|record| settings(record["record/id"].clone())).collect()
}

/// Waits for something that another task does.
pub(crate) async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let polling = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(PATIENCE, polling).await.expect("it never came to hold");
}

/// The status and the JSON of an answer.
pub(crate) async fn answer(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap_or_default())
}

/// The status and the error code of an answer, as `403 topic_acl_denied`.
pub(crate) async fn refusal(request: RequestBuilder) -> String {
    let (status, body) = answer(request).await;
    format!("{status} {}", body["error"].as_str().unwrap_or("and no error"))
}

#[derive(Default)]
pub(crate) struct Setup {
    pub(crate) policy: Policy,
    pub(crate) limits: Limits,
    pub(crate) client_token: Option<&'static str>,
    pub(crate) mirror: Option<Mirror>,
    pub(crate) peers: Vec<Peer>,
    /// Of its key, which must differ from its peers'.
    pub(crate) seed: u8,
    pub(crate) host: Host,
    /// Of a relay that was stopped.
    pub(crate) stopped: Option<Stopped>,
}

pub(crate) struct Stopped {
    pub(crate) folder: TempDir,
    pub(crate) address: SocketAddr,
}

pub(crate) struct TestRelay {
    pub(crate) relay: Arc<Relay>,
    pub(crate) peers: Arc<Peers>,
    pub(crate) clock: Arc<ManualClock>,
    pub(crate) address: SocketAddr,
    pub(crate) operator_token: Token,
    store: Arc<SqliteStore>,
    vault: Arc<SqliteVault>,
    http: reqwest::Client,
    shutdown: CancellationToken,
    tasks: JoinSet<()>,
    folder: TempDir,
}

impl TestRelay {
    pub(crate) async fn start() -> Self {
        Self::with(Setup::default()).await
    }

    pub(crate) async fn with_policy(policy: Policy) -> Self {
        Self::with(Setup { policy, ..Setup::default() }).await
    }

    pub(crate) async fn with(setup: Setup) -> Self {
        let Setup { policy, limits, client_token, mirror, peers, seed, host, stopped } = setup;
        let Stopped { folder, address } = stopped.unwrap_or_else(|| Stopped {
            folder: TempDir::new().unwrap(),
            address: ([127, 0, 0, 1], 0).into(),
        });
        let data_dir = DataDir::lock(folder.path()).unwrap();
        let store = Arc::new(SqliteStore::open(&data_dir).await.unwrap());
        store.search_in(vec![TopicPattern::default()].into()).await.unwrap();
        let vault = Arc::new(SqliteVault::open(&data_dir).await.unwrap());
        // A mirror must differ from its upstream.
        let key = key(if mirror.is_some() { 100 } else { seed });
        std::fs::write(folder.path().join(DataDir::KEY), key.to_pem()).unwrap();
        data_dir.complete().unwrap();
        let (clock, mirror) = (Arc::new(ManualClock::new(start_time())), mirror.map(Arc::new));
        let parts = RelayParts {
            identity: Identity { relay_id: "test".into(), key, keeps_local_topics: true },
            policy,
            store: store.clone(),
            clock: clock.clone(),
            transports: mirror.iter().map(|mirror| mirror.clone() as Arc<dyn Transport>).collect(),
        };
        let relay = Relay::start(parts).await.unwrap();
        let listener = Listener::bind(address, limits.for_listener()).unwrap();
        let address = listener.local_addr().unwrap();
        let client_token =
            client_token.map(|token| ClientToken::new(Token::new(token), None).unwrap());
        let (operator_token, is_private) =
            (Token::new(OPERATOR), limits.trusted_proxies.is_empty());
        let peers = Arc::new(Peers::new(peers, mirror.clone()));
        let api = Api::new(ApiParts {
            peers: peers.clone(),
            relay: relay.clone(),
            vault: Arc::new(Vault::new(relay.clone(), vault.clone())),
            host,
            role: "canonical",
            backend: "local-sqlite",
            tokens: Tokens::new(operator_token.clone(), client_token),
            limits,
            exposure: Exposure { is_private, public_metrics: false },
        });
        let (shutdown, mut tasks) = (CancellationToken::new(), JoinSet::new());
        tasks
            .spawn(listener.with_ranking(api.ranking()).serve(api.into_routes(), shutdown.clone()));
        let peering = shutdown.clone().run_until_cancelled_owned(peers.clone().run(relay.clone()));
        tasks.spawn(async { _ = peering.await });
        if let Some(mirror) = mirror {
            let running = shutdown.clone().run_until_cancelled_owned(mirror.run(relay.clone()));
            tasks.spawn(async { _ = running.await });
        }
        let http =
            reqwest::Client::builder().tls_backend_preconfigured(tls::trusting(None).unwrap());
        let http = http.no_proxy().timeout(PATIENCE).pool_max_idle_per_host(0).build().unwrap();
        Self {
            relay,
            peers,
            clock,
            address,
            operator_token,
            store,
            vault,
            http,
            shutdown,
            tasks,
            folder,
        }
    }

    /// Stops the relay, and verifies everything that it has stored.
    pub(crate) async fn stop(self) -> Stopped {
        self.shutdown.cancel();
        self.relay.end_subscriptions();
        self.tasks.join_all().await;
        self.store.close().await;
        self.vault.close().await;
        assert_eq!(agora_store::audit(self.folder.path()).await.unwrap().problems, [""; 0]);
        Stopped { folder: self.folder, address: self.address }
    }

    pub(crate) async fn restart(self) -> Self {
        Self::with(Setup { stopped: Some(self.stop().await), ..Setup::default() }).await
    }

    pub(crate) fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub(crate) fn client(&self) -> Client {
        client_of(self.address)
    }

    /// `target` is under `/v1/agora/`, unless it starts with a slash.
    pub(crate) fn request(&self, method: Method, target: &str) -> RequestBuilder {
        let prefix = if target.starts_with('/') { "" } else { "/v1/agora/" };
        self.http.request(method, format!("http://{}{prefix}{target}", self.address))
    }

    pub(crate) fn get(&self, target: &str) -> RequestBuilder {
        self.request(Method::GET, target)
    }

    pub(crate) fn post(&self, target: &str) -> RequestBuilder {
        self.request(Method::POST, target)
    }

    /// Whatever the relay answers to `request`, up to its closing the connection.
    pub(crate) async fn exchange(&self, request: &str) -> String {
        let (mut stream, mut text) =
            (TcpStream::connect(self.address).await.unwrap(), String::new());
        stream.write_all(request.as_bytes()).await.unwrap();
        stream.read_to_string(&mut text).await.unwrap();
        text
    }

    pub(crate) fn submit(&self, record: &VerifiedRecord) -> RequestBuilder {
        self.post(&format!("topics/{}/records", record.topic())).body(record.canonical().to_owned())
    }

    /// Submits a record that must be new.
    pub(crate) async fn admit(&self, record: &VerifiedRecord) -> RecordId {
        let (status, body) = answer(self.submit(record)).await;
        assert_eq!(status, 201, "{body}");
        record.id()
    }

    pub(crate) async fn publish(&self, draft: Draft) -> RecordId {
        self.admit(&by(1, draft)).await
    }

    /// Submits new records as one batch.
    pub(crate) async fn publish_all(
        &self,
        drafts: impl IntoIterator<Item = Draft>,
    ) -> Vec<RecordId> {
        let lines: Vec<_> =
            drafts.into_iter().map(|one| by(1, one).canonical().to_owned()).collect();
        let outcomes = self.client().submit_all(&lines).await.unwrap();
        let stored = outcomes.into_iter().map(Result::unwrap);
        stored.inspect(|stored| assert!(stored.is_new())).map(|stored| stored.id).collect()
    }

    pub(crate) async fn read(&self, target: &str) -> Value {
        let (status, body) = answer(self.get(target)).await;
        assert_eq!(status, 200, "{target}: {body}");
        body
    }

    /// The ids on one page.
    pub(crate) async fn ids(&self, target: &str) -> Vec<RecordId> {
        ids(&self.read(target).await)
    }

    /// The cursor for what is admitted to a small page's scope from now on.
    pub(crate) async fn cursor(&self, target: &str) -> String {
        self.read(target).await["resume_cursor"].as_str().unwrap().to_owned()
    }
}

pub(crate) fn client_of(address: SocketAddr) -> Client {
    Client::new(format!("http://{address}").parse().unwrap(), tls::trusting(None).unwrap(), None)
        .unwrap()
}
