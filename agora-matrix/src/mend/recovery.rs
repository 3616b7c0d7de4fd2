//! Following again the rooms that the account is in and the store knows nothing of, as after a
//! restore. An alias does not give its topic away, but a record in the room does.

use std::collections::HashSet;

use agora_core::{Record, Relay, Topic};
use ruma_common::RoomId;

use super::Unchecked;
use crate::backoff::PATIENT;
use crate::carrier::{CarrierVersion, unpack};
use crate::client::{Event, Failure, alias};
use crate::context::Context;
use crate::rooms::Interest;

/// Of a room that may be full of junk, or no room of Agora's, this much is looked at.
const MAX_PAGES: usize = 64;
const PAGE: u32 = 16;
const MAX_TOPICS: usize = 16;

/// Returns when all of `memberships` have been looked into.
pub(crate) async fn recover(context: &Context, relay: &Relay, memberships: Vec<String>) {
    let mut unknown = HashSet::<String>::from_iter(memberships);
    for failures in 0.. {
        // The seeker is quicker with those that the configuration names.
        tokio::time::sleep(context.config.pace / 5 + PATIENT.delay(failures)).await;
        let known = context.rooms.pick(|room| Some([room.room_id.clone(), room.former.clone()]));
        for id in known.iter().flatten().flatten() {
            unknown.remove(id);
        }
        for id in std::mem::take(&mut unknown) {
            if let Err(cause) = adopt(context, relay, &id).await {
                tracing::debug!(id, %cause, "cannot tell a room's topic yet");
                unknown.insert(id);
            }
        }
        if unknown.is_empty() {
            return;
        }
    }
}

async fn adopt(context: &Context, relay: &Relay, id: &str) -> Result<(), Unchecked> {
    let (id, mut from, mut tried) = (RoomId::parse(id)?, None::<String>, HashSet::new());
    for _ in 0..MAX_PAGES {
        let page = match context.homeserver.history(&id, from.as_deref(), None, PAGE).await {
            Err(failure) if failure.is_forbidden() => break,
            other => other?,
        };
        for topic in page.events.iter().filter_map(claimed_topic) {
            let may_be =
                relay.lets_leave(&topic) && !topic.is_private() && tried.len() < MAX_TOPICS;
            if may_be && tried.insert(topic.clone()) && is_room_of(context, &topic, &id).await? {
                tracing::info!(%topic, %id, "the account is in a room that was not followed");
                if context.rooms.rooms_of(&topic).iter().all(|room| !room.followed) {
                    context.follow(&topic, Interest::Mending).await?;
                }
                return Ok(());
            }
        }
        from = page.end;
        if from.is_none() {
            break;
        }
    }
    Ok(())
}

/// The topic of the event's first record. Only the alias can confirm it.
fn claimed_topic(event: &Event) -> Option<Topic> {
    let envelopes = unpack(CarrierVersion::of_event_type(&event.kind)?, &event.content).envelopes;
    let record = Record::parse(envelopes.first()?.bytes.as_ref().ok()?).ok()?;
    Some(record.topic().clone())
}

async fn is_room_of(context: &Context, topic: &Topic, id: &RoomId) -> Result<bool, Failure> {
    let mut outcome = Ok(false);
    for domain in context.config.domains() {
        let Ok(alias) = alias(topic, &domain).parse() else { continue };
        match context.homeserver.resolve(alias).await {
            Ok(Some((named, _))) if named == id => return Ok(true),
            Ok(_) => {}
            Err(failure) => outcome = Err(failure),
        }
    }
    outcome
}
