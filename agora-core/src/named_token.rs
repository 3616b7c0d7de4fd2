//! Tokens that have a name and limits, and come and go while the relay runs.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::shape::is_lower_token;
use crate::text_type::text_type;
use crate::vault::VaultSubject;
use crate::{Code, Digest, InvalidText, Refusal, Rights, Topic, TopicPattern, quoted};

/// What the log calls those who have no named token.
const RESERVED_NAMES: [&str; 4] = ["anonymous", "client", "daemon", "operator"];
const MAX_NAME_BYTES: usize = 64;
/// Of patterns, and of subjects.
const MAX_LISTED: usize = 100;

/// One thing that a named token may be allowed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Permission {
    /// Reading its topics, protected or not.
    Read,
    /// Submitting records to its topics, and retrying their publication.
    Write,
    /// Having the relay sign records of its topics.
    Sign,
    /// Seeing the whole status, and the metrics.
    Monitor,
    /// Listing and fetching its subjects' entries.
    VaultRead,
    /// Storing them.
    VaultWrite,
    /// Deleting or replacing them.
    VaultDelete,
}

impl FromStr for Permission {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(text.trim().into_deserializer())
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// What the operator and the log know a token by.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct TokenName(String);

impl FromStr for TokenName {
    type Err = InvalidText;

    fn from_str(text: &str) -> Result<Self, InvalidText> {
        let expected = if text.len() > MAX_NAME_BYTES || !is_lower_token(text, "-_.") {
            "a token's name: up to 64 lower-case letters and digits, with - _ or . after the first"
        } else if RESERVED_NAMES.contains(&text) {
            "free as a token's name: the log uses it for others"
        } else {
            return Ok(Self(text.to_owned()));
        };
        Err(InvalidText::new(text, expected))
    }
}

impl fmt::Display for TokenName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

text_type!(TokenName);

/// All that a relay knows of a named token but its digest.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NamedToken {
    /// Its name.
    pub name: TokenName,
    /// What it may do.
    pub allow: BTreeSet<Permission>,
    /// In which topics. `None` is all.
    pub topics: Option<Vec<TopicPattern>>,
    /// In which subjects of the vault. `None` is all.
    pub subjects: Option<Vec<VaultSubject>>,
    /// When the relay made it.
    pub created_at: Option<Timestamp>,
}

impl NamedToken {
    /// Says what is wrong with limits that cannot be what their writer meant.
    pub fn check(&self) -> Result<(), String> {
        use Permission::{Read, Sign, VaultDelete, VaultRead, VaultWrite, Write};
        if self.allow.is_empty() {
            return Err("a token must be allowed some action".to_owned());
        }
        for (what, count, actions) in [
            ("topics", self.topics.as_ref().map(Vec::len), [Read, Write, Sign]),
            (
                "subjects",
                self.subjects.as_ref().map(Vec::len),
                [VaultRead, VaultWrite, VaultDelete],
            ),
        ] {
            let Some(count) = count else { continue };
            if !(1..=MAX_LISTED).contains(&count) {
                return Err(format!("give 1 to {MAX_LISTED} {what}, or no list for all of them"));
            }
            if !actions.iter().any(|action| self.allow.contains(action)) {
                let [first, second, third] = actions;
                return Err(format!("{what} limit only {first}, {second} and {third}; allow one"));
            }
        }
        Ok(())
    }
}

/// Named tokens, by the digests of their secrets.
pub type TokenTable = BTreeMap<Digest, NamedToken>;

/// The named tokens in force. Clones share them.
///
/// Each check passes a caller who shows no named token, and leaves them to the other rules.
#[derive(Debug, Clone, Default)]
pub struct NamedTokens(watch::Sender<TokenTable>);

impl NamedTokens {
    /// A copy of them all.
    pub fn all(&self) -> TokenTable {
        self.0.borrow().clone()
    }

    /// From now on only these count, also for requests that have begun.
    pub fn replace(&self, table: TokenTable) {
        self.0.send_replace(table);
    }

    /// Takes away the token whose secret has this digest.
    pub fn revoke(&self, digest: Digest) {
        self.0.send_modify(|table| drop(table.remove(&digest)));
    }

    /// The name of the token whose secret has this digest.
    pub fn name(&self, digest: Digest) -> Option<TokenName> {
        self.0.borrow().get(&digest).map(|token| token.name.clone())
    }

    /// Ends once that token is revoked.
    pub async fn revocation(self, digest: Digest) {
        let _ = self.0.subscribe().wait_for(|table| !table.contains_key(&digest)).await;
    }

    /// Whether the caller has a token that may see how the whole relay is doing.
    pub fn trusts(&self, rights: Rights) -> bool {
        rights != Rights::Anonymous && self.check_action(rights, Permission::Monitor).is_ok()
    }

    /// Refuses a named token that may do `action` nowhere.
    pub fn check_action(&self, rights: Rights, action: Permission) -> Result<(), Refusal> {
        self.check(rights, action, |_| None)
    }

    /// Refuses a named token that may not do `action` in `topic`.
    pub(crate) fn check_topic(
        &self,
        rights: Rights,
        action: Permission,
        topic: &Topic,
    ) -> Result<(), Refusal> {
        self.check(rights, action, |token| {
            let is_listed = token.topics.as_ref()?.iter().any(|pattern| pattern.matches(topic));
            (!is_listed).then_some(topic.as_str())
        })
    }

    /// Refuses a named token that may not do `action` in the vault of `subject`.
    pub fn check_vault(
        &self,
        rights: Rights,
        action: Permission,
        subject: &VaultSubject,
    ) -> Result<(), Refusal> {
        self.check(rights, action, |token| {
            (!token.subjects.as_ref()?.contains(subject)).then_some(subject.as_str())
        })
    }

    /// `barred` names the place of the action, if that is outside the token's limits.
    fn check<'a>(
        &self,
        rights: Rights,
        action: Permission,
        barred: impl FnOnce(&NamedToken) -> Option<&'a str>,
    ) -> Result<(), Refusal> {
        let Rights::Named(digest) = rights else { return Ok(()) };
        let table = self.0.borrow();
        let revoked = || Code::Unauthorized.because("this token has been revoked");
        let token = table.get(&digest).ok_or_else(revoked)?;
        let place = match (token.allow.contains(&action), barred(token)) {
            (true, None) => return Ok(()),
            (true, Some(place)) => format!(" in {}", quoted(place)),
            (false, _) => String::new(),
        };
        let message = format!("the token {} is not allowed to {action}{place}", token.name);
        Err(Code::TokenDenied.because(message))
    }
}
