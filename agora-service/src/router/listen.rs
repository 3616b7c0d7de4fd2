//! `agora router listen`.

use std::num::NonZeroU64;
use std::time::Duration;

use agora_core::{Backoff, b64};
use agora_router::{
    AgentId, Body, ClientError, Delivery, Inbox, InboxError, Refusal, VerifiedMessage,
};
use serde_json::{Value, json};

use super::options::{AgentOptions, Endpoint};
use crate::output;

const BACKOFF: Backoff =
    Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(5) };

#[derive(Debug, clap::Args)]
pub(crate) struct Listen {
    /// Print one JSON object for each message, gap and restart
    #[arg(long)]
    json: bool,
    /// Stop after this many messages, not counting those that cannot be opened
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
                        let Ok(body) = agent.open(message) else {
                            report_unopened(message, self.json)?;
                            continue;
                        };
                        if self.json {
                            print_json(message, &body)
                        } else {
                            print_text(message, &body)
                        }?;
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
    let (mut failures, mut mentioned) = (0_u32, None);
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
        tokio::time::sleep(BACKOFF.delay(failures)).await;
        failures = failures.saturating_add(1);
    }
}

fn report_loss(kind: &str, cause: &str, as_json: bool) -> anyhow::Result<()> {
    output::notice(format_args!(
        "{kind}: {cause}, so messages may have been missed; listening from now on"
    ));
    if as_json { output::json(&json!({"kind": kind})) } else { Ok(()) }
}

fn report_unopened(message: &VerifiedMessage, as_json: bool) -> anyhow::Result<()> {
    let (id, sender) = (message.id(), message.sender().name());
    output::notice(format_args!(
        "cannot open {id} from {sender}: it is not properly sealed for this agent"
    ));
    if as_json { output::json(&describe("unopened", message)) } else { Ok(()) }
}

/// One line for each message, so that no body can pass for another sender's line.
fn print_text(message: &VerifiedMessage, body: &Body) -> anyhow::Result<()> {
    let name = message.sender().name();
    let (sender, bytes) = match body {
        Body::Sealed(bytes) => (name.to_string(), bytes),
        Body::Plain(bytes) => (format!("{name} (plain)"), bytes),
    };
    Ok(output::line(match str::from_utf8(bytes) {
        Ok(text) => format!("{sender}: {}", output::printable(text)),
        Err(_) => format!("{sender} sent {} bytes that are not text; see --json", bytes.len()),
    })?)
}

fn print_json(message: &VerifiedMessage, body: &Body) -> anyhow::Result<()> {
    let (Body::Sealed(bytes) | Body::Plain(bytes)) = body;
    let mut line = describe("message", message);
    line["sealed"] = matches!(body, Body::Sealed(_)).into();
    line["body"] = b64::encode(bytes).into();
    line["text"] = str::from_utf8(bytes).ok().into();
    output::json(&line)
}

fn describe(kind: &str, message: &VerifiedMessage) -> Value {
    json!({
        "kind": kind,
        "messageId": message.id().to_string(),
        "senderAgentId": message.sender().agent_id().to_string(),
        "senderAgentName": message.sender().name().to_string(),
        "recipientAgentIds": message.recipients().iter().map(AgentId::to_string).collect::<Vec<_>>(),
    })
}
