//! Who may read what, and the reads that need no cursor.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Relay;
use crate::policy::{Policy, TopicRetention};
use crate::ports::{Found, Position, Row, TopicUse};
use crate::{Caller, Code, RecordId, Refusal, Topic};

/// Something that is known against a record.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Flag {
    /// It is dated too far ahead, and is held back until it is due.
    ClockSkew,
    /// Its author or its delegation is revoked.
    Revoked,
    /// The operator or a trusted moderator hid it.
    Hidden,
    /// It points to a record that is not in its topic. It is shown all the same.
    Dangling,
}

/// A stored record on its way out.
#[derive(Debug, Clone)]
pub struct Served {
    /// Its id.
    pub id: RecordId,
    /// Its topic.
    pub topic: Topic,
    /// Its canonical form with this relay's stamps.
    pub body: Bytes,
    /// What is known against it.
    pub flags: Vec<Flag>,
    pub(super) position: Position,
}

impl Served {
    pub(super) fn new(row: Row, policy: &Policy) -> Self {
        let Row { position, id, topic, author, delegation, marks, body } = row;
        let flags = [
            marks.premature.then_some(Flag::ClockSkew),
            policy.revoked.covers(author, delegation).then_some(Flag::Revoked),
            marks.hidden.then_some(Flag::Hidden),
            marks.dangling.then_some(Flag::Dangling),
        ];
        Self { id, topic, body, flags: flags.into_iter().flatten().collect(), position }
    }

    pub(super) fn is_shown_by_default(&self) -> bool {
        self.flags.iter().all(|flag| *flag == Flag::Dangling)
    }
}

impl Relay {
    /// A record, flagged or not. One that the caller may not read is unknown.
    pub async fn fetch(&self, id: RecordId, caller: Caller) -> Result<Served, Refusal> {
        let found = self.store.find(id).await?;
        let policy = self.policy.load();
        match found {
            Some(Found::Record(row)) if self.lets_read(&policy, &row.topic, caller) => {
                Ok(Served::new(row, &policy))
            }
            Some(Found::Gone { topic, reason, .. }) if self.lets_read(&policy, &topic, caller) => {
                Err(Refusal::gone(id, reason))
            }
            _ => Err(unknown(id)),
        }
    }

    /// The retention rules of a topic.
    pub fn retention(&self, topic: &Topic, caller: Caller) -> Result<TopicRetention, Refusal> {
        let policy = self.policy.load();
        self.check_read(&policy, topic, caller)?;
        Ok(policy.retention.for_topic(topic))
    }

    pub(super) fn check_read(
        &self,
        policy: &Policy,
        topic: &Topic,
        caller: Caller,
    ) -> Result<(), Refusal> {
        self.identity.check_locality(topic, caller.is_local)?;
        if policy.lets_read(topic, caller.rights) {
            return Ok(());
        }
        Err(Code::Unauthorized.because("reading this topic needs a token"))
    }

    pub(super) fn lets_read(&self, policy: &Policy, topic: &Topic, caller: Caller) -> bool {
        self.check_read(policy, topic, caller).is_ok()
    }

    /// Checks that the caller may read `topics`, and tells the transport of the interest in them.
    pub(super) fn open_topics(&self, topics: &[Topic], caller: Caller) -> Result<(), Refusal> {
        let policy = self.policy.load();
        topics.iter().try_for_each(|topic| self.check_read(&policy, topic, caller))?;
        if let Some(transport) = &self.transport {
            for topic in topics.iter().filter(|topic| !topic.is_local()) {
                transport.notice(topic, TopicUse::Read);
            }
        }
        Ok(())
    }
}

pub(super) fn unknown(id: RecordId) -> Refusal {
    Code::RecordUnknown.because(format!("this relay has no record {id}"))
}
