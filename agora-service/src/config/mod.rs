//! The relay's configuration.

mod layers;
mod policy;
mod settings;

pub(crate) use self::layers::Sources;
pub(crate) use self::settings::{Backend, DEFAULT_DATA_DIR, Role, Settings};
use crate::{output, serve};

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
        serve::rehearse(&settings)?;
        // No setting is a secret: tokens and keys are named by their files.
        if json {
            return output::json(&settings);
        }
        Ok(output::line(output::printable_lines(toml::to_string(&settings)?.trim_end()))?)
    }
}
