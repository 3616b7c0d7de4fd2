//! Passing records on. One driver serves every destination, and a [`Courier`] makes its requests.

mod schedule;

use std::time::Duration;

use async_trait::async_trait;

pub(crate) use self::schedule::{Ending, Schedule};
use crate::Backoff;
use crate::ports::{Outgoing, Publication, StoreError};

/// Carries records to one destination, and says what became of them.
#[async_trait]
pub trait Courier: Send + Sync {
    /// How much it takes, and how it is paced.
    fn terms(&self) -> Terms;

    /// Makes one request, and never waits to repeat it: by then a record may be hidden, or its
    /// topic protected. The records of each topic are in order.
    async fn carry(&self, records: &[Outgoing]) -> Result<Reply, StoreError>;
}

/// How a [`Courier`] is driven. A topic is never in two requests at once, so it keeps its order.
#[derive(Debug, Clone, Copy)]
pub struct Terms {
    /// Requests at once.
    pub workers: usize,
    /// The most topics in one request.
    pub topics: usize,
    /// The most records in one request.
    pub records: usize,
    /// The rest of a topic that was held up, and of all topics in an outage.
    pub backoff: Backoff,
}

/// What one request came to.
#[derive(Debug, Default)]
pub struct Reply {
    /// How the leading records now stand, in order. The topic of one that is still pending rests,
    /// and so does every topic if there are none.
    pub publications: Vec<Publication>,
    /// How long it rests, where the back-off is not to decide.
    pub rest: Option<Duration>,
    /// Trouble that reaches past these records.
    pub setback: Option<Setback>,
    /// No request was made, so the worker needs no pause.
    pub is_idle: bool,
}

/// Trouble that reaches past the records of one request.
#[derive(Debug)]
pub enum Setback {
    /// No record of their topics can go. All that are pending there come to stand so.
    Topics(Publication),
    /// Nothing can go to this destination for now.
    Destination,
}
