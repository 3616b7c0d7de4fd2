//! How one peering stands, for the status.

use std::sync::Arc;

use agora_core::ports::{Direction, PeerReport, PeerState};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::interest::Interest;
use crate::side::Failure;
use crate::tally::Tally;

#[derive(Default)]
pub(crate) struct Standing {
    /// Since the last comparison began, live records included.
    pub(crate) tally: watch::Sender<Tally>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The topics that it has caught up on, and follows.
    live: Option<Arc<Interest>>,
    failure: Option<Failure>,
    /// The peer has answered since the last failure.
    is_met: bool,
    /// How often in a row it has answered, and then failed before it was caught up with.
    relapses: u32,
    /// Why the peer's streams leave out topics that were named.
    unreadable: Tally,
    /// While a comparison is not over, what the one before it had found.
    earlier: Option<Tally>,
    compared_at: Option<Timestamp>,
    /// Before the last comparison began.
    pulled: u64,
    pushed: u64,
    pruned: u64,
}

impl Standing {
    pub(crate) fn handle_comparing(&self) {
        let mut state = self.state.lock();
        let last = self.tally.send_replace(Tally::default());
        state.pulled += last.pulled;
        state.pushed += last.pushed;
        state.earlier.get_or_insert(last);
    }

    pub(crate) fn handle_compared(&self, now: Timestamp) {
        let mut state = self.state.lock();
        (state.earlier, state.compared_at) = (None, Some(now));
    }

    /// The peer answers again, which ends an outage. Any other failure, and one that keeps coming
    /// back, stands until it is proved to be over: an alert waits for a state that lasts.
    pub(crate) fn handle_met(&self) {
        let State { failure, is_met, relapses, .. } = &mut *self.state.lock();
        *is_met = true;
        failure.take_if(|failure| failure.is_outage() && *relapses < 2);
    }

    pub(crate) fn handle_live(&self, interest: Arc<Interest>, unreadable: Tally) {
        let mut state = self.state.lock();
        (state.live, state.failure, state.unreadable) = (Some(interest), None, unreadable);
    }

    /// Links break now and then, so it is trouble only if the next attempt fails too.
    pub(crate) fn handle_failure(&self, url: &str, failure: Failure) {
        let mut state = self.state.lock();
        let (was_met, was_live) = (std::mem::take(&mut state.is_met), state.live.take().is_some());
        state.relapses = if was_met && !was_live { state.relapses.saturating_add(1) } else { 0 };
        if was_live && failure.is_outage() {
            return;
        }
        let cause = failure.to_string();
        if state.failure.replace(failure).is_none_or(|before| before.to_string() != cause) {
            tracing::warn!(url, ?cause, "a peer cannot be kept in step");
        }
    }

    pub(crate) fn handle_pruned(&self) {
        tracing::warn!("the upstream evicted records before they were copied");
        self.state.lock().pruned += 1;
    }

    pub(crate) fn pruned(&self) -> u64 {
        self.state.lock().pruned
    }

    pub(crate) fn is_live_for(&self, interest: &Arc<Interest>) -> bool {
        self.state.lock().live.as_ref().is_some_and(|live| Arc::ptr_eq(live, interest))
    }

    pub(crate) fn report(&self, url: String, direction: Direction) -> PeerReport {
        let state = self.state.lock();
        let running = self.tally.borrow();
        let found = state.earlier.as_ref().filter(|earlier| earlier.refused >= running.refused);
        let found = found.unwrap_or(&running);
        let refusals = state.unreadable.reasons().chain(found.reasons()).map(str::to_owned);
        let (standing, reasons) = match (&state.failure, &state.live) {
            (Some(failure @ Failure::Here(_)), _) => {
                (PeerState::Differs, vec![failure.to_string()])
            }
            (Some(failure), _) => (PeerState::Unreachable, vec![failure.to_string()]),
            (None, None) => (PeerState::CatchingUp, Vec::new()),
            _ if found.refused + state.unreadable.refused == 0 => (PeerState::InStep, Vec::new()),
            _ => (PeerState::Differs, refusals.collect()),
        };
        PeerReport {
            url,
            upstream: false,
            direction,
            topics: Vec::new(),
            state: standing,
            compared_at: state.compared_at,
            reasons,
            pulled: state.pulled + running.pulled,
            pushed: state.pushed + running.pushed,
            withheld: found.withheld,
            gone: found.gone,
            refused: found.refused,
        }
    }
}

#[cfg(test)]
mod tests {
    use agora_http::client::ClientError;

    use super::*;

    #[test]
    fn a_peer_that_answers_and_keeps_failing_stays_unreachable() {
        let standing = Standing::default();
        let fail = || {
            let error = ClientError::Unreachable { relay: String::new(), cause: "silent".into() };
            standing.handle_failure("", Failure::There(String::new(), error));
        };
        let fail_and_meet = || {
            fail();
            standing.handle_met();
            standing.report(String::new(), Direction::Both).state
        };
        let (hopeful, lasting) = (PeerState::CatchingUp, PeerState::Unreachable);
        assert_eq!([(); 4].map(|()| fail_and_meet()), [hopeful, hopeful, lasting, lasting]);
        fail();
        assert_eq!(fail_and_meet(), hopeful);
    }
}
