//! `agora admin matrix`: looking at replication, and acting on rooms.

mod show;

use std::num::ParseIntError;
use std::str::FromStr;

use agora_core::ports::Stuck;
use agora_core::{Topic, TopicPattern};
use agora_http::client::{Client, ClientError};
use agora_matrix::{
    AuditEntry, MatrixStatus, Replayed, RoomAction, RoomFilter, RoomNumber, RoomOrder, RoomReport,
    RoomResult, RoomTarget, TopicOrder, TopicResult,
};
use anyhow::{Context, bail, ensure};
use clap::{Args, Subcommand};
use reqwest::Method;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::connection::Connection;
use crate::output;

const ROOMS_PER_PAGE: usize = 500;
const STUCK_SHOWN: usize = 20;

/// Look at replication through Matrix, and repair it
#[derive(Debug, Args)]
#[command(mut_args = |argument| argument.global(true))]
pub(crate) struct MatrixAdmin {
    #[command(subcommand)]
    command: AdminCommand,
    /// Print JSON Lines
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Debug, Subcommand)]
enum AdminCommand {
    /// Show what needs attention, the outbox, and the rooms that have trouble or that others control
    Status {
        /// List every room, with its alias and id
        #[arg(long)]
        all: bool,
        /// List this topic's rooms, with their aliases and ids
        #[arg(long, conflicts_with = "all")]
        topic: Option<Topic>,
    },
    /// Send the records of these topics that no room carries. They become public for good
    Publish {
        /// A topic key, or a prefix and `*`
        pattern: TopicPattern,
    },
    /// Leave these topics' rooms, and neither send nor report their records until a client writes there
    Forget {
        /// A topic key, or a prefix and `*`
        pattern: TopicPattern,
    },
    /// Try now to join rooms and fill their gaps, and requeue their blocked publications
    Retry(Chosen),
    /// Stop looking for what a room's history lacks
    AcceptGap(Overruled),
    /// Disregard a homeserver's demand to wait for more than 24 hours
    IgnoreRetryAfter(Overruled),
    /// Read rooms' whole history from the homeserver again
    Rescan(Chosen),
    /// Verify the events that are kept, and submit the refused ones to admission again
    Replay(Chosen),
    /// Show what operators did to rooms, newest first
    Audit {
        /// How many entries, up to 500
        #[arg(long, default_value_t = 20)]
        limit: usize,
    },
}

#[derive(Debug, Args)]
struct Chosen {
    #[command(flatten)]
    choice: Choice,
    /// Why, for the audit trail
    #[arg(long)]
    reason: Option<String>,
    /// Your name, for the audit trail
    #[arg(long)]
    actor: Option<String>,
}

#[derive(Debug, Args)]
#[group(required = true, multiple = false)]
struct Choice {
    /// Rooms as `status` shows them; without a revision, as they now stand
    #[arg(value_name = "NUMBER[@REVISION]")]
    rooms: Vec<RoomName>,
    /// The rooms of this topic
    #[arg(long)]
    topic: Option<Topic>,
    /// Every room that has trouble
    #[arg(long)]
    troubled: bool,
}

#[derive(Debug, Args)]
struct Overruled {
    /// Rooms as `status` showed them
    #[arg(value_name = "NUMBER@REVISION", required = true)]
    rooms: Vec<RoomName>,
    /// Why, for the audit trail
    #[arg(long)]
    reason: String,
    /// Your name, for the audit trail
    #[arg(long)]
    actor: Option<String>,
}

#[derive(Debug, Clone, Copy)]
struct RoomName {
    room: RoomNumber,
    revision: Option<i64>,
}

impl FromStr for RoomName {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, ParseIntError> {
        let (room, revision) = text.split_once('@').map_or((text, None), |(a, b)| (a, Some(b)));
        Ok(Self { room: room.parse()?, revision: revision.map(str::parse).transpose()? })
    }
}

impl MatrixAdmin {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let session = Session { client: self.connection.operator_client()?, json: self.json };
        match self.command {
            AdminCommand::Status { all, topic } => session.status(all, topic).await,
            AdminCommand::Audit { limit } => session.audit(limit).await,
            AdminCommand::Publish { pattern } => {
                session.order("publish", pattern, "will have their missing records sent").await
            }
            AdminCommand::Forget { pattern } => session.order("forget", pattern, "forgotten").await,
            AdminCommand::Retry(chosen) => session.act(RoomAction::Retry, chosen).await,
            AdminCommand::Rescan(chosen) => session.act(RoomAction::Rescan, chosen).await,
            AdminCommand::Replay(chosen) => session.act(RoomAction::Replay, chosen).await,
            AdminCommand::AcceptGap(seen) => {
                session.act(RoomAction::AcceptGap, seen.exact()?).await
            }
            AdminCommand::IgnoreRetryAfter(seen) => {
                session.act(RoomAction::IgnoreRetryAfter, seen.exact()?).await
            }
        }
    }
}

impl Overruled {
    /// Nobody overrules what they have not seen.
    fn exact(self) -> anyhow::Result<Chosen> {
        let Self { rooms, reason, actor } = self;
        if let Some(RoomName { room, .. }) = rooms.iter().find(|name| name.revision.is_none()) {
            bail!("give room {room} as {room}@REVISION, as `agora admin matrix status` shows it");
        }
        let choice = Choice { rooms, topic: None, troubled: false };
        Ok(Chosen { choice, reason: Some(reason), actor })
    }
}

struct Session {
    client: Client,
    json: bool,
}

impl Session {
    /// The list that `route` gives as `member`.
    async fn list<T: DeserializeOwned>(
        &self,
        route: &str,
        member: &str,
        query: &impl Serialize,
    ) -> anyhow::Result<Vec<T>> {
        let request =
            || self.client.request(Method::GET, &["operator", "matrix", route]).query(query);
        let mut answer: Value = self.client.call_json(request).await?;
        Ok(serde_json::from_value(answer.get_mut(member).map(Value::take).unwrap_or_default())?)
    }

    async fn rooms(&self, mut filter: RoomFilter) -> anyhow::Result<Vec<RoomReport>> {
        filter.limit = Some(ROOMS_PER_PAGE);
        let mut rooms = Vec::new();
        loop {
            let page: Vec<RoomReport> = self.list("rooms", "rooms", &filter).await?;
            let Some(last) = page.last() else { return Ok(rooms) };
            ensure!(last.room > filter.after, "the relay's pages do not move on");
            filter.after = last.room;
            rooms.extend(page);
        }
    }

    fn print<T: Serialize>(&self, value: &T, text: impl Fn(&T) -> String) -> anyhow::Result<()> {
        if self.json { output::json(value) } else { Ok(output::line(text(value))?) }
    }

    async fn status(&self, all: bool, topic: Option<Topic>) -> anyhow::Result<()> {
        let request = || self.client.request(Method::GET, &["operator", "matrix"]);
        let status: MatrixStatus = self.client.call_json(request).await?;
        self.print(&status, show::status)?;
        let troubled = !all && topic.is_none();
        let mut rooms = self.rooms(RoomFilter { topic, troubled, ..RoomFilter::default() }).await?;
        if troubled {
            rooms.extend(
                self.rooms(RoomFilter { controlled: true, ..RoomFilter::default() }).await?,
            );
            rooms.sort_by_key(|room| room.room);
            rooms.dedup_by_key(|room| room.room);
        }
        for room in rooms {
            self.print(&room, |room| show::room(room, !troubled))?;
        }
        let limit = [("limit", STUCK_SHOWN)];
        for stuck in self.list::<Stuck>("publications", "publications", &limit).await? {
            self.print(&stuck, show::stuck)?;
        }
        Ok(())
    }

    async fn order(&self, route: &str, pattern: TopicPattern, done: &str) -> anyhow::Result<()> {
        let order = TopicOrder { pattern };
        let request =
            || self.client.request(Method::POST, &["operator", "matrix", route]).json(&order);
        let answer: Value = self.client.call_json(request).await?;
        let result: TopicResult = serde_json::from_value(answer["results"][0].clone())?;
        if result.topics == 0 {
            output::notice(
                "no topic was chosen: local/ ones never are, and publish passes over protected ones, \
                 and over forgotten ones that it does not name in full",
            );
        }
        self.print(&result, |result| format!("{} topic(s) {done}", result.topics))
    }

    async fn audit(&self, limit: usize) -> anyhow::Result<()> {
        let entries: Vec<AuditEntry> = self.list("audit", "entries", &[("limit", limit)]).await?;
        entries.iter().try_for_each(|entry| self.print(entry, show::audit_entry))
    }

    async fn targets(&self, choice: Choice) -> anyhow::Result<Vec<RoomTarget>> {
        let Choice { rooms: names, topic, troubled } = choice;
        let target = |room, revision| RoomTarget { room, revision, after: 0 };
        let mut targets = Vec::new();
        if names.is_empty() {
            let rooms = self.rooms(RoomFilter { topic, troubled, ..RoomFilter::default() }).await?;
            ensure!(troubled || !rooms.is_empty(), "the relay follows no room of that topic");
            targets.extend(rooms.iter().map(|room| target(room.room, room.revision)));
        }
        for RoomName { room, revision } in names {
            let revision = if let Some(revision) = revision {
                revision
            } else {
                let found =
                    self.rooms(RoomFilter { room: Some(room), ..RoomFilter::default() }).await?;
                found.first().with_context(|| format!("the relay follows no room {room}"))?.revision
            };
            targets.push(target(room, revision));
        }
        Ok(targets)
    }

    async fn act(&self, action: RoomAction, chosen: Chosen) -> anyhow::Result<()> {
        let Chosen { choice, reason, actor } = chosen;
        let targets = self.targets(choice).await?;
        if targets.is_empty() {
            output::notice("no room has trouble");
        }
        let mut failed = 0;
        for &target in &targets {
            let order =
                RoomOrder { rooms: vec![target], reason: reason.clone(), actor: actor.clone() };
            let result = self.carry_out(action, order).await?;
            let incomplete = result.replay.as_ref().is_some_and(|r| r.pruned + r.damaged > 0);
            failed += usize::from(result.objection.is_some() || incomplete);
            self.print(&result, |result| show::result(action, result))?;
        }
        ensure!(failed == 0, "{action} fell short in {failed} of {} room(s)", targets.len());
        Ok(())
    }

    /// Applies an order for one room, through all the batches of a replay.
    async fn carry_out(
        &self,
        action: RoomAction,
        mut order: RoomOrder,
    ) -> anyhow::Result<RoomResult> {
        let (route, room) = (action.to_string(), order.rooms[0].room);
        let mut total = Replayed::default();
        loop {
            let request =
                || self.client.request(Method::POST, &["operator", "matrix", &route]).json(&order);
            let answer: Value = match self.client.call_json(request).await {
                Err(ClientError::Refused(refused)) if refused.status == 409 => {
                    json!({"results": [{"room": room, "error": refused.code, "message": refused.message}]})
                }
                other => other?,
            };
            let result: RoomResult = serde_json::from_value(answer["results"][0].clone())?;
            let Some(batch) = &result.replay else { return Ok(result) };
            total = Replayed {
                verified: total.verified + batch.verified,
                damaged: total.damaged + batch.damaged,
                admitted: total.admitted + batch.admitted,
                refused: total.refused + batch.refused,
                ..*batch
            };
            match batch.next {
                Some(next) => order.rooms[0].after = next,
                None => return Ok(RoomResult { replay: Some(total), ..result }),
            }
        }
    }
}
