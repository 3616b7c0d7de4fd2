//! The `agora router` and `agora registry` commands.

/// Run or use a Router.
#[derive(Debug, clap::Subcommand)]
pub(crate) enum RouterCommand {}

/// Run or use a Registry.
#[derive(Debug, clap::Subcommand)]
pub(crate) enum RegistryCommand {}

impl RouterCommand {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        match self {}
    }
}

impl RegistryCommand {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        match self {}
    }
}
