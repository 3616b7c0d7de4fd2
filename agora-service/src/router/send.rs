//! `agora router send`.

use agora_router::{Lookup, MessageId, PublishError};
use anyhow::bail;
use serde_json::json;

use super::options::{AgentOptions, BodyOptions};
use crate::output;

#[derive(Debug, clap::Args)]
pub(crate) struct Send {
    #[command(flatten)]
    body: BodyOptions,
    /// A recipient's name or id. Repeat it, or use commas, for up to 128
    #[arg(long, value_name = "AGENT", required = true, value_delimiter = ',')]
    to: Vec<Lookup>,
    /// Do not encrypt the body, for peers that cannot open one. The Router's operator can read it
    #[arg(long)]
    plain: bool,
    /// Repeat an earlier send's msg_ id, so that the Router does not append it twice
    #[arg(long, value_name = "ID")]
    message_id: Option<MessageId>,
    #[command(flatten)]
    sender: AgentOptions,
}

impl Send {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let body = self.body.read()?;
        let endpoint = self.sender.connect().await?;
        let id = self.message_id.unwrap_or_else(MessageId::random);
        let message = if self.plain {
            let mut recipients = Vec::new();
            for recipient in &self.to {
                recipients.push(match recipient {
                    Lookup::Id(id) => *id,
                    Lookup::Name(_) => endpoint.registry.card(recipient).await?.agent_id(),
                });
            }
            endpoint.agent.sign_message(recipients, id, &body)?
        } else {
            let mut cards = Vec::new();
            for recipient in &self.to {
                cards.push(endpoint.registry.card(recipient).await?);
            }
            endpoint.agent.seal_message(&cards, id, &body)?
        };

        match endpoint.router.publish(&endpoint.agent, &message).await {
            Ok(instance) => output::json(&json!({
                "messageId": id.to_string(),
                "routerInstanceId": instance.to_string(),
                "signedMessageDigest": message.digest().to_string(),
            })),
            Err(PublishError::Call(error)) => Err(endpoint.explain(error)),
            Err(error @ PublishError::Unconfirmed) => {
                bail!("{error}; to send it again as the same message, add --message-id {id}")
            }
            Err(error) => Err(error.into()),
        }
    }
}
