//! Steps of the wall clock, through libfaketime. The monotonic clock runs on, as under NTP.

use std::fs;
use std::time::{Duration, Instant};

use agora_core::{Clock, RecordId, SystemClock};
use anyhow::{Context, ensure};
use jiff::{SignedDuration, Timestamp};

use super::Trial;
use super::reader::Reader;
use crate::relay::link;
use crate::relay::load::until;
use crate::relay::server::{Server, Site};

const TOPIC: &str = "clock";
/// From the true time, in hours.
const OFFSETS: [i64; 6] = [-1, 24, -30 * 24, 10 * 365 * 24, 0, -24];
/// A mirror's pauses grow to 6.4 s.
const RETRY_WITHIN: Duration = Duration::from_secs(15);

impl Trial {
    /// The clock is that of a mirror, so that each step also falls between two of its retries.
    pub(super) async fn clock(&self) -> anyhow::Result<String> {
        let mut upstream = self.site("")?.start().await?;
        upstream.site.listen = upstream.address;
        let settings = format!(
            "role = 'cache'\nupstream_url = 'http://{}'\ncanonical_topics = ['{TOPIC}']\n\
             retention.sweep_interval = '100ms'",
            upstream.address
        );
        let mirror = self.with_movable_clock(self.site(&settings)?)?.start().await?;
        let mut stream = mirror.subscriber(&link::subscribe_path(TOPIC)).await?;
        let (mut reader, mut stored, mut slowest) =
            (Reader::new(TOPIC), Vec::new(), Duration::ZERO);
        for hours in OFFSETS {
            let (stopped, from) = (upstream.stop().await?, stored.len());
            stored.push(self.publish(&mut mirror.link().await?, TOPIC).await?);
            reader.catch_up(&mut mirror.link().await?).await?;
            until("a failed attempt", async || Ok(mirror.status().await?["status"] == "degraded"))
                .await?;

            step(&mirror, hours).await?;
            stored.push(self.publish(&mut mirror.link().await?, TOPIC).await?);
            upstream = stopped.start().await?;
            let back = Instant::now();
            arrives(&upstream, stored[from + 1]).await?;
            stored.push(self.publish(&mut upstream.link().await?, TOPIC).await?);
            arrives(&mirror, stored[from + 2]).await?;
            slowest = slowest.max(back.elapsed());
            ensure!(slowest <= RETRY_WITHIN, "at {hours} h, a retry took {slowest:.0?}");

            stream.receive(&stored[from..]).await?;
            reader.catch_up(&mut mirror.link().await?).await?;
            ensure!(reader.seen == stored, "at {hours} h, a cursor gave other records");
            let sweeps = mirror.count("/activity/sweeps").await?;
            until("a sweep", async || Ok(mirror.count("/activity/sweeps").await? > sweeps)).await?;
        }
        let resume = format!("{}?last_event_id={}", link::subscribe_path(TOPIC), stored[0]);
        mirror.subscriber(&resume).await?.receive(&stored[1..]).await?;
        Ok(format!(
            "{} steps, from 30 days back to 10 years ahead. A cursor, an open stream and a resumed \
             one each gave every record once, in order. Sweeps went on, and a mirror was in step \
             with its upstream again within {slowest:.1?} of its return.",
            OFFSETS.len()
        ))
    }

    fn with_movable_clock(&self, site: Site) -> anyhow::Result<Site> {
        set_offset(&site, 0)?;
        let library = format!("LD_PRELOAD={}", self.options.libfaketime);
        let file = format!("FAKETIME_TIMESTAMP_FILE={}", site.path("offset").display());
        let rest = ["FAKETIME_NO_CACHE=1", "FAKETIME_DONT_FAKE_MONOTONIC=1"];
        Ok(site.through(&["env", &library, &file, rest[0], rest[1]]))
    }
}

/// By a rename, since the library reads the file at every look at the clock.
fn set_offset(site: &Site, hours: i64) -> anyhow::Result<()> {
    fs::write(site.path("offset.new"), format!("{hours:+}h\n"))?;
    Ok(fs::rename(site.path("offset.new"), site.path("offset"))?)
}

async fn step(server: &Server, hours: i64) -> anyhow::Result<()> {
    set_offset(&server.site, hours)?;
    let shown: Timestamp = server.status().await?["time"].as_str().context("no time")?.parse()?;
    let error = shown.duration_since(SystemClock.now()) - SignedDuration::from_hours(hours);
    ensure!(error.as_mins() == 0, "the relay's clock did not move; is libfaketime installed?");
    Ok(())
}

async fn arrives(server: &Server, id: RecordId) -> anyhow::Result<()> {
    let path = format!("/v1/agora/records/{id}");
    until("a record to be passed on", async || Ok(server.get(&path).await?.status == 200)).await
}
