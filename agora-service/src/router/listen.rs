//! `agora router listen`.

use std::num::NonZeroU64;
use std::str::FromStr;
use std::time::Duration;

use agora_core::{Backoff, b64};
use agora_router::{
    AgentId, Body, ClientError, Delivery, Inbox, InboxError, InvalidValue, Position, Refusal,
    VerifiedMessage,
};
use serde_json::{Value, json};

use super::exec::{ExecOptions, Worker};
use super::options::{AgentOptions, Endpoint};
use crate::lifecycle::shutdown_on_signal;
use crate::output;

const BACKOFF: Backoff =
    Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(1) };

#[derive(Debug, clap::Args)]
pub(crate) struct Listen {
    /// Print one JSON object for each message, gap and restart
    #[arg(long)]
    json: bool,
    /// Stop after this many messages, not counting those that cannot be opened
    #[arg(long, value_name = "N")]
    count: Option<NonZeroU64>,
    /// Begin after the line that has this cursor, or `now`. Each line of --json then has one
    #[arg(long, value_name = "CURSOR")]
    since: Option<Start>,
    #[command(flatten)]
    exec: ExecOptions,
    #[command(flatten)]
    recipient: AgentOptions,
}

#[derive(Debug, Clone)]
enum Start {
    Now,
    After(Position),
}

impl FromStr for Start {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        if text == "now" { Ok(Self::Now) } else { text.parse().map(Self::After) }
    }
}

impl Listen {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let endpoint = self.recipient.connect().await?;
        let Endpoint { router, registry, agent, .. } = &endpoint;
        let has_cursors = self.since.is_some();
        let inbox = match self.since {
            Some(Start::After(position)) => {
                Inbox::resume(router.clone(), registry.client.clone(), agent.clone(), position)
            }
            Some(Start::Now) | None => open(&endpoint, self.exec.is_wanted()).await?,
        };
        self.exec.mention_unknown_callers(&endpoint).await;
        let worker = self.exec.worker(&endpoint);
        let mut listener = Listener { inbox, endpoint, worker, as_json: self.json, has_cursors };
        if listener.worker.is_none() {
            return listener.follow(self.count).await;
        }
        let ended = shutdown_on_signal()?.run_until_cancelled(listener.follow(None)).await;
        if let Some(worker) = listener.worker {
            worker.stop().await;
        }
        ended.unwrap_or(Ok(()))
    }
}

/// A worker is started with its machine, perhaps before the Router, so it waits.
async fn open(endpoint: &Endpoint, waits: bool) -> anyhow::Result<Inbox> {
    let (Endpoint { router, registry, agent, .. }, mut failures) = (endpoint, 0_u32);
    loop {
        match Inbox::open(router.clone(), registry.client.clone(), agent.clone()).await {
            Err(cause) if waits && cause.is_transient() && failures == 0 => {
                output::notice(format_args!("{}; trying again", endpoint.explain(cause)));
            }
            Err(cause) if waits && cause.is_transient() => {}
            opened => return opened.map_err(|cause| endpoint.explain(cause)),
        }
        tokio::time::sleep(BACKOFF.delay(failures)).await;
        failures = failures.saturating_add(1);
    }
}

struct Listener {
    inbox: Inbox,
    endpoint: Endpoint,
    worker: Option<Worker>,
    as_json: bool,
    has_cursors: bool,
}

impl Listener {
    async fn follow(&mut self, count: Option<NonZeroU64>) -> anyhow::Result<()> {
        output::notice(format_args!("listening as {}", self.endpoint.agent.card().name()));
        let mut printed = 0;
        loop {
            let (start, delivery) = self.next_with_patience().await?;
            match delivery {
                Delivery::Messages(messages) => {
                    for (message, number) in messages.iter().zip(1..) {
                        let is_last = number == messages.len();
                        let after = if is_last {
                            self.inbox.position().clone()
                        } else {
                            start.after(number)
                        };
                        printed += u64::from(self.take(message, &after)?);
                        if count.is_some_and(|count| count.get() == printed) {
                            return Ok(());
                        }
                    }
                }
                Delivery::Gap => self.report_loss("gap", "the Router evicted what was unread")?,
                Delivery::Restart => self.report_loss("restart", "the Router restarted")?,
            }
        }
    }

    /// What comes next, and from where. It waits out failures that may pass, and mentions each
    /// kind once.
    async fn next_with_patience(&mut self) -> anyhow::Result<(Position, Delivery)> {
        let Self { inbox, endpoint, worker, .. } = self;
        let (mut failures, mut mentioned) = (0_u32, None);
        loop {
            let start = inbox.position().clone();
            let failure = match inbox.next().await {
                Ok(delivery) => return Ok((start, delivery)),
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
            // A call is repeated, so waiting for its sender's card would only hold up all others.
            if worker.is_some() && matches!(failure, InboxError::Registry(_)) {
                output::notice(format_args!("{explained}; passing over a stranger's message"));
                inbox.pass_over_one();
                continue;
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

    /// True if the message's body was printed.
    fn take(&mut self, message: &VerifiedMessage, after: &Position) -> anyhow::Result<bool> {
        if self.worker.as_mut().is_some_and(|worker| worker.takes(message)) {
            return Ok(false);
        }
        let Ok(body) = self.endpoint.agent.open(message) else {
            let (id, sender) = (message.id(), message.sender().name());
            output::notice(format_args!(
                "cannot open {id} from {sender}: it is not properly sealed for this agent"
            ));
            self.print_json(describe("unopened", message), after)?;
            return Ok(false);
        };
        if self.as_json {
            self.print_json(with_body(message, &body), after)?;
        } else {
            print_text(message, &body)?;
        }
        Ok(true)
    }

    fn report_loss(&self, kind: &str, cause: &str) -> anyhow::Result<()> {
        output::notice(format_args!(
            "{kind}: {cause}, so messages may have been missed; listening from now on"
        ));
        self.print_json(json!({"kind": kind}), self.inbox.position())
    }

    /// Prints nothing without `--json`.
    fn print_json(&self, mut line: Value, after: &Position) -> anyhow::Result<()> {
        if self.has_cursors {
            line["cursor"] = after.to_string().into();
        }
        if self.as_json { output::json(&line) } else { Ok(()) }
    }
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

fn with_body(message: &VerifiedMessage, body: &Body) -> Value {
    let (Body::Sealed(bytes) | Body::Plain(bytes)) = body;
    let mut line = describe("message", message);
    line["sealed"] = matches!(body, Body::Sealed(_)).into();
    line["body"] = b64::encode(bytes).into();
    line["text"] = str::from_utf8(bytes).ok().into();
    line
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
