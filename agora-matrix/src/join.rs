//! From a topic to a room that the account is in, and that is fit for use.

use std::sync::Arc;
use std::time::Duration;

use agora_core::ports::{StoreError, UPSTREAM};
use agora_core::{Backoff, Refusal, Relay};
use http::StatusCode;
use jiff::Timestamp;
use parking_lot::Mutex;
use ruma_common::{
    OwnedRoomAliasId, OwnedRoomId, OwnedServerName, OwnedUserId, RoomAliasId, RoomId,
};

use crate::backoff::PATIENT;
use crate::carrier::CarrierVersion;
use crate::client::{Failure, ROOM_VERSION, alias};
use crate::config::Role;
use crate::context::Context;
use crate::directory::ANNOUNCEMENT;
use crate::power::controllers;
use crate::rooms::{Absence, Change, Reason, Room};
use crate::schedule::{Duty, due, until};
use crate::text::excerpt;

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
const FORBIDDEN: &str = "matrix-join-forbidden";
const UNSUPPORTED: &str = "matrix-room-version-unsupported";
const ENCRYPTED: &str = "matrix-room-encrypted";

/// Why the account is not in a usable room.
#[derive(Debug)]
pub(crate) enum Unjoined {
    /// The alias names no room, and this relay may not create one.
    Absent(Absence, String),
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

/// Joins rooms for one account.
pub(crate) struct Joiner {
    pub(crate) context: Arc<Context>,
    pub(crate) user: OwnedUserId,
    // A homeserver counts these two apart, and both apart from sending.
    creating: Throttle,
    joining: Throttle,
}

impl Joiner {
    pub(crate) fn new(context: Arc<Context>, user: OwnedUserId) -> Self {
        let (creating, joining) = Default::default();
        Self { context, user, creating, joining }
    }

    /// Joins and inspects `room`, creating it if that is this relay's part, and stores the result.
    pub(crate) async fn join(
        &self,
        room: &Room,
    ) -> Result<Result<OwnedRoomId, Unjoined>, StoreError> {
        let Context { config, rooms, clock, contact, wake, .. } = &*self.context;
        let outcome = self.enter(room).await;
        let now = clock.now();
        // Records wait for the one, and whole topics for the other.
        let is_awaited = room.is_directory()
            || (room.written
                && self.context.is_own(room)
                && room.absence != Some(Absence::Rationed));
        let is_eager = room.failures < EAGER_LOOKS || (is_awaited && room.blocked.is_none());
        let later = if is_eager { SEEKING.delay(room.failures) } else { SELDOM };
        let retry_at = now + later;
        let change = match &outcome {
            Ok((id, controllers)) => Change::Joined {
                room_id: id.to_string(),
                read: config.reads(),
                controllers: controllers.clone(),
            },
            Err(Unjoined::Absent(absence, why)) => {
                Change::Absent { absence: *absence, trouble: why.clone(), retry_at }
            }
            Err(Unjoined::Unfit(reason)) => Change::Blocked { reason: reason.clone(), retry_at },
            Err(Unjoined::Failed(failure)) => {
                contact.note(failure, now);
                let retry_at = now + later.max(failure.pause(SEEKING, 0));
                match obstacle(room, failure) {
                    Some(code) => Change::Blocked { reason: Reason::new(code, failure), retry_at },
                    None => Change::Failed { trouble: failure.to_string(), retry_at },
                }
            }
        };
        match &change {
            Change::Joined { room_id, controllers, .. } if !room.joined => {
                tracing::info!(topic = %room.topic, room_id, ?controllers, "joined a room");
            }
            Change::Blocked { reason, .. } if room.blocked.is_none() => {
                tracing::warn!(topic = %room.topic, reason.code, reason.message, "a room is blocked");
            }
            _ => {}
        }
        rooms.change(room.number, change, now).await?;
        wake.history.notify_one();
        Ok(outcome.map(|(id, _)| id))
    }

    /// The room's id, and who controls it.
    async fn enter(&self, room: &Room) -> Result<(OwnedRoomId, Vec<String>), Unjoined> {
        let alias = alias_of(room).map_err(|why| Unjoined::Absent(Absence::Uncreated, why))?;
        let known = room.room_id.as_deref().and_then(|id| RoomId::parse(id).ok());
        let found = match self.resolve(&alias).await {
            Ok(found) => found,
            // The id outlives the alias's server.
            Err(failure) => Some((known.ok_or(failure)?, vec![alias.server_name().to_owned()])),
        };
        if let Some((id, via)) = found {
            match self.go_in(room, &id, via).await {
                Err(Unjoined::Failed(failure))
                    if is_deserted(&failure) && self.may_create(room).is_ok() =>
                {
                    self.context.homeserver.delete_alias(&alias).await.map_err(|_| failure)?;
                    tracing::warn!(topic = %room.topic, %id, "all have left a room; replacing it");
                }
                other => return Ok((id, other?)),
            }
        }
        match self.create(room, &alias).await {
            Err(Unjoined::Failed(failure)) if failure.lost_the_alias() => {
                let (id, via) = self.resolve(&alias).await?.ok_or(failure)?;
                let controllers = self.go_in(room, &id, via).await?;
                Ok((id, controllers))
            }
            created => Ok((created?, Vec::new())),
        }
    }

    async fn go_in(
        &self,
        room: &Room,
        id: &RoomId,
        via: Vec<OwnedServerName>,
    ) -> Result<Vec<String>, Unjoined> {
        let may_be_new = room.room_id.as_deref() != Some(id.as_str()) && room.blocked.is_none();
        let mut pauses = WHILE_CREATED.into_iter().filter(|_| may_be_new);
        let Context { homeserver, clock, .. } = &*self.context;
        while let Err(failure) = self.joining.pass(&**clock, homeserver.join(id, via.clone())).await
        {
            let early = failure.is("M_FORBIDDEN") || failure.has_status(StatusCode::NOT_FOUND);
            let pause = pauses.next().filter(|_| early).ok_or(failure)?;
            tokio::time::sleep(Duration::from_millis(pause)).await;
        }
        self.inspect(id).await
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

    /// Whether creating `room` is this relay's part and, if so, whether only a client's write
    /// calls for it.
    fn may_create(&self, room: &Room) -> Result<bool, String> {
        let Context { config, rooms, .. } = &*self.context;
        // A canonical relay makes its rooms at once, since writers on other homeservers cannot.
        let is_named =
            config.role == Role::Canonical && rooms.following().named.contains(&room.topic);
        if !(room.written || is_named) || !self.context.is_own(room) {
            return Err("nobody has created the room yet".to_owned());
        }
        if self.user.server_name() != config.domain {
            let domain = &config.domain;
            return Err(format!(
                "nobody has created the room yet, and only an account on {domain} can"
            ));
        }
        Ok(!is_named && !room.mending)
    }

    async fn create(&self, room: &Room, alias: &RoomAliasId) -> Result<OwnedRoomId, Unjoined> {
        const RECORDS: [&str; 2] =
            [CarrierVersion::V2.event_type(), CarrierVersion::V1.event_type()];
        let Context { config, homeserver, clock, new_rooms, .. } = &*self.context;
        let counts =
            self.may_create(room).map_err(|why| Unjoined::Absent(Absence::Uncreated, why))?;
        if counts && !new_rooms.lock().take(config.new_rooms_per_hour, clock.now()) {
            let why = "its room waits for matrix_new_rooms_per_hour".to_owned();
            return Err(Unjoined::Absent(Absence::Rationed, why));
        }
        let kinds: &[&str] = if room.is_directory() { &[ANNOUNCEMENT] } else { &RECORDS };
        let created =
            self.creating.pass(&**clock, homeserver.create_room(Some(alias), kinds)).await;
        if counts && created.is_err() {
            new_rooms.lock().give_back();
        }
        Ok(created?)
    }

    /// Who controls the room, if it is fit for use.
    async fn inspect(&self, id: &RoomId) -> Result<Vec<String>, Unjoined> {
        let homeserver = &self.context.homeserver;
        let creation = homeserver.state(id, "m.room.create").await?.unwrap_or_default();
        let version = creation["room_version"].as_str().unwrap_or("1");
        if version != ROOM_VERSION.as_str() {
            let message = format!("{id} has room version {}, not {ROOM_VERSION}", excerpt(version));
            return Err(Unjoined::Unfit(Reason::new(UNSUPPORTED, message)));
        }
        if homeserver.state(id, "m.room.encryption").await?.is_some() {
            return Err(Unjoined::Unfit(encrypted(id.as_str())));
        }
        let levels = homeserver.state(id, "m.room.power_levels").await?.unwrap_or_default();
        Ok(controllers(&levels, self.user.as_str()))
    }
}

pub(crate) fn alias_of(room: &Room) -> Result<OwnedRoomAliasId, String> {
    let alias = alias(&room.topic, &room.domain);
    alias.parse().map_err(|error| format!("{alias} cannot be an alias: {error}"))
}

/// Whether the room itself keeps the account's records out, so that waiting will not help.
pub(crate) fn is_barred(room: &Room) -> bool {
    matches!(room.blocked.as_deref(), Some(FORBIDDEN | UNSUPPORTED | ENCRYPTED))
}

/// Whether a join failed because no server is in the room. A proxy's bare 404 does not say so.
fn is_deserted(failure: &Failure) -> bool {
    failure.has_status(StatusCode::NOT_FOUND) && !failure.is("") && !failure.is("M_UNRECOGNIZED")
}

/// What to tell the operator, if `failure` is more than a passing one.
fn obstacle(room: &Room, failure: &Failure) -> Option<&'static str> {
    if failure.is_forbidden() {
        Some(FORBIDDEN)
    } else if room.room_id.is_some() && is_deserted(failure) {
        Some(GONE)
    } else {
        let persists = !room.joined && room.failures >= TOLERATED_FAILURES;
        let is_this_rooms = matches!(failure, Failure::Refused { .. } | Failure::Lost(_));
        (persists && is_this_rooms).then_some(UNREACHABLE)
    }
}

pub(crate) fn encrypted(room_id: &str) -> Reason {
    Reason::new(ENCRYPTED, format!("{room_id} has end-to-end encryption turned on"))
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

/// Finds, creates and joins the followed rooms, so that none of that holds up sending.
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
        let (_turn, room) = self.joiner.context.take_turn(&job.topic, &job.domain).await;
        let Some(room) =
            room.filter(|room| room.followed && !room.joined && room.due_at <= job.due_at)
        else {
            return Ok(());
        };
        // To look for its room, or to make one, would tell the homeserver that the topic exists.
        if !room.is_directory() && !self.relay.lets_leave(&room.topic) {
            let Context { rooms, clock, .. } = &*self.joiner.context;
            let trouble = "the topic is protected, and not in share_protected_topics".to_owned();
            let change = Change::Failed { trouble, retry_at: clock.now() + SEEKING.longest };
            return Ok(rooms.change(room.number, change, clock.now()).await?);
        }
        let (context, outcome) = (&self.joiner.context, self.joiner.join(&room).await?);
        if context
            .own_room(&room.topic)
            .is_some_and(|own| own.number == room.number && (own.joined || is_barred(&own)))
        {
            self.relay.hurry(UPSTREAM, &room.topic);
        }
        if outcome.is_err() {
            // However many rooms are absent, the homeserver sees a bounded rate of requests.
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }
}
