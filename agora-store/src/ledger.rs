//! The write path: look up, plan, apply, tell.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use agora_core::plan::{Changes, Facts, Planner, Write};
use agora_core::policy::Protections;
use agora_core::ports::{Checkpoint, Commit, CommitListener, StoreError};
use agora_core::{Admitted, Fingerprint, Outcome};
use parking_lot::Mutex;
use sqlx::SqliteConnection;

use crate::columns::{Hex, integer, list};
use crate::history::History;
use crate::offers::Offers;
use crate::script::Script;
use crate::search::Search;
use crate::sets::{self, Unfiled};
use crate::writer::Session;
use crate::{apply, edits, facts, revisions};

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

/// What the writer keeps between its jobs.
pub(crate) struct Ledger {
    pub(crate) shared: Arc<Shared>,
    pub(crate) search: Arc<Search>,
    pub(crate) unfiled: Unfiled,
    planner: Planner,
    is_unscrubbed: bool,
}

impl Ledger {
    pub(crate) async fn load(db: &mut SqliteConnection, is_new: bool) -> sqlx::Result<Self> {
        let history = History::begin(db, is_new).await?;
        let is_unscrubbed =
            sqlx::query_scalar("SELECT unscrubbed FROM store").fetch_one(&mut *db).await?;
        let protections = Protections::default();
        for (topic, protection) in facts::protected(db).await? {
            protections.replace(topic, protection);
        }
        let shared = Arc::new(Shared {
            head: (history.present().0 - 1).into(),
            history,
            protections,
            listener: OnceLock::new(),
            scrub_waits: AtomicBool::new(is_unscrubbed),
            offers: Mutex::default(),
        });
        let planner = Planner::offline(facts::standing(db).await?);
        let unfiled = Unfiled::load(db).await?;
        Ok(Self {
            shared,
            unfiled,
            search: Arc::new(Search::load(db).await?),
            planner,
            is_unscrubbed,
        })
    }
}

pub(crate) async fn write(
    session: &mut Session<Ledger>,
    write: &Write,
    checkpoint: Option<Checkpoint>,
) -> Result<Vec<Outcome>, StoreError> {
    let shared = session.state.shared.clone();
    let after = shared.head.load(Ordering::Acquire);
    let (outcomes, changes) = plan(session, write).await?;

    let grows = matches!(write, Write::Offer(_)) && !changes.records.is_empty();
    if grows {
        session.check_room()?;
    }
    let edits = checkpoint.map(|edits| edits(&outcomes)).unwrap_or_default();
    let mut script = with_run(apply::script(&changes), &shared.history, after, &changes);
    let search = session.state.search.clone();
    session.attempt(async |db| search.amend(db, &mut script, &changes).await).await?;
    // Before the commit, so that nobody can read a record whose topic is not yet protected.
    let earlier: Vec<_> = (changes.protected.iter())
        .map(|(topic, new)| (topic.clone(), shared.protections.replace(topic.clone(), *new)))
        .collect();
    let whole = async |db: &mut SqliteConnection| {
        script.clone().run(db).await?;
        revisions::relink(db, &changes.unlinked, &changes.linked).await?;
        edits::apply(db, &edits).await
    };
    let is_all_script =
        edits.is_empty() && changes.unlinked.is_empty() && changes.linked.is_empty();
    let committed = match (grows, is_all_script) {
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
    sets::file_when_due(session, &changes).await;
    Ok(outcomes)
}

pub(crate) async fn rehearse(
    session: &mut Session<Ledger>,
    records: Vec<Admitted>,
) -> Result<Vec<Outcome>, StoreError> {
    let (outcomes, changes) = plan(session, &Write::Offer(records)).await?;
    if !changes.records.is_empty() {
        session.check_room()?;
    }
    Ok(outcomes)
}

async fn plan(
    session: &mut Session<Ledger>,
    write: &Write,
) -> Result<(Vec<Outcome>, Changes), StoreError> {
    let shared = session.state.shared.clone();
    let after = shared.head.load(Ordering::Acquire);
    let mut facts = Facts::new(after, &shared.history.restorations, &shared.protections);
    for round in Planner::ROUNDS {
        let needs = round(&session.state.planner, write, &facts);
        session.attempt(async |db| facts::look_up(db, &needs, &mut facts).await).await?;
    }
    Ok(session.state.planner.plan(write, facts))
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
