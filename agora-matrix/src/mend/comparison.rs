//! Holding each topic's records against its rooms, and sending or reporting the missing ones.
//!
//! A topic is gone through by position, and its room keeps how far all was found. So a comparison
//! looks only at what is new, until one of the rooms is read anew.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::time::{Duration, Instant};

use agora_core::policy::Cohort;
use agora_core::ports::{
    Key, Listed, Position, Publication, PublicationState, Shelf, StoreError, UPSTREAM, Which,
};
use agora_core::{Cause, RecordId, Relay, Topic, TopicPattern, b64, random_bytes};

use super::visits::catch_up;
use crate::carrier::Intent;
use crate::context::Context;
use crate::rooms::{Basis, Change, Compared, Evidence, Interest, Order, Room};

const TOPICS_AT_ONCE: usize = 500;
/// The pause is this many times what the round's reading took, which bounds its share of a core.
const REST: u32 = 10;
const LONGEST_REST: Duration = Duration::from_mins(10);

/// Where a topic's last comparison met records that are not known to be in a room.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Open {
    basis: Basis,
    first: Position,
    /// The first that waits for the operator.
    pub(super) missing: Option<(Position, RecordId)>,
    /// Whether the topic's past was to be shared.
    shares_past: bool,
    /// How far it went.
    reached: Position,
}

/// How a record stands with its topic's rooms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Standing {
    /// Nothing is left to do.
    Settled,
    /// It is on its way.
    Waiting,
    /// It waits for the operator's retry, and is reported as that.
    Parked,
    /// No room has ever had it, so sending makes it public.
    Unshared,
    /// Only earlier rooms have had it.
    Unsent,
    /// A room has had it, or was sent it, and does not show it. Somebody may have meant that.
    Removed,
}

/// A topic's rooms as they stood when its comparison began.
struct Rooms {
    all: Vec<Room>,
    own: Option<Room>,
    reads: bool,
}

impl Rooms {
    fn of(context: &Context, topic: &Topic) -> Self {
        let (following, mut all) = (context.rooms.following(), context.rooms.rooms_of(topic));
        all.retain(|room| following.domains.contains(&room.domain));
        let own = all.iter().find(|room| context.is_own(room)).cloned();
        Self { all, own, reads: context.config.reads() }
    }

    fn basis(&self) -> Basis {
        self.all.iter().map(|room| (room.number, room.reading)).collect()
    }

    fn is_followed(&self) -> bool {
        self.own.as_ref().is_some_and(|own| own.followed)
    }

    fn shares_past(&self) -> bool {
        self.own.as_ref().is_some_and(|own| own.followed && own.shares_past())
    }

    fn order(&self) -> Option<Order> {
        self.own.as_ref()?.order
    }

    /// Whether it is known what they hold. A blocked room is reported as such, and if it is the
    /// relay's own, nothing could be sent there.
    fn are_known(&self) -> bool {
        self.all.iter().filter(|room| room.followed).all(|room| {
            let is_read = if self.reads { room.is_read() } else { room.joined };
            let is_given_up = room.blocked.is_some() && Some(room) != self.own.as_ref();
            is_read || room.absence.is_some() || is_given_up
        })
    }

    fn standing(&self, publication: Option<&Publication>, evidence: Option<Evidence>) -> Standing {
        use PublicationState::{Blocked, Forwarded, NotRequested, Pending, RejectedPermanent};
        // The first release did not note the room, and knew of only one.
        let went_to = |room: &Room, publication: &Publication| match &publication.message {
            Some(id) => room.room_id.as_ref() == Some(id),
            None => room.room_id.is_some() && room.bound_at == 0,
        };
        let was_sent = publication.is_some_and(|publication| {
            publication.state == Forwarded && self.all.iter().any(|room| went_to(room, publication))
        });
        match (publication.map(|publication| publication.state), evidence) {
            (Some(RejectedPermanent), _) | (_, Some(Evidence::Present)) => Standing::Settled,
            (Some(Pending), _) => Standing::Waiting,
            (Some(Blocked), _) => Standing::Parked,
            (None | Some(NotRequested), None) => Standing::Unshared,
            (_, None | Some(Evidence::Former)) if !was_sent => Standing::Unsent,
            _ if self.reads => Standing::Removed,
            _ => Standing::Settled,
        }
    }
}

/// The comparison of a topic came to no result, and the last one stands.
enum Halt {
    Undecided,
    Store(StoreError),
}

impl From<StoreError> for Halt {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

/// Records of a page that are not settled, in order.
type Unsettled = Vec<(Position, Key, Standing, RecordId)>;

/// What going through a topic has come to so far.
#[derive(Default)]
struct Pass {
    reached: Position,
    /// The first record that is not settled.
    first: Option<Position>,
    /// The first that waits for the operator.
    missing: Option<(Position, RecordId)>,
    /// What is left of the order, once it has met a pending record.
    rest: Option<Order>,
}

impl Pass {
    /// Notes `unsettled`, and returns those that are to be sent.
    fn choose(&mut self, rooms: &Rooms, unsettled: &Unsettled) -> Vec<Key> {
        let mut chosen = Vec::new();
        for &(place, key, standing, id) in unsettled {
            self.first.get_or_insert(place);
            let covers = |order: &Order| (order.done + 1..=order.through).contains(&place);
            match (standing, rooms.order().filter(|order| self.rest.is_none() && covers(order))) {
                (Standing::Waiting, Some(order)) => {
                    self.rest = Some(Order { done: place - 1, ..order });
                }
                (Standing::Settled | Standing::Waiting | Standing::Parked, _) => {}
                (Standing::Unsent, None) if rooms.is_followed() => chosen.push(key),
                (Standing::Unshared, None) if rooms.shares_past() => chosen.push(key),
                (_, Some(_)) => chosen.push(key),
                (_, None) => self.missing = self.missing.or(Some((place, id))),
            }
        }
        chosen
    }
}

pub(crate) struct Comparer<'a> {
    pub(crate) context: &'a Context,
    pub(crate) relay: &'a Relay,
}

impl Comparer<'_> {
    pub(crate) async fn run(&self) -> Infallible {
        let Context { config, wake, .. } = self.context;
        let mut rest = config.pace;
        loop {
            let _ = tokio::time::timeout(rest, wake.comparer.notified()).await;
            let mut busy = Duration::ZERO;
            let outcome = self.round(&mut busy).await;
            let work = "Comparing the records with the rooms";
            self.relay.health().report(Cause::StoreFailing, work, &outcome);
            rest = (REST * busy).min(LONGEST_REST).max(config.pace);
        }
    }

    /// Adds the time that it spends reading the store to `busy`.
    async fn round(&self, busy: &mut Duration) -> Result<(), StoreError> {
        let (findings, every) = (&self.context.findings, TopicPattern::default());
        let mut unmet: HashSet<Topic> = findings.lock().open.keys().cloned().collect();
        let mut after = None;
        loop {
            let page =
                self.relay.store().topics(&every, Which::Shown, after.as_ref(), TOPICS_AT_ONCE);
            let topics: Vec<_> = page.await?.into_iter().map(|summary| summary.topic).collect();
            for topic in &topics {
                unmet.remove(topic);
                let last = findings.lock().open.get(topic).cloned();
                match self.compare(topic, last, busy).await {
                    Ok(Some(open)) => drop(findings.lock().open.insert(topic.clone(), open)),
                    Ok(None) => drop(findings.lock().open.remove(topic)),
                    Err(Halt::Undecided) => {}
                    Err(Halt::Store(error)) => return Err(error),
                }
            }
            after = topics.into_iter().next_back();
            if after.is_none() {
                findings.lock().open.retain(|topic, _| !unmet.contains(topic));
                return Ok(());
            }
        }
    }

    async fn compare(
        &self,
        topic: &Topic,
        last: Option<Open>,
        busy: &mut Duration,
    ) -> Result<Option<Open>, Halt> {
        let Context { rooms: ledger, clock, .. } = self.context;
        let rooms = Rooms::of(self.context, topic);
        if !self.relay.lets_leave(topic) || rooms.all.iter().any(|room| room.forgotten_at.is_some())
        {
            return Ok(None);
        }
        if ledger.following().matches(topic) && !rooms.all.iter().any(|room| room.listed) {
            self.context.follow(topic, Interest::Found).await?;
            return Err(Halt::Undecided);
        }
        // Its rooms are read first: they may have some of the records, or have lost some unwatched.
        if rooms.order().is_some() && !rooms.is_followed() {
            self.context.follow(topic, Interest::Mending).await?;
            return Err(Halt::Undecided);
        }
        if !rooms.are_known() {
            return Err(Halt::Undecided);
        }
        let basis = rooms.basis();
        let compared = rooms.own.as_ref().map(|own| &own.compared).filter(|one| one.basis == basis);
        let start = compared.map_or(0, |compared| compared.through);
        let shares_past = rooms.shares_past();
        let last = last.filter(|last| {
            last.basis == basis && last.shares_past == shares_past && rooms.order().is_none()
        });
        let Pass { reached, first, missing, rest } =
            self.go_through(topic, &rooms, start, last, busy).await?;
        let through = first.map_or(reached, |first| first - 1);
        if let Some(own) = rooms.own.filter(|own| through != start || own.order != rest) {
            let compared = Compared { basis: basis.clone(), through };
            let change = Change::Compared { compared, obeyed: own.order, rest };
            ledger.change(own.number, change, clock.now()).await?;
        }
        Ok(first.map(|first| Open { basis, first, missing, shares_past, reached }))
    }

    /// Deals with the records past `start`.
    async fn go_through(
        &self,
        topic: &Topic,
        rooms: &Rooms,
        start: Position,
        last: Option<Open>,
        busy: &mut Duration,
    ) -> Result<Pass, Halt> {
        let cohort = Cohort::Topic(topic.clone(), None);
        let intent =
            Intent { salt: Some(b64::encode(random_bytes::<9>())), ..self.context.intent() };
        let reported = last.as_ref().and_then(|last| last.missing).map(|(place, _)| place);
        let is_reported = |one: &(Position, Key, Standing, RecordId)| {
            Some(one.0) == reported && one.2 == Standing::Removed
        };
        let mut pass = Pass { reached: start, ..Pass::default() };
        // In a topic that is not followed, nothing is sent, and one missing record makes the report.
        while pass.missing.is_none() || rooms.is_followed() {
            let (began, shown) = (Instant::now(), Shelf::Cohort(&cohort, Which::Shown));
            let page = self.relay.store().list(shown, pass.reached).await?;
            let mut unsettled = self.judge(rooms, &page).await?;
            *busy += began.elapsed();
            let Some(end) = page.last() else { break };
            pass.reached = end.place;
            if unsettled.is_empty() {
                continue;
            }
            if pass.missing.is_none() && !unsettled.iter().any(is_reported) {
                self.confirm(rooms, &page, &mut unsettled).await?;
            }
            // A record that was sent meanwhile would look as if it had gone to another room.
            let now = Rooms::of(self.context, topic);
            if now.basis() != rooms.basis() || now.is_followed() != rooms.is_followed() {
                return Err(Halt::Undecided);
            }
            let is_first_page = pass.first.is_none();
            self.send(topic, &pass.choose(rooms, &unsettled), &intent).await?;
            // While the first stands as it did, what was seen behind it can wait.
            if let Some(last) = last.as_ref().filter(|_| is_first_page)
                && (Some(last.first), last.missing) == (pass.first, pass.missing)
            {
                pass.reached = pass.reached.max(last.reached);
            }
        }
        Ok(pass)
    }

    async fn judge(&self, rooms: &Rooms, page: &[Listed]) -> Result<Unsettled, Halt> {
        if page.is_empty() {
            return Ok(Vec::new());
        }
        let keys: Vec<_> = page.iter().map(|record| record.key).collect();
        let ids = self.relay.store().ids(&keys).await?;
        if ids.len() != keys.len() {
            return Err(Halt::Undecided);
        }
        let publications = self.context.outbox.publications(UPSTREAM, &keys).await?;
        let publications = HashMap::<Key, Publication>::from_iter(publications);
        let evidence = self.context.rooms.evidence(&rooms.all, &ids).await?;
        let judged = page.iter().zip(&ids).map(|(Listed { place, key, .. }, id)| {
            (*place, *key, rooms.standing(publications.get(key), evidence.get(id).copied()), *id)
        });
        Ok(judged.filter(|(.., standing, _)| *standing != Standing::Settled).collect())
    }

    /// A record that was just sent looks removed until its event has been read back.
    async fn confirm(
        &self,
        rooms: &Rooms,
        page: &[Listed],
        unsettled: &mut Unsettled,
    ) -> Result<(), Halt> {
        let is_removed = |(.., standing, _): &(Position, Key, Standing, RecordId)| {
            *standing == Standing::Removed
        };
        let own = rooms.own.as_ref().filter(|own| own.joined && unsettled.iter().any(is_removed));
        let Some(own) = own else { return Ok(()) };
        // The room's visits report a homeserver that keeps failing.
        catch_up(self.context, own).await.ok().flatten().ok_or(Halt::Undecided)?;
        let still = self.judge(rooms, page).await?;
        for one in unsettled.iter_mut().filter(|one| is_removed(one) && !still.contains(one)) {
            one.2 = Standing::Waiting;
        }
        Ok(())
    }

    async fn send(&self, topic: &Topic, keys: &[Key], intent: &Intent) -> Result<(), Halt> {
        if keys.is_empty() {
            return Ok(());
        }
        self.context.follow(topic, Interest::Mending).await?;
        self.context.outbox.enqueue(UPSTREAM, keys, &intent.to_string()).await?;
        self.relay.hurry(UPSTREAM, topic);
        tracing::info!(%topic, count = keys.len(), "sending records that no room carries");
        Ok(())
    }
}
