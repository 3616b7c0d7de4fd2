//! Which topics need a token, and which may leave the relay.

use std::collections::HashMap;

use parking_lot::RwLock;

use super::{Policy, Readers};
use crate::Topic;

/// Why a topic stays protected when no rule says so. Stores keep its bits.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Protection(pub u8);

impl Protection {
    /// It held records under a rule with `read = "token"`.
    pub const RULED: Self = Self(1);
    /// The operator asked for it, as an import of such a topic does.
    pub const REQUESTED: Self = Self(2);
    /// It was pulled from a relay that protects it.
    pub const PULLED: Self = Self(4);

    /// Both reasons together.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(crate) fn has(self, any: Self) -> bool {
        self.0 & any.0 != 0
    }
}

/// A store's protected topics. Every read and every send asks, so they are in memory.
#[derive(Debug, Default)]
pub struct Protections(RwLock<HashMap<Topic, Protection>>);

impl Protections {
    /// The protection of `topic`, which for most is none.
    pub fn of(&self, topic: &Topic) -> Protection {
        self.0.read().get(topic).copied().unwrap_or_default()
    }

    /// Sets it, and returns what it was.
    pub fn replace(&self, topic: Topic, protection: Protection) -> Protection {
        let mut all = self.0.write();
        let is_none = protection == Protection::default();
        if is_none { all.remove(&topic) } else { all.insert(topic, protection) }.unwrap_or_default()
    }
}

impl Policy {
    /// Whether `topic` is for token holders alone, given the protection that the store keeps.
    pub(crate) fn protects(&self, topic: &Topic, kept: Protection) -> bool {
        // A rule of ours that opens `*` must not open what another relay has closed.
        let is_pulled = kept.has(Protection::PULLED) && !self.shares(topic);
        is_pulled
            || match self.rule_for(topic).and_then(|rule| rule.read) {
                Some(readers) => readers == Readers::Token,
                None => kept.has(Protection::RULED.and(Protection::REQUESTED)),
            }
    }

    /// A proxy may leave no sign of itself, so `local/` needs a token unless a rule of its own
    /// opens it.
    pub(crate) fn needs_token(&self, topic: &Topic, kept: Protection) -> bool {
        let opens_local = |rule: &super::AclRule| {
            rule.read == Some(Readers::Public) && rule.topic.as_str().starts_with("local/")
        };
        self.protects(topic, kept)
            || (topic.is_local() && !self.rule_for(topic).is_some_and(opens_local))
    }

    /// The one rule for which topics are sent to other relays, or named to them.
    pub(crate) fn lets_leave(&self, topic: &Topic, kept: Protection) -> bool {
        !topic.is_local() && (!self.protects(topic, kept) || self.shares(topic))
    }

    pub(crate) fn protection_by_rule(&self, topic: &Topic) -> Protection {
        match self.rule_for(topic).and_then(|rule| rule.read) {
            Some(Readers::Token) => Protection::RULED,
            _ => Protection::default(),
        }
    }

    fn shares(&self, topic: &Topic) -> bool {
        self.share_protected_topics.covers(topic)
    }
}
