//! Keeping in step with one relay, in *sessions*: note where both logs stand, compare, and follow
//! both from there. Any failure ends the session, and the next one's comparison makes it good.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use agora_core::ports::{Direction, PeerReport};
use agora_core::reconciliation::Message;
use agora_core::{Backoff, Filter, Origin, Relay, Resume, Scope, Subscription, TopicPattern};
use agora_http::client::Client;
use futures_util::FutureExt;
use futures_util::future::select_all;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::comparison::{compare, goes};
use crate::interest::Interest;
use crate::live::{self, Pull};
use crate::mirror;
use crate::side::{CALLER, Failure, OURS, Remote, Side, THEIRS};
use crate::standing::Standing;
use crate::tally::Tally;
use crate::transfer::Transfer;

/// The first thing that a returning relay should do is feed its peers.
const AWAY: Backoff =
    Backoff { first: Duration::from_millis(100), longest: Duration::from_millis(3200) };
/// For a relay that answers, and then fails: each attempt may cost a comparison.
const FAILING: Backoff = Backoff { longest: Duration::from_secs(25), ..AWAY };
/// Until the next comparison, after a refusal that may pass.
const PASSING: Backoff = Backoff { first: Duration::from_secs(5), longest: Duration::MAX };
/// After so many records have moved, comparing again is cheaper than their echo on the streams.
const MUCH: u64 = 1000;
const MOST_ROUNDS: usize = 3;

/// A relay to keep in step with.
#[derive(Debug, Clone)]
pub struct Peer {
    /// Its client.
    pub client: Client,
    /// In which topics.
    pub topics: Vec<TopicPattern>,
    /// Which way.
    pub direction: Direction,
    /// From the end of one comparison to the next.
    pub compare_interval: Duration,
}

impl Peer {
    /// The default `compare_interval`, and a mirror's.
    pub const COMPARE_INTERVAL: Duration = Duration::from_mins(10);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Peer,
    /// A mirror's upstream, in its listed topics. The outbox does the live pushing.
    Listed,
    /// The same, in the topics that its clients use.
    Unlisted,
}

pub(crate) struct Peering {
    role: Role,
    pub(crate) remote: Arc<Remote>,
    direction: Direction,
    compare_interval: Duration,
    /// A new one is taken up once the comparison in progress is over.
    pub(crate) interest: watch::Sender<Arc<Interest>>,
    pub(crate) standing: Standing,
}

impl Peering {
    pub(crate) fn of_peer(Peer { client, topics, direction, compare_interval }: Peer) -> Self {
        Self { direction, compare_interval, ..Self::new(Role::Peer, Remote::new(client), topics) }
    }

    pub(crate) fn new(role: Role, remote: Arc<Remote>, topics: Vec<TopicPattern>) -> Self {
        Self {
            role,
            remote,
            direction: if role == Role::Unlisted { Direction::Pull } else { Direction::Both },
            compare_interval: Peer::COMPARE_INTERVAL,
            interest: watch::Sender::new(Arc::new(Interest::new(topics))),
            standing: Standing::default(),
        }
    }

    pub(crate) fn report(&self) -> PeerReport {
        let report = self.standing.report(self.remote.client.url().into(), self.direction);
        let topics = self.interest.borrow().patterns.to_vec();
        PeerReport { upstream: self.role != Role::Peer, topics, ..report }
    }

    pub(crate) async fn run(&self, relay: &Arc<Relay>) -> Infallible {
        let is_peer = self.role == Role::Peer;
        let origin =
            Origin::Pulled { via: if is_peer { "peer" } else { "mirror" }, is_news: is_peer };
        let sides = [Side::Here(relay.clone(), origin), Side::There(self.remote.clone())];
        let transfer = Transfer { sides: &sides, tally: &self.standing.tally, is_dry: false };
        let (mut changes, mut absences, mut failures) = (self.interest.subscribe(), 0, 0);
        loop {
            let interest = changes.borrow_and_update().clone();
            if self.role == Role::Unlisted && interest.is_empty() {
                let _ = changes.changed().await;
                continue;
            }
            let started = Instant::now();
            let (failure, backoff, count) = if let Err(failure) = self.remote.meet(relay).await {
                let backoff = if failure.is_outage() { AWAY } else { FAILING };
                (failure, backoff, &mut absences)
            } else {
                self.standing.handle_met();
                let session = Session { peering: self, relay, transfer, interest: &interest };
                let Err(failure) = session.run(&mut changes).await else { continue };
                if absences > 0 || started.elapsed() > FAILING.longest {
                    (absences, failures) = (0, 0);
                }
                (failure, FAILING, &mut failures)
            };
            self.standing.handle_failure(self.remote.client.url(), failure);
            tokio::time::sleep(backoff.delay(*count)).await;
            *count = count.saturating_add(1);
        }
    }
}

#[derive(Clone, Copy)]
struct Session<'a> {
    peering: &'a Peering,
    relay: &'a Arc<Relay>,
    transfer: Transfer<'a>,
    interest: &'a Arc<Interest>,
}

/// Where both logs stood at one moment.
#[derive(Default)]
struct Marks {
    theirs: Vec<(Scope, String)>,
    ours: Option<Subscription>,
    unreadable: Tally,
}

impl Session<'_> {
    /// `Ok` if it is time for a new one.
    async fn run(self, changes: &mut watch::Receiver<Arc<Interest>>) -> Result<(), Failure> {
        let Self { peering, relay, transfer, interest } = self;
        let Peering { role, remote, direction, standing, .. } = peering;
        let Marks { theirs, ours, unreadable } = self.catch_up().await?;
        if *role == Role::Listed {
            mirror::move_cursors(relay, remote, standing, &theirs).await?;
        }
        // A peer that is only pushed to has a stream too, and must not write here by it.
        let (nothing, mut tasks) = (Interest::default(), Vec::new());
        let pulled = if goes(*direction, THEIRS) { interest } else { &nothing };
        for (scope, cursor) in &theirs {
            let stream = live::open(remote, scope, Some(cursor)).await?;
            let keeps_cursor = *role == Role::Listed && !scope.topics().is_empty();
            let pull = Pull { transfer, remote, interest: pulled, standing, scope, keeps_cursor };
            tasks.push(pull.run(stream).boxed());
        }
        tasks.extend(ours.map(|log| live::push(transfer, relay, interest, log).boxed()));
        let is_whole = unreadable.refused == 0;
        standing.handle_live(interest.clone(), unreadable);
        tokio::select! {
            (Err(failure), ..) = select_all(tasks) => Err(failure),
            ended = self.keep_comparing(is_whole) => ended,
            _ = changes.changed() => Ok(()),
        }
    }

    async fn catch_up(self) -> Result<Marks, Failure> {
        let mut rounds = 0;
        loop {
            let marks = self.mark().await?;
            rounds += 1;
            if self.compare().await? < MUCH || rounds == MOST_ROUNDS {
                return Ok(marks);
            }
        }
    }

    async fn mark(self) -> Result<Marks, Failure> {
        let Peering { role, remote, direction, .. } = self.peering;
        let (mut marks, mut scopes) = (Marks::default(), Vec::new());
        if goes(*direction, THEIRS) {
            scopes = self.interest.scopes(match role {
                Role::Peer => 4,
                Role::Listed => 3,
                Role::Unlisted => 2,
            });
        }
        for scope in scopes {
            match live::present(remote, &scope).await {
                Ok(cursor) => marks.theirs.push((scope, cursor)),
                Err(failure)
                    if failure.lasting_refusal().is_some() && !scope.topics().is_empty() =>
                {
                    let Some(rest) = self.readable(&scope, &mut marks.unreadable).await? else {
                        continue;
                    };
                    let cursor = live::present(remote, &rest).await?;
                    marks.theirs.push((rest, cursor));
                }
                Err(failure) => return Err(failure),
            }
        }
        if marks.theirs.is_empty() {
            // No relay has such a topic. The stream's end tells of an outage.
            let idle = Scope::Prefix("private/".to_owned());
            let cursor = live::present(remote, &idle).await?;
            marks.theirs.push((idle, cursor));
        }
        if *role == Role::Peer
            && goes(*direction, OURS)
            && let Some(all) = self.interest.reaches(1).pop()
        {
            // By a prefix, since naming a topic would have the relay's transport follow it.
            let scope = Scope::Prefix(all.text().to_owned());
            let log = self.relay.subscribe(scope, Filter::default(), Resume::Live, CALLER).await?;
            marks.ours = Some(log);
        }
        Ok(marks)
    }

    /// One topic that the peer will not show must not close the stream of the others.
    async fn readable(
        self,
        scope: &Scope,
        unreadable: &mut Tally,
    ) -> Result<Option<Scope>, Failure> {
        let mut readable = Vec::new();
        for topic in scope.topics() {
            match self.transfer.sides[THEIRS].reconcile(topic, &Message::default()).await {
                Ok(_) => readable.push(topic.clone()),
                Err(failure) => {
                    let Some(refused) = failure.lasting_refusal() else { return Err(failure) };
                    unreadable.note_refusal(THEIRS, topic, &refused.to_string());
                }
            }
        }
        Ok(Scope::of_topics(readable).ok())
    }

    /// Returns how many records it moved.
    async fn compare(self) -> Result<u64, Failure> {
        let Peering { role, remote, direction, standing, .. } = self.peering;
        standing.handle_comparing();
        compare(self.transfer, self.interest, *direction).await?;
        if *role == Role::Listed {
            mirror::settle_arrived(self.relay, remote).await?;
        }
        standing.handle_compared(self.relay.now());
        let tally = standing.tally.borrow();
        Ok(tally.pulled + tally.pushed)
    }

    /// Unless the streams are `whole`, a new session takes the place of the next comparison.
    async fn keep_comparing(self, is_whole: bool) -> Result<(), Failure> {
        let (mut tally, mut hurried) = (self.peering.standing.tally.subscribe(), 0_u32);
        loop {
            let passing = async {
                let _ = tally.wait_for(|tally| tally.may_pass).await;
                tokio::time::sleep(PASSING.delay(hurried)).await;
            };
            let _ = tokio::time::timeout(self.peering.compare_interval, passing).await;
            if !is_whole {
                return Ok(());
            }
            self.compare().await?;
            hurried = if tally.borrow().may_pass { hurried.saturating_add(1) } else { 0 };
        }
    }
}
