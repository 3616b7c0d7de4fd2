//! Retries are scheduled by the wall clock, so that they survive a restart. When that clock is set
//! back, the schedule must go back with it, or an outage would last as much longer.

use std::time::{Duration, Instant};

use agora_core::ports::Clock;
use jiff::Timestamp;

use crate::backoff::HORIZON;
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

    /// Where `deadline` stands after a step back that ended at this reading. One that would
    /// still lie beyond the horizon was set by a clock that was wrong, and is due.
    pub(crate) fn moved(self, deadline: Timestamp, step: Duration) -> Timestamp {
        match until(deadline, self.wall) {
            Duration::ZERO => deadline,
            ahead if ahead.saturating_sub(step) > HORIZON => self.wall,
            _ => deadline - step,
        }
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
