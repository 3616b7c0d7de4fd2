//! The hourly bound on rooms that clients' writes create.

use std::time::Duration;

use jiff::Timestamp;

const WINDOW: Duration = Duration::from_hours(1);

/// When the rooms of the last hour were created.
#[derive(Default)]
pub(crate) struct Ration(Vec<Timestamp>);

impl Ration {
    /// Counts one more, unless there are `most` already.
    pub(crate) fn take(&mut self, most: u32, now: Timestamp) -> bool {
        // A clock that was set back must not lengthen the hour.
        self.0.iter_mut().for_each(|at| *at = now.min(*at));
        self.0.retain(|at| *at + WINDOW > now);
        let is_free = self.0.len() < most as usize;
        self.0.extend(is_free.then_some(now));
        is_free
    }

    /// The room was not created after all.
    pub(crate) fn give_back(&mut self) {
        self.0.pop();
    }
}
