//! Who may write and read a topic.

use serde::{Deserialize, Serialize};

use super::Rules;
use crate::{Author, Code, Record, Refusal, TopicPattern, quoted};

/// One rule. A list that is left out allows anything; an empty one allows nothing.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AclRule {
    /// The topics that it decides.
    pub topic: TopicPattern,
    /// Who may write.
    pub authors: Option<Vec<Author>>,
    /// The `record/kind` values that may be written.
    pub kinds: Option<Vec<String>>,
    /// The `content/schema` values that may be written.
    pub schemas: Option<Vec<String>>,
    /// Who may read. Left out, it is anyone, unless the topic was protected before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read: Option<Readers>,
}

impl AsRef<TopicPattern> for AclRule {
    fn as_ref(&self) -> &TopicPattern {
        &self.topic
    }
}

impl Rules<AclRule> {
    /// Says what is wrong with a rule that could never protect anything.
    pub fn check(&self) -> Result<(), String> {
        let protects = |rule: &AclRule| rule.read == Some(Readers::Token);
        for (number, rule) in self.iter().enumerate().filter(|(_, rule)| protects(rule)) {
            if let Some(first) = self.first_covering(&rule.topic).filter(|n| !protects(&self[*n])) {
                return Err(format!(
                    "acl[{number}] would protect \"{}\", but acl[{first}] for \"{}\" comes first \
                     and leaves all of it open; put the narrower rule first",
                    rule.topic, self[first].topic
                ));
            }
        }
        Ok(())
    }
}

/// Who may read a topic.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Readers {
    /// Anyone.
    Public,
    /// Callers with the client token or the operator token.
    Token,
}

impl AclRule {
    pub(super) fn check_write(&self, record: &Record) -> Result<(), Refusal> {
        let bars = |allowed: &Option<Vec<String>>, value: &str| {
            allowed.as_ref().is_some_and(|allowed| !allowed.iter().any(|one| one == value))
        };
        let (member, value) =
            if self.authors.as_ref().is_some_and(|authors| !authors.contains(record.author())) {
                ("author/participant-id", record.author().as_str())
            } else if record.is_withdrawal() {
                return Ok(());
            } else if bars(&self.kinds, record.kind()) {
                ("record/kind", record.kind())
            } else if bars(&self.schemas, record.content_schema()) {
                ("content/schema", record.content_schema())
            } else {
                return Ok(());
            };
        let message = format!("this topic's rules do not allow the {member} {}", quoted(value));
        Err(Code::TopicAclDenied.because(message))
    }
}
