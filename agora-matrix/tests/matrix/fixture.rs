//! A relay on a real store, with a movable clock and a restart.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use agora_core::policy::Policy;
use agora_core::ports::{Clock, Found, Outbox, PublicationState, Store, SystemClock};
use agora_core::{
    Caller, Draft, Identity, Origin, Outcome, Relay, RelayParts, Rights, SecretKey, Topic,
    VerifiedRecord,
};
use agora_matrix::{
    Config, Homeserver, Matrix, MatrixStatus, Parts, Renewal, Replayed, Role, RoomAction,
    RoomFilter, RoomOrder, RoomReport, RoomState, RoomTarget, WriteVersion,
};
use agora_store::{DataDir, SqliteStore, SqliteVault};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::task::JoinSet;

use crate::control::Control;
use crate::stand_in::{DOMAIN, StandIn};

const PATIENCE: Duration = Duration::from_mins(2);

pub(crate) fn topic(key: &str) -> Topic {
    key.parse().unwrap()
}

pub(crate) fn listing(topics: &[&str]) -> impl FnOnce(&mut Setup) {
    move |setup| setup.config.topics = topics.iter().map(|key| key.parse().unwrap()).collect()
}

/// Lists `topics`, and has the relay check its rooms many times a second.
pub(crate) fn watchful(topics: &[&str]) -> impl FnOnce(&mut Setup) {
    move |setup| {
        listing(topics)(setup);
        setup.config.pace = Duration::from_millis(100);
    }
}

pub(crate) async fn eventually(condition: impl AsyncFn() -> bool) {
    let waiting = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(PATIENCE, waiting).await.expect("the condition never came about");
}

/// The real time, plus whatever the test has skipped.
#[derive(Default)]
pub(crate) struct SkippingClock(Mutex<Duration>);

impl SkippingClock {
    pub(crate) fn advance(&self, step: Duration) {
        *self.0.lock() += step;
    }

    /// Sets it back to the real time.
    pub(crate) fn correct(&self) {
        *self.0.lock() = Duration::ZERO;
    }
}

impl Clock for SkippingClock {
    fn now(&self) -> Timestamp {
        SystemClock.now() + *self.0.lock()
    }
}

pub(crate) struct Setup {
    pub(crate) config: Config,
    pub(crate) timeout: Duration,
    pub(crate) token: Arc<Mutex<String>>,
    pub(crate) refresh_token: Arc<Mutex<Option<String>>>,
    /// The relay has no transport.
    pub(crate) stands_alone: bool,
}

struct Tokens(Arc<Mutex<String>>, Arc<Mutex<Option<String>>>);

impl Renewal for Tokens {
    fn refresh_token(&self) -> Result<Option<String>, String> {
        Ok(self.1.lock().clone())
    }

    fn store(&self, access_token: &str, refresh_token: Option<&str>) -> Result<(), String> {
        (*self.0.lock(), *self.1.lock()) =
            (access_token.to_owned(), refresh_token.map(str::to_owned));
        Ok(())
    }
}

pub(crate) struct Bench {
    pub(crate) server: StandIn,
    pub(crate) clock: Arc<SkippingClock>,
    pub(crate) setup: Setup,
    pub(crate) store: Arc<SqliteStore>,
    pub(crate) relay: Arc<Relay>,
    pub(crate) matrix: Arc<Matrix>,
    pub(crate) control: Control,
    running: JoinSet<std::convert::Infallible>,
    directory: (DataDir, TempDir),
}

impl Bench {
    pub(crate) async fn start(adjust: impl FnOnce(&mut Setup)) -> Self {
        Self::idle_in(TempDir::new().unwrap(), adjust).await.running()
    }

    /// Opens what is in `temporary`, and does not replicate.
    pub(crate) async fn idle_in(temporary: TempDir, adjust: impl FnOnce(&mut Setup)) -> Self {
        let config = Config {
            role: Role::Canonical,
            relay_id: "relay.test".to_owned(),
            domain: DOMAIN.parse().unwrap(),
            peer_domains: Vec::new(),
            topics: Vec::new(),
            write_version: WriteVersion::V2,
            max_retry_after: Duration::from_mins(5),
            max_read_topics: 10,
            blocked_senders: Vec::new(),
            new_rooms_per_hour: 100,
            // Most tests count requests, and are over before the first check.
            pace: Duration::from_hours(1),
        };
        let token = Arc::new(Mutex::new("relay".to_owned()));
        let mut setup = Setup {
            config,
            timeout: 2 * PATIENCE,
            token,
            refresh_token: Arc::default(),
            stands_alone: false,
        };
        adjust(&mut setup);
        let clock = Arc::new(SkippingClock::default());
        let directory = (DataDir::lock(temporary.path()).unwrap(), temporary);
        Self::open(StandIn::start(clock.clone()).await, clock, setup, directory).await
    }

    async fn open(
        server: StandIn,
        clock: Arc<SkippingClock>,
        setup: Setup,
        directory: (DataDir, TempDir),
    ) -> Self {
        let store = Arc::new(SqliteStore::open(&directory.0).await.unwrap());
        SqliteVault::open(&directory.0).await.unwrap().close().await;
        #[expect(deprecated, reason = "the stand-in speaks plain HTTP")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = rustls::ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(rustls::RootCertStore::empty())
            .with_no_client_auth();
        let homeserver = Homeserver::new(server.url.clone(), tls, clock.clone()).unwrap();
        let token = Arc::clone(&setup.token);
        let renewal = Box::new(Tokens(Arc::clone(&token), Arc::clone(&setup.refresh_token)));
        let parts = Parts {
            homeserver: homeserver.with_timeout(setup.timeout).with_renewal(renewal),
            token: Box::new(move || Ok(token.lock().clone())),
            state: store.clone(),
            outbox: store.clone(),
            clock: clock.clone(),
        };
        let matrix = Matrix::open(setup.config.clone(), parts).await.unwrap();
        let (relay_id, key) = (setup.config.relay_id.clone(), SecretKey::generate());
        let parts = RelayParts {
            identity: Identity { relay_id, key, keeps_local_topics: false },
            policy: Policy::default(),
            store: store.clone(),
            clock: clock.clone(),
            transports: if setup.stands_alone { Vec::new() } else { vec![matrix.clone()] },
        };
        let relay = Relay::start(parts).await.unwrap();
        let control = Control(matrix.control(Arc::clone(&relay)));
        let running = JoinSet::new();
        Self { server, clock, setup, store, relay, matrix, control, running, directory }
    }

    fn running(mut self) -> Self {
        self.running.spawn(Arc::clone(&self.matrix).run(Arc::clone(&self.relay)));
        self
    }

    /// Drops replication wherever it stands, as a crash would.
    pub(crate) async fn stopped(mut self) -> Self {
        self.running.shutdown().await;
        self
    }

    /// Starts again on the same files, which must pass the audit.
    pub(crate) async fn restart(self, adjust: impl FnOnce(&mut Setup)) -> Self {
        let Self { server, clock, mut setup, store, directory, .. } = self.stopped().await;
        store.close().await;
        assert_eq!(agora_store::audit(directory.0.path()).await.unwrap().problems, [""; 0]);
        adjust(&mut setup);
        Self::open(server, clock, setup, directory).await.running()
    }

    /// Starts again with an empty data directory.
    pub(crate) async fn lose_the_disk(self) -> Self {
        let Self { server, clock, setup, store, .. } = self.stopped().await;
        store.close().await;
        let folder = TempDir::new().unwrap();
        Self::open(server, clock, setup, (DataDir::lock(folder.path()).unwrap(), folder))
            .await
            .running()
    }

    /// [`eventually`], with every pause cut short: time leaps, and the relay's loops are woken.
    pub(crate) async fn hurry_until(&self, condition: impl AsyncFn() -> bool) {
        eventually(async || {
            let done = condition().await;
            if !done {
                self.clock.advance(Duration::from_mins(2));
                self.server.append(&topic("unfollowed"), json!({"type": "noise", "content": {}}));
            }
            done
        })
        .await;
    }

    pub(crate) fn record_with(&self, key: &str, content: Value) -> VerifiedRecord {
        let draft = Draft::new(&topic(key), "sample", "sample.v1", content);
        draft.sign(&SecretKey::generate(), self.clock.now()).unwrap()
    }

    pub(crate) fn record(&self, key: &str) -> VerifiedRecord {
        static NUMBER: AtomicU64 = AtomicU64::new(0);
        self.record_with(key, json!({"number": NUMBER.fetch_add(1, Ordering::Relaxed)}))
    }

    pub(crate) async fn offer(&self, record: &VerifiedRecord) -> Outcome {
        let caller = Caller { rights: Rights::Anonymous, is_local: true, address: None };
        let origin = Origin::Submitted { topic: None, caller };
        self.relay.ingest(record.canonical().as_bytes(), &origin).await
    }

    pub(crate) async fn submit(&self, key: &str) -> VerifiedRecord {
        let record = self.record(key);
        self.offer(&record).await.unwrap();
        record
    }

    /// Submits records, and waits until they are forwarded.
    pub(crate) async fn publish(&self, key: &str, count: usize) -> Vec<VerifiedRecord> {
        let mut records = Vec::new();
        for _ in 0..count {
            records.push(self.submit(key).await);
        }
        self.forwards(&records).await;
        records
    }

    pub(crate) async fn forwards(&self, records: &[VerifiedRecord]) {
        for record in records {
            eventually(async || self.state(record).await == PublicationState::Forwarded).await;
        }
    }

    /// Gives `publish` or `forget`, and returns the number of topics.
    pub(crate) async fn order(&self, action: &str, pattern: &str) -> u64 {
        let results = self.control.0.act(action, json!({"pattern": pattern})).await.unwrap();
        results[0]["topics"].as_u64().unwrap()
    }

    pub(crate) fn published_elsewhere(&self, key: &str, count: usize) -> Vec<VerifiedRecord> {
        let records: Vec<_> = (0..count).map(|_| self.record(key)).collect();
        self.server.publish(&records);
        records
    }

    pub(crate) async fn has(&self, record: &VerifiedRecord) -> bool {
        matches!(self.store.find(record.id()).await.unwrap(), Some(Found::Record(..)))
    }

    pub(crate) async fn receives(&self, records: &[VerifiedRecord]) {
        for record in records {
            eventually(async || self.has(record).await).await;
        }
    }

    pub(crate) async fn state(&self, record: &VerifiedRecord) -> PublicationState {
        self.outcome(record).await.0
    }

    pub(crate) async fn outcome(&self, record: &VerifiedRecord) -> (PublicationState, String) {
        let publication = self.store.publication(record.id()).await.unwrap();
        (publication.state, publication.reason.unwrap_or_default())
    }

    pub(crate) async fn is_held_up(&self, record: &VerifiedRecord) -> bool {
        self.outcome(record).await.1 == "matrix-waiting"
    }

    pub(crate) async fn status(&self) -> MatrixStatus {
        self.control.status().await
    }

    pub(crate) async fn room(&self, key: &str) -> RoomReport {
        let filter = RoomFilter { topic: Some(topic(key)), ..RoomFilter::default() };
        eventually(async || !self.control.rooms(&filter).await.is_empty()).await;
        self.control.rooms(&filter).await.remove(0)
    }

    pub(crate) async fn await_room(&self, key: &str, state: RoomState) -> RoomReport {
        eventually(async || self.room(key).await.state == state).await;
        self.room(key).await
    }

    /// Acts on the topic's room as it stands. An objection comes as its code.
    pub(crate) async fn act(
        &self,
        action: RoomAction,
        key: &str,
    ) -> Result<Option<Replayed>, String> {
        loop {
            let RoomReport { room, revision, .. } = self.room(key).await;
            let order = order(vec![RoomTarget { room, revision, after: 0 }]);
            let result = self.control.act(action, order).await.unwrap().remove(0);
            match result.objection {
                None => return Ok(result.replay),
                Some(objection) if objection.error == "stale-revision" => {}
                Some(objection) => return Err(objection.error),
            }
        }
    }
}

pub(crate) fn order(rooms: Vec<RoomTarget>) -> RoomOrder {
    RoomOrder { rooms, reason: Some("a test".to_owned()), actor: None }
}
