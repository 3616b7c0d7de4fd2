//! Whether the homeserver is there.

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::client::Failure;

/// What the latest requests showed. An outage is logged once, however long it lasts.
#[derive(Default)]
pub(crate) struct Contact {
    state: Mutex<ContactState>,
    token_refused: Notify,
}

#[derive(Clone, Default)]
pub(crate) struct ContactState {
    pub(crate) user_id: Option<String>,
    pub(crate) trouble: Option<String>,
    pub(crate) synced_at: Option<Timestamp>,
    /// Events came without their predecessors, so gaps go unnoticed.
    pub(crate) blind: bool,
    /// When the homeserver last said that it is over a limit of its own, and its words. Reading
    /// may well go on meanwhile.
    pub(crate) over_limit: Option<(Timestamp, String)>,
}

impl Contact {
    pub(crate) fn state(&self) -> ContactState {
        self.state.lock().clone()
    }

    pub(crate) fn signed_in(&self, user_id: &str) {
        self.state.lock().user_id = Some(user_id.to_owned());
        self.answered();
    }

    pub(crate) fn answered(&self) {
        if self.state.lock().trouble.take().is_some() {
            tracing::info!("the homeserver answers again");
        }
    }

    pub(crate) fn synced(&self, now: Timestamp) {
        self.state.lock().synced_at = Some(now);
        self.answered();
    }

    pub(crate) fn saw_no_predecessors(&self) {
        self.state.lock().blind = true;
    }

    /// Notes what `failure` says of the homeserver as a whole, and returns whether it says anything.
    pub(crate) fn note(&self, failure: &Failure, now: Timestamp) -> bool {
        let is_over_limit = failure.is("M_RESOURCE_LIMIT_EXCEEDED");
        if is_over_limit {
            self.state.lock().over_limit = Some((now, failure.to_string()));
        } else if failure.stops_everything() {
            self.failed(failure);
        }
        is_over_limit || failure.stops_everything()
    }

    pub(crate) fn sent(&self) {
        self.state.lock().over_limit = None;
    }

    pub(crate) fn failed(&self, failure: &Failure) {
        if self.state.lock().trouble.replace(failure.to_string()).is_none() {
            tracing::warn!(%failure, "replication waits for the homeserver");
        }
        if matches!(failure, Failure::Unauthorized(_)) {
            self.token_refused.notify_waiters();
        }
    }

    /// Returns when the homeserver next refuses the token.
    pub(crate) async fn token_refused(&self) {
        self.token_refused.notified().await;
    }
}
