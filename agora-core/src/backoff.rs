//! How long to wait after a failure.

use std::time::Duration;

/// A delay that doubles with each failure in a row, up to a limit.
#[derive(Debug, Clone, Copy)]
pub struct Backoff {
    /// The delay after the first failure.
    pub first: Duration,
    /// The limit.
    pub longest: Duration,
}

impl Backoff {
    /// The delay after a failure that followed `earlier` others.
    pub fn delay(self, earlier: u32) -> Duration {
        self.first.saturating_mul(2_u32.saturating_pow(earlier)).min(self.longest)
    }

    /// As [`Backoff::delay`], unless the other side has asked for a delay of its own.
    pub fn delay_or(self, demanded: Option<Duration>, earlier: u32) -> Duration {
        demanded.map_or(self.delay(earlier), |demanded| demanded.max(self.first))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BACKOFF: Backoff =
        Backoff { first: Duration::from_millis(500), longest: Duration::from_secs(15) };

    #[test]
    fn delays_double_up_to_the_limit() {
        let delays = [0, 1, 2, 5, u32::MAX].map(|earlier| BACKOFF.delay(earlier).as_millis());
        assert_eq!(delays, [500, 1000, 2000, 15_000, 15_000]);
    }

    #[test]
    fn a_demand_may_exceed_the_limit_but_cannot_make_a_busy_loop() {
        let delay = |seconds| BACKOFF.delay_or(Some(Duration::from_secs(seconds)), 9).as_millis();
        assert_eq!([0, 60].map(delay), [500, 60_000]);
    }
}
