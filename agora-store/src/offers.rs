//! Group commit: offers that wait together share one transaction.

use std::collections::VecDeque;
use std::time::Duration;

use agora_core::plan::Write;
use agora_core::ports::StoreError;
use agora_core::{Admitted, Outcome};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::ledger::{Ledger, write};
use crate::writer::Session;

/// A group takes no further offer once it has this many records, or bytes.
const GROUP_RECORDS: usize = 1024;
const GROUP_BYTES: u64 = 4 << 20;
const ENOUGH_WRITERS: usize = 64;
const GATHERING_STEP: Duration = Duration::from_millis(1);
const GATHERING_STEPS: usize = 5;

type Offer = (Vec<Admitted>, oneshot::Sender<Result<Vec<Outcome>, StoreError>>);

/// What waits for the next group. Each offer comes with a job that calls [`store_offer`].
#[derive(Default)]
pub(crate) struct Offers {
    waiting: VecDeque<Offer>,
    taken: usize,
    /// How many were in the last group, or waiting at its end.
    writers: usize,
}

impl Offers {
    /// Returns its number.
    pub(crate) fn push(&mut self, offer: Offer) -> usize {
        self.waiting.push_back(offer);
        self.taken + self.waiting.len()
    }

    fn take(&mut self) -> Option<Offer> {
        self.waiting.pop_front().inspect(|_| self.taken += 1)
    }
}

/// Does nothing if an earlier group took this offer along. Were it to commit later ones, jobs would
/// leave the queue more slowly than they enter it.
pub(crate) async fn store_offer(session: &mut Session<Ledger>, number: usize) {
    while session.state.shared.offers.lock().taken < number {
        gather(&session.state.shared.offers);
        store_group(session).await;
    }
}

/// Records of one commit share its fsync and many of its pages, so busy writers wait a moment for one
/// another. A lone one never waits. The writer has its thread to itself, so it may block.
fn gather(offers: &Mutex<Offers>) {
    for _ in 0..GATHERING_STEPS {
        let offers = offers.lock();
        if offers.waiting.len() >= offers.writers.min(ENOUGH_WRITERS) {
            return;
        }
        drop(offers);
        std::thread::sleep(GATHERING_STEP);
    }
}

/// Commits whatever is waiting.
async fn store_group(session: &mut Session<Ledger>) {
    let (mut records, mut callers, mut bytes) = (Vec::new(), Vec::new(), 0);
    while records.len() < GROUP_RECORDS
        && bytes < GROUP_BYTES
        && let Some((more, reply)) = session.state.shared.offers.lock().take()
    {
        bytes += more.iter().map(|record| record.entry().size).sum::<u64>();
        callers.push((more.len(), reply));
        records.extend(more);
    }
    let mut outcomes = write(session, &Write::Offer(records), None).await.map(Vec::into_iter);
    let mut offers = session.state.shared.offers.lock();
    offers.writers = callers.len() + offers.waiting.len();
    drop(offers);
    for (count, reply) in callers {
        let own = outcomes.as_mut().map(|all| all.take(count).collect());
        let _ = reply.send(own.map_err(|error| error.clone()));
    }
}
