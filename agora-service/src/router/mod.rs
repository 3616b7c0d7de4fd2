//! The `agora router` and `agora registry` commands.

mod call;
mod dev;
mod exec;
mod identities;
mod listen;
mod options;
mod send;
mod serve;
mod settings;

pub(crate) use serve::start_beside_relay;

use crate::lifecycle::shutdown_on_signal;

/// Run or use a Router: ordered multicast between agents.
#[derive(Debug, clap::Subcommand)]
pub(crate) enum RouterCommand {
    /// Run a Router, configured by environment variables
    #[command(after_help = settings::help())]
    Serve,
    /// Run a Registry and a Router on loopback, to try them out
    Dev(dev::Dev),
    /// Encrypt a message for its recipients, sign it and send it
    Send(Box<send::Send>),
    /// Send a request until it is answered, and print the answer
    Call(Box<call::Call>),
    /// Print an agent's messages as they arrive, each verified and decrypted, and answer its calls
    Listen(Box<listen::Listen>),
}

/// Run or use a Registry: the agents that a Router knows.
#[derive(Debug, clap::Subcommand)]
pub(crate) enum RegistryCommand {
    /// Run a Registry
    Serve(serve::ServeRegistry),
    /// Copy a Registry, even while it runs. The copy holds its signing key
    Backup(serve::BackUpRegistry),
    /// Print a Registry's public key, which Routers and agents pin
    PublicKey(identities::PrintPublicKey),
    /// Register an agent, making its key if need be. Safe to repeat
    Register(Box<identities::Register>),
    /// Print an agent's card, after checking its signature
    Lookup(Box<identities::LookUp>),
}

impl RouterCommand {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Serve => Ok(start_beside_relay(shutdown_on_signal()?).await?.await?),
            Self::Dev(command) => command.run().await,
            Self::Send(command) => command.run().await,
            Self::Call(command) => command.run().await,
            Self::Listen(command) => command.run().await,
        }
    }
}

impl RegistryCommand {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Serve(command) => command.run().await,
            Self::Backup(command) => command.run().await,
            Self::PublicKey(command) => command.run().await,
            Self::Register(command) => command.run().await,
            Self::Lookup(command) => command.run().await,
        }
    }
}
