//! Enforcing the limits: rates for each client, and pools for what is in progress.

use std::net::IpAddr;
use std::num::NonZero;
use std::sync::atomic::{AtomicU32, Ordering};

use agora_core::{Code, Pool, PoolSize, Turns, Turnstile};
use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};

use super::Limits;
use super::error::{Answer, ApiError};
use super::visitor::Visitor;

/// For bodies on their way in and out. A share holds the largest batch or vault entry.
const MEMORY: PoolSize = PoolSize { public: 96 << 20, reserve: 16 << 20, share: 32 << 20 };
/// Single records being verified or stored at once. The surplus is refused before it costs a
/// verification.
const SUBMISSIONS: usize = 1024;
/// Batches being verified at once.
const BATCHES: usize = 16;
/// Reading an entry takes several copies of it, and a reader that the status may be waiting for.
const ENTRY_TURNS: Turns = Turns { each_client: 1, strangers: 1, others: 1 };
/// Rested clients are forgotten after this many charges, which bounds the table.
const CHARGES_BETWEEN_CLEANINGS: u32 = 16_384;

pub(super) struct Throttle {
    pub(super) requests: Rate,
    pub(super) records: Rate,
    pub(super) memory: Pool,
    pub(super) reads: Pool,
    pub(super) submissions: Pool,
    pub(super) batches: Pool,
    pub(super) streams: Pool,
    pub(super) entries: Turnstile,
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
        let memory = Pool::new("bytes of unfinished uploads and unread answers", MEMORY);
        let streams = PoolSize {
            share: limits.max_streams_per_client as usize,
            ..places(limits.max_streams as usize)
        };
        Self {
            requests: rate("requests", limits.requests_per_second, limits.request_burst),
            records: rate("records", limits.records_per_second, limits.record_burst),
            reads: Pool::new("reads at once", places(limits.max_reads.get() as usize)),
            submissions: Pool::new("records at once", places(SUBMISSIONS)),
            batches: Pool::new("large batches and vault entries at once", places(BATCHES)),
            streams: Pool::new("streams, each of which can carry many topics", streams),
            entries: Turnstile::new(ENTRY_TURNS),
            memory,
        }
    }
}

fn places(public: usize) -> PoolSize {
    PoolSize { public, reserve: public.div_ceil(8), share: public.div_ceil(4) }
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
        let (Some(limiter), Some(client), Some(count)) =
            (&self.limiter, visitor.claimant().client, count)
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
