//! Logs, on standard error.

use std::io::{self, IsTerminal};

use anyhow::{Context, ensure};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::LevelFilter;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Logging")]
pub(crate) struct Logging {
    /// What to log: a level, or directives such as `info,agora_matrix=debug`
    #[arg(long, global = true, env = "AGORA_LOG", default_value = "info", value_name = "FILTER")]
    log: String,
    /// How to write each entry
    #[arg(
        long,
        global = true,
        env = "AGORA_LOG_FORMAT",
        default_value = "text",
        value_name = "FORMAT"
    )]
    log_format: Format,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Logging {
    pub(crate) fn start(&self) -> anyhow::Result<()> {
        let filter = filter(&self.log).context("cannot use --log or AGORA_LOG")?;
        // Without this, a log that can no longer be written, as on a full disk, would panic.
        let logs = tracing_subscriber::fmt().log_internal_errors(false);
        let logs = logs.with_env_filter(filter).with_writer(io::stderr);
        match self.log_format {
            Format::Text => logs.with_target(false).with_ansi(io::stderr().is_terminal()).init(),
            Format::Json => logs.json().flatten_event(true).init(),
        }
        Ok(())
    }
}

/// `EnvFilter` takes an unknown word for a module's name, and is then silent on all others. So a
/// word must be a level, and modules that are not named stay at `info`.
fn filter(text: &str) -> anyhow::Result<EnvFilter> {
    let mut directives = vec!["info"];
    for directive in text.split(',').map(str::trim) {
        let level = directive.rsplit('=').next().unwrap_or_default();
        ensure!(
            !level.is_empty() && level.parse::<LevelFilter>().is_ok(),
            "{level:?} is no level: give error, warn, info, debug, trace or off"
        );
        directives.push(directive);
    }
    Ok(EnvFilter::try_new(directives.join(","))?)
}
