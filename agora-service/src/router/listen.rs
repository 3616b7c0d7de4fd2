//! `agora router listen`.

use std::num::NonZeroU64;
use std::time::Duration;

use agora_core::b64;
use agora_router::{AgentId, ClientError, Delivery, Inbox, InboxError, Refusal, VerifiedMessage};
use serde_json::json;

use super::options::{AgentOptions, Endpoint};
use crate::output;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

#[derive(Debug, clap::Args)]
pub(crate) struct Listen {
    /// Print one JSON object for each message, gap and restart
    #[arg(long)]
    json: bool,
    /// Stop after this many messages
    #[arg(long, value_name = "N")]
    count: Option<NonZeroU64>,
    #[command(flatten)]
    recipient: AgentOptions,
}

impl Listen {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let endpoint = self.recipient.connect().await?;
        let Endpoint { router, registry, agent, .. } = &endpoint;
        let mut inbox = Inbox::open(router.clone(), registry.client.clone(), agent.clone())
            .await
            .map_err(|error| endpoint.explain(error))?;
        output::notice(format_args!("listening as {}", agent.card().name()));

        let mut printed = 0;
        loop {
            match next_with_patience(&mut inbox, &endpoint).await? {
                Delivery::Messages(messages) => {
                    for message in &messages {
                        if self.json { print_json(message) } else { print_text(message) }?;
                        printed += 1;
                        if self.count == NonZeroU64::new(printed) {
                            return Ok(());
                        }
                    }
                }
                Delivery::Gap => {
                    report_loss("gap", "the Router evicted what was unread", self.json)?;
                }
                Delivery::Restart => report_loss("restart", "the Router restarted", self.json)?,
            }
        }
    }
}

/// Waits out failures that may pass, and mentions each kind once.
async fn next_with_patience(inbox: &mut Inbox, endpoint: &Endpoint) -> anyhow::Result<Delivery> {
    let (mut pause, mut mentioned) = (FIRST_PAUSE, None);
    loop {
        let failure = match inbox.next().await {
            Ok(delivery) => return Ok(delivery),
            Err(failure) => failure,
        };
        let (cause, explained) = match failure {
            InboxError::Router(cause) => (cause, endpoint.explain(cause)),
            InboxError::Registry(cause) => (cause, endpoint.registry.explain(cause)),
            InboxError::Forged(_) => return Err(failure.into()),
        };
        if !cause.is_transient() {
            return Err(explained);
        }
        if mentioned.replace(failure) != Some(failure) {
            let is_crowded =
                failure == InboxError::Router(ClientError::Refused(Refusal::Overloaded));
            let hint = if is_crowded { " (is this agent listening elsewhere?)" } else { "" };
            output::notice(format_args!("{explained}{hint}; trying again"));
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

fn report_loss(kind: &str, cause: &str, as_json: bool) -> anyhow::Result<()> {
    output::notice(format_args!(
        "{kind}: {cause}, so messages may have been missed; listening from now on"
    ));
    if as_json { output::json(&json!({"kind": kind})) } else { Ok(()) }
}

/// One line for each message, so that no body can pass for another sender's line.
fn print_text(message: &VerifiedMessage) -> anyhow::Result<()> {
    let sender = message.sender().name();
    Ok(output::line(match str::from_utf8(message.body()) {
        Ok(text) => format!("{sender}: {}", output::printable(text)),
        Err(_) => {
            format!("{sender} sent {} bytes that are not text; see --json", message.body().len())
        }
    })?)
}

fn print_json(message: &VerifiedMessage) -> anyhow::Result<()> {
    output::json(&json!({
        "kind": "message",
        "messageId": message.id().to_string(),
        "senderAgentId": message.sender().agent_id().to_string(),
        "senderAgentName": message.sender().name().to_string(),
        "recipientAgentIds": message.recipients().iter().map(AgentId::to_string).collect::<Vec<_>>(),
        "body": b64::encode(message.body()),
        "text": str::from_utf8(message.body()).ok(),
    }))
}
