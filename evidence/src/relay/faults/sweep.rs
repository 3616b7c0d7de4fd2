//! A new retention rule that evicts most of a busy relay's records.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use anyhow::ensure;
use futures_util::future::try_join_all;
use rustix::process::Signal;

use super::{Trial, during};
use crate::measure::percentile;
use crate::relay::corpus::{self, TOPICS};
use crate::relay::load::until;
use crate::relay::mebibytes;
use crate::relay::process::file_bytes;

const RECORDS_PER_TOPIC: usize = 1000;
const WRITERS: usize = 64;

impl Trial {
    pub(super) async fn sweep(&self) -> anyhow::Result<String> {
        let (server, each) = (self.site("")?.start().await?, self.scale.of(RECORDS_PER_TOPIC));
        for number in 0..TOPICS {
            self.fill(&server, &corpus::topic(number), each).await?;
        }
        let on_disk = || file_bytes(&server.site.data(), "agora.sqlite").map(mebibytes);
        let (before, kept, doomed) = (on_disk()?, each / 10, (each - each / 10) * TOPICS);
        server.site.configure(&format!(
            "retention.rules = [{{ topic = 'load/*', max_count = {kept} }}]"
        ))?;

        let waits = RefCell::new(Vec::new());
        let writing = try_join_all((0..WRITERS).map(async |number| {
            let mut link = server.link().await?;
            loop {
                let asked = Instant::now();
                self.publish(&mut link, &corpus::topic(number)).await?;
                waits.borrow_mut().push(asked.elapsed());
            }
        }));
        let sweeping = async {
            tokio::time::sleep(Duration::from_millis(200)).await;
            server.process.signal(Signal::HUP)?;
            // A sweep is counted once it has given the space back too.
            let evicted = async || server.count("/activity/evicted/records").await;
            until("the sweep", async || Ok(evicted().await? > 0)).await?;
            Ok((evicted().await?, on_disk()?))
        };
        let writing = async { writing.await.map(|_: Vec<()>| ()) };
        let (evicted, after) = during(sweeping, writing).await?;
        ensure!(evicted >= doomed, "only {evicted} records were evicted");
        ensure!(after < before, "the file went from {before:.0} to {after:.0} MiB");

        let seconds = server.status().await?["activity"]["last_sweep"]["seconds"].as_f64();
        let site = server.stop().await?;
        site.check(&site.data()).await?;
        let waits = waits.into_inner();
        Ok(format!(
            "One sweep evicted {evicted} records in {:.1} s, and the file went from {before:.0} to \
             {after:.0} MiB. All {} writes meanwhile got 201, the slowest in {:.0?}.",
            seconds.unwrap_or(f64::NAN),
            waits.len(),
            percentile(&waits, 100),
        ))
    }
}
