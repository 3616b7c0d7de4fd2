//! Which rooms are followed, and by which account.

use std::collections::{BTreeSet, HashSet};

use agora_core::Topic;
use jiff::Timestamp;

use super::book::Draft;
use super::room::Room;

/// What the configuration says to follow.
pub(crate) struct Following {
    /// The server names under which each topic has a room, each once.
    pub(crate) domains: Vec<String>,
    /// The topics to follow from the start.
    pub(crate) listed: BTreeSet<Topic>,
    /// Whether topics that were only read stay followed.
    pub(crate) keep_read: bool,
}

/// Why a topic is followed, besides being listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Interest {
    /// The relay publishes to it.
    Written,
    /// Someone read it. At most `limit` topics are followed for this reason alone.
    Read { limit: u32 },
}

impl Following {
    fn fit(&self, room: &mut Room, now: Timestamp) {
        room.listed = self.listed.contains(&room.topic);
        let matters = room.listed || room.written || (self.keep_read && room.read_at.is_some());
        // Sync passes over a room that is set aside, so it is read anew on its return.
        if room.followed != (matters && self.domains.contains(&room.domain)) {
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
        let topics = book.rooms().map(|room| &room.topic).chain(&following.listed);
        for topic in topics.collect::<BTreeSet<_>>() {
            for domain in &following.domains {
                if book.rooms_of(topic).all(|room| room.domain != *domain) {
                    let room = self.add(topic, domain, now);
                    room.written = book.rooms_of(topic).any(|other| other.written);
                    room.read_at = book.rooms_of(topic).filter_map(|other| other.read_at).max();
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

    /// Follows `topic` under `domains`, unless the limit of [`Interest::Read`] forbids it.
    pub(super) fn follow(
        &mut self,
        topic: &Topic,
        interest: Interest,
        domains: &[String],
        now: Timestamp,
    ) {
        let book = self.book;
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
        for domain in domains {
            let room = match book.rooms_of(topic).find(|room| room.domain == *domain) {
                Some(room) => self.edit(room),
                None => self.add(topic, domain, now),
            };
            let keeps_its_time = room.joined || (room.followed && room.blocked.is_some());
            if !keeps_its_time {
                room.due_at = room.due_at.min(Some(now));
            }
            room.followed = true;
            match interest {
                Interest::Written => room.written = true,
                Interest::Read { .. } => room.read_at = Some(now),
            }
        }
    }

    /// Anyone can ask for topics that do not exist, so those must not keep real ones out.
    fn drop_a_roomless_topic(&mut self) -> bool {
        let book = self.book;
        let is_roomless = |topic: &&Topic| book.rooms_of(topic).all(|room| room.room_id.is_none());
        let oldest = book.only_read().map(|room| &room.topic).find(is_roomless);
        oldest.map(|topic| book.rooms_of(topic).for_each(|room| self.remove(room))).is_some()
    }
}
