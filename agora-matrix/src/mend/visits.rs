//! Asking the homeserver whether each room is still the one that was read.
//!
//! No event tells of a moved alias, a purge or a rollback. So a visit asks where the alias points,
//! which event is the newest, and whether a few others are still there.

use std::convert::Infallible;
use std::time::Duration;

use agora_core::Relay;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};
use ruma_common::RoomId;

use super::{Check, Unchecked};
use crate::backoff::PATIENT;
use crate::carrier::is_redacted;
use crate::client::{Event, Failure};
use crate::context::Context;
use crate::directory::ANNOUNCEMENT;
use crate::join::alias_of;
use crate::rooms::{Change, Room};
use crate::wire::RoomNumber;

/// So that a server that does not answer holds up no other room's visit.
const VISITS_AT_ONCE: usize = 16;
/// How long sync has to bring an event that the homeserver is known to have.
const SYNC_LAG: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(100);

/// Visits each room once in four paces at most, and 25 rooms in that time at most.
pub(crate) async fn keep_visiting(context: &Context, relay: &Relay) -> Infallible {
    let period = 4 * context.config.pace;
    let is_due = |room: &Room| {
        room.followed && room.joined && (room.is_directory() || relay.lets_leave(&room.topic))
    };
    tokio::time::sleep(period).await;
    loop {
        let due = context.rooms.pick(|room| is_due(room).then_some(room.number));
        context.findings.lock().failing.retain(|check, _| match check {
            Check::Visit(number) => due.binary_search(number).is_ok(),
            Check::Announcing => true,
        });
        let round = visit_each(context, due, period / 25);
        tokio::join!(round, tokio::time::sleep(period));
    }
}

/// Boxed, since the compiler cannot see through the closures that it is `Send`.
fn visit_each(context: &Context, rooms: Vec<RoomNumber>, gap: Duration) -> BoxFuture<'_, ()> {
    let paced =
        stream::iter(rooms).then(move |number| tokio::time::sleep(gap).map(move |()| number));
    let round = paced.for_each_concurrent(VISITS_AT_ONCE, move |number| async move {
        let outcome = visit(context, number).await;
        context.findings.lock().note(Check::Visit(number), outcome);
    });
    round.boxed()
}

async fn visit(context: &Context, number: RoomNumber) -> Result<(), Unchecked> {
    let Context { config, homeserver, rooms, clock, wake, .. } = context;
    let Some(room) = rooms.room(number) else { return Ok(()) };
    let Some(id) = room.joined_id() else { return Ok(()) };
    let named = homeserver.resolve(alias_of(&room)?).await;
    let doubt = match &named {
        Ok(named) if named.as_ref().is_none_or(|(named, _)| *named != id) => {
            Some("its alias no longer names it")
        }
        _ if room.reading == 0 => Some("it has never been checked"),
        _ if config.reads() && room.is_read() => probe(context, &room, &id).await?,
        _ => None,
    };
    if let Some(doubt) = doubt {
        tracing::warn!(topic = %room.topic, %id, doubt, "a room is looked for and read anew");
        rooms.change(number, Change::Doubted { reading: room.reading }, clock.now()).await?;
        wake.seeker.notify_one();
    }
    named.map(drop).map_err(|failure| format!("looking up its alias: {failure}").into())
}

/// What shows that the room is not as it was read, if anything does.
async fn probe(
    context: &Context,
    room: &Room,
    id: &RoomId,
) -> Result<Option<&'static str>, Unchecked> {
    let Context { homeserver, rooms, clock, .. } = context;
    let newest = match catch_up(context, room).await {
        Ok(Some(newest)) => newest,
        Ok(None) => return Ok(None),
        Err(cause) if cause.downcast_ref().is_some_and(Failure::is_forbidden) => {
            return Ok(Some("the account may no longer read it"));
        }
        Err(cause) => return Err(cause),
    };
    let Some(mut probed) = room.landmarks.to_probe(&newest) else {
        return Ok(Some("too much has changed in it"));
    };
    let any = rooms.any_source(room).await?.filter(|any| !probed.contains(any));
    probed.extend(any);
    for event_id in &probed {
        let is_lost = match homeserver.event(id, event_id).await? {
            // A redaction can name an event that never was.
            None => {
                room.landmarks.is_first(event_id)
                    || rooms.was_seen(room.number, event_id).await?
                    || rooms.relies_on(room, event_id).await?
            }
            // An empty tip would be one again in the next reading.
            Some(event) if room.is_directory() && !room.landmarks.is_tip(event_id) => {
                event.kind == ANNOUNCEMENT && is_redacted(&event.content)
            }
            Some(event) => is_redacted(&event.content) && rooms.relies_on(room, event_id).await?,
        };
        if is_lost {
            return Ok(Some("an event is gone from it"));
        }
    }
    let visited = Change::Visited { reading: room.reading, probed, newest };
    rooms.change(room.number, visited, clock.now()).await?;
    Ok(None)
}

/// The id of the room's newest event, once all up to it has been read. `None` if that takes long.
pub(super) async fn catch_up(context: &Context, room: &Room) -> Result<Option<String>, Unchecked> {
    let Context { homeserver, rooms, clock, wake, .. } = context;
    let Some(id) = room.joined_id().filter(|_| rooms.held_until() <= clock.now()) else {
        return Ok(None);
    };
    let mut page = homeserver.history(&id, None, None, 1).await?;
    // A homeserver keeps some events from its clients.
    if page.events.is_empty() {
        page = homeserver.history(&id, None, None, 16).await?;
    }
    let Event { id: newest, depth, .. } = page.events.pop().ok_or("the room shows no event")?;
    for _ in 0..SYNC_LAG.as_millis() / POLL.as_millis() {
        if rooms.was_seen(room.number, &newest).await? {
            let is_read = |now: Room| now.reading == room.reading && now.is_read();
            return Ok(rooms.room(room.number).is_some_and(is_read).then_some(newest));
        }
        tokio::time::sleep(POLL).await;
    }
    let unseen = Change::Unseen { reading: room.reading, event_id: newest, depth };
    rooms.change(room.number, unseen, clock.now()).await?;
    wake.history.notify_one();
    Ok(None)
}

/// Leaves the rooms of forgotten topics, and those whose successors have been joined.
pub(crate) async fn keep_leaving(context: &Context) -> Infallible {
    let Context { config, homeserver, rooms, clock, .. } = context;
    let to_leave =
        |room: &Room| room.former.clone().filter(|_| room.joined || room.forgotten_at.is_some());
    loop {
        tokio::time::sleep(config.pace / 2).await;
        for room in rooms.pick(|room| to_leave(room).map(|_| room.clone())) {
            let (turn, now) = context.take_turn(&room.topic, &room.domain).await;
            let Some(former) = now.as_ref().and_then(to_leave) else { continue };
            // Under another domain, or for another topic, an alias may name it still.
            let is_needed = |other: &Room| {
                (other.followed && other.room_id.as_ref() == Some(&former)).then_some(())
            };
            if let Ok(id) = RoomId::parse(&former)
                && rooms.pick(is_needed).is_empty()
                && let Err(failure) = homeserver.leave(&id).await
                && !matches!(&failure, Failure::Refused { status, .. } if status.is_client_error())
            {
                drop(turn);
                tracing::debug!(%id, %failure, "cannot leave a room");
                tokio::time::sleep(failure.pause(PATIENT, 3)).await;
            } else if let Err(error) =
                rooms.change(room.number, Change::Left(former), clock.now()).await
            {
                tracing::error!(%error, "cannot note that a room was left");
            }
        }
    }
}
