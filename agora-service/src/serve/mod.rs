//! `agora serve`: where the adapters meet.

mod certificate;
mod host;
mod rehearsal;
mod reload;
mod replication;
mod tokens;

use std::sync::Arc;

use agora_core::vault::Vault;
use agora_core::{Identity, Relay, RelayParts, SystemClock};
use agora_http::tls::ServerCertificate;
use agora_http::{Api, ApiParts, Exposure, Limits, Listener};
use agora_peer::Peers;
use agora_store::{DataDir, SqliteStore, SqliteVault};
use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub(crate) use self::rehearsal::ConfigCommand;
use self::reload::Reloader;
use self::replication::Replication;
use self::tokens::{EnvTokens, TokenFiles};
use crate::config::{Backend, Settings, Sources};
use crate::{lifecycle, router, secrets};

/// Run a relay
///
/// SIGTERM or SIGINT stops it. SIGHUP reloads its tokens, its policy and its certificate.
#[derive(Debug, clap::Args)]
pub(crate) struct Serve {
    #[command(flatten)]
    sources: Sources,
    /// Run a Router too, configured as for `agora router serve`
    #[arg(long)]
    router: bool,
}

impl Serve {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let shutdown = lifecycle::shutdown_on_signal()?;
        // From here on, SIGHUP no longer ends the process.
        let hangup = signal(SignalKind::hangup())?;
        // Nor does a limit on files' sizes. The write fails, as on a full disk.
        drop(signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?);
        let settings = self.sources.load()?;
        let (policy, witnesses) = (settings.policy()?, settings.witnesses()?);
        let certificate = certificate::read(&settings)?.map(Arc::new);
        let env_tokens = EnvTokens::read()?;
        let host = host::configure(&settings, &env_tokens, &shutdown)?;
        let replication = Replication::configure(&settings)?;
        let peers = Arc::new(Peers::new(settings.peers()?, replication.mirror()));

        let data_dir = DataDir::lock(&settings.data_dir)?;
        let limits =
            Limits { trusted_proxies: settings.trusted_proxies.clone(), ..settings.limits.clone() }
                .within(lifecycle::connections_available()?);
        let listener = listen(&settings, &limits, certificate.clone())?;
        let scheme = if certificate.is_some() { "https" } else { "http" };
        let identity = identity(&settings, &data_dir)?;
        let vault_store = Arc::new(SqliteVault::open(&data_dir).await?);
        let store = Arc::new(SqliteStore::open(&data_dir).await?);
        data_dir.complete()?;
        store.search_in(settings.search_topics.clone()).await?;
        let replication = replication.open(&identity.relay_id, &store).await?;
        let relay = Relay::start(RelayParts {
            identity,
            policy,
            store: store.clone(),
            clock: Arc::new(SystemClock),
            transports: replication.transports(),
        })
        .await?;
        let vault = Arc::new(Vault::new(relay.clone(), vault_store.clone()));
        let tokens = TokenFiles::open(env_tokens, data_dir.path())?;
        let (daemon, channel) = (host.daemon.clone(), host.channel.clone());
        let _bind_file = host::BindFile::write(&host, listener.local_addr()?)?;
        let api = Api::new(ApiParts {
            relay: relay.clone(),
            vault: vault.clone(),
            peers: peers.clone(),
            host,
            role: settings.role.name(),
            backend: settings.backend.name(),
            tokens: tokens.for_routes(&relay)?,
            limits,
            exposure: exposure(&settings),
        })
        .with_rooms(replication.rooms(&relay));
        let router = if self.router {
            Some(router::start_beside_relay(shutdown.clone()).await?)
        } else {
            None
        };

        let mut background = JoinSet::new();
        let logging = relay.clone();
        background.spawn(async move { match logging.keep_witnessed(witnesses).await {} });
        background.spawn(replication.clone().run(relay.clone()));
        background.spawn(agora_store::keep_patrolling(data_dir.path().to_owned(), relay.clone()));
        background.spawn(replication::keep_in_step(peers.clone(), relay.clone()));
        if let Some(daemon) = daemon {
            let (relay, work) = (relay.clone(), "The task that renews the passport");
            background.spawn(async move {
                match relay.health().supervise(work, || daemon.keep_up(&SystemClock)).await {}
            });
        }
        tracing::info!(
            url = %format_args!("{scheme}://{}", listener.local_addr()?),
            relay_id = relay.id(),
            backend = settings.backend.name(),
            data_dir = ?data_dir.path(),
            "the relay is ready"
        );
        let at_start = serde_json::to_value(&settings)?;
        let reloader = Reloader {
            hangup,
            sources: self.sources,
            at_start,
            certificate,
            tokens,
            peers,
            replication,
        };
        let (listener, handlers) = (listener.with_ranking(api.ranking()), api.into_routes());
        let channel =
            channel.map(|channel| tokio::spawn(channel.run(relay.clone(), handlers.clone())));
        let upkeep = keep_up(relay, vault, reloader, shutdown.clone());
        // On this thread and not as a task, or accepting would queue behind thousands of requests.
        let ((), upkeep) = tokio::join!(listener.serve(handlers, shutdown.clone()), upkeep);
        if let Some(channel) = channel {
            channel.await?;
        }
        background.shutdown().await;
        tokio::join!(store.close(), vault_store.close());
        data_dir.keep_room_to_start();
        if let Some(router) = router {
            router.await?;
        }
        upkeep?;
        tracing::info!("the relay has stopped");
        Ok(())
    }
}

/// Runs the relay's own work in tasks, away from the accept loop. If one dies, the relay stops.
async fn keep_up(
    relay: Arc<Relay>,
    vault: Arc<Vault>,
    reloader: Reloader,
    shutdown: CancellationToken,
) -> anyhow::Result<()> {
    let mut tasks = JoinSet::new();
    let swept = relay.clone();
    tasks.spawn(async move { _ = tokio::join!(swept.keep_up(), vault.keep_up()) });
    tasks.spawn(reloader.run(relay.clone()));
    let ended = shutdown.run_until_cancelled(tasks.join_next()).await.flatten();
    shutdown.cancel();
    // An open stream would hold the listener's drain to its end.
    relay.end_subscriptions();
    // To their end, so that none meets a closed store.
    tasks.shutdown().await;
    ended.transpose().map(drop).context("the relay's upkeep has failed")
}

fn listen(
    settings: &Settings,
    limits: &Limits,
    certificate: Option<Arc<ServerCertificate>>,
) -> anyhow::Result<Listener> {
    let listener = Listener::bind(settings.listen, limits.for_listener()).with_context(|| {
        format!("cannot listen on {}; choose another address with --listen", settings.listen)
    })?;
    Ok(match certificate {
        Some(certificate) => listener.with_tls(certificate),
        None => listener,
    })
}

fn exposure(settings: &Settings) -> Exposure {
    let on_loopback = settings.listen.ip().to_canonical().is_loopback();
    Exposure {
        is_private: on_loopback && settings.trusted_proxies.is_empty(),
        public_metrics: settings.public_metrics,
    }
}

fn identity(settings: &Settings, data_dir: &DataDir) -> anyhow::Result<Identity> {
    let key = secrets::relay_key(data_dir)?;
    let from_key = || format!("agora-{}", &key.public().to_string()[40..]);
    Ok(Identity {
        relay_id: settings.relay_id.clone().unwrap_or_else(from_key),
        keeps_local_topics: settings.backend == Backend::LocalSqlite
            && settings.listen.ip().is_loopback(),
        key,
    })
}
