//! What a reader asks for.

use crate::shape::KIND;
use crate::{Author, Code, Fingerprint, Record, Refusal, Subject, Topic};

/// Whose records are read. A cursor belongs to one scope.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Scope {
    /// One topic's.
    Topic(Topic),
    /// Those of two or more topics, which are sorted. Only streams have this scope.
    Topics(Vec<Topic>),
    /// Those about one subject, in any topic.
    Subject(Subject),
    /// One author's, in any topic.
    Author(Author),
}

impl Scope {
    /// The most topics on one stream.
    pub const MAX_TOPICS: usize = 32;

    /// The scope of a stream of `topics`, in whatever order they are given.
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

    /// The topics that it names.
    pub fn topics(&self) -> &[Topic] {
        match self {
            Self::Topic(topic) => std::slice::from_ref(topic),
            Self::Topics(topics) => topics,
            Self::Subject(_) | Self::Author(_) => &[],
        }
    }

    /// What indexes and cursors know this scope by.
    pub fn fingerprint(&self) -> Fingerprint {
        match self {
            Self::Topic(topic) => topic.fingerprint(),
            Self::Topics(topics) => Fingerprint::of("topics", topics.iter().map(Topic::as_str)),
            Self::Subject(subject) => subject.fingerprint(),
            Self::Author(author) => author.fingerprint(),
        }
    }
}

/// Which of a scope's records are wanted.
#[derive(Debug, Clone, Default)]
pub struct Filter {
    /// Those of this `record/kind`.
    pub kind: Option<String>,
    /// Those about this subject. For a topic only.
    pub about: Option<Subject>,
    /// Those by this author. For a topic only.
    pub author: Option<Author>,
}

/// A request for one page.
#[derive(Debug, Clone)]
pub struct Query {
    /// Whose records.
    pub scope: Scope,
    /// Which of them.
    pub filter: Filter,
    /// A cursor from an earlier page of the same scope.
    pub since: Option<String>,
    /// Starts this many records earlier: before `since`, or else before the topic's end.
    pub back: Option<usize>,
    /// The most records to return.
    pub limit: usize,
    /// Shows records that are premature, revoked or hidden too.
    pub include_flagged: bool,
}

impl Query {
    /// The largest `limit`, and the largest `back`.
    pub const MAX_LIMIT: usize = 500;

    /// The first 100 records of `scope`.
    pub fn new(scope: Scope) -> Self {
        let filter = Filter::default();
        Self { scope, filter, since: None, back: None, limit: 100, include_flagged: false }
    }

    /// Whether `record` belongs in the answer, so that a client need not take a relay's word.
    pub fn matches(&self, record: &Record) -> bool {
        let is_about = |subject: &Subject| record.subjects().any(|about| about == *subject);
        let Filter { kind, about, author } = &self.filter;
        let in_scope = match &self.scope {
            Scope::Topic(_) | Scope::Topics(_) => self.scope.topics().contains(record.topic()),
            Scope::Subject(subject) => is_about(subject),
            Scope::Author(author) => author == record.author(),
        };
        in_scope
            && kind.as_ref().is_none_or(|kind| kind == record.kind())
            && about.as_ref().is_none_or(is_about)
            && author.as_ref().is_none_or(|author| author == record.author())
    }

    pub(crate) fn check_limit(limit: usize) -> Result<(), Refusal> {
        if (1..=Self::MAX_LIMIT).contains(&limit) {
            return Ok(());
        }
        Err(Code::InvalidQuery.because(format!("limit must be from 1 to {}", Self::MAX_LIMIT)))
    }

    pub(crate) fn check(&self) -> Result<(), Refusal> {
        let Filter { kind, about, author } = &self.filter;
        let is_topic = matches!(self.scope, Scope::Topic(_));
        Self::check_limit(self.limit)?;
        let problem = if self.back > Some(Self::MAX_LIMIT) {
            format!("back must be from 0 to {}", Self::MAX_LIMIT)
        } else if let Some(Err(violation)) = kind.as_deref().map(|kind| KIND.check(&kind.into())) {
            violation.under("kind").to_string()
        } else if matches!(self.scope, Scope::Topics(_)) {
            "topic may be given only once for a page".to_owned()
        } else if !is_topic && (about.is_some() || author.is_some() || self.back.is_some()) {
            "about_kind, about_id, author and back apply only to a topic's pages".to_owned()
        } else {
            return Ok(());
        };
        Err(Code::InvalidQuery.because(problem))
    }
}
