//! `agora config check`: all that a start does before it touches the data directory.

use tokio_util::sync::CancellationToken;

use super::replication::Replication;
use super::tokens::EnvTokens;
use super::{certificate, host};
use crate::config::{Settings, Sources};
use crate::output;

/// Work with the relay's configuration
#[derive(Debug, clap::Subcommand)]
pub(crate) enum ConfigCommand {
    /// Validate the settings and the files that they name, and print them as `serve` would use them
    Check {
        #[command(flatten)]
        sources: Sources,
        /// Print JSON in place of TOML
        #[arg(long)]
        json: bool,
    },
}

impl ConfigCommand {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let Self::Check { sources, json } = self;
        let settings = sources.load()?;
        rehearse(&settings)?;
        // No setting is a secret: tokens and keys are named by their files.
        if json {
            return output::json(&settings);
        }
        Ok(output::line(output::printable_lines(toml::to_string(&settings)?.trim_end()))?)
    }
}

/// Reads every file that `serve` would.
fn rehearse(settings: &Settings) -> anyhow::Result<()> {
    settings.policy()?;
    settings.witnesses()?;
    settings.peers()?;
    certificate::read(settings)?;
    let tokens = EnvTokens::read()?;
    host::configure(settings, &tokens, &CancellationToken::new())?;
    Replication::configure(settings).map(drop)
}
