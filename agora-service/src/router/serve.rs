//! Starts a Router or a Registry.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agora_http::router::{Routes, registry_routes, router_routes};
use agora_http::{ConnectionLimits, Listener};
use agora_router::{
    PublicKey, RegistryClient, RegistryServer, RouterLimits, RouterServer, SystemClock,
};
use anyhow::Context;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::options::read_admission_token;
use super::settings::{HOST, PORT, Settings};
use crate::lifecycle::{connections_available, shutdown_on_signal};

const METRICS_CONNECTIONS: usize = 16;

/// A server that accepts connections. Its task ends once it has drained after the shutdown.
pub(super) struct Running {
    pub(super) address: SocketAddr,
    pub(super) task: JoinHandle<()>,
}

/// Starts the Router that the environment describes, on a listener of its own.
pub(crate) async fn start_beside_relay(
    shutdown: CancellationToken,
) -> anyhow::Result<JoinHandle<()>> {
    let settings = Settings::read(std::env::vars_os())?;
    let address = tokio::net::lookup_host((settings.host.as_str(), settings.port))
        .await
        .ok()
        .and_then(|mut addresses| addresses.next())
        .with_context(|| format!("{HOST} is neither an address nor a name that resolves"))?;
    let registry = RegistryClient::new(
        settings.registry_origin,
        settings.registry_key,
        settings.lookup_timeout,
    );
    let metrics = bind_metrics(settings.metrics)?;
    let running = start_router(address, metrics, settings.limits, registry, shutdown)
        .with_context(|| format!("cannot listen where {HOST} and {PORT} say"))?;
    Ok(running.task)
}

pub(super) fn start_router(
    address: SocketAddr,
    metrics: Option<Listener>,
    limits: RouterLimits,
    registry: RegistryClient,
    shutdown: CancellationToken,
) -> anyhow::Result<Running> {
    let server = RouterServer::new(limits, registry, SystemClock, shutdown.clone())?;
    let listener = bind(address, limits.requests.get())?;
    let address = listener.local_addr()?;
    tracing::info!(%address, instance = %server.instance(), "the Router is listening");
    Ok(Running {
        address,
        task: tokio::spawn(serve(listener, metrics, router_routes(server), shutdown)),
    })
}

#[derive(Debug, clap::Args)]
pub(crate) struct ServeRegistry {
    /// The address and port to listen on
    #[arg(long, value_name = "ADDR")]
    listen: SocketAddr,
    /// Where the cards and the signing key are kept. Made on first use
    #[arg(long, value_name = "DIR")]
    data_dir: PathBuf,
    /// A file with the secret that agents show to register, as from `openssl rand -hex 32`
    #[arg(long, value_name = "FILE")]
    admission_token_file: PathBuf,
    /// Serve /metrics at this address and port, to anyone who can reach it
    #[arg(long, value_name = "ADDR")]
    metrics_listen: Option<SocketAddr>,
}

impl ServeRegistry {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let shutdown = shutdown_on_signal()?;
        let metrics = bind_metrics(self.metrics_listen)?;
        let (running, _) = start_registry(
            self.listen,
            metrics,
            &self.data_dir,
            &self.admission_token_file,
            shutdown,
        )
        .await?;
        Ok(running.task.await?)
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct BackUpRegistry {
    /// The Registry's data directory
    #[arg(long, value_name = "DIR")]
    data_dir: PathBuf,
    /// Where the copy goes. `agora registry serve --data-dir` opens it
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

impl BackUpRegistry {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let copied = RegistryServer::back_up(&self.data_dir, &self.out).await;
        copied.with_context(|| format!("cannot back the Registry up to {}", self.out.display()))
    }
}

pub(super) async fn start_registry(
    address: SocketAddr,
    metrics: Option<Listener>,
    data_dir: &Path,
    token_file: &Path,
    shutdown: CancellationToken,
) -> anyhow::Result<(Running, PublicKey)> {
    let admission = read_admission_token(token_file)?;
    let listener =
        bind(address, 0).with_context(|| format!("the Registry cannot listen on {address}"))?;
    let server = RegistryServer::open(data_dir, admission, SystemClock)
        .await
        .with_context(|| format!("cannot open the Registry in {}", data_dir.display()))?;
    let (address, public_key) = (listener.local_addr()?, server.public_key().clone());
    tracing::info!(%address, %public_key, "the Registry is listening");
    let task = tokio::spawn(async move {
        let server = Arc::new(server);
        serve(listener, metrics, registry_routes(server.clone()), shutdown).await;
        server.close().await;
    });
    Ok((Running { address, task }, public_key))
}

async fn serve(
    wire: Listener,
    metrics: Option<Listener>,
    routes: Routes,
    shutdown: CancellationToken,
) {
    let metrics = metrics.map(|apart| tokio::spawn(apart.serve(routes.metrics, shutdown.clone())));
    wire.serve(routes.wire, shutdown).await;
    if let Some(task) = metrics {
        let _ = task.await;
    }
}

fn bind_metrics(address: Option<SocketAddr>) -> anyhow::Result<Option<Listener>> {
    let Some(address) = address else { return Ok(None) };
    let listener = agora_http::router::bind(address, METRICS_CONNECTIONS)
        .with_context(|| format!("cannot serve metrics on {address}"))?;
    tracing::info!(address = %listener.local_addr()?, "the metrics are at /metrics");
    Ok(Some(listener))
}

/// Allows the usual number of connections, or more if `requests` at once could not fit in them.
fn bind(address: SocketAddr, requests: usize) -> std::io::Result<Listener> {
    let wanted = ConnectionLimits::default().max_connections.max(requests.saturating_mul(2));
    agora_http::router::bind(address, wanted.min(connections_available()?))
}
