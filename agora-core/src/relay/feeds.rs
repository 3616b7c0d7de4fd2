//! What the subscribers of the same topics share: one reader of the log, and its latest finds.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::{Relay, Served};
use crate::ports::{Position, Scan, StoreError};
use crate::{Filter, Scope, Topic};

/// What a feed keeps for subscribers that are a little behind.
const BUFFER_BYTES: usize = 256 * 1024;
/// A feed drops its buffer after this long without news.
const IDLE: Duration = Duration::from_secs(5);
/// What one read of the log aims at, and so what a stalled subscriber holds on to.
const DELIVERY_BYTES: usize = 64 * 1024;
const MAX_DELIVERY_ROWS: usize = 128;
/// About what it costs to wake one subscriber and write to its socket, on a slow core. Set too
/// low, it lets deliveries take every core from the publishers.
const WAKE_COST: Duration = Duration::from_micros(25);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

/// The records to show from one stretch of the log. Subscribers that keep up share it.
#[derive(Debug)]
pub struct Delivery {
    /// In order. There may be none.
    pub records: Vec<Served>,
    /// Whether retention removed records that the subscriber had not reached.
    pub pruned: bool,
    pub(super) after: Position,
    pub(super) through: Position,
    rendered: OnceLock<Bytes>,
}

impl Delivery {
    /// What `render` makes of the records. It runs once, however many subscribers ask.
    pub fn rendered(&self, render: impl FnOnce(&[Served]) -> Bytes) -> Bytes {
        self.rendered.get_or_init(|| render(&self.records)).clone()
    }

    fn bytes(&self) -> usize {
        size_of::<Self>() + self.records.iter().map(|record| record.body.len()).sum::<usize>()
    }
}

/// Reads a scope's log in pieces of about [`DELIVERY_BYTES`].
pub(super) struct LogReader {
    rows: usize,
}

impl LogReader {
    pub(super) fn new() -> Self {
        Self { rows: 8 }
    }

    pub(super) async fn read(
        &mut self,
        relay: &Relay,
        scope: &Scope,
        after: Position,
        through: Position,
    ) -> Result<Delivery, StoreError> {
        let scan = Scan { scope, filter: &Filter::default(), after, through, limit: self.rows };
        let slice = relay.store.scan(scan).await?;
        let bytes: usize = slice.rows.iter().map(|row| row.body.len()).sum();
        if let Some(fitting) = (DELIVERY_BYTES * slice.rows.len()).checked_div(bytes) {
            self.rows = fitting.clamp(1, MAX_DELIVERY_ROWS);
        }
        let policy = relay.policy.load();
        let records = slice.rows.into_iter().map(|row| Served::new(row, &policy));
        Ok(Delivery {
            records: records.filter(Served::is_shown_by_default).collect(),
            pruned: slice.pruned_through > after,
            after,
            through: slice.examined_through,
            rendered: OnceLock::new(),
        })
    }
}

/// What a feed's subscribers see.
#[derive(Default)]
pub(super) struct Buffer {
    /// Consecutive, and the last one ends at `through`.
    pub(super) recent: VecDeque<Arc<Delivery>>,
    /// The feed has read the log this far.
    pub(super) through: Position,
    pub(super) closed: bool,
}

impl Buffer {
    fn push(&mut self, delivery: Delivery) {
        self.through = delivery.through;
        self.recent.push_back(Arc::new(delivery));
        let mut bytes: usize = self.recent.iter().map(|delivery| delivery.bytes()).sum();
        while bytes > BUFFER_BYTES && self.recent.len() > 1 {
            bytes -= self.recent.pop_front().map_or(0, |oldest| oldest.bytes());
        }
    }
}

struct Feed {
    scope: Scope,
    news: Notify,
    buffer: watch::Sender<Buffer>,
}

#[derive(Default)]
pub(super) struct Feeds(Mutex<Registry>);

#[derive(Default)]
struct Registry {
    by_topic: HashMap<Topic, Vec<Arc<Feed>>>,
    closed: bool,
}

impl Feeds {
    /// Joins the feed of `scope`, which has one topic or more, and starts it if need be.
    pub(super) fn join(&self, relay: &Arc<Relay>, scope: &Scope) -> watch::Receiver<Buffer> {
        let mut registry = self.0.lock();
        let candidates = scope.topics().first().and_then(|topic| registry.by_topic.get(topic));
        if let Some(feed) = candidates.into_iter().flatten().find(|feed| feed.scope == *scope) {
            return feed.buffer.subscribe();
        }
        // The head is read under the lock, so any later commit finds the feed and wakes it.
        let start =
            Buffer { through: relay.store.head(), closed: registry.closed, ..Buffer::default() };
        let (buffer, receiver) = watch::channel(start);
        let feed = Arc::new(Feed { scope: scope.clone(), news: Notify::new(), buffer });
        for topic in scope.topics() {
            registry.by_topic.entry(topic.clone()).or_default().push(feed.clone());
        }
        tokio::spawn(run(relay.clone(), feed));
        receiver
    }

    pub(super) fn wake(&self, topics: &[Topic]) {
        let registry = self.0.lock();
        for feed in topics.iter().filter_map(|topic| registry.by_topic.get(topic)).flatten() {
            feed.news.notify_one();
        }
    }

    /// Makes subscribers look at the log and the policy afresh.
    pub(super) fn forget_buffers(&self) {
        for feed in self.0.lock().by_topic.values().flatten() {
            feed.buffer.send_modify(|buffer| buffer.recent.clear());
        }
    }

    pub(super) fn close(&self) {
        let mut registry = self.0.lock();
        registry.closed = true;
        for feed in registry.by_topic.values().flatten() {
            feed.buffer.send_modify(|buffer| buffer.closed = true);
        }
    }

    /// False if somebody has joined meanwhile.
    fn retire(&self, feed: &Arc<Feed>) -> bool {
        let mut registry = self.0.lock();
        if !feed.buffer.is_closed() {
            return false;
        }
        for topic in feed.scope.topics() {
            let mut others = registry.by_topic.remove(topic).unwrap_or_default();
            others.retain(|other| !Arc::ptr_eq(other, feed));
            if !others.is_empty() {
                registry.by_topic.insert(topic.clone(), others);
            }
        }
        true
    }
}

async fn run(relay: Arc<Relay>, feed: Arc<Feed>) {
    let mut reader = LogReader::new();
    loop {
        let holds_records = !feed.buffer.borrow().recent.is_empty();
        tokio::select! {
            () = feed.news.notified() => feed.read_news(&relay, &mut reader).await,
            () = tokio::time::sleep(IDLE), if holds_records => {
                feed.buffer.send_if_modified(|buffer| {
                    buffer.recent = VecDeque::new();
                    false
                });
            }
            () = feed.buffer.closed() => if relay.feeds.retire(&feed) {
                return;
            },
        }
    }
}

impl Feed {
    async fn read_news(&self, relay: &Relay, reader: &mut LogReader) {
        let (mut after, head) = (self.buffer.borrow().through, relay.store.head());
        while after < head && !self.buffer.is_closed() {
            match reader.read(relay, &self.scope, after, head).await {
                Ok(delivery) => {
                    after = delivery.through;
                    self.buffer.send_modify(|buffer| buffer.push(delivery));
                }
                Err(error) => {
                    tracing::error!(%error, "cannot read the news for subscribers");
                    tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
                }
            }
        }
        if after < head {
            // For whoever joins before the feed retires.
            self.news.notify_one();
        }
        // While a large audience is being served, let news gather, to go out in one write each.
        let serving = WAKE_COST * u32::try_from(self.buffer.receiver_count()).unwrap_or(u32::MAX);
        if serving >= Duration::from_millis(1) {
            tokio::time::sleep(serving).await;
        }
    }
}
