//! Logs, on standard error.

use std::io::{self, IsTerminal};

use anyhow::Context;
use tracing_subscriber::EnvFilter;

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
        let filter = EnvFilter::try_new(&self.log).context("cannot use --log")?;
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
