//! `agora registry public-key`, `register` and `lookup`.

use std::path::PathBuf;

use agora_router::{
    AgentCard, AgentName, Lookup, PrincipalId, PrivateKey, RegisterResult, Registration,
    RegistryServer, StoreError,
};
use anyhow::bail;
use serde_json::{Value, json};

use super::options::{
    ADMISSION_TOKEN_FILE, RegistryOptions, read_admission_token, read_private_key,
};
use crate::{files, output};

#[derive(Debug, clap::Args)]
pub(crate) struct PrintPublicKey {
    /// The Registry's data directory
    #[arg(long, value_name = "DIR")]
    data_dir: PathBuf,
}

impl PrintPublicKey {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        match RegistryServer::public_key_in(&self.data_dir).await {
            Err(error @ StoreError::Missing(_)) => {
                bail!("{error}; `agora registry serve` makes one")
            }
            key => Ok(output::line(key?)?),
        }
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct Register {
    /// The agent's name, for good: 3 to 32 of a-z, 0-9 and single hyphens
    name: AgentName,
    /// The agent's private key, made if the file is missing [default: NAME.pem]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// For whom the agent acts, as a prn_ id [default: one derived from the key]
    #[arg(long, value_name = "ID")]
    principal: Option<PrincipalId>,
    /// A file with the Registry's admission token
    #[arg(long, value_name = "FILE", env = ADMISSION_TOKEN_FILE)]
    admission_token_file: PathBuf,
    #[command(flatten)]
    registry: RegistryOptions,
}

impl Register {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let admission = read_admission_token(&self.admission_token_file)?;
        let key_file = self.key.unwrap_or_else(|| format!("{}.pem", self.name).into());
        // The key is on disk first: a name given to a lost key could never be used again.
        files::ensure_secret(&key_file, || PrivateKey::generate().to_pem())?;
        let key = read_private_key(&key_file)?;
        let mut request = Registration::new(self.name, key.public_key().clone());
        request.principal_id = self.principal.unwrap_or(request.principal_id);

        let registry = self.registry.connect();
        let result = registry.client.register(&request, &key, &admission).await;
        match result.map_err(|error| registry.explain(error))? {
            RegisterResult::Registered(card) => print_card(&card),
            RegisterResult::NameTaken => bail!(
                "the name {} belongs to another key than the one in {}",
                request.name,
                key_file.display()
            ),
            RegisterResult::IdempotencyConflict | RegisterResult::KeyAlreadyRegistered => bail!(
                "the key in {} already has a card, from another request; a new agent needs a new key",
                key_file.display()
            ),
        }
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct LookUp {
    /// The agent's name or id
    agent: Lookup,
    /// Print the signed card itself, a JWS
    #[arg(long)]
    signed: bool,
    #[command(flatten)]
    registry: RegistryOptions,
}

impl LookUp {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let card = self.registry.connect().card(&self.agent).await?;
        if self.signed { Ok(output::line(card.as_str())?) } else { print_card(&card) }
    }
}

fn print_card(card: &AgentCard) -> anyhow::Result<()> {
    output::json(&json!({
        "agentId": card.agent_id().to_string(),
        "agentName": card.name().to_string(),
        "issuedAt": card.issued_at(),
        "principalId": card.principal_id().to_string(),
        "publicKey": card.public_key().to_string().parse::<Value>()?,
    }))
}
