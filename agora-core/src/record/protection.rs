//! The mark by which an export says that a record's topic is read only with a token.
//!
//! It lies in the `signature` object. Nothing signs that, so the record still verifies, and relays
//! drop it. It is on each record, so it outlasts cutting and joining files.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Record;
use crate::Topic;

#[derive(Deserialize)]
struct Marked {
    #[serde(rename = "topic/key")]
    topic: Topic,
    signature: Mark,
}

#[derive(Deserialize)]
struct Mark {
    #[serde(rename = "relay/protected")]
    protected: Option<IgnoredAny>,
}

pub(super) fn is_marked(signature: &serde_json::Value) -> bool {
    signature.get("relay/protected").is_some()
}

impl Record {
    /// As [`Record::to_line`], with the mark of a protected topic.
    pub fn to_protected_line(&self) -> String {
        let mut line = self.to_line();
        line.insert_str(self.signature_span.end - "},".len(), r#","relay/protected":true"#);
        line
    }

    /// The topic of the record in `text`, if it has the mark. Nothing else is checked.
    pub fn protected_topic(text: &[u8]) -> Option<Topic> {
        let Marked { topic, signature } = serde_json::from_slice(text).ok()?;
        signature.protected.map(|_| topic)
    }
}
