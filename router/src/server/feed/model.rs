//! Runs random sends, retries, polls and releases against the feed and against a naive model.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use agora_crypto::sha256;
use proptest::prelude::*;
use proptest::test_runner::TestRunner;

use super::*;
use crate::RouterInstanceId;
use crate::fixtures::{ids, seeded};
use crate::server::cursor::CursorKey;
use crate::wire::encode_batch;

const AGENTS: usize = 4;
const MAX_TEXT_LEN: usize = 4;

/// Keeps every message for ever, and works out each answer from the whole history.
struct Model {
    limits: RouterLimits,
    start: Order,
    history: Vec<Arc<Entry>>,
    /// Each waiting agent, with the cursor that it came with.
    waiting: Vec<(AgentId, Order)>,
    cursors: CursorKey,
}

impl Model {
    fn tail(&self) -> Order {
        self.start + self.history.len() as Order
    }

    /// The longest end of the history that is within both bounds.
    fn retained(&self) -> &[Arc<Entry>] {
        let fits = |entries: &&[Arc<Entry>]| {
            let bytes: usize = entries.iter().map(|entry| entry.text.len()).sum();
            entries.len() <= self.limits.retained_messages.get()
                && bytes <= self.limits.retained_bytes.get()
        };
        (0..=self.history.len()).map(|from| &self.history[from..]).find(fits).unwrap()
    }

    fn between(&self, agent: AgentId, after: Order, scanned: Order) -> Batch {
        let index = |order| usize::try_from(order - self.start).unwrap();
        let mut entries = self.history[index(after)..index(scanned)].to_vec();
        entries.retain(|entry| entry.recipients.contains(&agent));
        Batch { entries, scanned }
    }

    fn send(&mut self, mode: SendMode, entry: &Arc<Entry>) -> Result<(), SendFailure> {
        let twin = self.retained().iter().find(|old| old.identity == entry.identity);
        match twin {
            Some(twin) if mode == SendMode::Retry && twin.text == entry.text => Ok(()),
            Some(_) => Err(SendFailure::Conflict),
            None if mode == SendMode::Retry => Err(SendFailure::UnknownRetry),
            None if self.tail() == Order::MAX => Err(SendFailure::Exhausted),
            None => {
                self.history.push(entry.clone());
                Ok(())
            }
        }
    }

    /// `None` means that the poll is held.
    fn poll(&mut self, agent: AgentId, after: Order) -> Result<Option<Batch>, PollFailure> {
        if after > self.tail() {
            return Err(PollFailure::Future);
        }
        if after < self.tail() - self.retained().len() as Order {
            return Err(PollFailure::Gap);
        }
        let mut best = Batch::empty(after);
        while best.scanned < self.tail() && best.entries.len() < self.limits.batch_messages.get() {
            let longer = self.between(agent, after, best.scanned + 1);
            let texts: Vec<_> = longer.entries.iter().map(|entry| &*entry.text).collect();
            let cursor = self.cursors.seal(agent, longer.scanned);
            if encode_batch([0; 16].into(), &cursor, &texts).len() > self.limits.batch_bytes.get() {
                break;
            }
            best = longer;
        }
        if !best.entries.is_empty() {
            Ok(Some(best))
        } else if self.waiting.len() == self.limits.held_polls.get()
            || self.waiting.iter().any(|(waiting, _)| *waiting == agent)
        {
            Err(PollFailure::CannotHold)
        } else {
            self.waiting.push((agent, after));
            Ok(None)
        }
    }

    /// Ends the agent's wait, with what a fresh scan from its cursor finds.
    fn stop_waiting(&mut self, agent: AgentId) -> Batch {
        let index = self.waiting.iter().position(|(waiting, _)| *waiting == agent).unwrap();
        let (_, after) = self.waiting.remove(index);
        self.between(agent, after, self.tail())
    }
}

#[derive(Debug)]
enum Step {
    Send(SendMode, Arc<Entry>),
    /// Polls from this far before the order after the tail.
    Poll(AgentId, Order),
    /// Gives back one of the tickets issued so far, which may be spent.
    Release(prop::sample::Index),
}

fn steps() -> impl Strategy<Value = Step> {
    let agent = || prop::sample::select(ids(AGENTS));
    let mode = prop_oneof![3 => Just(SendMode::Initial), 1 => Just(SendMode::Retry)];
    let recipients = prop::sample::subsequence(ids(AGENTS), 1..AGENTS);
    let entry = (agent(), 0..4_u8, recipients, 1..=MAX_TEXT_LEN).prop_map(|(from, id, to, len)| {
        let text = "x".repeat(len);
        let digest = sha256([&text]).into();
        Entry {
            version: WireVersion::default(),
            text: text.into(),
            digest,
            identity: (from, [id; 16].into()),
            recipients: to.into(),
        }
    });
    prop_oneof![
        4 => (mode, entry).prop_map(|(mode, entry)| Step::Send(mode, Arc::new(entry))),
        4 => (agent(), 0..8_u128).prop_map(|(agent, back)| Step::Poll(agent, back)),
        1 => any::<prop::sample::Index>().prop_map(Step::Release),
    ]
}

/// Small limits, and a start near the beginning, a change in the number of digits, or the end.
fn models() -> impl Strategy<Value = (RouterLimits, Order)> {
    let limit = |value| NonZeroUsize::new(value).unwrap();
    let start = prop::sample::select(vec![0, 95, 995, Order::MAX - 12]);
    (start, 1..9_usize, 0..20_usize, 1..5_usize, 0..8_usize, 1..AGENTS).prop_map(
        move |(start, retained, spare_ring, batch, spare_batch, held)| {
            let single = batch_len(start.saturating_add(80), 1, MAX_TEXT_LEN);
            let limits = RouterLimits {
                retained_messages: limit(retained),
                retained_bytes: limit(MAX_TEXT_LEN + spare_ring),
                batch_messages: limit(batch),
                batch_bytes: limit(single + spare_batch),
                held_polls: limit(held),
                ..RouterLimits::default()
            };
            (limits, start)
        },
    )
}

/// Checks one run, and returns the kinds of outcome that it met.
fn run(limits: RouterLimits, start: Order, steps: Vec<Step>) -> BTreeSet<String> {
    let mut feed = Feed::new(limits, start);
    let cursors = CursorKey::generate(RouterInstanceId::random());
    let mut model = Model { limits, start, history: Vec::new(), waiting: Vec::new(), cursors };
    let mut holds: Vec<(Ticket, Option<oneshot::Receiver<Batch>>)> = Vec::new();
    let mut met = BTreeSet::new();
    for step in steps {
        match step {
            Step::Send(mode, entry) => {
                let sent = feed.send(mode, &entry).map(|aftermath| aftermath.complete(&entry));
                assert_eq!(sent, model.send(mode, &entry));
                met.insert(format!("{mode:?} {sent:?}"));
            }
            Step::Poll(agent, back) => {
                let after = model.tail().saturating_add(1).saturating_sub(back);
                let polled = feed.poll(agent, after).map(|polled| match polled {
                    Polled::Ready(batch) => Some(batch),
                    Polled::Held(ticket, woken) => {
                        holds.push((ticket, Some(woken)));
                        None
                    }
                });
                assert_eq!(polled, model.poll(agent, after));
                met.insert(format!("poll {:?}", polled.map(|batch| batch.is_some())));
            }
            Step::Release(_) if holds.is_empty() => {}
            Step::Release(index) => {
                let (ticket, woken) = index.get_mut(&mut holds);
                let expected = woken.take().map(|_| model.stop_waiting(ticket.agent));
                assert_eq!(feed.release(*ticket).map(Batch::empty), expected);
                met.insert(format!("release {}", expected.is_some()));
            }
        }
        for (ticket, woken) in &mut holds {
            if let Some(batch) = woken.as_mut().and_then(|woken| woken.try_recv().ok()) {
                assert_eq!(batch, model.stop_waiting(ticket.agent));
                *woken = None;
                met.insert("woken".to_owned());
            }
        }
        for &(agent, after) in &model.waiting {
            assert_eq!(model.between(agent, after, model.tail()).entries, [], "a missed wake-up");
        }
        assert_eq!(feed.ring, model.retained());
        assert_eq!(feed.retry_index.len(), feed.ring.len());
    }
    met
}

#[test]
fn the_feed_agrees_with_a_naive_model() {
    let met = parking_lot::Mutex::new(BTreeSet::new());
    let runs = (models(), prop::collection::vec(steps(), 0..80));
    TestRunner::new(seeded(300))
        .run(&runs, |((limits, start), steps)| {
            met.lock().extend(run(limits, start, steps));
            Ok(())
        })
        .unwrap();
    // Three outcomes of each mode of send, five of a poll, two of a release, and a wake-up.
    assert_eq!(met.lock().len(), 14, "the runs miss a kind of outcome: {met:?}");
}
