//! From a topic to a room that the account is in, and that is fit for use.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use agora_core::ports::StoreError;
use agora_core::{Backoff, Refusal, Relay, Topic};
use http::StatusCode;
use jiff::Timestamp;
use parking_lot::Mutex;
use ruma_common::{
    OwnedRoomAliasId, OwnedRoomId, OwnedServerName, OwnedUserId, RoomAliasId, RoomId,
};
use tokio::sync::OwnedMutexGuard;

use crate::backoff::PATIENT;
use crate::client::{Failure, ROOM_VERSION, alias};
use crate::config::Role;
use crate::context::Context;
use crate::rooms::{Change, Reason, Room};
use crate::schedule::{Duty, due, until};
use crate::text::excerpt;
use crate::wire::RoomFilter;

/// While a room is being created, its alias already resolves and joining it fails.
const WHILE_CREATED: [u64; 4] = [100, 300, 800, 2000];

const SEEKING: Backoff =
    Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(20) };
/// After this many looks, about ten minutes, a room is looked for only every [`SELDOM`].
const EAGER_LOOKS: u32 = 32;
const SELDOM: Duration = Duration::from_mins(5);

/// About a minute's worth.
const TOLERATED_FAILURES: u32 = 6;
const UNREACHABLE: &str = "matrix-room-unreachable";
/// No server knows the stored id, as after a homeserver lost its database.
const GONE: &str = "matrix-room-gone";

/// Why the account is not in a usable room.
#[derive(Debug)]
pub(crate) enum Unjoined {
    /// The alias names no room, and this relay is not the one to create it.
    Absent(String),
    /// The room is of another version, or encrypted.
    Unfit(Reason),
    /// A request failed.
    Failed(Failure),
}

impl From<Failure> for Unjoined {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

type Turn = tokio::sync::Mutex<()>;

/// Joins rooms for one account.
pub(crate) struct Joiner {
    pub(crate) context: Arc<Context>,
    pub(crate) user: OwnedUserId,
    turns: Mutex<HashMap<(Topic, String), Weak<Turn>>>,
    // A homeserver counts these two apart, and both apart from sending.
    creating: Throttle,
    joining: Throttle,
}

impl Joiner {
    pub(crate) fn new(context: Arc<Context>, user: OwnedUserId) -> Self {
        let (creating, joining) = Default::default();
        Self { context, user, turns: Mutex::default(), creating, joining }
    }

    /// The sole right to join or write to a room, and the room as it then stands.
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
        let filter = RoomFilter { topic: Some(topic.clone()), ..RoomFilter::default() };
        let rooms = self.context.rooms.rooms(&filter);
        (turn, rooms.into_iter().find(|room| room.domain == domain))
    }

    /// Joins and inspects `room`, creating it if that is this relay's part, and stores the result.
    pub(crate) async fn join(
        &self,
        room: &Room,
    ) -> Result<Result<OwnedRoomId, Unjoined>, StoreError> {
        let Context { config, rooms, clock, contact, wake, .. } = &*self.context;
        let outcome = self.enter(room).await;
        let now = clock.now();
        let later = if room.failures < EAGER_LOOKS { SEEKING.delay(room.failures) } else { SELDOM };
        let retry_at = now + later;
        let change = match &outcome {
            Ok(id) => Change::Joined { room_id: id.to_string(), read: config.reads() },
            Err(Unjoined::Absent(why)) => Change::Failed { trouble: why.clone(), retry_at },
            Err(Unjoined::Unfit(reason)) => Change::Blocked { reason: reason.clone(), retry_at },
            Err(Unjoined::Failed(failure)) => {
                if failure.stops_everything() {
                    contact.failed(failure);
                }
                let retry_at = now + later.max(failure.pause(SEEKING, 0));
                match obstacle(room, failure) {
                    Some(code) => Change::Blocked { reason: Reason::new(code, failure), retry_at },
                    None => Change::Failed { trouble: failure.to_string(), retry_at },
                }
            }
        };
        match &change {
            Change::Joined { room_id, .. } if !room.joined => {
                tracing::info!(topic = %room.topic, room_id, "joined a room");
            }
            Change::Blocked { reason, .. } if room.blocked.is_none() => {
                tracing::warn!(topic = %room.topic, reason.code, reason.message, "a room is blocked");
            }
            _ => {}
        }
        rooms.change(room.number, change, now).await?;
        wake.history.notify_one();
        Ok(outcome)
    }

    async fn enter(&self, room: &Room) -> Result<OwnedRoomId, Unjoined> {
        let alias = alias(&room.topic, &room.domain);
        let alias = OwnedRoomAliasId::try_from(alias.as_str())
            .map_err(|error| Unjoined::Absent(format!("{alias} cannot be an alias: {error}")))?;
        let home = vec![alias.server_name().to_owned()];
        let known = room.room_id.as_deref().and_then(|id| RoomId::parse(id).ok());
        // The id outlives the alias and its server. Only a room that is of no use is given up for
        // whichever the alias names now.
        let found = match (known.clone(), room.blocked.as_deref()) {
            (Some(id), None | Some(UNREACHABLE)) => Some((id, home)),
            (None, _) | (_, Some(GONE)) => self.resolve(&alias).await?,
            (Some(id), _) => self.resolve(&alias).await.ok().flatten().or(Some((id, home))),
        };
        let (id, via) = match found {
            Some(found) => found,
            None => match self.create(room, &alias).await {
                Ok(id) => return Ok(id),
                Err(Unjoined::Failed(failure)) if failure.lost_the_alias() => {
                    self.resolve(&alias).await?.ok_or(failure)?
                }
                Err(other) => return Err(other),
            },
        };
        let first_time = known.is_none() && room.blocked.is_none();
        let mut pauses = WHILE_CREATED.into_iter().filter(|_| first_time);
        let Context { homeserver, clock, .. } = &*self.context;
        while let Err(failure) =
            self.joining.pass(&**clock, homeserver.join(&id, via.clone())).await
        {
            let early = failure.is("M_FORBIDDEN") || failure.has_status(StatusCode::NOT_FOUND);
            let pause = pauses.next().filter(|_| early).ok_or(failure)?;
            tokio::time::sleep(Duration::from_millis(pause)).await;
        }
        self.inspect(&id).await?;
        Ok(id)
    }

    async fn resolve(
        &self,
        alias: &RoomAliasId,
    ) -> Result<Option<(OwnedRoomId, Vec<OwnedServerName>)>, Failure> {
        const MAX_SERVERS: usize = 5;
        let mut found = self.context.homeserver.resolve(alias.to_owned()).await?;
        if let Some((_, servers)) = &mut found {
            servers.truncate(MAX_SERVERS);
        }
        Ok(found)
    }

    async fn create(&self, room: &Room, alias: &RoomAliasId) -> Result<OwnedRoomId, Unjoined> {
        let Context { config, homeserver, clock, .. } = &*self.context;
        // A canonical relay makes its rooms at once, since writers on other homeservers cannot.
        let wanted = room.written || (room.listed && config.role == Role::Canonical);
        if !wanted || alias.server_name() != config.domain {
            return Err(Unjoined::Absent("nobody has created the room yet".to_owned()));
        }
        if self.user.server_name() != config.domain {
            return Err(Unjoined::Absent(format!(
                "nobody has created the room yet, and only an account on {} can",
                config.domain
            )));
        }
        Ok(self.creating.pass(&**clock, homeserver.create_room(Some(alias))).await?)
    }

    async fn inspect(&self, id: &RoomId) -> Result<(), Unjoined> {
        let homeserver = &self.context.homeserver;
        let creation = homeserver.state(id, "m.room.create").await?.unwrap_or_default();
        let version = creation["room_version"].as_str().unwrap_or("1");
        if version != ROOM_VERSION.as_str() {
            let message = format!("{id} has room version {}, not {ROOM_VERSION}", excerpt(version));
            return Err(Unjoined::Unfit(Reason::new("matrix-room-version-unsupported", message)));
        }
        match homeserver.state(id, "m.room.encryption").await? {
            Some(_) => Err(Unjoined::Unfit(encrypted(id.as_str()))),
            None => Ok(()),
        }
    }
}

/// What to tell the operator, if `failure` is more than a passing one.
fn obstacle(room: &Room, failure: &Failure) -> Option<&'static str> {
    if failure.is_forbidden() {
        Some("matrix-join-forbidden")
    } else if room.room_id.is_some() && failure.has_status(StatusCode::NOT_FOUND) && !failure.is("")
    {
        Some(GONE)
    } else {
        let persists = !room.joined && room.failures >= TOLERATED_FAILURES;
        let is_this_rooms = matches!(failure, Failure::Refused { .. } | Failure::Lost(_));
        (persists && is_this_rooms).then_some(UNREACHABLE)
    }
}

pub(crate) fn encrypted(room_id: &str) -> Reason {
    Reason::new("matrix-room-encrypted", format!("{room_id} has end-to-end encryption turned on"))
}

/// Keeps requests of one kind from a homeserver that has asked for a pause.
#[derive(Default)]
struct Throttle(Mutex<Timestamp>);

impl Throttle {
    fn opens_at(&self) -> Timestamp {
        *self.0.lock()
    }

    async fn pass<T>(
        &self,
        clock: &dyn agora_core::ports::Clock,
        request: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let left = until(self.opens_at(), clock.now());
        if !left.is_zero() {
            return Err(Failure::Throttled(Some(left.as_millis())));
        }
        request.await.inspect_err(|failure| {
            if matches!(failure, Failure::Throttled(_)) {
                *self.0.lock() = clock.now() + failure.pause(PATIENT, 0);
            }
        })
    }
}

/// Keeps looking for the followed rooms that the account is not in.
pub(crate) struct Seeker {
    pub(crate) joiner: Arc<Joiner>,
    pub(crate) relay: Arc<Relay>,
}

impl Duty for Seeker {
    type Job = Room;
    type Key = i64;
    const WORKERS: usize = 4;

    async fn upcoming(&self, limit: usize) -> Result<Vec<(i64, Timestamp, Room)>, StoreError> {
        let rooms = self.joiner.context.rooms.due(false, limit);
        let opens_at = self.joiner.joining.opens_at();
        let job =
            |room: Room| Some((room.number, due(room.due_at?, room.failures).max(opens_at), room));
        Ok(rooms.into_iter().filter_map(job).collect())
    }

    async fn perform(&self, job: Room) -> Result<(), Refusal> {
        // The publisher may have dealt with it meanwhile.
        let (_turn, room) = self.joiner.take_turn(&job.topic, &job.domain).await;
        let Some(room) = room.filter(|room| !room.joined && room.due_at <= job.due_at) else {
            return Ok(());
        };
        // To look for its room, or to make one, would tell the homeserver that the topic exists.
        if !self.relay.lets_leave(&room.topic) {
            let Context { rooms, clock, .. } = &*self.joiner.context;
            let trouble = "the topic is protected, and not in share_protected_topics".to_owned();
            let change = Change::Failed { trouble, retry_at: clock.now() + SEEKING.longest };
            return Ok(rooms.change(room.number, change, clock.now()).await?);
        }
        if self.joiner.join(&room).await?.is_err() {
            // However many rooms are absent, the homeserver sees a bounded rate of requests.
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }
}
