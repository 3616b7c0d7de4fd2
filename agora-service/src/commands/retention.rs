//! `agora admin retention`.

use std::path::PathBuf;

use agora_core::Forecast;
use agora_core::policy::Tally;
use indicatif::HumanBytes;
use reqwest::Method;
use serde_json::Value;

use super::connection::Connection;
use super::display::Format;
use crate::config::Sources;
use crate::output;

/// Try retention rules before they apply
#[derive(Debug, clap::Subcommand)]
pub(crate) enum RetentionCommand {
    /// Print what a configuration's rules would evict from the relay now. Nothing is changed
    Plan {
        /// A TOML file of settings, of which only `retention` is used
        #[arg(long, env = "AGORA_CONFIG", value_name = "FILE")]
        config: PathBuf,
        #[command(flatten)]
        format: Format,
        #[command(flatten)]
        connection: Connection,
    },
}

impl RetentionCommand {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let Self::Plan { config, format, connection } = self;
        let mut rules = serde_json::to_value(Sources::file(config).load()?.retention)?;
        // As in a file, a bound that is not set is left out.
        for rule in
            rules["rules"].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut)
        {
            rule.retain(|_, bound| !bound.is_null());
        }
        let client = connection.operator_client()?;
        let ask = || client.request(Method::POST, &["operator", "retention", "plan"]).json(&rules);
        let plan: Forecast = client.call_json(ask).await?;
        if format.json {
            return output::json(&plan);
        }
        for one in &plan.topics {
            let (topic, share) =
                (output::printable(one.topic.as_str()), share(one.evicted, one.held));
            output::line(format_args!("{topic}: {share}, received up to {:.0}", one.newest))?;
        }
        if plan.unlisted_topics > 0 {
            output::line(format_args!("topics that lose less: {}", plan.unlisted_topics))?;
        }
        Ok(output::line(format_args!("would evict {}", share(plan.evicted, plan.held)))?)
    }
}

fn share(part: Tally, whole: Tally) -> String {
    let (lost, held) = (HumanBytes(part.bytes), HumanBytes(whole.bytes));
    format!("{} of {} records ({lost} of {held})", part.records, whole.records)
}
