//! `agora router call`.

use std::time::{Duration, Instant};

use agora_router::{CallError, Lookup};
use anyhow::anyhow;

use super::options::{AgentOptions, BodyOptions};
use crate::output;

#[derive(Debug, clap::Args)]
pub(crate) struct Call {
    #[command(flatten)]
    body: BodyOptions,
    /// The agent that answers, by name or id
    #[arg(long, value_name = "AGENT")]
    to: Lookup,
    /// How long to go on asking
    #[arg(long, default_value = "30s", value_name = "TIME", value_parser = humantime::parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    caller: AgentOptions,
}

impl Call {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let body = self.body.read()?;
        let started = Instant::now();
        let endpoint = self.caller.connect_within(self.timeout).await?;
        let callee = endpoint.registry.card(&self.to).await?;
        let (name, timeout) = (callee.name(), humantime::format_duration(self.timeout));
        let left = self.timeout.saturating_sub(started.elapsed());
        let answer = endpoint.router.call(&endpoint.agent, &callee, &body, left).await;
        output::bytes(&answer.map_err(|error| match error {
            CallError::Router(error) => endpoint.explain(error),
            CallError::Failed(why) => anyhow!("{name} failed: {:.2000}", output::printable(&why)),
            CallError::Unanswered => anyhow!(
                "{name} did not answer within {timeout}, though it may have done the work; \
                 is it running `agora router listen --exec`?"
            ),
            CallError::TooLong => error.into(),
        })?)
    }
}
