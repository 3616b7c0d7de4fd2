//! A subscriber: a cursor that moves.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use tokio::sync::{broadcast, watch};

use super::feeds::{Buffer, Delivery, Interest};
use super::retractions::{Retracted, Retraction};
use super::{Relay, Served};
use crate::cursor::Cursors;
use crate::ports::{Found, Position};
use crate::{Caller, Code, Filter, RecordId, Refusal, Scope, Topic};

/// How many protected topics a subscriber is remembered to know of. Past that it is told again.
const MAX_TOLD: usize = 256;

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
    /// These topics are for token holders alone. It comes before any record that it covers.
    Protected(Vec<Topic>),
    /// These records of the scope are no longer shown.
    Retracted(Vec<Retraction>),
}

/// Every match of a selection from some point on, in order. It holds no queue: one that falls
/// behind reads the store.
pub struct Subscription {
    relay: Arc<Relay>,
    interest: Arc<Interest>,
    caller: Caller,
    position: Position,
    feed: watch::Receiver<Buffer>,
    retractions: Option<broadcast::Receiver<Retracted>>,
    /// The relay's `access_changes` when the caller's rights were last checked.
    checked_at: Option<u64>,
    told_protected: HashSet<Topic>,
}

impl Relay {
    /// Subscribes to the records of `scope` that `filter` holds for.
    pub async fn subscribe(
        self: &Arc<Self>,
        scope: Scope,
        filter: Filter,
        resume: Resume<'_>,
        caller: Caller,
    ) -> Result<Subscription, Refusal> {
        filter.check()?;
        self.open_topics(scope.topics(), caller)?;
        let position = match resume {
            Resume::Live => self.store.head(),
            Resume::AfterEvent(id) if let Ok(id) = id.parse() => {
                self.resume_of(id, &scope, caller).await?
            }
            Resume::Since(cursor) | Resume::AfterEvent(cursor) => {
                Cursors::new(&*self.store, &scope).read(cursor)?
            }
        };
        self.activity.lock().subscribers += 1;
        let (interest, feed) = self.feeds.join(self, Interest { scope, filter }, caller.into());
        Ok(Subscription {
            relay: self.clone(),
            interest,
            caller,
            position,
            feed,
            retractions: None,
            checked_at: None,
            told_protected: HashSet::new(),
        })
    }

    /// Ends every subscription, present and future.
    pub fn end_subscriptions(&self) {
        self.feeds.close();
    }

    async fn resume_of(
        &self,
        id: RecordId,
        scope: &Scope,
        caller: Caller,
    ) -> Result<Position, Refusal> {
        let found = self.store.find(id).await?.map(|found| match found {
            Found::Record(row, resume) => (row.topic, resume),
            Found::Gone(tombstone) => (tombstone.topic, tombstone.resume),
        });
        let resume = found.filter(|(topic, _)| scope.spans(topic) && self.lets_read(topic, caller));
        let unknown =
            || Code::InvalidCursor.because("Last-Event-ID names no record of this stream");
        resume.map(|(_, resume)| resume).ok_or_else(unknown)
    }
}

impl Subscription {
    /// Has it told of [`News::Retracted`] too, from now on.
    pub fn hear_of_retractions(&mut self) {
        self.retractions = Some(self.relay.retractions.listen());
    }

    /// Waits for what comes next. `None` when the relay is shutting down, or if retractions were
    /// missed. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<Option<News>, Refusal> {
        loop {
            if let Some(news) = self.check_access()? {
                return Ok(Some(news));
            }
            let (shared, available) = {
                let buffer = self.feed.borrow_and_update();
                if buffer.closed {
                    return Ok(None);
                }
                let index = buffer.recent.partition_point(|old| old.through <= self.position);
                (buffer.recent.get(index).cloned(), buffer.through)
            };
            let has_retractions = self.retractions.as_ref().is_some_and(|some| !some.is_empty());
            let news = match shared {
                Some(shared) if !has_retractions && self.can_take(&shared) => self.accept(shared),
                _ if !has_retractions && self.position < available => {
                    // Up to a boundary in the buffer, from which it can share again.
                    let boundary = |next: Arc<Delivery>| {
                        if next.after > self.position { next.after } else { next.through }
                    };
                    let through = shared.map_or(available, boundary);
                    let own = self.relay.read_log(
                        &self.interest,
                        self.position,
                        through,
                        self.caller.into(),
                    );
                    // Boxed, so that subscribers who keep up do not carry room for it.
                    let own = Arc::new(Box::pin(own).await?);
                    self.accept(own)
                }
                _ => {
                    let Some(retracted) = self.wait().await else { return Ok(None) };
                    self.own_part(&retracted)
                }
            };
            if news.is_some() {
                return Ok(news);
            }
        }
    }

    /// The cursor for what comes after the last delivery.
    pub fn cursor(&self) -> String {
        Cursors::new(&*self.relay.store, &self.interest.scope).write(self.position)
    }

    /// Until the feed moves or records are retracted. `None` if the subscription is over.
    async fn wait(&mut self) -> Option<Retracted> {
        let Some(retractions) = &mut self.retractions else {
            return self.feed.changed().await.ok().map(|()| Retracted::default());
        };
        tokio::select! {
            biased;
            retracted = retractions.recv() => retracted.ok(),
            changed = self.feed.changed() => changed.ok().map(|()| Retracted::default()),
        }
    }

    fn own_part(&self, retracted: &Retracted) -> Option<News> {
        let own = retracted.iter().filter(|(_, entry)| {
            self.interest.scope.holds(entry) && self.relay.lets_read(&entry.topic, self.caller)
        });
        let own: Vec<_> = own.map(|(retraction, _)| *retraction).collect();
        (!own.is_empty()).then_some(News::Retracted(own))
    }

    fn can_take(&self, shared: &Delivery) -> bool {
        shared.after == self.position
            || (shared.after < self.position
                && !shared.pruned
                && shared.records.first().is_none_or(|first| first.position > self.position))
    }

    /// What there is to tell of `delivery`. It is read again if something else must come first.
    fn accept(&mut self, mut delivery: Arc<Delivery>) -> Option<News> {
        if self.interest.scope.topics().is_empty() {
            let may_read = |record: &Served| self.relay.lets_read(&record.topic, self.caller);
            if !delivery.records.iter().all(may_read) {
                delivery = Arc::new(delivery.narrowed(may_read));
            }
            if let Some(news) = self.untold(delivery.records.iter().map(|record| &record.topic)) {
                return Some(news);
            }
        }
        if self.checked_at != Some(self.relay.access_changes.load(Ordering::Acquire)) {
            return None;
        }
        self.position = delivery.through;
        if self.told_protected.len() > MAX_TOLD {
            self.told_protected.clear();
        }
        // An empty delivery would tell a wide stream when a protected topic is written to.
        let is_silent = delivery.records.is_empty() && self.interest.scope.topics().is_empty();
        (delivery.pruned || !is_silent).then_some(News::Records(delivery))
    }

    /// Refuses a caller who may no longer read a topic that it named.
    fn check_access(&mut self) -> Result<Option<News>, Refusal> {
        let changes = Some(self.relay.access_changes.load(Ordering::Acquire));
        if self.checked_at == changes {
            return Ok(None);
        }
        let interest = self.interest.clone();
        let topics = interest.scope.topics();
        topics.iter().try_for_each(|topic| self.relay.check_read(topic, self.caller))?;
        self.checked_at = changes;
        Ok(self.untold(topics.iter()))
    }

    fn untold<'a>(&mut self, topics: impl Iterator<Item = &'a Topic>) -> Option<News> {
        let protected = topics.filter(|topic| self.relay.is_protected(topic));
        let new: Vec<_> = protected
            .filter(|topic| self.told_protected.insert((*topic).clone()))
            .cloned()
            .collect();
        (!new.is_empty()).then_some(News::Protected(new))
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.relay.activity.lock().subscribers -= 1;
    }
}
