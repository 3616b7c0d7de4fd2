//! What the client commands share: where the servers are, and as whom to act.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use agora_router::{
    AdmissionToken, Agent, AgentCard, ClientError, Lookup, Origin, PrivateKey, PublicKey, Refusal,
    RegistryClient, RouterClient, SignedMessage,
};
use anyhow::{Context, anyhow};
use etcetera::BaseStrategy;

use super::settings::{REGISTRY_KEY, REGISTRY_ORIGIN};
use crate::files;

pub(super) const ROUTER_ORIGIN: &str = "SHARNESS_ROUTER_ORIGIN";
pub(super) const ADMISSION_TOKEN_FILE: &str = "SHARNESS_ADMISSION_TOKEN_FILE";

const CALL_TIME: Duration = Duration::from_secs(15);
/// The Router's hold, and the time of a call besides.
const POLL_TIME: Duration = Duration::from_secs(40);
const LOOKUP_PAUSE: Duration = Duration::from_millis(250);

#[derive(Debug, clap::Args)]
pub(super) struct BodyOptions {
    /// The body, as text
    #[arg(required_unless_present = "file", conflicts_with = "file")]
    text: Option<String>,
    /// Send this file's exact bytes instead; - is standard input
    #[arg(long)]
    file: Option<PathBuf>,
}

impl BodyOptions {
    pub(super) fn read(self) -> anyhow::Result<Vec<u8>> {
        let mut body = self.text.unwrap_or_default().into_bytes();
        if let Some(path) = &self.file {
            // One byte over the limit is enough for a refusal.
            let mut start = files::open(path)?.take(SignedMessage::MAX_BODY_LEN as u64 + 1);
            start.read_to_end(&mut body).with_context(|| files::cannot_read(path))?;
        }
        Ok(body)
    }
}

#[derive(Debug, clap::Args)]
pub(super) struct RegistryOptions {
    /// The Registry's scheme, host and port
    #[arg(long, value_name = "URL", env = REGISTRY_ORIGIN)]
    registry: Origin,
    /// The Registry's key, as `agora registry public-key` prints it
    #[arg(long, value_name = "JWK", env = REGISTRY_KEY, hide_env_values = true)]
    registry_key: PublicKey,
}

impl RegistryOptions {
    pub(super) fn connect(self) -> Registry {
        let client = RegistryClient::new(self.registry.clone(), self.registry_key, CALL_TIME);
        Registry { client, origin: self.registry, since: Instant::now(), patience: Duration::ZERO }
    }
}

/// A Registry's client, whose errors say what to do.
pub(super) struct Registry {
    pub(super) client: RegistryClient,
    origin: Origin,
    since: Instant,
    /// For how long an outage is waited out.
    patience: Duration,
}

impl Registry {
    pub(super) async fn card(&self, agent: &Lookup) -> anyhow::Result<AgentCard> {
        let found = loop {
            match self.client.lookup(agent).await {
                Err(error) if error.is_transient() && self.since.elapsed() < self.patience => {
                    tokio::time::sleep(LOOKUP_PAUSE).await;
                }
                answer => break answer.map_err(|error| self.explain(error))?,
            }
        };
        found.with_context(|| format!("the Registry at {} has no agent {agent}", self.origin))
    }

    pub(super) fn explain(&self, error: ClientError) -> anyhow::Error {
        let hint = match error {
            ClientError::InvalidResponse => "; check --registry and --registry-key",
            ClientError::Refused(Refusal::AuthenticationFailed) => {
                "; check the admission token and this machine's clock"
            }
            ClientError::Refused(Refusal::NotFound) => "; is that a Registry?",
            _ => "",
        };
        anyhow!("cannot use the Registry at {}: {error}{hint}", self.origin)
    }
}

#[derive(Debug, clap::Args)]
pub(super) struct AgentOptions {
    /// The agent to act as, by name or id
    #[arg(long = "as", value_name = "AGENT")]
    agent: Lookup,
    /// The agent's private key [default: NAME.pem]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// The Router's scheme, host and port
    #[arg(long, value_name = "URL", env = ROUTER_ORIGIN)]
    router: Origin,
    #[command(flatten)]
    registry: RegistryOptions,
}

/// An agent with its servers.
pub(super) struct Endpoint {
    pub(super) agent: Agent,
    pub(super) registry: Registry,
    pub(super) router: RouterClient,
    router_origin: Origin,
}

impl AgentOptions {
    pub(super) async fn connect(self) -> anyhow::Result<Endpoint> {
        self.connect_within(Duration::ZERO).await
    }

    /// For so long, look-ups wait for a Registry that is out of reach.
    pub(super) async fn connect_within(self, patience: Duration) -> anyhow::Result<Endpoint> {
        let mut registry = Registry { patience, ..self.registry.connect() };
        if let Ok(folders) = etcetera::choose_base_strategy() {
            registry.client =
                registry.client.keeping_cards_in(&folders.cache_dir().join("agora/cards"));
        }
        let card = registry.card(&self.agent).await?;
        let key_file = self.key.unwrap_or_else(|| format!("{}.pem", card.name()).into());
        let agent = Agent::new(card, read_private_key(&key_file)?)
            .with_context(|| format!("cannot act as {} with {}", self.agent, key_file.display()))?;
        let router = RouterClient::new(self.router.clone(), CALL_TIME, POLL_TIME);
        Ok(Endpoint { agent, registry, router, router_origin: self.router })
    }
}

impl Endpoint {
    pub(super) fn explain(&self, error: ClientError) -> anyhow::Error {
        let hint = match error {
            ClientError::Refused(Refusal::AuthenticationFailed) => {
                "; check this machine's clock, and that the Router uses the same Registry"
            }
            ClientError::InvalidResponse | ClientError::Refused(Refusal::NotFound) => {
                "; is that a Router?"
            }
            _ => "",
        };
        anyhow!("cannot use the Router at {}: {error}{hint}", self.router_origin)
    }
}

pub(super) fn read_private_key(path: &Path) -> anyhow::Result<PrivateKey> {
    PrivateKey::from_pem(&files::read_text(path)?)
        .with_context(|| format!("cannot use {}", path.display()))
}

pub(super) fn read_admission_token(path: &Path) -> anyhow::Result<AdmissionToken> {
    (files::read_token(path)?.parse())
        .with_context(|| format!("{} does not hold an admission token", path.display()))
}
