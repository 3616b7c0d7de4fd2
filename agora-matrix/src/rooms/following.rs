//! Which rooms are followed, and by which account.

use std::collections::{BTreeSet, HashSet};

use agora_core::ports::Position;
use agora_core::{Topic, TopicPattern};
use jiff::Timestamp;

use super::announced::DIRECTORY;
use super::book::Draft;
use super::room::{Order, Room};
use crate::config::Sender;

/// What the configuration says to follow.
#[derive(Default)]
pub(crate) struct Following {
    /// The server names under which each topic has a room, each once. The first is written to.
    pub(crate) domains: Vec<String>,
    /// The topics to follow from the start.
    pub(crate) named: BTreeSet<Topic>,
    /// The patterns that end in `*`, whose topics are followed once they are found.
    pub(crate) patterns: Vec<TopicPattern>,
    /// Whether topics that were only read stay followed.
    pub(crate) keep_read: bool,
    /// Whose events are rejected.
    pub(crate) blocked: Vec<Sender>,
}

/// Why a topic is followed, besides being named.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Interest {
    /// A client wrote to it. Only this and the next bring back a topic that was forgotten.
    Written,
    /// A client wrote a withdrawal or a marker there, which must travel and publish nothing else.
    Retracted,
    /// The relay has something of its own to send there, or had before it was restored.
    Mending,
    /// It was found, and matches a pattern.
    Found,
    /// Someone read it. At most `limit` topics are followed for this reason alone.
    Read { limit: u32 },
}

impl Following {
    pub(crate) fn matches(&self, topic: &Topic) -> bool {
        let travels = !topic.is_local() && !topic.is_private();
        travels && self.patterns.iter().any(|pattern| pattern.matches(topic))
    }

    /// The entry that blocks `user`.
    pub(crate) fn blocking(&self, user: &str) -> Option<&Sender> {
        self.blocked.iter().find(|blocked| blocked.covers(user))
    }

    /// Others' directories are of use only to a pattern.
    fn domains_of(&self, topic: &Topic) -> &[String] {
        let is_alone = *topic == *DIRECTORY && self.patterns.is_empty();
        if is_alone { &self.domains[..1] } else { &self.domains }
    }

    fn lists(&self, room: &Room) -> bool {
        self.named.contains(&room.topic) || (room.listed && self.matches(&room.topic))
    }

    fn fit(&self, room: &mut Room, now: Timestamp) {
        room.listed = self.lists(room);
        room.note_shunned(Vec::new(), &self.blocked, now);
        let matters = room.listed || room.written || (self.keep_read && room.read_at.is_some());
        let is_wanted = matters && room.forgotten_at.is_none();
        // Sync passes over a room that is set aside, so it is read anew on its return.
        if room.followed != (is_wanted && self.domains_of(&room.topic).contains(&room.domain)) {
            room.followed = !room.followed;
            room.start_over(now);
        }
    }
}

impl Draft<'_> {
    /// Follows the topics that matter, under exactly these domains. Any other room is set aside
    /// with all that is known of it.
    pub(super) fn configure(&mut self, following: &Following, now: Timestamp) {
        let book = self.book;
        book.rooms().for_each(|room| following.fit(self.edit(room), now));
        let topics = book.rooms().map(|room| &room.topic).chain(&following.named);
        for topic in topics.collect::<BTreeSet<_>>() {
            for domain in following.domains_of(topic) {
                if book.rooms_of(topic).all(|room| room.domain != *domain) {
                    let room = self.add(topic, domain, now);
                    for other in book.rooms_of(topic) {
                        room.written |= other.written;
                        room.keeps_past |= other.keeps_past;
                        room.listed |= other.listed;
                        room.read_at = room.read_at.max(other.read_at);
                        room.forgotten_at = room.forgotten_at.max(other.forgotten_at);
                    }
                    following.fit(room, now);
                }
            }
        }
    }

    /// Notes the account in use and returns its sync token. A room that is not among its
    /// `memberships` is joined again. Under another account than the last, there is no token, and
    /// every room is.
    pub(super) fn sign_in(
        &mut self,
        user_id: &str,
        memberships: &HashSet<String>,
        now: Timestamp,
    ) -> Option<String> {
        let is_new = self.summary.user_id.replace(user_id.to_owned()).as_deref() != Some(user_id);
        self.summary.sync_token.take_if(|_| is_new);
        for room in self.book.rooms().filter(|room| room.joined) {
            if is_new || room.room_id.as_ref().is_none_or(|id| !memberships.contains(id)) {
                self.edit(room).start_over(now);
            }
        }
        self.summary.sync_token.clone()
    }

    /// Follows `topic`, unless it is forgotten, or the limit of [`Interest::Read`] forbids it.
    pub(super) fn follow(
        &mut self,
        topic: &Topic,
        interest: Interest,
        following: &Following,
        now: Timestamp,
    ) {
        let book = self.book;
        let is_forgotten = book.rooms_of(topic).any(|room| room.forgotten_at.is_some());
        match interest {
            Interest::Written | Interest::Retracted => self.remember(topic, following, now),
            Interest::Found if !following.matches(topic) => return,
            _ if is_forgotten => return,
            _ => {}
        }
        if let Interest::Read { limit } = interest {
            let mut followed = book.rooms_of(topic).filter(|room| room.followed).peekable();
            let wanted = match followed.peek() {
                // Reading a topic whose rooms are all joined must not cost a write.
                Some(_) => followed.any(|room| !room.joined),
                None => book.read_topics() < limit.into() || self.drop_a_roomless_topic(),
            };
            if !wanted {
                return;
            }
        }
        for domain in following.domains_of(topic) {
            let room = match book.rooms_of(topic).find(|room| room.domain == *domain) {
                Some(room) => self.edit(room),
                None => self.add(topic, domain, now),
            };
            let keeps_its_time = room.joined || (room.followed && room.blocked.is_some());
            if !keeps_its_time {
                room.due_at = room.due_at.min(Some(now));
            }
            room.followed = true;
            let was_shared = room.listed || room.written;
            match interest {
                Interest::Written => (room.written, room.keeps_past) = (true, false),
                Interest::Retracted => {
                    room.keeps_past |= !was_shared;
                    room.written = true;
                }
                Interest::Mending => {
                    room.keeps_past |= !was_shared && room.order.is_none();
                    (room.written, room.mending) = (true, true);
                }
                Interest::Found => room.listed = true,
                Interest::Read { .. } => room.read_at = Some(now),
            }
        }
    }

    /// Has the missing records of `topic` sent. A forgotten topic is left so unless `is_named`.
    /// Returns whether it was not.
    pub(super) fn order(
        &mut self,
        topic: &Topic,
        is_named: bool,
        head: Position,
        following: &Following,
        now: Timestamp,
    ) -> bool {
        if !is_named && self.book.rooms_of(topic).any(|room| room.forgotten_at.is_some()) {
            return false;
        }
        self.remember(topic, following, now);
        let room = self.own_room(topic, following, now);
        (room.order, room.keeps_past) = (Some(Order { done: 0, through: head }), false);
        true
    }

    pub(super) fn forget(
        &mut self,
        topic: &Topic,
        head: Position,
        following: &Following,
        now: Timestamp,
    ) {
        let book = self.book;
        let others = book.rooms_of(topic).filter(|room| room.domain != following.domains[0]);
        others.for_each(|room| self.edit(room).forget(head, now));
        self.own_room(topic, following, now).forget(head, now);
    }

    fn remember(&mut self, topic: &Topic, following: &Following, now: Timestamp) {
        let book = self.book;
        for room in book.rooms_of(topic).filter(|room| room.forgotten_at.is_some()) {
            let room = self.edit(room);
            room.forgotten_at = None;
            following.fit(room, now);
        }
    }

    /// The room that is written to. A new one is not followed.
    fn own_room(&mut self, topic: &Topic, following: &Following, now: Timestamp) -> &mut Room {
        let (book, domain) = (self.book, &following.domains[0]);
        if let Some(room) = book.rooms_of(topic).find(|room| room.domain == *domain) {
            return self.edit(room);
        }
        let room = self.add(topic, domain, now);
        room.followed = false;
        room
    }

    /// Anyone can ask for topics that do not exist, so those must not keep real ones out.
    fn drop_a_roomless_topic(&mut self) -> bool {
        let book = self.book;
        let was_never_found = |room: &Room| room.room_id.is_none() && room.reading == 0;
        let is_roomless = |topic: &&Topic| book.rooms_of(topic).all(was_never_found);
        let oldest = book.only_read().map(|room| &room.topic).find(is_roomless);
        oldest.map(|topic| book.rooms_of(topic).for_each(|room| self.remove(room))).is_some()
    }
}
