//! Live delivery: the account's one sync loop. It never waits for history, which it only schedules.

mod arrival;
mod intake;

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use agora_core::{Refusal, Relay};
use http::StatusCode;

pub(crate) use self::arrival::Arrival;
pub(crate) use self::intake::Intake;
use crate::backoff::PATIENT;
use crate::client::{Detail, Failure, SyncReply};
use crate::context::Context;
use crate::publish::Stitcher;
use crate::rooms::{CarrierSet, Progress, Reason};
use crate::wire::RoomFilter;

/// The pause after a reply with no events, should a homeserver not hold the request.
const AFTER_NOTHING: Duration = Duration::from_millis(100);

const DEFERRED_INTERVAL: Duration = Duration::from_secs(5);
const BETWEEN_DEFERRED_BATCHES: Duration = Duration::from_millis(100);
const DEFERRED_BATCH: usize = 64;

/// Follows the account's rooms from `since`. Never returns.
pub(crate) async fn follow(
    context: &Context,
    relay: &Arc<Relay>,
    stitcher: &Stitcher,
    mut since: Option<String>,
) {
    let mut failures = 0_u32;
    // The first request, and the one after a failure, return at once to show that all is well.
    let mut wait = false;
    loop {
        let delay = match sync(context, since.as_deref(), wait).await {
            Ok(reply) => {
                let (token, quiet) = (reply.next_batch.clone(), reply.timelines.is_empty());
                match take_in(context, relay, stitcher, since.clone(), reply).await {
                    Ok(()) => {
                        context.contact.synced(context.clock.now());
                        (since, failures, wait) = (Some(token), 0, true);
                        if quiet {
                            tokio::time::sleep(AFTER_NOTHING).await;
                        }
                        continue;
                    }
                    Err(error) => {
                        tracing::error!(%error, "cannot store what the homeserver sent");
                        PATIENT.delay(failures)
                    }
                }
            }
            Err(failure) => {
                context.contact.failed(&failure);
                // Starting over is safe: whatever the first reply leaves out is read as history.
                if failure.has_status(StatusCode::BAD_REQUEST) && since.take().is_some() {
                    tracing::warn!(%failure, "the sync token is refused; starting over");
                }
                failure.pause(PATIENT, failures)
            }
        };
        tokio::time::sleep(delay).await;
        (failures, wait) = (failures.saturating_add(1), false);
    }
}

async fn sync(context: &Context, since: Option<&str>, wait: bool) -> Result<SyncReply, Failure> {
    match context.homeserver.sync(since, Detail::Events, wait).await {
        Err(Failure::Oversized) => context.homeserver.sync(since, Detail::Outline, false).await,
        other => other,
    }
}

async fn take_in(
    context: &Context,
    relay: &Arc<Relay>,
    stitcher: &Stitcher,
    since: Option<String>,
    reply: SyncReply,
) -> Result<(), Refusal> {
    let token = Some(reply.next_batch).filter(|token| since.as_ref() != Some(token));
    let mut arrivals = VecDeque::new();
    for timeline in reply.timelines {
        // A room that is not joined by now will be read whole once it is, and so lacks nothing.
        let filter =
            RoomFilter { room_id: Some(timeline.room_id.clone()), ..RoomFilter::default() };
        for room in context.rooms.rooms(&filter).iter().filter(|room| room.joined) {
            stitcher.observe(room, &timeline.events);
            let mut arrival = Arrival::new(context, room, None, timeline.events.clone());
            let skipped = |from| Progress::Skipped { from, to: since.clone() };
            arrival.batch.progress = timeline.skipped_before.clone().map(skipped);
            if timeline.left {
                let message = "the account has left the room, or was removed from it";
                arrival.batch.blocked = Some(Reason::new("matrix-membership-lost", message));
            }
            arrivals.push_back(arrival);
        }
    }
    Intake::receive(context, relay, arrivals, token).await?;
    context.wake.history.notify_one();
    Ok(())
}

/// Offers deferred carriers to admission again and again. This needs no homeserver.
pub(crate) async fn retry_deferred(context: &Context, relay: &Arc<Relay>) -> Infallible {
    loop {
        if let Err(error) = reconsider_deferred(context, relay).await {
            tracing::error!(%error, "cannot reconsider deferred records");
        }
        tokio::time::sleep(DEFERRED_INTERVAL).await;
    }
}

async fn reconsider_deferred(context: &Context, relay: &Arc<Relay>) -> Result<(), Refusal> {
    let mut after = 0;
    loop {
        let batch = context.rooms.carriers(CarrierSet::Deferred, after, DEFERRED_BATCH).await?;
        let Some(last) = batch.last() else { return Ok(()) };
        after = last.sequence;
        let rooms = context.rooms.clone();
        let fill = move |intake: &mut Intake| {
            for kept in batch {
                if let Some(room) = rooms.room(kept.room) {
                    intake.reconsider(&room.topic, kept);
                }
            }
        };
        Intake::gather(context, relay, fill).await.0.commit(context, None).await?;
        tokio::time::sleep(BETWEEN_DEFERRED_BATCHES).await;
    }
}
