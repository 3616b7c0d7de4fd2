//! Everything that keeps the status from `ok`, apart from what transports report.

use std::time::Duration;

use super::Relay;
use crate::ports::Backlog;
use crate::{Cause, Trouble, time};

/// Waiting is normal. Waiting this long is worth a look.
const OVERDUE: Duration = Duration::from_mins(10);

impl Relay {
    /// What needs the operator, given the outbox as it stands.
    pub fn troubles(&self, backlog: &Backlog) -> Vec<Trouble> {
        let mut troubles = self.store.troubles();
        troubles.extend(self.health.troubles());
        troubles.extend(self.logs.troubles());
        if let Err(refusal) = self.sweeper.check_room() {
            troubles.push(Cause::DiskFull.because(format!("Writes wait: {}.", refusal.message())));
        }
        if self.policy.load().defers_claims(self.now()) {
            let remedy =
                "Scoped claims wait: update revoked, then scoped_claims.revocations_as_of.";
            troubles.push(Cause::ClaimsWaiting.because(remedy));
        }
        troubles.extend(backlog.troubles(self.now()));
        troubles
    }
}

impl Backlog {
    /// The publications that need the operator.
    pub fn troubles(&self, now: jiff::Timestamp) -> impl Iterator<Item = Trouble> + use<> {
        let is_overdue = self.oldest_pending_at.is_some_and(|at| at < time::before(now, OVERDUE));
        [
            (Cause::PublicationsBlocked, self.blocked, "Blocked publications wait for a retry"),
            (
                Cause::PublicationsRefused,
                self.rejected_permanent,
                "Publications were refused for good, and are reported until they are hidden",
            ),
            (
                Cause::PublicationsOverdue,
                if is_overdue { self.pending } else { 0 },
                "Publications are pending, the oldest for over 10 minutes",
            ),
        ]
        .into_iter()
        .filter(|(_, count, _)| *count > 0)
        .map(|(cause, count, what)| cause.because(format!("{what}: {count}.")))
    }
}
