//! The loop around the forwarding schedule: it reads the outbox, and notes what a courier reports.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::future::select_all;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Relay;
use crate::forwarding::{Courier, Ending, Schedule, Setback};
use crate::ports::PublicationState::Pending;
use crate::ports::{Publication, StoreError};
use crate::{Cause, Topic};

/// How many requests a turn may make before other topics get theirs.
const REQUESTS_IN_A_TURN: usize = 16;
/// A worker's pause after a turn that was held up. However many topics are failing, the other
/// side sees a bounded rate of requests.
const BREATH: Duration = Duration::from_millis(250);
/// The clock is read at least this often, since it may step.
const IDLE: Duration = Duration::from_secs(1);

/// One destination's schedule, from when a [`Forwarder`] first serves it.
#[derive(Default)]
pub(super) struct Lanes {
    schedule: Mutex<Option<Schedule>>,
    refilling: tokio::sync::Mutex<()>,
    news: Notify,
}

impl Lanes {
    pub(super) fn note_news<'a>(&self, topics: impl Iterator<Item = &'a Topic>) {
        if let Some(schedule) = &mut *self.schedule.lock() {
            topics.for_each(|topic| schedule.handle_news(topic));
            if schedule.poll_wait().is_some_and(|wait| wait.is_zero()) {
                self.news.notify_one();
            }
        }
    }

    pub(super) fn retry(&self, topic: &Topic) {
        if let Some(schedule) = &mut *self.schedule.lock() {
            schedule.handle_retry(topic);
        }
        self.news.notify_one();
    }
}

/// Sends what the outbox holds for one destination. Dropping it loses nothing.
pub struct Forwarder<'a> {
    relay: &'a Relay,
    destination: &'a str,
    lanes: &'a Lanes,
    courier: &'a dyn Courier,
}

impl Relay {
    /// The forwarder for the destination of one of the relay's transports. There may be only one
    /// for each at a time.
    pub fn forward<'a>(&'a self, destination: &'a str, courier: &'a dyn Courier) -> Forwarder<'a> {
        let lanes = &self.lanes[destination];
        let fresh = || Schedule::new(courier.terms().backoff);
        lanes.schedule.lock().get_or_insert_with(fresh).handle_restart();
        Forwarder { relay: self, destination, lanes, courier }
    }

    /// Ends the rest of `topic`, also one that its running turn would begin.
    pub fn hurry(&self, destination: &str, topic: &Topic) {
        self.lanes[destination].retry(topic);
    }
}

impl Forwarder<'_> {
    /// Takes turns for ever, as many at once as the courier's terms allow.
    pub async fn run(&self) -> Infallible {
        let worker = || async {
            loop {
                match self.turn().await {
                    Some(true) => {}
                    Some(false) => tokio::time::sleep(BREATH).await,
                    None => {
                        let wait = self.schedule(|schedule| schedule.poll_wait()).unwrap_or(IDLE);
                        let _ =
                            tokio::time::timeout(wait.min(IDLE), self.lanes.news.notified()).await;
                    }
                }
            }
        };
        select_all((0..self.courier.terms().workers).map(|_| Box::pin(worker()))).await.0
    }

    /// Takes one turn if any is due, and says whether it went without being held up.
    pub async fn turn(&self) -> Option<bool> {
        let (health, work) = (&self.relay.health, "Reading or updating the outbox");
        let refilled = self.refill().await;
        let mut topics = self.schedule(|schedule| schedule.poll_turn(self.courier.terms().topics));
        if topics.is_empty() {
            if refilled.is_err() {
                health.report(Cause::StoreFailing, work, &refilled);
            }
            return None;
        }
        // There may be more than this worker has taken.
        self.lanes.news.notify_one();
        let mut is_smooth = true;
        let sent = self.send(&mut topics, &mut is_smooth).await;
        health.report(Cause::StoreFailing, work, &sent);
        let ending = if sent.is_ok() { Ending::More } else { Ending::HeldUp(None) };
        self.end(&mut topics, ending, |_| true);
        Some(is_smooth && sent.is_ok())
    }

    async fn refill(&self) -> Result<(), StoreError> {
        let Ok(_alone) = self.lanes.refilling.try_lock() else { return Ok(()) };
        let Some((after, limit)) = self.schedule(|one| one.poll_refill()) else { return Ok(()) };
        let store = &self.relay.store;
        let topics = store.waiting_topics(self.destination, Pending, after.as_ref(), limit).await?;
        self.schedule(|schedule| schedule.handle_refill(&topics, topics.len() < limit));
        Ok(())
    }

    /// Leaves in `topics` those whose turn has not ended.
    async fn send(&self, topics: &mut Vec<Topic>, is_smooth: &mut bool) -> Result<(), StoreError> {
        let Self { relay, destination, courier, .. } = self;
        for _ in 0..REQUESTS_IN_A_TURN {
            if topics.is_empty() || self.schedule(|schedule| schedule.is_out()) {
                break;
            }
            let share = (courier.terms().records / topics.len()).max(1);
            let mut records = relay.store.pending(destination, topics, share).await?;
            // The last look before they leave: a topic may have been protected a moment ago.
            for topic in topics.iter().filter(|topic| !relay.lets_leave(topic)) {
                relay.store.restate(destination, topic, Pending, Publication::default()).await?;
                records.retain(|record| record.topic != *topic);
            }
            self.end(topics, Ending::Drained, |topic| records.iter().all(|r| r.topic != *topic));
            if records.is_empty() {
                break;
            }

            let reply = courier.carry(&records).await?;
            self.schedule(|schedule| match reply.setback {
                Some(Setback::Destination) => schedule.handle_outage(reply.rest),
                _ if reply.is_idle => {}
                _ => schedule.handle_answer(),
            });
            let waits = |index| match reply.publications.get(index) {
                Some(Publication { state, .. }) => *state == Pending,
                None => reply.publications.is_empty(),
            };
            let held_up: Vec<_> = (0..records.len()).filter(|index| waits(*index)).collect();
            // Sent first and noted second: after a crash in between, the other side sees repeats.
            let keys = records.iter().map(|record| record.key);
            relay.store.settle(destination, keys.zip(reply.publications).collect()).await?;
            if let Some(Setback::Topics(publication)) = reply.setback {
                for topic in &*topics {
                    relay.store.restate(destination, topic, Pending, publication.clone()).await?;
                }
            }
            *is_smooth &= reply.is_idle || held_up.is_empty();
            let is_held_up = |topic: &Topic| held_up.iter().any(|at| records[*at].topic == *topic);
            self.end(topics, Ending::HeldUp(reply.rest), is_held_up);
        }
        Ok(())
    }

    fn end(&self, topics: &mut Vec<Topic>, ending: Ending, chosen: impl Fn(&Topic) -> bool) {
        self.schedule(|schedule| {
            let ended = topics.extract_if(.., |topic| chosen(topic));
            ended.for_each(|topic| schedule.handle_turn(topic, ending));
        });
    }

    fn schedule<T>(&self, act: impl FnOnce(&mut Schedule) -> T) -> T {
        let mut schedule = self.lanes.schedule.lock();
        let schedule = schedule.as_mut().expect("a forwarder begins by making its schedule");
        schedule.handle_time(self.relay.now());
        act(schedule)
    }
}
