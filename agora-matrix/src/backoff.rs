//! How long to wait after a failure.

use std::time::Duration;

use agora_core::Backoff;
use jiff::Timestamp;

use crate::wire::{Hold, HoldKind};

/// The longest `Retry-After` that is believed.
const CREDIBLE: Duration = Duration::from_hours(24);

/// For a request that is repeated for as long as it takes.
pub(crate) const PATIENT: Backoff =
    Backoff { first: Duration::from_millis(500), longest: Duration::from_secs(15) };

pub(crate) fn credible(millis: u128) -> Option<Duration> {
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
    let not_before = delay.map(|delay| whole_millisecond_after(now + delay.max(PATIENT.first)));
    Hold { kind, not_before, delay_ms: millis.to_string() }
}

fn whole_millisecond_after(time: Timestamp) -> Timestamp {
    Timestamp::from_millisecond(time.as_millisecond() + 1).unwrap_or(time)
}

#[cfg(test)]
mod tests {
    use super::*;

    const CEILING: Duration = Duration::from_mins(5);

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
