//! Whose turn it is. No I/O: the time and the replies are handed in.
//!
//! Call [`Schedule::handle_time`] first, then [`Schedule::poll_turn`], and answer each turn with
//! one [`Schedule::handle_turn`] for each of its topics.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::time::Duration;

use jiff::Timestamp;

use crate::{Backoff, Topic};

/// The most topics in memory. Past that, the store's topics are served in rounds.
const MAX_LANES: usize = 10_000;

/// How a topic's turn ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    /// Nothing is pending in it.
    Drained,
    /// It has more, and goes to the back of the queue.
    More,
    /// Its next record was held up: for as long as the other side demands, if it does.
    HeldUp(Option<Duration>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    Ready,
    Busy { has_news: bool, is_hurried: bool },
    Resting { until: Duration },
}

#[derive(Debug)]
struct Lane {
    state: State,
    failures: u32,
}

/// A pass through the store's topics that have pending records.
#[derive(Debug, Default)]
struct Round {
    after: Option<Topic>,
    /// A topic was left out since it began, so another must follow.
    is_incomplete: bool,
}

/// The topics that wait for one destination.
#[derive(Debug)]
pub(crate) struct Schedule {
    backoff: Backoff,
    lanes: HashMap<Topic, Lane>,
    ready: VecDeque<Topic>,
    resting: BTreeSet<(Duration, Topic)>,
    round: Option<Round>,
    /// Trouble that is the same for every topic: until when, and how often in a row.
    outage: (Duration, u32),
    /// Time that only grows, so that a clock which is set back neither lengthens nor ends a wait.
    age: Duration,
    last_reading: Option<Timestamp>,
}

impl Schedule {
    /// A schedule that begins by asking the store what waits.
    pub(crate) fn new(backoff: Backoff) -> Self {
        Self {
            backoff,
            lanes: HashMap::new(),
            ready: VecDeque::new(),
            resting: BTreeSet::new(),
            round: Some(Round::default()),
            outage: (Duration::ZERO, 0),
            age: Duration::ZERO,
            last_reading: None,
        }
    }

    pub(crate) fn handle_time(&mut self, now: Timestamp) {
        let since = self.last_reading.replace(now).unwrap_or(now);
        self.age += now.duration_since(since).try_into().unwrap_or_default();
        while let Some((_, topic)) = self.resting.first().filter(|(at, _)| *at <= self.age).cloned()
        {
            self.resting.pop_first();
            self.enqueue(topic);
        }
    }

    /// `topic` has new pending records. A rest goes on, since they wait behind the others.
    pub(crate) fn handle_news(&mut self, topic: &Topic) {
        let is_full = self.lanes.len() >= MAX_LANES;
        match self.lanes.get_mut(topic).map(|lane| &mut lane.state) {
            Some(State::Busy { has_news, .. }) => *has_news = true,
            Some(_) => {}
            None if is_full => self.leave_out(),
            None => self.enqueue(topic.clone()),
        }
    }

    /// The turns in progress were abandoned. Rests go on, since the other side may have demanded them.
    pub(crate) fn handle_restart(&mut self) {
        let is_busy = |_: &Topic, lane: &mut Lane| matches!(lane.state, State::Busy { .. });
        self.lanes.extract_if(is_busy).for_each(drop);
        self.leave_out();
    }

    /// `topic` is to be tried now, or again once its turn ends.
    pub(crate) fn handle_retry(&mut self, topic: &Topic) {
        match self.lanes.get_mut(topic).map(|lane| &mut lane.state) {
            Some(State::Resting { until }) => {
                self.resting.remove(&(*until, topic.clone()));
                self.lanes.remove(topic);
            }
            Some(State::Busy { is_hurried, .. }) => *is_hurried = true,
            _ => {}
        }
        self.handle_news(topic);
    }

    /// The topic after which to ask the store for more, and for how many, if there is room.
    pub(crate) fn poll_refill(&self) -> Option<(Option<Topic>, usize)> {
        let round = self.round.as_ref().filter(|_| self.lanes.len() <= MAX_LANES / 2)?;
        Some((round.after.clone(), MAX_LANES / 10))
    }

    pub(crate) fn handle_refill(&mut self, topics: &[Topic], is_last: bool) {
        for topic in topics {
            self.handle_news(topic);
        }
        self.round = match self.round.take() {
            Some(round) if !is_last => Some(Round { after: topics.last().cloned(), ..round }),
            round => round.filter(|round| round.is_incomplete).map(|_| Round::default()),
        };
    }

    /// Up to `most` topics whose turn it is.
    pub(crate) fn poll_turn(&mut self, most: usize) -> Vec<Topic> {
        let count = if self.is_out() { 0 } else { most.min(self.ready.len()) };
        let begin = |topic: Topic| {
            let lane = self.lanes.get_mut(&topic).expect("a topic that is ready has a lane");
            lane.state = State::Busy { has_news: false, is_hurried: false };
            topic
        };
        self.ready.drain(..count).map(begin).collect()
    }

    pub(crate) fn handle_turn(&mut self, topic: Topic, ending: Ending) {
        let Some(Lane { state, failures }) = self.lanes.remove(&topic) else { return };
        if ending == Ending::Drained && matches!(state, State::Busy { has_news: false, .. }) {
            return;
        }
        // Those in memory make way, or topics that keep failing would shut the others out.
        if self.round.is_some() && self.lanes.len() >= MAX_LANES / 2 {
            return self.leave_out();
        }
        let is_hurried = matches!(state, State::Busy { is_hurried: true, .. });
        let (Ending::HeldUp(demanded), false) = (ending, is_hurried) else {
            return self.enqueue(topic);
        };
        let until = self.age + self.backoff.delay_or(demanded, failures);
        self.resting.insert((until, topic.clone()));
        let failures = failures.saturating_add(1);
        self.lanes.insert(topic, Lane { state: State::Resting { until }, failures });
    }

    /// A request failed in a way that would befall every topic.
    pub(crate) fn handle_outage(&mut self, demanded: Option<Duration>) {
        // Requests that fail together count once.
        let rounds = self.outage.1.saturating_add((!self.is_out()).into());
        let until = self.age + self.backoff.delay_or(demanded, rounds.saturating_sub(1));
        self.outage = (self.outage.0.max(until), rounds);
    }

    pub(crate) fn handle_answer(&mut self) {
        self.outage.1 = 0;
    }

    pub(crate) fn is_out(&self) -> bool {
        self.outage.0 > self.age
    }

    /// How long it is until a turn may begin without any news.
    pub(crate) fn poll_wait(&self) -> Option<Duration> {
        let next = if self.ready.is_empty() { self.resting.first()?.0 } else { Duration::ZERO };
        Some(next.max(self.outage.0).saturating_sub(self.age))
    }

    fn enqueue(&mut self, topic: Topic) {
        let fresh = Lane { state: State::Ready, failures: 0 };
        self.lanes.entry(topic.clone()).or_insert(fresh).state = State::Ready;
        self.ready.push_back(topic);
    }

    fn leave_out(&mut self) {
        self.round.get_or_insert_default().is_incomplete = true;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn topic(key: impl AsRef<str>) -> Topic {
        key.as_ref().parse().unwrap()
    }

    fn waiting(keys: &[&str]) -> Schedule {
        let mut schedule = Schedule::new(Backoff { first: SECOND, longest: 8 * SECOND });
        schedule.handle_time(Timestamp::UNIX_EPOCH);
        schedule.handle_refill(&keys.iter().map(topic).collect::<Vec<_>>(), true);
        schedule
    }

    fn next_at(schedule: &mut Schedule, seconds: i64) -> Option<String> {
        schedule.handle_time(Timestamp::from_second(seconds).unwrap());
        schedule.poll_turn(1).pop().map(|topic| topic.to_string())
    }

    #[test]
    fn topics_take_turns_and_one_that_is_held_up_delays_no_other() {
        let mut schedule = waiting(&["a", "b", "c"]);
        let mut order = String::new();
        for ending in [Ending::More, Ending::HeldUp(None), Ending::Drained, Ending::Drained] {
            let key = next_at(&mut schedule, 0).unwrap();
            order.push_str(&key);
            schedule.handle_turn(topic(key), ending);
        }
        assert_eq!((order.as_str(), next_at(&mut schedule, 0)), ("abca", None));
        assert_eq!(schedule.poll_wait(), Some(SECOND));
        assert_eq!(next_at(&mut schedule, 1).unwrap(), "b");
        schedule.handle_turn(topic("b"), Ending::HeldUp(None));
        assert_eq!(schedule.poll_wait(), Some(2 * SECOND));
    }

    #[test]
    fn news_during_a_turn_is_not_lost() {
        let mut schedule = waiting(&["a"]);
        next_at(&mut schedule, 0);
        schedule.handle_news(&topic("a"));
        assert_eq!(next_at(&mut schedule, 0), None);
        schedule.handle_turn(topic("a"), Ending::Drained);
        assert_eq!(next_at(&mut schedule, 0).unwrap(), "a");
    }

    #[test]
    fn a_topic_that_is_hurried_during_its_turn_does_not_rest() {
        let mut schedule = waiting(&["a"]);
        next_at(&mut schedule, 0);
        schedule.handle_retry(&topic("a"));
        schedule.handle_turn(topic("a"), Ending::HeldUp(Some(60 * SECOND)));
        assert_eq!(next_at(&mut schedule, 0).unwrap(), "a");
    }

    #[test]
    fn after_a_restart_the_store_is_asked_for_the_topic_whose_turn_was_abandoned() {
        let mut schedule = waiting(&["a"]);
        next_at(&mut schedule, 0);
        schedule.handle_restart();
        assert!(schedule.poll_refill().is_some());
        schedule.handle_refill(&[topic("a")], true);
        assert_eq!(next_at(&mut schedule, 0).unwrap(), "a");
    }

    #[test]
    fn only_the_operator_ends_a_rest_and_a_clock_that_is_set_back_changes_none() {
        let mut schedule = waiting(&["a", "b"]);
        for key in schedule.poll_turn(2) {
            schedule.handle_turn(key, Ending::HeldUp(Some(60 * SECOND)));
        }
        schedule.handle_news(&topic("a"));
        schedule.handle_retry(&topic("b"));
        assert_eq!(next_at(&mut schedule, 0).unwrap(), "b");
        assert_eq!([-1000, -941].map(|now| next_at(&mut schedule, now)), [None, None]);
        assert_eq!(next_at(&mut schedule, -940).unwrap(), "a");
    }

    #[test]
    fn an_outage_stops_every_topic_and_failures_together_count_once() {
        let mut schedule = waiting(&["a"]);
        schedule.handle_outage(None);
        schedule.handle_outage(None);
        assert_eq!((next_at(&mut schedule, 0), schedule.poll_wait()), (None, Some(SECOND)));
        assert_eq!(next_at(&mut schedule, 1).unwrap(), "a");
    }

    #[test]
    fn more_failing_topics_than_fit_in_memory_all_get_a_turn() {
        let stored: Vec<_> = (0..3 * MAX_LANES).map(|n| topic(format!("{n:06}"))).collect();
        let (mut schedule, mut served) = (waiting(&[]), HashSet::new());
        for topic in &stored {
            schedule.handle_news(topic);
        }
        for second in 0..200 {
            schedule.handle_time(Timestamp::from_second(second).unwrap());
            if let Some((after, limit)) = schedule.poll_refill() {
                let rest = &stored[stored.partition_point(|one| Some(one) <= after.as_ref())..];
                schedule.handle_refill(&rest[..limit.min(rest.len())], rest.len() < limit);
            }
            for topic in schedule.poll_turn(1000) {
                served.insert(topic.clone());
                schedule.handle_turn(topic, Ending::HeldUp(None));
            }
            assert!(schedule.lanes.len() <= MAX_LANES);
        }
        assert_eq!(served.len(), stored.len());
    }
}
