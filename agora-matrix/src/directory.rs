//! Telling other relays which topics exist, and following those that match a pattern.
//!
//! An alias is a hash, so nobody can list topics from rooms. Each domain therefore has a directory:
//! a room whose events name the topics that were published under it.

use std::collections::HashSet;
use std::convert::Infallible;

use agora_core::ports::StoreError;
use agora_core::{Cause, Relay, Topic, b64, random_bytes};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use crate::context::Context;
use crate::mend::{Check, Unchecked};
use crate::rooms::{By, DIRECTORY, Interest, MAX_ANNOUNCED, Room};

pub(crate) const ANNOUNCEMENT: &str = "org.orbiplex.agora.topics.v1";
/// The most topics that the configuration has a relay follow. Anyone can announce more.
pub(crate) const MAX_LISTED: usize = 10_000;
/// JSON at most doubles a key of 512 bytes, so these fit an event.
const TOPICS_IN_AN_EVENT: usize = 46;

/// The topics that an announcement names. Anything else in it is passed over.
pub(crate) fn topics_in(content: &RawValue) -> Vec<Topic> {
    let content: Value = serde_json::from_str(content.get()).unwrap_or_default();
    let names = content["topics"].as_array().into_iter().flatten().take(TOPICS_IN_AN_EVENT);
    names.filter_map(|name| name.as_str()?.parse().ok()).collect()
}

/// Keeps the topics that this relay has in its own domain's rooms announced there.
pub(crate) struct Announcer<'a> {
    context: &'a Context,
    relay: &'a Relay,
    /// A reading of the directory, and topics that it is known to have.
    known: (u64, HashSet<(Topic, By)>),
    has_just_sent: bool,
}

impl<'a> Announcer<'a> {
    pub(crate) fn new(context: &'a Context, relay: &'a Relay) -> Self {
        Self { context, relay, known: Default::default(), has_just_sent: false }
    }

    pub(crate) async fn run(mut self) -> Infallible {
        loop {
            // Topics that come up together then share an event.
            tokio::time::sleep(3 * self.context.config.pace).await;
            let outcome = self.round().await;
            self.context.findings.lock().note(Check::Announcing, outcome);
        }
    }

    async fn round(&mut self) -> Result<(), Unchecked> {
        let Context { config, rooms, .. } = self.context;
        let is_published = |room: &Room| {
            let has_records = room.written || (room.listed && room.carriers > 0);
            has_records && room.joined && self.context.is_own(room)
        };
        // A writer speaks for itself, since a reader may have blocked whoever else has.
        let by = |room: &Room| if room.written { By::Us } else { By::Anyone };
        let mut topics =
            rooms.pick(|room| is_published(room).then(|| (room.topic.clone(), by(room))));
        topics.retain(|(topic, _)| self.relay.lets_leave(topic));
        if topics.is_empty() {
            return Ok(());
        }
        let Some(directory) = self.directory().await? else { return Ok(()) };
        if self.known.0 != directory.reading {
            self.known = (directory.reading, HashSet::new());
        }
        let mut news = Vec::new();
        for (topic, by) in topics {
            let wanted = (topic.clone(), by);
            let is_announced = |by| rooms.is_announced(directory.number, by, &topic);
            if self.known.1.contains(&wanted)
                || is_announced(By::Us).await?
                || is_announced(by).await?
            {
                self.known.1.insert(wanted);
            } else if directory.announced < MAX_ANNOUNCED {
                news.push(topic);
            }
        }
        // A server that was joining hears of an event only when the next one names it.
        if news.is_empty() && self.has_just_sent {
            self.send(&directory, &[]).await?;
        }
        self.has_just_sent = !news.is_empty();
        for topics in news.chunks(TOPICS_IN_AN_EVENT) {
            self.send(&directory, topics).await?;
            if !config.reads() {
                rooms.note_announced(&directory, topics).await?;
            }
        }
        Ok(())
    }

    /// The directory, if it is joined and read by the time that another round is nearly due.
    async fn directory(&self) -> Result<Option<Room>, StoreError> {
        let Context { config, .. } = self.context;
        if !self.context.own_room(&DIRECTORY).is_some_and(|room| room.written && room.followed) {
            self.context.follow(&DIRECTORY, Interest::Mending).await?;
        }
        let is_ready = |room: &Room| if config.reads() { room.is_read() } else { room.joined };
        for _ in 0..20 {
            if let Some(room) = self.context.own_room(&DIRECTORY).filter(is_ready) {
                return Ok(Some(room));
            }
            tokio::time::sleep(config.pace / 10).await;
        }
        Ok(None)
    }

    async fn send(&self, directory: &Room, topics: &[Topic]) -> Result<(), Unchecked> {
        let id = directory.joined_id().ok_or("the directory has no valid id")?;
        // The last look before a name leaves: its topic may have been protected a moment ago.
        let topics: Vec<_> = topics.iter().filter(|topic| self.relay.lets_leave(topic)).collect();
        let content = to_raw_value(&json!({ "topics": topics }))?;
        let transaction = b64::encode(random_bytes::<16>());
        Ok(self.context.homeserver.send(&id, ANNOUNCEMENT, &transaction, content).await?)
    }
}

/// Follows what the directories announce and the patterns match, whenever either changes.
pub(crate) async fn discover(context: &Context, relay: &Relay) -> Infallible {
    loop {
        let outcome = follow_announced(context).await;
        relay.health().report(Cause::StoreFailing, "Following announced topics", &outcome);
        tokio::time::sleep(context.config.pace / 5).await;
        if outcome.is_ok() {
            context.wake.discovery.notified().await;
        }
    }
}

async fn follow_announced(context: &Context) -> Result<(), StoreError> {
    let Context { rooms, clock, findings, wake, .. } = context;
    let following = rooms.following();
    let listed = rooms.pick(|room| (room.listed && room.followed).then(|| room.topic.clone()));
    let (mut listed, mut is_full) = (HashSet::<Topic>::from_iter(listed), false);
    for directory in rooms.rooms_of(&DIRECTORY).iter().filter(|room| room.followed) {
        for prefix in following.patterns.iter().filter_map(|pattern| pattern.prefix()) {
            let mut after = None;
            loop {
                let mut topics = rooms.announced(directory, prefix, after.as_ref()).await?;
                let Some(last) = topics.last() else { break };
                after = Some(last.clone());
                topics.retain(|topic| {
                    let is_forgotten =
                        || rooms.rooms_of(topic).iter().any(|room| room.forgotten_at.is_some());
                    following.matches(topic) && !listed.contains(topic) && !is_forgotten()
                });
                let free = MAX_LISTED.saturating_sub(listed.len());
                is_full |= topics.len() > free;
                topics.truncate(free);
                rooms.follow(&topics, Interest::Found, clock.now()).await?;
                wake.seeker.notify_one();
                listed.extend(topics);
            }
        }
    }
    findings.lock().too_many_topics = is_full;
    Ok(())
}
