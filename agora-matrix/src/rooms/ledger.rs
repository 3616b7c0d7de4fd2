//! The book and the notes on disk, kept in step.
//!
//! Changes take turns. Each looks up what it needs, commits its edits, and then applies them to the
//! book, in a task of its own: a caller that is dropped cannot part the book from the disk.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use agora_core::ports::{Checkpoint, Edit, Position, StoreError, TransportState};
use agora_core::{Admitted, Outcome, RecordId, Refusal, Relay, Topic};
use jiff::Timestamp;
use parking_lot::RwLock;
use serde::de::DeserializeOwned;
use tokio::sync::{Mutex, OwnedMutexGuard, oneshot};

use super::announced::By;
use super::book::{Book, Draft};
use super::carriers::{self, Entry, KeptCarrier, Known, MAX_REJECTED, Pointer, Standing};
use super::following::{Following, Interest};
use super::graph::{Batch, Facts, SHELVES};
use super::layout::{
    AUDIT, CARRIERS, DEFERRED, EVENTS, REJECTED, ROOMS, SEEN, SUMMARY, SUMMARY_KEY, carrier_key,
    carriers_past, decode, keys_of_event, numbers_past, seen_key,
};
use super::room::{Change, Room};
use crate::wire::{AuditEntry, RoomCounts, RoomFilter, RoomNumber};

/// A choice among kept carriers.
#[derive(Clone, Copy, Debug)]
pub(crate) enum CarrierSet {
    /// The sources of a record.
    Record(RecordId),
    Room(RoomNumber),
    Rejected,
    Deferred,
}

/// Whether the book is known to agree with the disk. A write that failed may yet have happened.
struct InStep(bool);

/// The rooms. A change is durable when its call returns.
#[derive(Clone)]
pub(crate) struct Ledger {
    pub(super) state: Arc<dyn TransportState>,
    following: Arc<RwLock<Arc<Following>>>,
    book: Arc<RwLock<Book>>,
    turn: Arc<Mutex<InStep>>,
}

impl Ledger {
    pub(crate) async fn open(
        state: Arc<dyn TransportState>,
        following: Arc<Following>,
        now: Timestamp,
    ) -> Result<Self, StoreError> {
        let ledger = Self {
            state,
            following: Arc::new(RwLock::new(Arc::clone(&following))),
            book: Arc::default(),
            turn: Arc::new(Mutex::new(InStep(false))),
        };
        ledger.configure(following, now).await?;
        Ok(ledger)
    }

    pub(crate) async fn configure(
        &self,
        following: Arc<Following>,
        now: Timestamp,
    ) -> Result<(), StoreError> {
        self.decide(|draft| {
            draft.configure(&following, now);
            *self.following.write() = following;
        })
        .await
    }

    pub(crate) fn following(&self) -> Arc<Following> {
        Arc::clone(&self.following.read())
    }

    pub(crate) fn room(&self, number: RoomNumber) -> Option<Room> {
        self.book.read().room(number).cloned()
    }

    /// Those of `topic`, followed or set aside.
    pub(crate) fn rooms_of(&self, topic: &Topic) -> Vec<Room> {
        self.book.read().rooms_of(topic).cloned().collect()
    }

    /// What `choose` takes from each room, followed or set aside.
    pub(crate) fn pick<T>(&self, choose: impl FnMut(&Room) -> Option<T>) -> Vec<T> {
        self.book.read().rooms().filter_map(choose).collect()
    }

    /// Followed rooms that match, troubled or not, by number.
    pub(crate) fn rooms(&self, filter: &RoomFilter) -> Vec<Room> {
        self.book.read().select(filter)
    }

    pub(crate) fn due(&self, joined: bool, limit: usize) -> Vec<Room> {
        self.book.read().due(joined, limit)
    }

    pub(crate) fn held_until(&self) -> Timestamp {
        self.book.read().held_until()
    }

    pub(crate) fn counts(&self) -> RoomCounts {
        self.book.read().counts()
    }

    /// The newest `limit` entries, newest first.
    pub(crate) async fn audit_trail(&self, limit: usize) -> Result<Vec<AuditEntry>, StoreError> {
        self.list(AUDIT, -1, limit).await
    }

    /// Up to `limit` carriers whose sequence is past `after`, in that order.
    pub(crate) async fn carriers(
        &self,
        set: CarrierSet,
        after: i64,
        limit: usize,
    ) -> Result<Vec<KeptCarrier>, StoreError> {
        let refused = async |space| {
            let mut notes = Vec::new();
            for Pointer { room, sequence, .. } in self.list(space, after, limit).await? {
                notes.extend(self.state.note(CARRIERS, carrier_key(room, sequence)).await?);
            }
            Ok(notes)
        };
        let notes = match set {
            CarrierSet::Record(id) => self.state.notes_of(CARRIERS, &[id]).await,
            CarrierSet::Room(room) => {
                self.state.notes(CARRIERS, carriers_past(room, after), limit).await
            }
            CarrierSet::Rejected => refused(REJECTED).await,
            CarrierSet::Deferred => refused(DEFERRED).await,
        };
        let mut kept =
            notes?.into_iter().map(KeptCarrier::from_note).collect::<Result<Vec<_>, _>>()?;
        kept.retain(|one| one.sequence > after);
        kept.sort_by_key(|one| one.sequence);
        kept.truncate(limit);
        Ok(kept)
    }

    /// How many of the room's carriers retention or a bound has removed.
    pub(crate) async fn pruned(&self, room: RoomNumber) -> Result<u64, StoreError> {
        let _turn = self.take_turn().await?;
        let kept = self.state.count_notes(CARRIERS, carriers_past(room, 0)).await?;
        Ok(self.book.read().room(room).map_or(0, |room| room.carriers.saturating_sub(kept)))
    }

    pub(crate) async fn sign_in(
        &self,
        user_id: &str,
        memberships: Vec<String>,
        now: Timestamp,
    ) -> Result<Option<String>, StoreError> {
        let memberships = HashSet::from_iter(memberships);
        self.decide(|draft| draft.sign_in(user_id, &memberships, now)).await
    }

    pub(crate) async fn follow(
        &self,
        topics: &[Topic],
        interest: Interest,
        now: Timestamp,
    ) -> Result<(), StoreError> {
        self.decide(|draft| {
            let following = self.following();
            for topic in topics {
                draft.follow(topic, interest, &following, now);
            }
        })
        .await
    }

    /// Has the missing records of `topics` sent, and returns in how many of them.
    pub(crate) async fn order(
        &self,
        topics: &[Topic],
        are_named: bool,
        head: Position,
        now: Timestamp,
    ) -> Result<usize, StoreError> {
        self.decide(|draft| {
            let following = self.following();
            topics
                .iter()
                .filter(|topic| draft.order(topic, are_named, head, &following, now))
                .count()
        })
        .await
    }

    /// A record past `head` brings its topic back.
    pub(crate) async fn forget(
        &self,
        topics: &[Topic],
        head: Position,
        now: Timestamp,
    ) -> Result<(), StoreError> {
        self.decide(|draft| {
            let following = self.following();
            for topic in topics {
                draft.forget(topic, head, &following, now);
            }
        })
        .await
    }

    pub(crate) async fn change(
        &self,
        room: RoomNumber,
        change: Change,
        now: Timestamp,
    ) -> Result<(), StoreError> {
        self.decide(|draft| {
            if let Some(room) = draft.book.room(room) {
                draft.edit(room).handle(change, now);
            }
        })
        .await
    }

    pub(crate) async fn amend(&self, entry: &AuditEntry) -> Result<bool, StoreError> {
        self.decide(|draft| draft.amend(entry)).await
    }

    /// Moves every deadline with a clock that went back by `step`, or by who knows how much.
    pub(crate) async fn fit_to_clock(
        &self,
        step: Option<Duration>,
        now: Timestamp,
    ) -> Result<(), StoreError> {
        self.decide(|draft| {
            for room in draft.book.rooms() {
                draft.edit(room).fit_to_clock(step, now);
            }
        })
        .await
    }

    /// Stores `records`, which are those of the admitted carriers in `batches`, in one transaction
    /// with what the batches show and with the place where the next sync starts.
    pub(crate) async fn take_in(
        &self,
        relay: Arc<Relay>,
        records: Vec<Admitted>,
        mut batches: Vec<Batch>,
        sync_token: Option<String>,
        now: Timestamp,
    ) -> Result<Vec<Outcome>, Refusal> {
        let turn = self.take_turn().await?;
        for batch in &mut batches {
            // Only a room that was never found is ever removed, and it has no events.
            self.book.read().room(batch.room).inspect(|room| batch.narrow(room));
        }
        let facts = self.look_up(&batches).await?;
        let (book, (tell, told)) = (Arc::clone(&self.book), oneshot::channel());
        let following = self.following();
        let checkpoint: Checkpoint = Box::new(move |outcomes| {
            let (edits, ()) = book.read().draft(|draft| {
                draft.take_in(batches, facts, outcomes, &following, now);
                draft.summary.sync_token = sync_token.or(draft.summary.sync_token.take());
            });
            let _ = tell.send(edits.clone());
            edits
        });
        self.write(turn, async move {
            let outcomes = relay.commit(records, Some(checkpoint)).await?;
            Ok((told.await.map_err(|_| StoreError::Closed)?, outcomes))
        })
        .await
    }

    async fn look_up(&self, batches: &[Batch]) -> Result<Facts, StoreError> {
        let mut facts = Facts::default();
        let mut most_rejected = self.book.read().summary.rejected;
        for batch in batches {
            let named: HashSet<_> = batch.named().map(|(id, _)| id).collect();
            for id in named {
                if self.was_seen(batch.room, id).await? {
                    facts.seen.insert((batch.room, id.clone()));
                }
            }
            for topic in &batch.announced {
                if self.is_announced(batch.room, By::Anyone, topic).await? {
                    facts.announced.insert((batch.room, topic.clone()));
                }
            }
            let events: HashSet<_> = batch.carriers.iter().map(|one| &one.event.id).collect();
            for id in events {
                self.look_up_event(batch.room, id, &mut facts.carriers).await?;
            }
            most_rejected += batch.carriers.len() as u64;
        }
        let carriers = batches.iter().flat_map(|batch| &batch.carriers);
        let admitted: HashSet<_> = carriers.filter_map(|one| one.decision.as_ref().ok()).collect();
        let ids: Vec<_> = admitted.into_iter().map(|(id, _)| *id).collect();
        let sources = self.state.notes_of(CARRIERS, &ids).await?.into_iter();
        let mut sources = sources.map(KeptCarrier::from_note).collect::<Result<Vec<_>, _>>()?;
        sources.sort_by_key(|source| source.sequence);
        for (id, source) in sources.iter().filter_map(|one| Some((one.record?, one))) {
            facts.carriers.sources.entry(id).or_default().add(source);
        }
        if let Ok(surplus @ 1..) = most_rejected.saturating_sub(MAX_REJECTED).try_into() {
            let oldest: Vec<Pointer> = self.list(REJECTED, 0, surplus).await?;
            facts.carriers.rejected = oldest.into_iter().map(|one| (one.sequence, one)).collect();
        }
        Ok(facts)
    }

    pub(crate) async fn was_seen(
        &self,
        room: RoomNumber,
        event_id: &str,
    ) -> Result<bool, StoreError> {
        for shelf in 0..SHELVES {
            if self.state.note(SEEN, seen_key(room, shelf, event_id)).await?.is_some() {
                return Ok(true);
            }
        }
        let note = self.state.notes(EVENTS, keys_of_event(room, event_id), 1).await?.pop();
        let entry = note.as_ref().map(decode::<Entry>).transpose()?;
        Ok(entry.is_some_and(|entry| entry.standing == Standing::Traced))
    }

    async fn look_up_event(
        &self,
        room: RoomNumber,
        event_id: &str,
        facts: &mut carriers::Facts,
    ) -> Result<(), StoreError> {
        for note in self.state.notes(EVENTS, keys_of_event(room, event_id), usize::MAX).await? {
            let mut known = Known { entry: decode(&note)?, record: note.record, received_at: None };
            if known.record.is_none() {
                let key = carrier_key(room, known.entry.sequence);
                let kept = self.get::<KeptCarrier>(CARRIERS, key).await?;
                known.received_at = kept.map(|kept| kept.received_at);
            }
            facts.kept.insert(note.key, known);
        }
        Ok(())
    }

    async fn get<T: DeserializeOwned>(
        &self,
        space: &'static str,
        key: Vec<u8>,
    ) -> Result<Option<T>, StoreError> {
        self.state.note(space, key).await?.as_ref().map(decode).transpose()
    }

    async fn list<T: DeserializeOwned>(
        &self,
        space: &'static str,
        after: i64,
        limit: usize,
    ) -> Result<Vec<T>, StoreError> {
        self.state.notes(space, numbers_past(after), limit).await?.iter().map(decode).collect()
    }

    /// Commits what `rule` does to a draft, if it does anything.
    pub(super) async fn decide<T>(
        &self,
        rule: impl FnOnce(&mut Draft) -> T,
    ) -> Result<T, StoreError> {
        let turn = self.take_turn().await?;
        let (edits, value) = self.book.read().draft(rule);
        if !edits.is_empty() {
            let state = Arc::clone(&self.state);
            let commit = async move { state.edit(edits.clone()).await.map(|()| (edits, ())) };
            self.write(turn, commit).await?;
        }
        Ok(value)
    }

    /// Runs `commit` to its end, and has the book follow the edits that it returns.
    async fn write<T: Send + 'static, E: From<StoreError> + Send + 'static>(
        &self,
        mut turn: OwnedMutexGuard<InStep>,
        commit: impl Future<Output = Result<(Vec<Edit>, T), E>> + Send + 'static,
    ) -> Result<T, E> {
        let ledger = self.clone();
        let task = tokio::spawn(async move {
            *turn = InStep(false);
            let result = commit.await;
            *turn = InStep(match &result {
                Ok((edits, _)) => {
                    let mut book = ledger.book.write();
                    edits.iter().all(|edit| book.apply(edit).is_ok())
                }
                Err(_) => ledger.load().await.is_ok(),
            });
            result.map(|(_, value)| value)
        });
        task.await.unwrap_or_else(|_| Err(StoreError::Closed.into()))
    }

    async fn take_turn(&self) -> Result<OwnedMutexGuard<InStep>, StoreError> {
        let mut turn = Arc::clone(&self.turn).lock_owned().await;
        if !turn.0 {
            self.load().await?;
            *turn = InStep(true);
        }
        Ok(turn)
    }

    async fn load(&self) -> Result<(), StoreError> {
        let mut book = Book::default();
        if let Some(note) = self.state.note(SUMMARY, SUMMARY_KEY.into()).await? {
            book.apply(&Edit::Put(SUMMARY, note))?;
        }
        for note in self.state.notes(ROOMS, numbers_past(0), usize::MAX).await? {
            book.apply(&Edit::Put(ROOMS, note))?;
        }
        *self.book.write() = book;
        Ok(())
    }
}
