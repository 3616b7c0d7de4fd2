//! What the subscribers of the same selection share: one reader of the log, and its latest finds.

use std::collections::{HashMap, VecDeque};
use std::net::{IpAddr, Ipv4Addr};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::followers::Followers;
use super::tail::Tail;
use super::{Relay, Served};
use crate::cursor::Cursors;
use crate::entry::IndexEntry;
use crate::ports::{Commit, Place, Position, Scan, Selection, StoreError, Which};
use crate::{Claimant, Filter, Fingerprint, Order, Scope, Topic};

/// What a feed keeps for subscribers that are a little behind, and what all feeds keep.
const BUFFER_BYTES: usize = 256 * 1024;
const ALL_BUFFERS_BYTES: usize = 16 << 20;
/// A feed drops its buffer after this long without news.
const IDLE: Duration = Duration::from_secs(5);
/// What one read of the log aims at, and so what a stalled subscriber holds on to.
const DELIVERY_BYTES: usize = 64 * 1024;
const DELIVERY_ROWS: usize = 80;
/// How many records that read looks at, if a filter passes some over.
const DELIVERY_WINDOW: usize = 1024;
/// The client that feeds of threads read as, once they have served two.
const SHARED: IpAddr = IpAddr::V4(Ipv4Addr::UNSPECIFIED);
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
    /// The cursor for what comes after it.
    pub cursor: String,
    pub(super) after: Position,
    pub(super) through: Position,
    /// There if several subscribers may ask.
    rendered: Option<OnceLock<Bytes>>,
}

impl Delivery {
    /// What `render` makes of it. It runs once, however many subscribers ask.
    pub fn rendered(&self, render: impl FnOnce(&Self) -> Bytes) -> Bytes {
        match &self.rendered {
            Some(shared) => shared.get_or_init(|| render(self)).clone(),
            None => render(self),
        }
    }

    /// A subscriber's own copy, with only the records that it `may_read`.
    pub(super) fn narrowed(&self, may_read: impl Fn(&Served) -> bool) -> Self {
        let records = self.records.iter().filter(|record| may_read(record)).cloned().collect();
        Self { records, cursor: self.cursor.clone(), rendered: None, ..*self }
    }

    fn bytes(&self) -> usize {
        size_of::<Self>() + self.records.iter().map(|record| record.body.len()).sum::<usize>()
    }
}

/// What a feed reads.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Interest {
    pub(super) scope: Scope,
    pub(super) filter: Filter,
}

impl Relay {
    /// Whether an open stream names `topic`.
    pub fn has_subscribers(&self, topic: &Topic) -> bool {
        self.feeds.0.lock().followers.name(topic)
    }

    /// About [`DELIVERY_BYTES`] of the log, from the store.
    pub(super) async fn read_log(
        &self,
        Interest { scope, filter }: &Interest,
        after: Position,
        through: Position,
        claimant: Claimant,
    ) -> Result<Delivery, StoreError> {
        let _turn = self.turnstile.pass(claimant).await?;
        let scan = Scan {
            selection: Selection { scope, filter, which: Which::Shown, through },
            order: Order::default(),
            past: Some(Place::at(after)),
            limit: DELIVERY_ROWS,
            window: DELIVERY_WINDOW,
            max_bytes: Some(DELIVERY_BYTES),
        };
        let slice = self.store.scan(scan).await?;
        let through = slice.reached.map_or(through, Place::position);
        Ok(Delivery {
            records: slice.rows.into_iter().map(|(_, row)| row.into()).collect(),
            pruned: slice.pruned_through > after,
            cursor: Cursors::new(&*self.store, scope).write(through),
            after,
            through,
            rendered: None,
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
    fn push(&mut self, delivery: Delivery, most_bytes: usize) {
        self.through = delivery.through;
        self.recent.push_back(Arc::new(delivery));
        let mut bytes: usize = self.recent.iter().map(|delivery| delivery.bytes()).sum();
        while bytes > most_bytes && self.recent.len() > 1 {
            bytes -= self.recent.pop_front().map_or(0, |oldest| oldest.bytes());
        }
    }
}

struct Feed {
    interest: Arc<Interest>,
    /// Of its scope.
    fingerprint: Fingerprint,
    /// In whose turns it reads.
    claimant: Mutex<Claimant>,
    news: Notify,
    /// The commits that it has not begun to read: nothing before the first is its concern.
    unread: Mutex<Option<(Position, Position)>>,
    buffer: watch::Sender<Buffer>,
}

#[derive(Default)]
pub(super) struct Feeds(Mutex<Registry>);

#[derive(Default)]
struct Registry {
    by_interest: HashMap<Arc<Interest>, Arc<Feed>>,
    followers: Followers<Feed>,
    tail: Tail,
    /// Grows whenever records that were read may no longer be shown.
    retractions: u64,
    closed: bool,
}

impl Feeds {
    /// Joins the feed of `interest`, and starts it if need be.
    pub(super) fn join(
        &self,
        relay: &Arc<Relay>,
        interest: Interest,
        claimant: Claimant,
    ) -> (Arc<Interest>, watch::Receiver<Buffer>) {
        let (fingerprint, mut registry) = (interest.scope.fingerprint(), self.0.lock());
        if let Some(feed) = registry.by_interest.get(&interest) {
            feed.share_with(claimant);
            return (feed.interest.clone(), feed.buffer.subscribe());
        }
        // The head is read under the lock, so any later commit finds the feed and wakes it.
        let start =
            Buffer { through: relay.store.head(), closed: registry.closed, ..Buffer::default() };
        let (buffer, receiver) = watch::channel(start);
        let ((news, unread), claimant) = (Default::default(), Mutex::new(claimant));
        let interest = Arc::new(interest);
        let feed = Arc::new(Feed {
            interest: interest.clone(),
            fingerprint,
            claimant,
            news,
            unread,
            buffer,
        });
        registry.followers.add(&interest.scope, &feed);
        registry.by_interest.insert(interest.clone(), feed.clone());
        tokio::spawn(run(relay.clone(), feed));
        (interest, receiver)
    }

    pub(super) fn tell(&self, Commit { after, changes }: &Commit<'_>) {
        if changes.retracts() {
            self.forget_buffers();
        }
        let Some(head) = changes.head else { return };
        let Registry { followers, tail, .. } = &mut *self.0.lock();
        let mut woken = Vec::new();
        tail.extend(changes, head, |entry| {
            let earlier = woken.len();
            woken.extend(followers.of(entry));
            woken.len() > earlier
        });
        woken.sort_unstable_by_key(|list| list.as_ptr());
        woken.dedup_by_key(|list| list.as_ptr());
        for feed in woken.into_iter().flatten() {
            feed.unread.lock().get_or_insert((*after, head)).1 = head;
            feed.news.notify_one();
        }
    }

    /// Makes subscribers look at the log and at their rights afresh.
    pub(super) fn forget_buffers(&self) {
        let mut registry = self.0.lock();
        registry.tail.clear();
        registry.retractions += 1;
        for feed in registry.by_interest.values() {
            feed.buffer.send_modify(|buffer| buffer.recent.clear());
        }
    }

    pub(super) fn close(&self) {
        let mut registry = self.0.lock();
        registry.closed = true;
        for feed in registry.by_interest.values() {
            feed.buffer.send_modify(|buffer| buffer.closed = true);
        }
    }

    fn retire(registry: &mut Registry, feed: &Arc<Feed>) {
        registry.by_interest.remove(&feed.interest);
        registry.followers.remove(&feed.interest.scope, feed);
    }
}

/// Ends a feed's streams if its task panics, so that their clients resume on a new one.
struct Lifeline(Arc<Relay>, Arc<Feed>);

impl Drop for Lifeline {
    fn drop(&mut self) {
        if std::thread::panicking() {
            Feeds::retire(&mut self.0.feeds.0.lock(), &self.1);
            self.1.buffer.send_modify(|buffer| buffer.closed = true);
        }
    }
}

async fn run(relay: Arc<Relay>, feed: Arc<Feed>) {
    let Lifeline(relay, feed) = &Lifeline(relay, feed);
    // A read may wait long for its turn, and must not outlast the subscribers.
    tokio::select! {
        biased;
        () = feed.retire_when_deserted(relay) => {}
        () = feed.serve(relay) => {}
    }
}

impl Feed {
    /// Neither of two clients can then hold it up with requests of their own. Only a thread makes
    /// reading the news dear enough to need a share.
    fn share_with(&self, other: Claimant) {
        let mut own = self.claimant.lock();
        if *own != other {
            let is_dear = !self.interest.filter.threads.is_empty();
            let has_share = is_dear && own.client.and(other.client).is_some();
            *own = Claimant { rank: own.rank.max(other.rank), client: has_share.then_some(SHARED) };
        }
    }

    async fn retire_when_deserted(self: &Arc<Self>, relay: &Relay) {
        loop {
            self.buffer.closed().await;
            // Somebody may have joined meanwhile.
            let mut registry = relay.feeds.0.lock();
            if self.buffer.is_closed() {
                return Feeds::retire(&mut registry, self);
            }
        }
    }

    async fn serve(&self, relay: &Relay) {
        loop {
            let holds_records = !self.buffer.borrow().recent.is_empty();
            tokio::select! {
                () = self.news.notified() => self.read_news(relay).await,
                () = tokio::time::sleep(IDLE), if holds_records => {
                    self.buffer.send_if_modified(|buffer| {
                        buffer.recent = VecDeque::new();
                        false
                    });
                }
            }
        }
    }

    async fn read_news(&self, relay: &Relay) {
        let Some((first, head)) = self.unread.lock().take() else { return };
        let mut after = self.buffer.borrow().through;
        let Interest { scope, filter } = &*self.interest;
        let may_match = |entry: &IndexEntry| scope.holds(entry) && filter.may_hold(entry);
        while after < head {
            let (recent, retractions) = {
                let registry = relay.feeds.0.lock();
                let from = after.max(first);
                (registry.tail.read(may_match, from, head, DELIVERY_BYTES), registry.retractions)
            };
            let recent =
                recent.filter(|(records, _)| records.is_empty() || !filter.needs_the_store());
            let read = if let Some((records, through)) = recent {
                let cursor =
                    Cursors::by_fingerprint(&*relay.store, self.fingerprint).write(through);
                Ok(Delivery { records, pruned: false, cursor, after, through, rendered: None })
            } else {
                let (from, claimant) = (after.max(first), *self.claimant.lock());
                // Boxed, so that feeds which keep up do not carry room for it.
                Box::pin(relay.read_log(&self.interest, from, head, claimant)).await
            };
            match read {
                Ok(delivery) => {
                    after = self.offer(relay, Delivery { after, ..delivery }, retractions);
                }
                Err(error) => {
                    tracing::error!(%error, "cannot read the news for subscribers");
                    tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
                }
            }
        }
        // While a large audience is being served, let news gather, to go out in one write each.
        let serving = WAKE_COST * u32::try_from(self.buffer.receiver_count()).unwrap_or(u32::MAX);
        if serving >= Duration::from_millis(1) {
            tokio::time::sleep(serving).await;
        }
    }

    /// Returns how far the feed has now read. If a record was hidden or erased since `delivery`
    /// was read, subscribers read that stretch by themselves.
    fn offer(&self, relay: &Relay, delivery: Delivery, retractions: u64) -> Position {
        let through = delivery.through;
        let rendered = (self.buffer.receiver_count() > 1).then(OnceLock::new);
        let most_bytes =
            BUFFER_BYTES.min(ALL_BUFFERS_BYTES / relay.feeds.0.lock().by_interest.len());
        self.buffer
            .send_modify(|buffer| buffer.push(Delivery { rendered, ..delivery }, most_bytes));
        if relay.feeds.0.lock().retractions != retractions {
            self.buffer.send_modify(|buffer| buffer.recent.clear());
        }
        through
    }
}
