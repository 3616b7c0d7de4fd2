//! The transport that the relay is given, and the tasks behind it.

use std::collections::{BTreeSet, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use agora_core::ports::{
    Clock, Destination, Outbox, StoreError, TopicUse, Transport, TransportControl, TransportReport,
    TransportState, UPSTREAM,
};
use agora_core::{Code, Record, Refusal, Relay, Topic, TopicPattern};
use async_trait::async_trait;
use parking_lot::Mutex;
use ruma_common::OwnedUserId;
use tokio::sync::Notify;

use crate::backoff::PATIENT;
use crate::carrier::{MAX_PUBLISHED_BYTES, WriteVersion, number_beyond_v1};
use crate::client::Homeserver;
use crate::clock_steps::Reading;
use crate::config::{Config, Role, Sender};
use crate::contact::Contact;
use crate::context::{Context, Wakes};
use crate::directory::{self, Announcer};
use crate::history::History;
use crate::join::{Joiner, Seeker};
use crate::mend::{self, Comparer};
use crate::operator::{self, Operator};
use crate::publish::{Publisher, Stitcher};
use crate::rooms::{DIRECTORY, Following, Interest, Ledger};
use crate::{receive, schedule};

/// How many topics may be reported as read within [`READ_WINDOW`]. Others wait for their next read.
const MAX_READ_NOTICES: usize = 1024;
const READ_WINDOW: Duration = Duration::from_secs(10);

/// Gives the current access token, or says why it cannot. It is asked again whenever the
/// homeserver refuses the last one.
type TokenSource = Box<dyn Fn() -> Result<String, String> + Send + Sync>;

/// What [`Matrix`] works with.
pub struct Parts {
    /// The homeserver.
    pub homeserver: Homeserver,
    /// The token of the relay's account there.
    pub token: TokenSource,
    /// Where rooms are kept. It must be the relay's own store.
    pub state: Arc<dyn TransportState>,
    /// Where publications wait, in that same store.
    pub outbox: Arc<dyn Outbox>,
    /// The time.
    pub clock: Arc<dyn Clock>,
}

/// Replication through one Matrix account. Hand it to the relay as its transport, then
/// [`run`](Self::run) it.
pub struct Matrix {
    context: Arc<Context>,
    token: TokenSource,
    intent: Arc<str>,
    /// Topics that were read lately, and whether the store has been told.
    read: Mutex<HashMap<Topic, bool>>,
    newly_read: Notify,
}

/// What the start of a session learns.
struct SignedIn {
    user: OwnedUserId,
    since: Option<String>,
    /// The ids of the rooms that the account is in.
    memberships: Vec<String>,
}

impl Matrix {
    /// Brings the followed rooms into line with `config`. Makes no request, so a relay can start
    /// while its homeserver is down.
    pub async fn open(config: Config, parts: Parts) -> Result<Arc<Self>, StoreError> {
        let Parts { homeserver, token, state, outbox, clock } = parts;
        let following = following(&config, &config.topics, &config.blocked_senders);
        let context = Context {
            rooms: Ledger::open(state, following, clock.now()).await?,
            contact: Contact::default(),
            wake: Wakes::default(),
            findings: Mutex::default(),
            new_rooms: Mutex::default(),
            turns: Mutex::default(),
            config,
            homeserver,
            outbox,
            clock,
        };
        Ok(Arc::new(Self {
            intent: context.intent().to_string().into(),
            context: Arc::new(context),
            token,
            read: Mutex::default(),
            newly_read: Notify::new(),
        }))
    }

    /// Follows `topics` in place of those that were listed, and rejects the events of `blocked`.
    pub async fn reload(
        &self,
        topics: &[TopicPattern],
        blocked: &[Sender],
    ) -> Result<(), StoreError> {
        let Context { config, rooms, clock, wake, .. } = &*self.context;
        rooms.configure(following(config, topics, blocked), clock.now()).await?;
        wake.history.notify_one();
        wake.discovery.notify_one();
        Ok(())
    }

    /// The operator's side of it.
    pub fn control(&self, relay: Arc<Relay>) -> Arc<dyn TransportControl> {
        Arc::new(Operator { context: Arc::clone(&self.context), relay })
    }

    /// Replicates until dropped. Dropping it loses nothing.
    pub async fn run(self: Arc<Self>, relay: Arc<Relay>) -> Infallible {
        tokio::select! {
            never = self.keep_time(&relay) => never,
            never = self.follow_what_is_read() => never,
            never = directory::discover(&self.context, &relay) => never,
            never = receive::retry_deferred(&self.context, &relay) => never,
        }
    }

    /// When the clock is set back, the stored deadlines move and those in memory are dropped.
    async fn keep_time(&self, relay: &Arc<Relay>) -> Infallible {
        let mut step = None;
        loop {
            let reading = Reading::of(&*self.context.clock);
            if let Err(error) = self.context.rooms.fit_to_clock(step, reading.wall).await {
                tracing::error!(%error, "cannot fit the replication schedule to the clock");
            }
            step = tokio::select! {
                never = self.sessions(relay) => return never,
                step = reading.next_step_back(&*self.context.clock) => Some(step),
            };
            tracing::warn!(?step, "the clock was set back");
        }
    }

    async fn sessions(&self, relay: &Arc<Relay>) -> Infallible {
        loop {
            let account = self.sign_in().await;
            tokio::select! {
                () = self.context.contact.token_refused() => tokio::time::sleep(PATIENT.first).await,
                () = Box::pin(self.session(relay, account)) => {}
            }
        }
    }

    /// Learns whose token it holds, for as long as that takes.
    async fn sign_in(&self) -> SignedIn {
        let mut failures = 0_u32;
        loop {
            match (self.token)() {
                Ok(token) => self.context.homeserver.set_token(token),
                Err(cause) => tracing::warn!(cause, "keeping the last Matrix access token"),
            }
            let delay = match tokio::try_join!(
                self.context.homeserver.whoami(),
                self.context.homeserver.joined_rooms()
            ) {
                Ok((user, memberships)) => {
                    match self
                        .context
                        .rooms
                        .sign_in(user.as_str(), memberships.clone(), self.context.clock.now())
                        .await
                    {
                        Ok(since) => {
                            tracing::info!(%user, "signed in to the homeserver");
                            self.context.contact.signed_in(user.as_str());
                            return SignedIn { user, since, memberships };
                        }
                        Err(error) => {
                            tracing::error!(%error, "cannot store the Matrix account");
                            PATIENT.delay(failures)
                        }
                    }
                }
                Err(failure) => {
                    self.context.contact.failed(&failure);
                    failure.pause(PATIENT, failures)
                }
            };
            tokio::time::sleep(delay).await;
            failures = failures.saturating_add(1);
        }
    }

    /// Everything that is done under one token.
    async fn session(&self, relay: &Arc<Relay>, account: SignedIn) {
        let SignedIn { user, since, memberships } = account;
        let (context, clock) = (&*self.context, &*self.context.clock);
        let joiner = Arc::new(Joiner::new(Arc::clone(&self.context), user));
        let stitcher = Arc::new(Stitcher::new(Arc::clone(&joiner)));
        let publisher = Publisher::new(Arc::clone(&joiner), Arc::clone(&stitcher));
        let reading = async {
            if self.context.config.reads() {
                let history = History::new(Arc::clone(&self.context), Arc::clone(relay));
                tokio::join!(
                    receive::follow(&self.context, relay, &stitcher, since),
                    schedule::run(history, clock, &self.context.wake.history),
                    stitcher.run(),
                    mend::recover(context, relay, memberships),
                );
            }
        };
        let forwarder = relay.forward(UPSTREAM, &publisher);
        let seeker = Seeker { joiner: Arc::clone(&joiner), relay: Arc::clone(relay) };
        let seeking = schedule::run(seeker, clock, &self.context.wake.seeker);
        let comparer = Comparer { context, relay };
        tokio::join!(
            forwarder.run(),
            seeking,
            reading,
            comparer.run(),
            mend::keep_visiting(context, relay),
            mend::keep_leaving(context),
            Announcer::new(context, relay).run(),
        );
    }

    /// Tells the store of each topic that is read, at most once in a window.
    async fn follow_what_is_read(&self) -> Infallible {
        let interest = Interest::Read { limit: self.context.config.max_read_topics };
        let mut window = tokio::time::interval(READ_WINDOW);
        loop {
            tokio::select! {
                _ = window.tick() => self.read.lock().retain(|_, told| !*told),
                () = self.newly_read.notified() => {}
            }
            let untold: Vec<Topic> = (self.read.lock().iter_mut())
                .filter_map(|(topic, told)| (!std::mem::replace(told, true)).then(|| topic.clone()))
                .collect();
            for topic in untold {
                match self.context.rooms.follow(&[topic], interest, self.context.clock.now()).await
                {
                    Ok(()) => self.context.wake.seeker.notify_one(),
                    Err(error) => tracing::error!(%error, "cannot follow a topic that was read"),
                }
            }
        }
    }
}

fn following(config: &Config, topics: &[TopicPattern], blocked: &[Sender]) -> Arc<Following> {
    let topics = topics.iter().filter(|_| config.reads());
    let mut named: BTreeSet<_> = topics.clone().filter_map(TopicPattern::topic).cloned().collect();
    let patterns: Vec<_> = topics.filter(|one| one.prefix().is_some()).cloned().collect();
    named.extend((!patterns.is_empty()).then(|| DIRECTORY.clone()));
    let keep_read = config.role == Role::Cache;
    Arc::new(Following {
        domains: config.domains(),
        named,
        patterns,
        keep_read,
        blocked: blocked.into(),
    })
}

#[async_trait]
impl Transport for Matrix {
    fn destination(&self) -> Destination {
        UPSTREAM.into()
    }

    fn check(&self, record: &Record) -> Result<(), Refusal> {
        let size = record.canonical().len();
        if size > MAX_PUBLISHED_BYTES {
            return Err(Code::RecordTooLarge.because(format!(
                "the record takes {size} bytes in canonical form, and this relay can publish \
                 {MAX_PUBLISHED_BYTES} at most to Matrix"
            )));
        }
        if self.context.config.write_version == WriteVersion::V1
            && let Some(number) = number_beyond_v1(record.members())
        {
            return Err(Code::NumberNotInteroperable.because(format!(
                "the record holds the number {number}, and this relay writes v1 Matrix events, \
                 which carry only integers of less than 2^53"
            )));
        }
        Ok(())
    }

    fn intent(&self) -> Arc<str> {
        Arc::clone(&self.intent)
    }

    async fn report(&self) -> TransportReport {
        operator::transport_report(&self.context).await
    }

    /// A topic that is written is followed when its first record is sent.
    fn notice(&self, topic: &Topic, usage: TopicUse) {
        // Looking for the room of a private topic would tell the homeserver that it exists.
        if usage != TopicUse::Read || self.context.config.role != Role::Cache || topic.is_private()
        {
            return;
        }
        let mut read = self.read.lock();
        if read.len() < MAX_READ_NOTICES && !read.contains_key(topic) {
            read.insert(topic.clone(), false);
            self.newly_read.notify_one();
        }
    }
}
