//! Telling subscribers of records that are no longer shown.

use std::sync::Arc;

use serde::Serialize;
use tokio::sync::broadcast;

use crate::RecordId;
use crate::entry::IndexEntry;
use crate::plan::{Change, Changes};

/// A subscriber that falls so many commits behind is ended, and so knows to read afresh.
const BACKLOG: usize = 64;

/// A record that is no longer shown.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Retraction {
    #[serde(rename = "record/id")]
    id: RecordId,
    state: State,
}

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Hidden,
    Gone,
}

/// Those of one commit.
pub(super) type Retracted = Arc<[(Retraction, IndexEntry)]>;

pub(super) struct Retractions(broadcast::Sender<Retracted>);

impl Default for Retractions {
    fn default() -> Self {
        Self(broadcast::Sender::new(BACKLOG))
    }
}

impl Retractions {
    pub(super) fn listen(&self) -> broadcast::Receiver<Retracted> {
        self.0.subscribe()
    }

    pub(super) fn tell(&self, changes: &Changes) {
        if self.0.receiver_count() == 0 || !changes.retracts() {
            return;
        }
        let retraction = |Change { before, after, .. }: &Change| {
            let before = before.as_ref()?;
            let state = match after {
                // A commit that erases evicts nothing.
                None => State::Gone,
                Some(after) if before.flags.is_empty() && !after.flags.is_empty() => State::Hidden,
                Some(_) => return None,
            };
            Some((Retraction { id: before.entry.id, state }, before.entry.clone()))
        };
        let _ = self.0.send(changes.records.iter().filter_map(retraction).collect());
    }
}
