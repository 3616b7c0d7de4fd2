//! A subscriber: a cursor that moves.

use std::sync::Arc;

use tokio::sync::watch;

use super::Relay;
use super::feeds::{Buffer, Delivery, LogReader};
use crate::cursor::Cursors;
use crate::ports::{Found, Position, Row};
use crate::{Caller, Code, Refusal, Scope, Topic};

/// Where a subscription starts.
#[derive(Debug, Clone, Copy)]
pub enum Resume<'a> {
    /// With what is stored from now on.
    Live,
    /// After a cursor.
    Since(&'a str),
    /// After the record with this id, even if it has been evicted.
    AfterRecord(&'a str),
}

/// Every record of some topics from some point on, each once, in order. It holds no queue: one
/// that falls behind reads the store.
pub struct Subscription {
    relay: Arc<Relay>,
    scope: Scope,
    caller: Caller,
    position: Position,
    feed: watch::Receiver<Buffer>,
    reader: LogReader,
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
            Resume::Since(cursor) => {
                Cursors::new(self.store.id(), &scope).read(cursor, self.store.head())?
            }
            Resume::AfterRecord(id) => self.position_of(id, &scope).await?,
        };
        self.activity.lock().subscribers += 1;
        let feed = self.feeds.join(self, &scope);
        Ok(Subscription {
            relay: self.clone(),
            scope,
            caller,
            position,
            feed,
            reader: LogReader::new(),
        })
    }

    /// Ends every subscription, present and future.
    pub fn end_subscriptions(&self) {
        self.feeds.close();
    }

    async fn position_of(&self, id: &str, scope: &Scope) -> Result<Position, Refusal> {
        let found = match id.parse() {
            Ok(id) => self.store.find(id).await?,
            Err(_) => None,
        };
        match found {
            Some(
                Found::Record(Row { position, topic, .. }) | Found::Gone { position, topic, .. },
            ) if scope.topics().contains(&topic) => Ok(position),
            _ => Err(Code::InvalidCursor.because("Last-Event-ID names no record of this stream")),
        }
    }
}

impl Subscription {
    /// Waits for the next stretch of the log. `None` when the relay is shutting down. Dropping
    /// the future loses nothing.
    pub async fn next(&mut self) -> Result<Option<Arc<Delivery>>, Refusal> {
        loop {
            self.check_rights()?;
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
                    let own = self.reader.read(&self.relay, &self.scope, self.position, through);
                    // Boxed, so that subscribers who keep up do not carry room for it.
                    Arc::new(Box::pin(own).await?)
                }
                _ if self.feed.changed().await.is_ok() => continue,
                _ => return Ok(None),
            };
            self.position = delivery.through;
            return Ok(Some(delivery));
        }
    }

    /// The cursor for what comes after the last delivery.
    pub fn cursor(&self) -> String {
        Cursors::new(self.relay.store.id(), &self.scope).write(self.position)
    }

    fn can_take(&self, shared: &Delivery) -> bool {
        shared.after == self.position
            || (shared.after < self.position
                && !shared.pruned
                && shared.records.first().is_none_or(|first| first.position > self.position))
    }

    fn check_rights(&self) -> Result<(), Refusal> {
        let policy = self.relay.policy.load();
        let mut topics = self.scope.topics().iter();
        topics.try_for_each(|topic| self.relay.check_read(&policy, topic, self.caller))
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.relay.activity.lock().subscribers -= 1;
    }
}
