//! How long to wait after a failure.

use std::time::Duration;

use agora_core::ports::{Hold, HoldKind};
use jiff::Timestamp;

use crate::client::Failure;

/// The longest `Retry-After` that is believed.
const CREDIBLE: Duration = Duration::from_hours(24);

/// Nothing is scheduled this far ahead by a clock that is right.
pub(crate) const HORIZON: Duration = CREDIBLE.saturating_add(Duration::from_mins(10));

/// A delay that doubles with each failure, up to a limit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Backoff {
    pub(crate) first: Duration,
    pub(crate) longest: Duration,
}

/// For a request that is repeated for as long as it takes.
pub(crate) const PATIENT: Backoff =
    Backoff { first: Duration::from_millis(500), longest: Duration::from_secs(15) };

impl Backoff {
    /// The delay after a failure that followed `earlier` others.
    pub(crate) fn delay(self, earlier: u32) -> Duration {
        self.first.saturating_mul(2_u32.saturating_pow(earlier)).min(self.longest)
    }

    /// The delay after `failure`: ours, or the homeserver's if it demands a credible one.
    pub(crate) fn delay_after(self, failure: &Failure, earlier: u32) -> Duration {
        let demanded = failure.retry_after().and_then(credible);
        demanded.map_or(self.delay(earlier), |demanded| demanded.max(self.first))
    }
}

fn credible(millis: u128) -> Option<Duration> {
    u64::try_from(millis).ok().map(Duration::from_millis).filter(|delay| *delay <= CREDIBLE)
}

/// What a demand to wait `millis` before the next history request amounts to.
pub(crate) fn hold(millis: u128, ceiling: Duration, now: Timestamp) -> Hold {
    let delay = credible(millis);
    let kind = match delay {
        None => HoldKind::Implausible,
        Some(delay) if delay > ceiling => HoldKind::OverCeiling,
        Some(_) => HoldKind::Waiting,
    };
    // The store drops fractions of a millisecond, which must not shorten the wait.
    let not_before = delay.map(|delay| now + delay.max(PATIENT.first) + Duration::from_millis(1));
    Hold { kind, not_before, delay_ms: millis.to_string() }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CEILING: Duration = Duration::from_mins(5);

    #[test]
    fn delays_double_up_to_the_limit() {
        let delays = [0, 1, 2, 5, u32::MAX].map(|earlier| PATIENT.delay(earlier).as_millis());
        assert_eq!(delays, [500, 1000, 2000, 15_000, 15_000]);
    }

    #[test]
    fn a_credible_demand_is_never_shortened() {
        let delay = |millis| PATIENT.delay_after(&Failure::Throttled(Some(millis)), 0);
        assert_eq!(delay(CREDIBLE.as_millis()), CREDIBLE);
        assert_eq!(delay(CREDIBLE.as_millis() + 1), PATIENT.first);
        assert_eq!(delay(0), PATIENT.first);
    }

    #[test]
    fn the_ceiling_and_a_day_are_the_borders_between_holds() {
        let kind = |millis| hold(millis, CEILING, Timestamp::UNIX_EPOCH).kind;
        assert_eq!(kind(300_000), HoldKind::Waiting);
        assert_eq!(kind(300_001), HoldKind::OverCeiling);
        assert_eq!(kind(86_400_000), HoldKind::OverCeiling);
        assert_eq!(kind(86_400_001), HoldKind::Implausible);
    }

    #[test]
    fn an_implausible_delay_has_its_digits_and_no_deadline() {
        let held = hold(u64::MAX.into(), CEILING, Timestamp::UNIX_EPOCH);
        assert_eq!((held.delay_ms.as_str(), held.not_before), ("18446744073709551615", None));
    }
}
