//! Group commit: offers that wait together share one transaction.

use std::collections::VecDeque;

use agora_core::plan::Write;
use agora_core::ports::StoreError;
use agora_core::{Admitted, Outcome};
use tokio::sync::oneshot;

use crate::ledger::{Ledger, write};
use crate::writer::Session;

/// A group takes no further offer once it has this many records, or bytes.
const GROUP_RECORDS: usize = 1024;
const GROUP_BYTES: u64 = 4 << 20;

type Offer = (Vec<Admitted>, oneshot::Sender<Result<Vec<Outcome>, StoreError>>);

/// What waits for the next group. Each offer comes with a job that calls [`store_offer`].
#[derive(Default)]
pub(crate) struct Offers {
    waiting: VecDeque<Offer>,
    taken: usize,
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
        store_group(session).await;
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
    for (count, reply) in callers {
        let own = outcomes.as_mut().map(|all| all.take(count).collect());
        let _ = reply.send(own.map_err(|error| error.clone()));
    }
}
