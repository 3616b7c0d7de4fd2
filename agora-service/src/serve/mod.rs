//! `agora serve`: where the adapters meet.

mod access;
mod host;
mod reload;
mod replication;

use std::sync::Arc;

use agora_core::vault::Vault;
use agora_core::{Identity, Relay, RelayParts, SystemClock};
use agora_http::{Api, ApiParts, Limits, Listener, Tokens};
use agora_store::{DataDir, SqliteStore, SqliteVault};
use anyhow::Context;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::reload::Reloader;
use self::replication::Replication;
use crate::config::{Backend, Settings, Sources};
use crate::{lifecycle, router, secrets};

/// Run a relay
///
/// SIGTERM or SIGINT stops it. SIGHUP reloads its policy and its certificate.
#[derive(Debug, clap::Args)]
pub(crate) struct Serve {
    #[command(flatten)]
    sources: Sources,
    /// Run a Router too, configured as for `agora router serve`
    #[arg(long)]
    router: bool,
}

/// Reads every file that `serve` would before it touches the data directory.
pub(crate) fn rehearse(settings: &Settings) -> anyhow::Result<()> {
    settings.policy()?;
    access::certificate(settings)?;
    access::client_token()?;
    host::configure(settings, &CancellationToken::new())?;
    Replication::configure(settings).map(drop)
}

impl Serve {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let shutdown = lifecycle::shutdown_on_signal()?;
        let settings = self.sources.load()?;
        let policy = settings.policy()?;
        let certificate = access::certificate(&settings)?.map(Arc::new);
        let client_token = access::client_token()?;
        let host = host::configure(&settings, &shutdown)?;
        let replication = Replication::configure(&settings)?;
        let mut reloader = Reloader::new(self.sources, &settings, certificate.clone())?;

        let data_dir = DataDir::lock(&settings.data_dir)?;
        let limits =
            Limits { trusted_proxies: settings.trusted_proxies.clone(), ..settings.limits.clone() }
                .within(lifecycle::connections_available()?);
        let mut listener =
            Listener::bind(settings.listen, limits.for_listener()).with_context(|| {
                format!(
                    "cannot listen on {}; choose another address with --listen",
                    settings.listen
                )
            })?;
        let scheme = if certificate.is_some() { "https" } else { "http" };
        if let Some(certificate) = certificate {
            listener = listener.with_tls(certificate);
        }
        let store = Arc::new(SqliteStore::open(&data_dir).await?);
        let identity = identity(&settings, &data_dir)?;
        let replication = replication.open(&identity.relay_id, &store).await?;
        let relay = Relay::start(RelayParts {
            identity,
            policy,
            store: store.clone(),
            clock: Arc::new(SystemClock),
            transport: replication.transport(),
        })
        .await?;
        let vault_store = Arc::new(SqliteVault::open(&data_dir).await?);
        let vault = Arc::new(Vault::new(relay.clone(), vault_store.clone()));
        let daemon = host.daemon.clone();
        let api = Api::new(ApiParts {
            relay: relay.clone(),
            vault: vault.clone(),
            host,
            role: settings.role.name(),
            backend: settings.backend.name(),
            tokens: Tokens::new(&secrets::operator_token(data_dir.path())?, client_token),
            limits,
        })
        .with_rooms(replication.rooms(&relay));
        let router = if self.router {
            Some(router::start_beside_relay(shutdown.clone()).await?)
        } else {
            None
        };

        let mut background = JoinSet::new();
        replication.start(&relay, &mut background);
        if let Some(daemon) = daemon {
            background.spawn(async move { daemon.keep_up(&SystemClock).await });
        }
        tracing::info!(
            url = %format_args!("{scheme}://{}", listener.local_addr()?),
            relay_id = relay.id(),
            backend = settings.backend.name(),
            data_dir = ?data_dir.path(),
            "the relay is ready"
        );
        let upkeep = async {
            let work =
                async { tokio::join!(relay.keep_up(), vault.keep_up(), reloader.run(&relay)) };
            shutdown.run_until_cancelled(work).await;
            // An open stream would hold the listener's drain to its end.
            relay.end_subscriptions();
        };
        // On this thread and not as a task, or accepting would queue behind thousands of requests.
        tokio::join!(listener.serve(api.into_routes(), shutdown.clone()), upkeep);
        background.shutdown().await;
        tokio::join!(store.close(), vault_store.close());
        if let Some(router) = router {
            router.await?;
        }
        tracing::info!("the relay has stopped");
        Ok(())
    }
}

fn identity(settings: &Settings, data_dir: &DataDir) -> anyhow::Result<Identity> {
    let key = secrets::relay_key(data_dir.path())?;
    let from_key = || format!("agora-{}", &key.public().to_string()[40..]);
    Ok(Identity {
        relay_id: settings.relay_id.clone().unwrap_or_else(from_key),
        keeps_local_topics: settings.backend == Backend::LocalSqlite
            && settings.listen.ip().is_loopback(),
        key,
    })
}
