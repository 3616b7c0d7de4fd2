//! Topic keys, and the patterns by which rules pick them.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use crate::text_type::text_type;
use crate::{Fingerprint, InvalidText, json, shape};

/// An opaque topic key: 1 to 512 bytes in NFC, with no control character and no white space at
/// either end.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Topic(Arc<str>);

impl Topic {
    pub(crate) const MAX_BYTES: usize = 512;

    /// The key.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether the key is under `local/`, and so never leaves the machine.
    pub fn is_local(&self) -> bool {
        self.0.starts_with("local/")
    }

    /// Whether the key is under `private/`, and so is never relayed.
    pub fn is_private(&self) -> bool {
        self.0.starts_with("private/")
    }

    /// What indexes know this topic by.
    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of("topic", [self.as_str()])
    }
}

impl FromStr for Topic {
    type Err = InvalidText;

    fn from_str(text: &str) -> Result<Self, InvalidText> {
        let key = json::nfc(text);
        let expected = if !(1..=Self::MAX_BYTES).contains(&key.len()) {
            "a topic key, which has 1 to 512 bytes"
        } else if key.contains(char::is_control) {
            "a topic key, which has no control characters"
        } else if !shape::is_trimmed_line(&key) {
            "a topic key, which is one line with no white space at either end"
        } else {
            return Ok(Self(key.into()));
        };
        Err(InvalidText::new(text, expected))
    }
}

impl fmt::Display for Topic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

text_type!(Topic);

/// A topic key, or a prefix followed by `*`. The default is `*`, which matches every topic.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TopicPattern(Topic);

impl TopicPattern {
    /// The pattern of every topic whose key begins with `prefix`, in which `*` is an ordinary character.
    pub fn beginning(prefix: &str) -> Self {
        Self(Topic(format!("{prefix}*").into()))
    }

    /// Whether `topic` is one of the pattern's.
    pub fn matches(&self, topic: &Topic) -> bool {
        match self.prefix() {
            Some(prefix) => topic.as_str().starts_with(prefix),
            None => self.0 == *topic,
        }
    }

    /// What the keys of its topics begin with, unless it names one topic.
    pub fn prefix(&self) -> Option<&str> {
        self.as_str().strip_suffix('*')
    }

    /// The one topic that it names, unless it ends in `*`.
    pub fn topic(&self) -> Option<&Topic> {
        self.prefix().is_none().then_some(&self.0)
    }

    /// The pattern as it was written, in NFC.
    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }
}

impl AsRef<Self> for TopicPattern {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl Default for TopicPattern {
    fn default() -> Self {
        Self(Topic("*".into()))
    }
}

impl FromStr for TopicPattern {
    type Err = InvalidText;

    fn from_str(text: &str) -> Result<Self, InvalidText> {
        if text.strip_suffix('*').unwrap_or(text).contains('*') {
            return Err(InvalidText::new(text, "a pattern, which may have a * only at its end"));
        }
        text.parse().map(Self)
    }
}

impl fmt::Display for TopicPattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

text_type!(TopicPattern);
