//! What a reader asks for: one selection, behind pages, counts and streams.

mod filter;
mod parameters;
mod scope;
#[cfg(test)]
mod tests;
mod words;

pub use self::filter::Filter;
pub use self::parameters::{Parameters, Use};
pub use self::scope::Scope;
pub use self::words::{Term, Words};
use crate::entry::IndexEntry;
use crate::{Author, Code, Record, Refusal};

/// A selection, and which part of it is wanted in which order.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Query {
    /// Whose records.
    pub scope: Scope,
    /// Which of them.
    pub filter: Filter,
    /// In which order.
    pub order: Order,
    /// A cursor from an earlier page of the same scope.
    pub since: Option<String>,
    /// Starts this many records earlier: before `since`, or else before the end.
    pub back: Option<usize>,
    /// The most records to return.
    pub limit: usize,
    /// Shows records that are premature, revoked or hidden too.
    pub include_flagged: bool,
    /// Counts each record's replies.
    pub with_replies: bool,
}

/// The order of a page.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// Oldest first. With [`By::Received`], it is the default.
    Oldest(By),
    /// Newest first.
    Newest(By),
    /// Only each topic's last match by `authored/at`, in the order of the topics' keys.
    LatestPerTopic,
}

/// What makes one record older than another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum By {
    /// The order of admission.
    Received,
    /// `authored/at`, and then the id.
    Authored,
}

impl Default for Order {
    fn default() -> Self {
        Self::Oldest(By::Received)
    }
}

impl Order {
    /// What it sorts each topic's records by.
    pub fn by(self) -> By {
        match self {
            Self::Oldest(by) | Self::Newest(by) => by,
            Self::LatestPerTopic => By::Authored,
        }
    }

    /// Whether it begins with the newest.
    pub fn descends(self) -> bool {
        !matches!(self, Self::Oldest(_))
    }
}

impl Query {
    /// The largest `limit`, and the largest `back`.
    pub const MAX_LIMIT: usize = 500;
    /// The records in a page, unless it asks for another number.
    pub const DEFAULT_LIMIT: usize = 100;

    /// The first 100 records of `scope`.
    pub fn new(scope: Scope) -> Self {
        Self {
            scope,
            filter: Filter::default(),
            order: Order::default(),
            since: None,
            back: None,
            limit: Self::DEFAULT_LIMIT,
            include_flagged: false,
            with_replies: false,
        }
    }

    /// Whether `record` may be in the answer, so that a client need not take a relay's word.
    /// Words, threads and revisions are beyond this check.
    pub fn matches(&self, record: &Record) -> bool {
        let entry = IndexEntry::of(record);
        self.scope.holds(&entry) && self.filter.may_hold(&entry)
    }

    /// The authors whose records it gathers across topics, which only they and the operator may do.
    pub fn gathered_authors(&self) -> &[Author] {
        match &self.scope {
            Scope::Author(author) => std::slice::from_ref(author),
            Scope::Prefix(_) => &self.filter.authors,
            _ => &[],
        }
    }

    /// Refuses a number of items that no page may have.
    pub fn check_limit(limit: usize) -> Result<(), Refusal> {
        if (1..=Self::MAX_LIMIT).contains(&limit) {
            return Ok(());
        }
        Err(Code::InvalidQuery.because(format!("limit must be from 1 to {}", Self::MAX_LIMIT)))
    }

    pub(crate) fn check(&self) -> Result<(), Refusal> {
        Self::check_limit(self.limit)?;
        self.filter.check()?;
        let problem = if self.back > Some(Self::MAX_LIMIT) {
            format!("back must be from 0 to {}", Self::MAX_LIMIT)
        } else if self.back.is_some() && self.order != Order::default() {
            "back goes only with the default order".to_owned()
        } else {
            return Ok(());
        };
        Err(Code::InvalidQuery.because(problem))
    }
}
