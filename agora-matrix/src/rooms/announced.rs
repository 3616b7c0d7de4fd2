//! The names that each domain's directory has announced, in its present reading.

use std::collections::HashSet;
use std::sync::LazyLock;

use agora_core::Topic;
use agora_core::ports::{Edit, Note, StoreError};
use jiff::Timestamp;

use super::book::Draft;
use super::layout::{ANNOUNCED, ANNOUNCED_BY_US, event_key, keys_beginning, split_key};
use super::ledger::Ledger;
use super::room::Room;
use crate::wire::RoomNumber;

/// A directory is found, read and mended as the room of this topic. No record's room can clash
/// with it, since `local/` never travels.
pub(crate) static DIRECTORY: LazyLock<Topic> =
    LazyLock::new(|| "local/matrix-directory".parse().expect("it is a topic key"));

/// The most names that are taken from one directory. Anyone can announce.
pub(crate) const MAX_ANNOUNCED: u64 = 100_000;
const PAGE: usize = 500;

/// Whose announcement is asked for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum By {
    Anyone,
    Us,
}

impl By {
    fn space(self) -> &'static str {
        match self {
            Self::Anyone => ANNOUNCED,
            Self::Us => ANNOUNCED_BY_US,
        }
    }
}

impl Draft<'_> {
    pub(super) fn note_announced(&mut self, directory: &Room, by: By, topic: &Topic) {
        let key = event_key(directory.number, topic.as_str());
        self.edits.push(Edit::Put(by.space(), Note { key, ..Note::default() }));
    }

    /// `known` has those of `topics` that were announced before.
    pub(super) fn announce(
        &mut self,
        directory: &Room,
        topics: &[Topic],
        known: &mut HashSet<(RoomNumber, Topic)>,
        now: Timestamp,
    ) {
        let book = self.book;
        for topic in topics {
            if self.edit(directory).announced >= MAX_ANNOUNCED {
                return;
            }
            if known.insert((directory.number, topic.clone())) {
                self.edit(directory).announced += 1;
                self.note_announced(directory, By::Anyone, topic);
            }
            // A room that was absent for long is looked for only seldom.
            let is_awaited =
                |room: &&Room| room.domain == directory.domain && room.absence.is_some();
            if let Some(room) = book.rooms_of(topic).find(is_awaited) {
                self.edit(room).due_at = Some(now);
            }
        }
    }
}

impl Ledger {
    pub(crate) async fn is_announced(
        &self,
        directory: RoomNumber,
        by: By,
        topic: &Topic,
    ) -> Result<bool, StoreError> {
        Ok(self.state.note(by.space(), event_key(directory, topic.as_str())).await?.is_some())
    }

    /// The next few hundred topics of `directory` that begin with `prefix`.
    pub(crate) async fn announced(
        &self,
        directory: &Room,
        prefix: &str,
        after: Option<&Topic>,
    ) -> Result<Vec<Topic>, StoreError> {
        let mut keys = keys_beginning(directory.number, prefix);
        if let Some(after) = after {
            keys.start = event_key(directory.number, &format!("{after}\0"));
        }
        let notes = self.state.notes(ANNOUNCED, keys, PAGE).await?;
        Ok(notes.iter().filter_map(|note| split_key(&note.key)?.1.parse().ok()).collect())
    }

    /// For an origin, which never reads its announcements back.
    pub(crate) async fn note_announced(
        &self,
        directory: &Room,
        topics: &[Topic],
    ) -> Result<(), StoreError> {
        self.decide(|draft| {
            let room = draft.book.room(directory.number);
            if let Some(room) = room.filter(|room| room.reading == directory.reading) {
                for topic in topics {
                    draft.note_announced(room, By::Us, topic);
                }
            }
        })
        .await
    }
}
