//! The write path: look up, plan, apply, tell.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use agora_core::plan::{Changes, Facts, Planner, Write};
use agora_core::policy::{Protection, Protections};
use agora_core::ports::{Checkpoint, Commit, CommitListener, StoreError};
use agora_core::{Admitted, Fingerprint, Outcome};
use parking_lot::Mutex;
use sqlx::SqliteConnection;
use tokio::sync::oneshot;

use crate::columns::{self, Hex, integer, list};
use crate::history::History;
use crate::script::Script;
use crate::writer::Session;
use crate::{apply, edits, facts};

/// A group takes no further offer once it has this many records, or bytes.
const GROUP_RECORDS: usize = 1024;
const GROUP_BYTES: u64 = 4 << 20;
const ENOUGH_WRITERS: usize = 64;
const GATHERING_STEP: Duration = Duration::from_millis(1);
const GATHERING_STEPS: usize = 5;

type Offer = (Vec<Admitted>, oneshot::Sender<Result<Vec<Outcome>, StoreError>>);

/// What the writer shares with everyone else.
pub(crate) struct Shared {
    pub(crate) head: AtomicU64,
    pub(crate) history: History,
    pub(crate) protections: Protections,
    pub(crate) listener: OnceLock<CommitListener>,
    /// An erased record's bytes could not be removed from the files yet.
    pub(crate) scrub_waits: AtomicBool,
    pub(crate) offers: Mutex<Offers>,
}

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

/// What the writer keeps between its jobs.
pub(crate) struct Ledger {
    pub(crate) shared: Arc<Shared>,
    planner: Planner,
    is_unscrubbed: bool,
}

impl Ledger {
    pub(crate) async fn load(db: &mut SqliteConnection, is_new: bool) -> sqlx::Result<Self> {
        let history = History::begin(db, is_new).await?;
        let is_unscrubbed =
            sqlx::query_scalar("SELECT unscrubbed FROM store").fetch_one(&mut *db).await?;
        let protections = Protections::default();
        let protected = sqlx::query_as::<_, (String, u8)>("SELECT * FROM protected");
        for (topic, reasons) in protected.fetch_all(&mut *db).await? {
            protections.replace(columns::topic(&topic)?, Protection(reasons));
        }
        let shared = Arc::new(Shared {
            head: (history.present().0 - 1).into(),
            history,
            protections,
            listener: OnceLock::new(),
            scrub_waits: AtomicBool::new(is_unscrubbed),
            offers: Mutex::default(),
        });
        Ok(Self { shared, planner: Planner::offline(facts::standing(db).await?), is_unscrubbed })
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

pub(crate) async fn write(
    session: &mut Session<Ledger>,
    write: &Write,
    checkpoint: Option<Checkpoint>,
) -> Result<Vec<Outcome>, StoreError> {
    let shared = session.state.shared.clone();
    let after = shared.head.load(Ordering::Acquire);
    let needs = session.state.planner.needs(write);
    let mut facts = Facts::new(after, &shared.history.restorations, &shared.protections);
    session.attempt(async |db| facts::look_up(db, &needs, &mut facts).await).await?;
    let (outcomes, changes) = session.state.planner.plan(write, facts);

    let grows = matches!(write, Write::Offer(_)) && !changes.records.is_empty();
    if grows {
        session.check_room()?;
    }
    let edits = checkpoint.map(|edits| edits(&outcomes)).unwrap_or_default();
    let script = with_run(apply::script(&changes), &shared.history, after, &changes);
    // Before the commit, so that nobody can read a record whose topic is not yet protected.
    let earlier: Vec<_> = (changes.protected.iter())
        .map(|(topic, new)| (topic.clone(), shared.protections.replace(topic.clone(), *new)))
        .collect();
    let whole = async |db: &mut SqliteConnection| {
        script.clone().run(db).await?;
        edits::apply(db, &edits).await
    };
    let committed = match (grows, edits.is_empty()) {
        (_, true) if script.is_empty() => return Ok(outcomes),
        (true, true) => session.commit(script).await,
        (true, false) => session.transact(whole).await,
        (false, _) => session.insist(whole).await,
    };
    if let Err(error) = committed {
        for (topic, old) in earlier {
            shared.protections.replace(topic, old);
        }
        return Err(error);
    }

    session.state.is_unscrubbed |= changes.erases();
    // The head moves first, so that whoever is woken or answered finds the records below it.
    shared.head.store(changes.head.unwrap_or(after), Ordering::Release);
    if let Some(listener) = shared.listener.get() {
        listener(&Commit { after, changes: &changes });
    }
    Ok(outcomes)
}

/// A run is stored with its first position, so that a start needs no room on the disk.
fn with_run(mut script: Script, history: &History, after: u64, changes: &Changes) -> Script {
    let (first, run) = history.present();
    if after < first && changes.head.is_some() {
        script.add("INSERT INTO runs VALUES ($1, $2)").bind(integer(first)).bind(run);
    }
    script
}

/// Only differences are written, so that a relay can start on a full disk.
pub(crate) async fn adopt(
    session: &mut Session<Ledger>,
    planner: Planner,
) -> Result<(), StoreError> {
    let mut script = Script::default();
    let (old, new) = (session.state.planner.standing(), planner.standing());
    let hex = |signer: &Fingerprint| Hex(signer.0);
    for (table, old, new) in
        [("moderators", &old.moderators, &new.moderators), ("revoked", &old.revoked, &new.revoked)]
    {
        let signers = "SELECT unhex(value) FROM json_each($1)";
        script.for_each(new.difference(old).map(hex), &format!("INSERT INTO {table} {signers}"));
        let delete = format!("DELETE FROM {table} WHERE key IN ({signers})");
        script.for_each(old.difference(new).map(hex), &delete);
        let unsettle = format!("INSERT OR IGNORE INTO unsettled {signers}");
        script.for_each(old.symmetric_difference(new).map(hex), &unsettle);
    }
    let pins = planner.pins();
    let held =
        sqlx::query_as::<_, (String, String)>("SELECT pattern, kind FROM pins ORDER BY rowid");
    if list(session.attempt(async |db| held.fetch_all(db).await).await?) != list(&pins) {
        script
            .add(
                "DELETE FROM pins;
                 INSERT INTO pins SELECT value ->> 0, value ->> 1 FROM json_each($1);
                 UPDATE store SET (pinned_records, pinned_bytes) = (SELECT * FROM pinned)",
            )
            .bind(list(pins));
    }
    if !script.is_empty() {
        session.insist(async |db| script.clone().run(db).await).await?;
    }
    session.state.planner = planner;
    Ok(())
}

/// Deleting zeroes a record's pages, but the log has the old ones until it is emptied, and so has
/// the file until the log is moved into it.
pub(crate) async fn scrub(session: &mut Session<Ledger>) -> Result<bool, StoreError> {
    if !session.state.is_unscrubbed {
        session.shorten_log().await;
        return Ok(true);
    }
    let emptied = session.truncate_log().await;
    session.state.shared.scrub_waits.store(!matches!(emptied, Ok(true)), Ordering::Relaxed);
    if emptied? {
        let note = || sqlx::query("UPDATE store SET unscrubbed = 0");
        session.insist(async |db| note().execute(db).await).await?;
        session.state.is_unscrubbed = false;
    }
    Ok(!session.state.is_unscrubbed)
}
