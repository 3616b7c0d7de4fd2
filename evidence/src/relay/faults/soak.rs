//! An hour of everything at once, over which memory, descriptors and disk must level off.

use std::collections::VecDeque;
use std::fs;
use std::time::Duration;

use anyhow::{Context, ensure};
use futures_util::future::{try_join_all, try_join5};
use futures_util::{FutureExt, StreamExt};
use tokio::net::TcpStream;

use super::reader::Reader;
use super::{Trial, during, every};
use crate::relay::corpus::topic;
use crate::relay::load::until;
use crate::relay::process::file_bytes;
use crate::relay::server::Server;
use crate::relay::{link, mebibytes, real};

const SECONDS: usize = 3600;
const TOPICS: usize = 8;
const KEPT_IN_EACH: usize = 2000;
const SAMPLES_IN_A_THIRD: u32 = 40;
const STALLED: usize = 40;
/// What is watched, and by how much more than a tenth its peak may grow in the last third.
const LEVELS: [(&str, f64); 3] =
    [("MiB of memory", 8.0), ("descriptors", 10.0), ("MiB of databases", 8.0)];
/// The write-ahead log fills and empties, so a sample's place in that cycle shows no trend.
const MOST_LOG_MIB: f64 = 64.0;
const READS: [&str; 10] = [
    "/v1/agora/records?prefix=load/&order=newest&limit=20",
    "/v1/agora/records?topic=load/1&topic=load/2&kind=comment&current=true",
    "/v1/agora/records?prefix=load/&q=absent",
    "/v1/agora/about/url/absent/records",
    "/v1/agora/count?prefix=load/",
    "/v1/agora/topics",
    "/v1/agora/log?topic=load/3",
    "/v1/agora/status",
    "/metrics",
    "/readyz",
];

impl Trial {
    pub(super) async fn soak(&self) -> anyhow::Result<String> {
        let length = Duration::from_secs(self.scale.of(SECONDS).try_into()?);
        let settings = format!(
            "limits.write_timeout = '20s'\n[retention]\nsweep_interval = '1s'\n\
             tombstone_age = '{}ms'\nrules = [{{ max_count = {} }}]\n",
            (length / 30).as_millis(),
            self.scale.of(KEPT_IN_EACH),
        );
        let server = self.site(&settings)?.start().await?;
        for number in 0..TOPICS {
            self.fill(&server, &topic(number), 1).await?;
        }
        let peering = format!("[[peers]]\nurl = 'http://{}'\ndirection = 'pull'", server.address);
        let peer = self.site(&format!("{settings}{peering}"))?.start().await?;

        let watching = async {
            let mut thirds = [[[0.0_f64; 3]; 2]; 3];
            for peaks in &mut thirds {
                for _ in 0..SAMPLES_IN_A_THIRD {
                    tokio::time::sleep(length / 3 / SAMPLES_IN_A_THIRD).await;
                    for (peaks, relay) in peaks.iter_mut().zip([&server, &peer]) {
                        for (peak, level) in peaks.iter_mut().zip(levels(relay)?) {
                            *peak = peak.max(level);
                        }
                    }
                }
            }
            Ok(thirds)
        };
        let load = try_join5(
            self.write_steadily(&server),
            read_pages(&server),
            follow_events(&server),
            follow_websocket(&server),
            stall(&server, length / 200),
        );
        let [_, middle, last] = during(watching, load.map(|ended| ended.map(drop))).await?;

        let mut seen = Vec::new();
        for (number, (name, relay)) in
            [("The relay", &server), ("Its peer", &peer)].iter().enumerate()
        {
            let mut peaks = Vec::new();
            for (((what, slack), before), after) in
                LEVELS.iter().zip(middle[number]).zip(last[number])
            {
                ensure!(
                    after <= before * 1.1 + slack,
                    "{name}: from {before:.0} to {after:.0} {what}"
                );
                peaks.push(format!("{before:.0} and {after:.0} {what}"));
            }
            until("the status ok", async || Ok(relay.status().await?["status"] == "ok")).await?;
            let stored = relay.count("/activity/stored").await?;
            let evicted = relay.count("/activity/evicted/records").await?;
            ensure!(evicted > stored / 2, "{name} evicted only {evicted} of {stored}");
            seen.push(format!(
                "{name} stored {stored} records, and peaked at {}.",
                peaks.join(", ")
            ));
        }
        for relay in [peer, server] {
            let site = relay.stop().await?;
            site.check(&site.data()).await?;
        }
        Ok(format!("{length:?}; peaks are of the second and the last third. {}", seen.join(" ")))
    }

    /// Single records into each topic, and a batch into the first each second.
    async fn write_steadily(&self, server: &Server) -> anyhow::Result<()> {
        let writers = (0..=TOPICS).map(async |number| {
            let (mut link, topic) = (server.link().await?, topic(number % TOPICS));
            if number == TOPICS {
                let batches = async || link.store(&self.batch(&topic, 100)).await;
                return every(Duration::from_secs(1), batches).await;
            }
            every(Duration::from_millis(25), async || {
                self.publish(&mut link, &topic).await.map(drop)
            })
            .await
        });
        try_join_all(writers).await.map(drop)
    }
}

fn levels(relay: &Server) -> anyhow::Result<[f64; 3]> {
    let descriptors = fs::read_dir(format!("/proc/{}/fd", relay.process.pid))?.count();
    let (databases, logs) =
        (file_bytes(&relay.site.data(), ".sqlite")?, file_bytes(&relay.site.data(), "-wal")?);
    ensure!(mebibytes(logs) < MOST_LOG_MIB, "a write-ahead log takes {logs} bytes");
    Ok([relay.process.resident_mib()?, real(descriptors), mebibytes(databases)])
}

/// Each read has a new connection, and a subscriber comes and goes.
async fn read_pages(server: &Server) -> anyhow::Result<()> {
    let mut reader = Reader::new(&topic(0));
    every(Duration::from_millis(200), async || {
        reader.catch_up(&mut server.link().await?).await?;
        reader.seen.clear();
        for path in READS {
            server.get(path).await?.expect(200).context(path)?;
        }
        server.subscriber(&link::subscribe_path(&topic(4))).await.map(drop)
    })
    .await
}

async fn follow_events(server: &Server) -> anyhow::Result<()> {
    let mut stream = server.subscriber("/v1/agora/subscribe?prefix=load/").await?;
    loop {
        stream.next_id().await?;
    }
}

async fn follow_websocket(server: &Server) -> anyhow::Result<()> {
    let url = format!("ws://{}{}", server.address, link::subscribe_path(&topic(5)));
    let socket = TcpStream::connect(server.address).await?;
    let (mut stream, _) = tokio_tungstenite::client_async(url, socket).await?;
    loop {
        stream.next().await.context("the relay ended a WebSocket")??;
    }
}

/// Subscribers who never read. The oldest leaves as a new one comes, if the relay has not dropped it.
async fn stall(server: &Server, pause: Duration) -> anyhow::Result<()> {
    let mut stalled = VecDeque::new();
    every(pause, async || {
        stalled.push_front(server.subscriber("/v1/agora/subscribe?prefix=load/").await?);
        stalled.truncate(STALLED);
        Ok(())
    })
    .await
}
