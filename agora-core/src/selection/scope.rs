//! Whose records are read.

use crate::entry::IndexEntry;
use crate::{Author, Code, Fingerprint, Refusal, Subject, Topic, json, quoted};

/// Whose records are read. A cursor belongs to one scope.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Scope {
    /// One topic's.
    Topic(Topic),
    /// Those of two or more topics, which are sorted.
    Topics(Vec<Topic>),
    /// Those of every topic whose key begins with this, in NFC.
    Prefix(String),
    /// Those about one subject, in any topic.
    Subject(Subject),
    /// One author's, in any topic.
    Author(Author),
}

impl Scope {
    /// The most topics that one request names.
    pub const MAX_TOPICS: usize = 32;

    /// The scope of `topics`, in whatever order they are given.
    pub fn of_topics(mut topics: Vec<Topic>) -> Result<Self, Refusal> {
        topics.sort();
        topics.dedup();
        match topics.len() {
            1 => Ok(Self::Topic(topics.remove(0))),
            2..=Self::MAX_TOPICS => Ok(Self::Topics(topics)),
            _ => Err(Code::InvalidQuery
                .because(format!("topic must be given 1 to {} times", Self::MAX_TOPICS))),
        }
    }

    /// The scope of every topic whose key begins with `prefix`.
    pub fn of_prefix(prefix: &str) -> Result<Self, Refusal> {
        Self::check_prefix(prefix).map(Self::Prefix)
    }

    /// `prefix` in NFC.
    pub(crate) fn check_prefix(prefix: &str) -> Result<String, Refusal> {
        let prefix = json::nfc(prefix);
        if prefix.len() > Topic::MAX_BYTES || prefix.contains(char::is_control) {
            let problem = format!("prefix is {}, which begins no topic key", quoted(&prefix));
            return Err(Code::InvalidQuery.because(problem));
        }
        Ok(prefix.into_owned())
    }

    /// The topics that it names. A scope that names none is *wide*.
    pub fn topics(&self) -> &[Topic] {
        match self {
            Self::Topic(topic) => std::slice::from_ref(topic),
            Self::Topics(topics) => topics,
            Self::Prefix(_) | Self::Subject(_) | Self::Author(_) => &[],
        }
    }

    /// What indexes and cursors know this scope by.
    pub fn fingerprint(&self) -> Fingerprint {
        match self {
            Self::Topic(topic) => topic.fingerprint(),
            Self::Topics(topics) => Fingerprint::of("topics", topics.iter().map(Topic::as_str)),
            Self::Prefix(prefix) => Fingerprint::of("prefix", [prefix.as_str()]),
            Self::Subject(subject) => subject.fingerprint(),
            Self::Author(author) => author.fingerprint(),
        }
    }

    /// Whether it can have records in `topic`.
    pub(crate) fn spans(&self, topic: &Topic) -> bool {
        match self {
            Self::Topic(_) | Self::Topics(_) => self.topics().contains(topic),
            Self::Prefix(prefix) => topic.as_str().starts_with(prefix),
            Self::Subject(_) | Self::Author(_) => true,
        }
    }

    pub(crate) fn holds(&self, entry: &IndexEntry) -> bool {
        match self {
            Self::Subject(subject) => entry.subjects.contains(&subject.fingerprint()),
            Self::Author(author) => entry.author == author.fingerprint(),
            _ => self.spans(&entry.topic),
        }
    }
}
