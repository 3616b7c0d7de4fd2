//! Who may write and read a topic.

use serde::{Deserialize, Serialize};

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
    /// Who may read.
    #[serde(default)]
    pub read: Readers,
}

/// Who may read a topic.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Readers {
    /// Anyone.
    #[default]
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
