//! The state of one room, and how it changes.
//!
//! A room is also its own schedule: it says when it next needs work, so that a restart resumes
//! where the last commit ended.

use std::collections::BTreeMap;

use agora_core::Topic;
use jiff::Timestamp;
use jiff::fmt::serde::timestamp::millisecond;
use serde::{Deserialize, Serialize};

use crate::wire::{Hold, HoldKind, RoomAction, RoomNumber, RoomState, WalkKind};

/// Beyond this many unread spans, the newest grows instead.
const MAX_SPANS: usize = 8;

/// A topic's room under one domain, whether or not it has been found yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(clippy::struct_field_names, reason = "`room_id` is Matrix's term")]
#[expect(clippy::struct_excessive_bools, reason = "each is independent of the others")]
pub(crate) struct Room {
    pub(crate) number: RoomNumber,
    pub(crate) topic: Topic,
    /// The server name in its alias.
    pub(crate) domain: String,
    pub(crate) room_id: Option<String>,
    /// The account is a member, and the room passed inspection.
    pub(crate) joined: bool,
    /// The configuration names the topic.
    pub(crate) listed: bool,
    /// This relay has published to the topic.
    pub(crate) written: bool,
    #[serde(with = "millisecond::optional")]
    pub(super) read_at: Option<Timestamp>,
    /// Whether one of the last three still counts under today's configuration.
    pub(super) followed: bool,
    /// Changes with everything that an operator's decision could rest on.
    pub(crate) revision: i64,
    /// The code of why it cannot be used.
    pub(crate) blocked: Option<String>,
    /// What last went wrong.
    pub(crate) trouble: Option<String>,
    /// When to look for it or, once it is joined, to read its history.
    #[serde(with = "millisecond::optional")]
    pub(crate) due_at: Option<Timestamp>,
    /// Requests that failed in a row.
    pub(crate) failures: u32,
    /// Walks through its history that ended with the gap unchanged.
    pub(crate) fruitless: u32,
    #[serde(with = "millisecond::optional")]
    pub(crate) gap_since: Option<Timestamp>,
    /// Some of its history was given up, and nothing names that part.
    pub(super) unread: bool,
    pub(crate) hold: Option<Hold>,
    /// Events that others name as predecessors and that were not seen, by id.
    pub(super) missing: BTreeMap<String, Missing>,
    /// Oldest first.
    pub(super) walks: Vec<Walk>,
    pub(super) last_walk: i64,
    /// How many ids were ever noted as seen, live and in history.
    pub(super) seen: [u64; 2],
    /// How many carriers it would have, had neither retention nor a bound removed any.
    pub(super) carriers: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Missing {
    /// The depth of an event that names it.
    pub(super) named_at: i64,
    /// The operator has given it up.
    pub(super) accepted: bool,
}

/// What is known to be absent from a room's history.
#[derive(Clone, Debug, Default)]
pub(crate) struct Gap {
    pub(crate) missing: u64,
    /// The least and the greatest depth among the events that name the missing ones.
    pub(crate) named_at: Option<(i64, i64)>,
    /// Further missing events, which the operator has given up.
    pub(crate) accepted: u64,
    /// The walk to continue: spans come first, and the search for missing events last.
    pub(crate) walk: Option<Walk>,
}

/// A backward walk through a room's history. Its size does not depend on the distance.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Walk {
    /// `None` until stored. Never reused, so a page in flight cannot revive a replaced walk.
    pub(crate) id: Option<i64>,
    pub(crate) kind: WalkKind,
    /// The token of the next page. `None`: the room's newest event.
    pub(crate) from: Option<String>,
    /// The token at which a span ends.
    pub(crate) to: Option<String>,
    /// The least depth on the pages before `from`.
    pub(crate) depth: Option<i64>,
    pub(crate) pages: u32,
    /// An earlier token. Meeting it again means that the tokens run in a circle.
    pub(crate) landmark: Option<String>,
    /// The homeserver offered nothing after `from`.
    pub(crate) exhausted: bool,
}

/// The effect of some events on their room's walks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Progress {
    /// Sync left out the events before `from`, back to `to` or else the room's beginning.
    Skipped { from: String, to: Option<String> },
    /// A page was read, and the walk now stands here.
    Walked(Walk),
    /// A page was read, and this walk is over.
    Finished(i64),
}

/// A change to a room that comes with no events.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    /// The account is in this room, which is fit for use. With `read`, its history is read,
    /// unless the account was a member all along.
    Joined { room_id: String, read: bool },
    /// The room cannot be used.
    Blocked { reason: Reason, retry_at: Timestamp },
    /// A request failed.
    Failed { trouble: String, retry_at: Timestamp },
    /// The homeserver demanded a delay.
    Held(Hold),
    /// A walk ended, and the gap remains as of `revision`. Without `retry_at`, the next waits for
    /// the operator or for the gap to change. With `resume`, it goes on from where this one stands.
    Fruitless { revision: i64, trouble: String, retry_at: Option<Timestamp>, resume: bool },
    /// Nothing is left to look for as of `revision`.
    Recovered { revision: i64 },
}

/// A stable code, and the cause in words.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Reason {
    pub(crate) code: String,
    pub(crate) message: String,
}

impl Reason {
    pub(crate) fn new(code: &str, message: impl std::fmt::Display) -> Self {
        Self { code: code.to_owned(), message: message.to_string() }
    }
}

impl Room {
    pub(super) fn new(number: RoomNumber, topic: Topic, domain: String, now: Timestamp) -> Self {
        Self {
            number,
            topic,
            domain,
            room_id: None,
            joined: false,
            listed: false,
            written: false,
            read_at: None,
            followed: true,
            revision: 1,
            blocked: None,
            trouble: None,
            due_at: Some(now),
            failures: 0,
            fruitless: 0,
            gap_since: None,
            unread: false,
            hold: None,
            missing: BTreeMap::new(),
            walks: Vec::new(),
            last_walk: 0,
            seen: [0; 2],
            carriers: 0,
        }
    }

    pub(crate) fn state(&self) -> RoomState {
        match (self.gap_since, self.due_at) {
            _ if self.hold.as_ref().is_some_and(Hold::needs_operator) => RoomState::Held,
            _ if self.blocked.is_some() => RoomState::Blocked,
            _ if !self.joined => RoomState::Seeking,
            (Some(_), Some(_)) => RoomState::Recovering,
            (Some(_), None) => RoomState::Stalled,
            (None, _) if self.unread || !self.missing.is_empty() => RoomState::Incomplete,
            (None, _) => RoomState::Complete,
        }
    }

    pub(crate) fn gap(&self) -> Gap {
        let open = self.missing.values().filter(|one| !one.accepted).map(|one| one.named_at);
        let missing = open.clone().count() as u64;
        let first = |kind| self.walks.iter().find(|walk| walk.kind == kind).cloned();
        Gap {
            missing,
            named_at: open.clone().min().zip(open.max()),
            accepted: self.missing.len() as u64 - missing,
            walk: [WalkKind::Span, WalkKind::Whole, WalkKind::Search].into_iter().find_map(first),
        }
    }

    pub(super) fn is_only_read(&self) -> bool {
        self.followed && !self.listed && !self.written
    }

    pub(super) fn handle(&mut self, change: Change, now: Timestamp) {
        match change {
            Change::Joined { room_id, read } => self.join(room_id, read, now),
            Change::Blocked { reason, retry_at } => {
                self.revision += i64::from(self.blocked.as_ref() != Some(&reason.code));
                (self.joined, self.blocked) = (false, Some(reason.code));
                self.handle(Change::Failed { trouble: reason.message, retry_at }, now);
            }
            Change::Failed { trouble, retry_at } => {
                (self.trouble, self.due_at) = (Some(trouble), Some(retry_at));
                self.failures = self.failures.saturating_add(1);
            }
            Change::Held(hold) => {
                self.revision += i64::from(hold.needs_operator());
                self.hold = Some(hold);
                self.failures = self.failures.saturating_add(1);
            }
            Change::Fruitless { revision, trouble, retry_at, resume } => {
                if revision == self.revision {
                    (self.trouble, self.due_at) = (Some(trouble), retry_at);
                    self.fruitless += 1;
                }
                self.walks.retain(|walk| resume || walk.kind != WalkKind::Search);
                self.walks.iter_mut().for_each(|walk| walk.exhausted = false);
            }
            Change::Recovered { revision } => {
                if revision == self.revision {
                    (self.due_at, self.gap_since, self.trouble) = (None, None, None);
                    (self.failures, self.fruitless) = (0, 0);
                }
                self.walks.retain(|walk| walk.kind != WalkKind::Search);
            }
        }
    }

    pub(super) fn obey(&mut self, action: RoomAction, now: Timestamp) {
        match action {
            // It changes nothing that was judged, and its later batches quote the same revision.
            RoomAction::Replay => return,
            RoomAction::Retry | RoomAction::IgnoreRetryAfter => {
                (self.hold, self.failures, self.fruitless) = (None, 0, 0);
                self.due_at = (!self.joined || self.gap_since.is_some()).then_some(now);
            }
            RoomAction::AcceptGap => {
                self.gap_since = None;
                if self.joined {
                    (self.trouble, self.due_at) = (None, None);
                }
                self.unread |= self.walks.iter().any(|walk| walk.kind != WalkKind::Search);
                self.walks.clear();
                self.missing.values_mut().for_each(|one| one.accepted = true);
            }
            RoomAction::Rescan => {
                self.missing.values_mut().for_each(|one| one.accepted = false);
                self.read_whole(now);
            }
        }
        self.revision += 1;
    }

    pub(super) fn advance(&mut self, progress: Progress, now: Timestamp) {
        match progress {
            Progress::Skipped { from, to } => return self.add_span(from, to, now),
            Progress::Walked(walk) if walk.id.is_none() => self.begin(walk),
            Progress::Walked(walk) => {
                if let Some(kept) = self.walks.iter_mut().find(|kept| kept.id == walk.id) {
                    *kept = walk;
                }
            }
            Progress::Finished(id) => self.walks.retain(|walk| walk.id != Some(id)),
        }
        // To the back of the queue.
        (self.due_at, self.failures) = (Some(now), 0);
        self.trouble.take_if(|_| self.fruitless == 0);
        self.hold.take_if(|hold| hold.kind == HoldKind::Waiting);
    }

    /// Has the room joined anew, and so read whole.
    pub(super) fn start_over(&mut self, now: Timestamp) {
        (self.joined, self.due_at, self.failures) = (false, Some(now), 0);
        self.revision += 1;
    }

    /// Plans a walk through the whole room. It covers every other walk, and any stretch given up.
    pub(super) fn read_whole(&mut self, now: Timestamp) {
        self.walks.clear();
        self.begin(Walk { kind: WalkKind::Whole, ..Walk::default() });
        self.unread = false;
        self.gap_changed(now);
    }

    /// Schedules the room's history. The new revision voids any verdict on the gap as it was, be
    /// it a worker's or an operator's.
    pub(super) fn gap_changed(&mut self, now: Timestamp) {
        self.revision += 1;
        self.fruitless = 0;
        self.gap_since.get_or_insert(now);
        self.due_at = Some(self.due_at.map_or(now, |due| due.min(now)));
    }

    fn join(&mut self, room_id: String, read: bool, now: Timestamp) {
        if self.room_id.as_ref() != Some(&room_id) {
            self.missing.clear();
        } else if self.joined {
            return;
        }
        (self.room_id, self.joined) = (Some(room_id), true);
        (self.blocked, self.trouble, self.failures) = (None, None, 0);
        self.due_at = self.gap_since.map(|_| now);
        self.revision += 1;
        if read {
            self.read_whole(now);
        }
    }

    fn add_span(&mut self, from: String, to: Option<String>, now: Timestamp) {
        let mut spans = (0..self.walks.len()).filter(|&at| self.walks[at].kind == WalkKind::Span);
        let to = spans.nth(MAX_SPANS - 1).map_or(to, |newest| self.walks.remove(newest).to);
        self.begin(Walk { kind: WalkKind::Span, from: Some(from), to, ..Walk::default() });
        self.gap_changed(now);
    }

    fn begin(&mut self, walk: Walk) {
        self.last_walk += 1;
        self.walks.push(Walk { id: Some(self.last_walk), ..walk });
    }
}
