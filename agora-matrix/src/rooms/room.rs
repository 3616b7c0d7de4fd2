//! The state of one room, and how it changes.
//!
//! A room is also its own schedule: it says when it next needs work, so that a restart resumes
//! where the last commit ended.

use std::collections::BTreeMap;
use std::time::Duration;

use agora_core::Topic;
use agora_core::ports::Position;
use jiff::Timestamp;
use jiff::fmt::serde::timestamp::millisecond;
use ruma_common::OwnedRoomId;
use serde::{Deserialize, Serialize};

use super::announced::DIRECTORY;
use super::evidence::Landmarks;
use crate::backoff::credible;
use crate::config::Sender;
use crate::wire::{Hold, HoldKind, RoomAction, RoomNumber, RoomState, WalkKind};

/// Beyond this many unread spans, the newest grows instead.
const MAX_SPANS: usize = 8;
/// After this many searches in vain, records are compared with what could be read.
const PATIENT_SEARCHES: u32 = 3;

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
    /// The configuration names the topic, or has a pattern that found it.
    pub(crate) listed: bool,
    /// This relay has published to the topic.
    pub(crate) written: bool,
    #[serde(with = "millisecond::optional")]
    pub(super) read_at: Option<Timestamp>,
    /// Whether one of the last three still counts under today's configuration.
    pub(crate) followed: bool,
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
    pub(crate) carriers: u64,
    /// Grows whenever it is joined or read anew. A source counts while it was met in this reading.
    #[serde(default)]
    pub(crate) reading: u64,
    /// The first reading of the room that has this id.
    #[serde(default)]
    pub(crate) bound_at: u64,
    /// While the alias names no room: the last one's id and `bound_at`, in case it comes back.
    #[serde(default)]
    pub(super) unbound: Option<(String, u64)>,
    #[serde(default)]
    pub(crate) landmarks: Landmarks,
    /// Why its alias names no room, if that is known.
    #[serde(default)]
    pub(crate) absence: Option<Absence>,
    /// The id of a room that the account has yet to leave.
    #[serde(default)]
    pub(crate) former: Option<String>,
    /// The store's head when the operator had the topic forgotten.
    #[serde(default)]
    pub(crate) forgotten_at: Option<Position>,
    /// It is needed for a repair, so the bound on new rooms does not apply.
    #[serde(default)]
    pub(crate) mending: bool,
    #[serde(default)]
    pub(crate) order: Option<Order>,
    #[serde(default)]
    pub(crate) compared: Compared,
    /// Other accounts that can redact in it or upgrade it.
    #[serde(default)]
    pub(crate) controllers: Vec<String>,
    /// In a directory: how many names this reading has met.
    #[serde(default)]
    pub(crate) announced: u64,
    /// It is `written` only for a withdrawal, a marker or a repair, which is no order to share it.
    #[serde(default)]
    pub(crate) keeps_past: bool,
    /// The entries of `matrix_blocked_senders` for which events of it were turned down.
    #[serde(default)]
    pub(super) shunned: Vec<Sender>,
}

/// Why no room was made for an alias that names none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Absence {
    /// That is not this relay's part.
    Uncreated,
    /// The hour's new rooms are used up.
    Rationed,
}

/// The operator's order to send a topic's missing records, once each. It waits for those that are
/// pending, since one may be on its way into the very fault that the operator has just mended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Order {
    /// How far it has been carried out.
    pub(crate) done: Position,
    /// The store's head when it was given.
    pub(crate) through: Position,
}

/// A topic's rooms, each with its reading.
pub(crate) type Basis = Vec<(RoomNumber, u64)>;

/// How far a topic's records are known to be in its rooms.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Compared {
    /// It holds for as long as this does.
    pub(crate) basis: Basis,
    pub(crate) through: Position,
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
    Joined { room_id: String, read: bool, controllers: Vec<String> },
    /// The alias names no room.
    Absent { absence: Absence, trouble: String, retry_at: Timestamp },
    /// The room is not what this reading found, so it is looked for and read anew.
    Doubted { reading: u64 },
    /// The homeserver still has the `probed` events, and `newest` was read.
    Visited { reading: u64, probed: Vec<String>, newest: String },
    /// The homeserver has an event that sync did not bring.
    Unseen { reading: u64, event_id: String, depth: i64 },
    /// The account is out of the room with this id.
    Left(String),
    /// The topic was compared with its rooms. If that was under the order `obeyed`, `rest` is left.
    Compared { compared: Compared, obeyed: Option<Order>, rest: Option<Order> },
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
            reading: 0,
            bound_at: 0,
            unbound: None,
            landmarks: Landmarks::default(),
            absence: None,
            former: None,
            forgotten_at: None,
            mending: false,
            order: None,
            compared: Compared::default(),
            controllers: Vec::new(),
            announced: 0,
            keeps_past: false,
            shunned: Vec::new(),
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

    /// Its Matrix id, while the account is in it.
    pub(crate) fn joined_id(&self) -> Option<OwnedRoomId> {
        self.room_id.as_ref().filter(|_| self.joined)?.parse().ok()
    }

    /// Whether all was read that can be read for now.
    pub(crate) fn is_read(&self) -> bool {
        self.joined
            && self.walks.iter().all(|walk| walk.kind == WalkKind::Search)
            && (self.gap_since.is_none() || self.fruitless >= PATIENT_SEARCHES)
    }

    pub(crate) fn is_directory(&self) -> bool {
        self.topic == *DIRECTORY
    }

    /// A directory is the relay's own business until it needs the operator.
    pub(crate) fn is_on_show(&self) -> bool {
        use RoomState::{Blocked, Held, Stalled};
        self.followed && (!self.is_directory() || matches!(self.state(), Blocked | Held | Stalled))
    }

    /// Whether records that no room has ever had are sent without an order.
    pub(crate) fn shares_past(&self) -> bool {
        self.listed || (self.written && !self.keeps_past)
    }

    /// Adds `more` to the shunned. If one of those is no longer `blocked`, the room is read anew,
    /// since nothing of their events was kept.
    pub(super) fn note_shunned(&mut self, more: Vec<Sender>, blocked: &[Sender], now: Timestamp) {
        for sender in more {
            if !self.shunned.contains(&sender) {
                self.shunned.push(sender);
            }
        }
        let is_let_in = self.shunned.extract_if(.., |one| !blocked.contains(one)).count() > 0;
        if is_let_in && self.joined {
            self.read_whole(now);
        }
    }

    pub(super) fn is_only_read(&self) -> bool {
        self.followed && !self.listed && !self.written
    }

    pub(super) fn handle(&mut self, change: Change, now: Timestamp) {
        match change {
            Change::Joined { room_id, read, controllers } => {
                self.join(room_id, read, now);
                self.controllers = controllers;
                // It was forgotten while the join was under way.
                if let Some(head) = self.forgotten_at {
                    self.forget(head, now);
                }
            }
            Change::Absent { absence, trouble, retry_at } => {
                self.unbind();
                (self.absence, self.blocked) = (Some(absence), None);
                self.handle(Change::Failed { trouble, retry_at }, now);
            }
            Change::Doubted { reading }
            | Change::Visited { reading, .. }
            | Change::Unseen { reading, .. }
                if reading != self.reading || !self.joined => {}
            Change::Doubted { .. } => self.start_over(now),
            Change::Visited { probed, newest, .. } => self.landmarks.settle(&probed, newest),
            Change::Unseen { event_id, depth, .. } => {
                let missing = Missing { named_at: depth.saturating_add(1), accepted: false };
                if self.missing.insert(event_id, missing).is_none() {
                    self.gap_changed(now);
                }
            }
            Change::Left(room_id) => drop(self.former.take_if(|former| *former == room_id)),
            Change::Compared { compared, obeyed, rest } => {
                self.compared = compared;
                if self.order == obeyed {
                    self.order = rest;
                }
            }
            Change::Blocked { reason, retry_at } => {
                self.revision += i64::from(self.blocked.as_ref() != Some(&reason.code));
                (self.joined, self.blocked, self.absence) = (false, Some(reason.code), None);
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
        (self.joined, self.due_at, self.failures, self.absence) = (false, Some(now), 0, None);
        self.revision += 1;
    }

    /// Sets it aside, and has the account leave it.
    pub(super) fn forget(&mut self, head: Position, now: Timestamp) {
        (self.followed, self.listed, self.written, self.read_at) = (false, false, false, None);
        (self.mending, self.order, self.blocked, self.trouble) = (false, None, None, None);
        self.former = self.room_id.clone().or(self.former.take());
        self.forgotten_at = Some(head);
        self.start_over(now);
    }

    /// Moves its deadlines with a clock that went back by `step`. At a start, nobody knows by how
    /// much it did: a retry is then due, and a hold lasts no longer than was demanded.
    pub(super) fn fit_to_clock(&mut self, step: Option<Duration>, now: Timestamp) {
        let moved = |deadline: Timestamp, longest: Duration| match step {
            Some(step) if deadline > now => deadline - step,
            _ => deadline.min(now + longest),
        };
        self.due_at = self.due_at.map(|due| moved(due, Duration::ZERO));
        if let Some(hold) = &mut self.hold {
            let demanded = hold.delay_ms.parse().ok().and_then(credible).unwrap_or_default();
            hold.not_before = hold.not_before.map(|end| moved(end, demanded));
        }
    }

    /// Plans a walk through the whole room. It covers every other walk, and any stretch given up.
    pub(super) fn read_whole(&mut self, now: Timestamp) {
        self.next_reading();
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
            self.unbind();
            let same = self.unbound.take().filter(|(last, _)| *last == room_id);
            self.bound_at = same.map_or(self.reading + 1, |(_, bound_at)| bound_at);
        } else if self.joined {
            return;
        }
        self.former.take_if(|former| *former == room_id);
        (self.room_id, self.joined, self.absence) = (Some(room_id), true, None);
        (self.blocked, self.trouble, self.failures) = (None, None, 0);
        self.due_at = self.gap_since.map(|_| now);
        self.revision += 1;
        if read {
            self.read_whole(now);
        } else {
            self.next_reading();
        }
    }

    /// Gives up the room that the alias used to name, and all that was known of it.
    fn unbind(&mut self) {
        let Some(former) = self.room_id.take() else { return };
        self.unbound = Some((former.clone(), self.bound_at));
        (self.former, self.joined) = (Some(former), false);
        (self.gap_since, self.unread) = (None, false);
        self.missing.clear();
        self.walks.clear();
        self.controllers.clear();
        self.next_reading();
        self.bound_at = self.reading;
        self.revision += 1;
    }

    fn next_reading(&mut self) {
        self.reading += 1;
        (self.landmarks, self.announced) = (Landmarks::default(), 0);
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
