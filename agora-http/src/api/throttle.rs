//! Enforcing the limits: rates for each client, and caps on what is in progress.

use std::collections::HashMap;
use std::net::IpAddr;
use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use agora_core::Code;
use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::Limits;
use super::error::{Answer, ApiError};
use super::visitor::Visitor;

/// Request bodies held in memory at once.
const UPLOAD_BYTES: usize = 128 << 20;
/// Single records being verified or stored at once. The surplus is refused before it costs a
/// verification.
const SUBMISSIONS: usize = 1024;
/// Batches being verified at once.
const BATCHES: usize = 16;
/// Rested clients are forgotten after this many charges, which bounds the table.
const CHARGES_BETWEEN_CLEANINGS: u32 = 16_384;

pub(super) struct Throttle {
    pub(super) requests: Rate,
    pub(super) records: Rate,
    pub(super) reads: Cap,
    pub(super) submissions: Cap,
    pub(super) batches: Cap,
    pub(super) upload_bytes: Cap,
    pub(super) streams: Arc<Streams>,
}

impl Throttle {
    pub(super) fn new(limits: &Limits) -> Self {
        let rate = |what, per_second, burst| Rate {
            what,
            burst,
            limiter: limits
                .rate_limits
                .then(|| RateLimiter::keyed(Quota::per_second(per_second).allow_burst(burst))),
            charges: AtomicU32::new(0),
        };
        let cap = |what, count| Cap { what, free: Semaphore::new(count) };
        Self {
            requests: rate("requests", limits.requests_per_second, limits.request_burst),
            records: rate("records", limits.records_per_second, limits.record_burst),
            reads: cap("reads", limits.max_reads.get() as usize),
            submissions: cap("records", SUBMISSIONS),
            batches: cap("batches", BATCHES),
            upload_bytes: cap("uploads", UPLOAD_BYTES),
            streams: Arc::new(Streams {
                most: limits.max_streams,
                most_per_client: limits.max_streams_per_client,
                open: Mutex::default(),
            }),
        }
    }
}

pub(super) struct Rate {
    what: &'static str,
    burst: NonZero<u32>,
    limiter: Option<DefaultKeyedRateLimiter<IpAddr>>,
    charges: AtomicU32,
}

impl Rate {
    pub(super) fn charge(&self, visitor: Visitor, count: usize) -> Answer<()> {
        let count = NonZero::new(u32::try_from(count).unwrap_or(u32::MAX));
        let (Some(limiter), Some(client), Some(count)) = (&self.limiter, visitor.client, count)
        else {
            return Ok(());
        };
        if self.charges.fetch_add(1, Ordering::Relaxed).is_multiple_of(CHARGES_BETWEEN_CLEANINGS) {
            limiter.retain_recent();
        }
        let Self { what, burst, .. } = self;
        match limiter.check_key_n(&client, count) {
            Ok(Ok(())) => Ok(()),
            Ok(Err(refused)) => Err(ApiError::retry_after(
                Code::RateLimited.because(format!("too many {what} from {client}")),
                refused.wait_time_from(limiter.clock().now()),
            )),
            Err(_) => Err(Code::PayloadTooLarge
                .because(format!("one client may send {burst} {what} at once at most"))
                .into()),
        }
    }
}

pub(super) struct Cap {
    what: &'static str,
    free: Semaphore,
}

impl Cap {
    pub(super) fn take(&self, count: usize) -> Answer<SemaphorePermit<'_>> {
        self.free.try_acquire_many(u32::try_from(count).unwrap_or(u32::MAX)).map_err(|_| {
            Code::Overloaded.because(format!("the relay has too many {} in hand", self.what)).into()
        })
    }
}

pub(super) struct Streams {
    most: u32,
    most_per_client: u32,
    open: Mutex<OpenStreams>,
}

#[derive(Default)]
struct OpenStreams {
    total: u32,
    by_client: HashMap<IpAddr, u32>,
}

/// One open stream's place under the caps.
pub(super) struct StreamSlot {
    streams: Arc<Streams>,
    client: Option<IpAddr>,
}

impl Streams {
    pub(super) fn open(self: &Arc<Self>, visitor: Visitor) -> Answer<StreamSlot> {
        let mut open = self.open.lock();
        if open.total >= self.most {
            let message = format!("the relay is at its limit of {} streams", self.most);
            return Err(Code::Overloaded.because(message).into());
        }
        if let Some(client) = visitor.client {
            let held = open.by_client.get(&client).copied().unwrap_or(0);
            if held >= self.most_per_client {
                let message =
                    format!("{client} has {held} streams open; one can carry many topics");
                return Err(Code::RateLimited.because(message).into());
            }
            open.by_client.insert(client, held + 1);
        }
        open.total += 1;
        Ok(StreamSlot { streams: self.clone(), client: visitor.client })
    }
}

impl Drop for StreamSlot {
    fn drop(&mut self) {
        let mut open = self.streams.open.lock();
        open.total -= 1;
        if let Some(client) = self.client
            && let Some(held @ 2..) = open.by_client.remove(&client)
        {
            open.by_client.insert(client, held - 1);
        }
    }
}
