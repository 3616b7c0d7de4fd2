//! How much to send at once: as much as the link, the proxies and the relay turn out to take.

use std::time::Duration;

/// Well inside a batch's limits, and inside a client's default burst.
const MOST_LINES: usize = 2000;
const MOST_BYTES: usize = 4 << 20;
const FIRST_BYTES: usize = 512 << 10;
/// A batch that took longer than this makes the next one smaller, long before any timeout.
pub(super) const SLOW: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(super) struct BatchSize {
    bytes: usize,
    /// Below what was refused as too large.
    ceiling: usize,
}

impl Default for BatchSize {
    fn default() -> Self {
        Self { bytes: FIRST_BYTES, ceiling: MOST_BYTES }
    }
}

impl BatchSize {
    /// The leading lines that make the next batch: one at least, if there are any.
    pub(super) fn cut<'a, 'b>(&self, lines: &'a [&'b [u8]]) -> &'a [&'b [u8]] {
        let mut bytes = 0;
        let fitting = lines.iter().take(MOST_LINES).take_while(|line| {
            let is_first = bytes == 0;
            bytes += line.len() + 1;
            is_first || bytes <= self.bytes
        });
        &lines[..fitting.count()]
    }

    pub(super) fn handle_answered(&mut self, bytes: usize, took: Duration) {
        if took > SLOW {
            self.handle_too_slow(bytes);
        } else if took < SLOW / 4 {
            self.bytes = self.bytes.max(bytes * 2).min(self.ceiling);
        }
    }

    pub(super) fn handle_too_slow(&mut self, bytes: usize) {
        self.bytes = self.bytes.min(bytes / 4);
    }

    pub(super) fn handle_too_large(&mut self, bytes: usize) {
        self.ceiling = self.ceiling.min(bytes / 2);
        self.bytes = self.bytes.min(self.ceiling);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_follows_the_link_and_stays_below_what_was_too_large() {
        let lines = vec![&[b'x'; 1023][..]; 3000];
        let mut size = BatchSize::default();
        let mut send = |outcome: fn(&mut BatchSize, usize)| {
            let count = size.cut(&lines).len();
            outcome(&mut size, count << 10);
            count
        };
        let quick = |size: &mut BatchSize, bytes| size.handle_answered(bytes, Duration::ZERO);
        let slow = |size: &mut BatchSize, bytes| size.handle_answered(bytes, SLOW * 2);
        assert_eq!(
            [send(quick), send(quick), send(BatchSize::handle_too_large)],
            [512, 1024, 2000]
        );
        assert_eq!([send(quick), send(quick)], [1000, 1000]);
        assert_eq!([(); 7].map(|()| send(slow)), [1000, 250, 62, 15, 3, 1, 1]);
        assert_eq!([(); 3].map(|()| send(quick)), [1, 2, 4]);
    }
}
