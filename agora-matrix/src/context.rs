//! What the transport's tasks share.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use agora_core::Topic;
use agora_core::ports::{Clock, Outbox, StoreError};
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedMutexGuard};

use crate::carrier::Intent;
use crate::client::Homeserver;
use crate::config::Config;
use crate::contact::Contact;
use crate::mend::Findings;
use crate::ration::Ration;
use crate::rooms::{Interest, Ledger, Room};

type Turn = tokio::sync::Mutex<()>;

pub(crate) struct Context {
    /// As at the start. The topics and the blocked senders may have been reloaded since.
    pub(crate) config: Config,
    pub(crate) homeserver: Homeserver,
    pub(crate) rooms: Ledger,
    pub(crate) outbox: Arc<dyn Outbox>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) contact: Contact,
    pub(crate) wake: Wakes,
    pub(crate) findings: Mutex<Findings>,
    pub(crate) new_rooms: Mutex<Ration>,
    pub(crate) turns: Mutex<HashMap<(Topic, String), Weak<Turn>>>,
}

#[derive(Default)]
pub(crate) struct Wakes {
    pub(crate) seeker: Notify,
    pub(crate) history: Notify,
    pub(crate) discovery: Notify,
    pub(crate) comparer: Notify,
}

impl Context {
    /// That of a client's write.
    pub(crate) fn intent(&self) -> Intent {
        let Config { write_version, relay_id, .. } = &self.config;
        Intent { version: write_version.carrier(), salt: None, relay_id: relay_id.clone() }
    }

    /// The room that `topic`'s records are sent to, followed or not.
    pub(crate) fn own_room(&self, topic: &Topic) -> Option<Room> {
        self.rooms.rooms_of(topic).into_iter().find(|room| self.is_own(room))
    }

    pub(crate) fn is_own(&self, room: &Room) -> bool {
        room.domain == self.config.domain.as_str()
    }

    /// The sole right to join, leave or write to a room, and the room as it then stands.
    pub(crate) async fn take_turn(
        &self,
        topic: &Topic,
        domain: &str,
    ) -> (OwnedMutexGuard<()>, Option<Room>) {
        let lock = {
            let mut turns = self.turns.lock();
            turns.retain(|_, lock| lock.strong_count() > 0);
            let slot = turns.entry((topic.clone(), domain.to_owned())).or_default();
            let lock = slot.upgrade().unwrap_or_default();
            *slot = Arc::downgrade(&lock);
            lock
        };
        let turn = lock.lock_owned().await;
        (turn, self.rooms.rooms_of(topic).into_iter().find(|room| room.domain == domain))
    }

    /// Follows `topic`. It takes the room's turn, or a look that is under way would put off the next.
    pub(crate) async fn follow(&self, topic: &Topic, interest: Interest) -> Result<(), StoreError> {
        let (_turn, _) = self.take_turn(topic, self.config.domain.as_str()).await;
        self.rooms.follow(std::slice::from_ref(topic), interest, self.clock.now()).await?;
        self.wake.seeker.notify_one();
        Ok(())
    }
}
