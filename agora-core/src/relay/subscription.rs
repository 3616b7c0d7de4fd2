//! A subscriber: a cursor that moves.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use tokio::sync::watch;

use super::Relay;
use super::feeds::{Buffer, Delivery};
use crate::cursor::Cursors;
use crate::ports::{Found, Position};
use crate::{Caller, Code, RecordId, Refusal, Scope, Topic};

/// Where a subscription starts.
#[derive(Debug, Clone, Copy)]
pub enum Resume<'a> {
    /// With what is stored from now on.
    Live,
    /// After a cursor.
    Since(&'a str),
    /// After an event's id: a cursor, or the id of a record, even of one that has been evicted.
    AfterEvent(&'a str),
}

/// What a subscriber is told.
#[derive(Debug)]
pub enum News {
    /// The next stretch of the log.
    Records(Arc<Delivery>),
    /// This topic is for token holders alone. It comes before any record that it covers.
    Protected(Topic),
}

/// Every record of some topics from some point on, in order. It holds no queue: one that
/// falls behind reads the store.
pub struct Subscription {
    relay: Arc<Relay>,
    scope: Scope,
    caller: Caller,
    position: Position,
    feed: watch::Receiver<Buffer>,
    /// The relay's `access_changes` when the caller's rights were last checked.
    checked_at: Option<u64>,
    told_protected: Vec<Topic>,
}

impl Relay {
    /// Subscribes to one topic or several.
    pub async fn subscribe(
        self: &Arc<Self>,
        topics: Vec<Topic>,
        resume: Resume<'_>,
        caller: Caller,
    ) -> Result<Subscription, Refusal> {
        let scope = Scope::of_topics(topics)?;
        self.open_topics(scope.topics(), caller)?;
        let position = match resume {
            Resume::Live => self.store.head(),
            Resume::AfterEvent(id) if let Ok(id) = id.parse() => self.resume_of(id, &scope).await?,
            Resume::Since(cursor) | Resume::AfterEvent(cursor) => {
                Cursors::new(&*self.store, &scope).read(cursor)?
            }
        };
        self.activity.lock().subscribers += 1;
        let feed = self.feeds.join(self, &scope);
        Ok(Subscription {
            relay: self.clone(),
            scope,
            caller,
            position,
            feed,
            checked_at: None,
            told_protected: Vec::new(),
        })
    }

    /// Ends every subscription, present and future.
    pub fn end_subscriptions(&self) {
        self.feeds.close();
    }

    async fn resume_of(&self, id: RecordId, scope: &Scope) -> Result<Position, Refusal> {
        let found = self.store.find(id).await?.map(|found| match found {
            Found::Record(row, resume) => (row.topic, resume),
            Found::Gone(tombstone) => (tombstone.topic, tombstone.resume),
        });
        let resume = found.filter(|(topic, _)| scope.topics().contains(topic));
        let unknown =
            || Code::InvalidCursor.because("Last-Event-ID names no record of this stream");
        resume.map(|(_, resume)| resume).ok_or_else(unknown)
    }
}

impl Subscription {
    /// Waits for what comes next. `None` when the relay is shutting down. Dropping
    /// the future loses nothing.
    pub async fn next(&mut self) -> Result<Option<News>, Refusal> {
        loop {
            if let Some(topic) = self.check_access()? {
                return Ok(Some(News::Protected(topic)));
            }
            let (shared, available) = {
                let buffer = self.feed.borrow_and_update();
                if buffer.closed {
                    return Ok(None);
                }
                let index = buffer.recent.partition_point(|old| old.through <= self.position);
                (buffer.recent.get(index).cloned(), buffer.through)
            };
            let delivery = match shared {
                Some(shared) if self.can_take(&shared) => shared,
                _ if self.position < available => {
                    // Up to a boundary in the buffer, from which it can share again.
                    let boundary = |next: Arc<Delivery>| {
                        if next.after > self.position { next.after } else { next.through }
                    };
                    let through = shared.map_or(available, boundary);
                    let own = self.relay.read_log(&self.scope, self.position, through);
                    // Boxed, so that subscribers who keep up do not carry room for it.
                    Arc::new(Box::pin(own).await?)
                }
                _ if self.feed.changed().await.is_ok() => continue,
                _ => return Ok(None),
            };
            if self.checked_at == Some(self.relay.access_changes.load(Ordering::Acquire)) {
                self.position = delivery.through;
                return Ok(Some(News::Records(delivery)));
            }
        }
    }

    /// The cursor for what comes after the last delivery.
    pub fn cursor(&self) -> String {
        Cursors::new(&*self.relay.store, &self.scope).write(self.position)
    }

    fn can_take(&self, shared: &Delivery) -> bool {
        shared.after == self.position
            || (shared.after < self.position
                && !shared.pruned
                && shared.records.first().is_none_or(|first| first.position > self.position))
    }

    /// A protected topic that the caller may read, and has not been told of.
    fn check_access(&mut self) -> Result<Option<Topic>, Refusal> {
        let changes = Some(self.relay.access_changes.load(Ordering::Acquire));
        if self.checked_at == changes {
            return Ok(None);
        }
        for topic in self.scope.topics() {
            self.relay.check_read(topic, self.caller)?;
            if self.relay.is_protected(topic) && !self.told_protected.contains(topic) {
                self.told_protected.push(topic.clone());
                return Ok(Some(topic.clone()));
            }
        }
        self.checked_at = changes;
        Ok(None)
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.relay.activity.lock().subscribers -= 1;
    }
}
