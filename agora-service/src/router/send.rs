//! `agora router send`.

use std::io::Read;
use std::path::PathBuf;

use agora_router::{Lookup, MessageId, PublishError, SignedMessage};
use anyhow::{Context, bail};
use serde_json::json;

use super::options::AgentOptions;
use crate::{files, output};

#[derive(Debug, clap::Args)]
pub(crate) struct Send {
    /// The body, as text
    #[arg(required_unless_present = "file", conflicts_with = "file")]
    text: Option<String>,
    /// Send this file's exact bytes instead; - is standard input
    #[arg(long)]
    file: Option<PathBuf>,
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
        let mut body = self.text.unwrap_or_default().into_bytes();
        if let Some(path) = &self.file {
            // One byte over the limit is enough for a refusal.
            let mut start = files::open(path)?.take(SignedMessage::MAX_BODY_LEN as u64 + 1);
            start
                .read_to_end(&mut body)
                .with_context(|| format!("cannot read {}", path.display()))?;
        }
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
