//! `agora topics`, `agora retention` and `agora schemas`: what a relay says of itself.

use agora_core::Topic;
use reqwest::Method;
use serde_json::Value;

use super::connection::Connection;
use super::display::{Format, plain};
use crate::output::{self, printable};

/// List a relay's topics, with their numbers of records
#[derive(Debug, clap::Args)]
pub(crate) struct Topics {
    /// Only those whose keys begin with this
    #[arg(long, default_value = "", hide_default_value = true)]
    prefix: String,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

impl Topics {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let client = self.connection.client()?;
        client.check_token().await?;
        let mut pages = client.topics_under(&self.prefix);
        while let Some(topics) = pages.next().await? {
            for summary in &topics {
                if self.format.json {
                    output::json(summary)?;
                } else {
                    let topic = printable(summary.topic.as_str());
                    output::line(format_args!("{:>10}  {topic}", summary.count))?;
                }
            }
        }
        Ok(())
    }
}

/// Print how long a relay keeps a topic's records
#[derive(Debug, clap::Args)]
pub(crate) struct Retention {
    /// The topic key
    topic: Topic,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

impl Retention {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let client = self.connection.client()?;
        let request =
            || client.request(Method::GET, &["retention"]).query(&[("topic", &self.topic)]);
        self.format.members(&client.call_json(request).await?)
    }
}

/// List the content schemas that a relay checks
#[derive(Debug, clap::Args)]
pub(crate) struct Schemas {
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

impl Schemas {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let client = self.connection.client()?;
        let list: Value = client.call_json(|| client.request(Method::GET, &["schemas"])).await?;
        for schema in list["schemas"].as_array().into_iter().flatten() {
            if self.format.json {
                output::json(schema)?;
            } else {
                let text = |member: &str| plain(&schema[member]);
                output::line(format_args!("{:<10}{}", text("source"), text("content/schema")))?;
            }
        }
        Ok(())
    }
}
