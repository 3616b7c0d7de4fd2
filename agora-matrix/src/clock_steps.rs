//! Retries are scheduled by the wall clock, so that they survive a restart. When that clock is set
//! back, the schedule must go back with it, or an outage would last as much longer.

use std::time::{Duration, Instant};

use agora_core::ports::Clock;
use jiff::Timestamp;

use crate::schedule::until;

const INTERVAL: Duration = Duration::from_secs(1);

/// A smaller step delays a retry less than one more failure would.
const LEAST_STEP: Duration = Duration::from_secs(5);

/// The wall clock and the monotonic one at the same moment.
#[derive(Clone, Copy)]
pub(crate) struct Reading {
    pub(crate) wall: Timestamp,
    taken: Instant,
}

impl Reading {
    pub(crate) fn of(clock: &dyn Clock) -> Self {
        Self { wall: clock.now(), taken: Instant::now() }
    }

    /// Waits until `clock` is set back, and says by how much.
    pub(crate) async fn next_step_back(mut self, clock: &dyn Clock) -> Duration {
        loop {
            tokio::time::sleep(INTERVAL).await;
            // In this order, a thread that is held up between two readings sees no step.
            let expected = self.wall + self.taken.elapsed();
            self = Self::of(clock);
            let step = until(expected, self.wall);
            if step >= LEAST_STEP {
                return step;
            }
        }
    }
}
