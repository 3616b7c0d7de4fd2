//! Who may read what, and the reads that need no cursor.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Relay;
use crate::plan::{Flags, Write};
use crate::policy::{Protection, TopicRetention};
use crate::ports::{Found, Position, Revisions, Row, StoreError, TopicUse};
use crate::{Caller, Code, Permission, RecordId, Refusal, Rights, Topic};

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

impl From<Row> for Served {
    fn from(Row { position, id, topic, flags, is_dangling, body }: Row) -> Self {
        let flags = [
            flags.has(Flags::PREMATURE).then_some(Flag::ClockSkew),
            flags.has(Flags::REVOKED).then_some(Flag::Revoked),
            flags.has(Flags::HIDDEN).then_some(Flag::Hidden),
            is_dangling.then_some(Flag::Dangling),
        ];
        Self { id, topic, body, flags: flags.into_iter().flatten().collect(), position }
    }
}

impl Relay {
    /// A record, flagged or not. One that the caller may not read is unknown.
    pub async fn fetch(&self, id: RecordId, caller: Caller) -> Result<Served, Refusal> {
        match self.store.find(id).await? {
            Some(Found::Record(row, _)) if self.lets_read(&row.topic, caller) => Ok(row.into()),
            Some(Found::Gone(gone)) if self.lets_read(&gone.topic, caller) => {
                Err(Refusal::gone(id, gone.reason))
            }
            _ => Err(unknown(id)),
        }
    }

    /// The revisions of a record that the caller may read.
    pub async fn revisions(&self, id: RecordId, caller: Caller) -> Result<Revisions, Refusal> {
        self.fetch(id, caller).await?;
        let found = self.store.revisions(id, Revisions::MAX_LISTED).await?;
        Ok(found.unwrap_or(Revisions { current: id, revisions: vec![id] }))
    }

    /// The retention rules of a topic.
    pub fn retention(&self, topic: &Topic, caller: Caller) -> Result<TopicRetention, Refusal> {
        self.check_read(topic, caller)?;
        Ok(self.policy.load().retention.for_topic(topic))
    }

    /// Keeps `topic` for token holders from now on, whatever becomes of the rules.
    pub async fn protect(&self, topic: Topic, why: Protection) -> Result<(), StoreError> {
        if self.store.protections().of(&topic).has(why) {
            return Ok(());
        }
        self.store.write(Write::Protect(vec![(topic, why)]), None).await?;
        self.hold_back_protected().await
    }

    pub(super) fn is_protected(&self, topic: &Topic) -> bool {
        self.policy.load().protects(topic, self.store.protections().of(topic))
    }

    pub(super) fn check_read(&self, topic: &Topic, caller: Caller) -> Result<(), Refusal> {
        self.identity.check_locality(topic, caller.is_local)?;
        self.tokens.check_topic(caller.rights, Permission::Read, topic)?;
        if caller.rights != Rights::Anonymous
            || !self.policy.load().needs_token(topic, self.store.protections().of(topic))
        {
            return Ok(());
        }
        Err(Code::Unauthorized.because(if topic.is_local() {
            "reading local/ needs a token, or an ACL rule for local/* with read = \"public\""
        } else {
            "reading this topic needs a token"
        }))
    }

    pub(super) fn lets_read(&self, topic: &Topic, caller: Caller) -> bool {
        self.check_read(topic, caller).is_ok()
    }

    /// Whether a transport may name `topic` to fetch it. The name of one that was pulled is no news
    /// to where it came from.
    pub fn may_ask_for(&self, topic: &Topic) -> bool {
        self.lets_leave(topic) || self.store.protections().of(topic).has(Protection::PULLED)
    }

    /// Checks that the caller may read `topics`, and tells the transports of the interest in them.
    pub(super) fn open_topics(&self, topics: &[Topic], caller: Caller) -> Result<(), Refusal> {
        topics.iter().try_for_each(|topic| self.check_read(topic, caller))?;
        let is_known = |topic: &&Topic| self.may_ask_for(topic);
        for transport in &self.transports {
            topics.iter().filter(is_known).for_each(|one| transport.notice(one, TopicUse::Read));
        }
        Ok(())
    }
}

pub(super) fn unknown(id: RecordId) -> Refusal {
    Code::RecordUnknown.because(format!("this relay has no record {id}"))
}
