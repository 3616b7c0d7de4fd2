//! SIGKILL at random moments.
//!
//! A reader keeps its cursor across every kill. If a position were given out twice, that cursor
//! would be refused or would skip a record. The sweeps empty the other topic altogether, so the
//! newest positions are often those of records that are gone. Both topics' checkpoints are read
//! up to each kill, and the last must extend them all.

use std::cell::{Cell, RefCell};
use std::fs;
use std::process::Stdio;
use std::time::Duration;

use agora_core::RecordId;
use anyhow::{Context, ensure};
use futures_util::FutureExt;
use futures_util::future::{try_join_all, try_join5};
use rustix::process::Signal;
use tokio::time::Sleep;

use super::checkpoints::Checkpoints;
use super::reader::Reader;
use super::{Trial, every};
use crate::relay::link;
use crate::relay::process::Process;
use crate::relay::server::{Server, Site};

const KILLS: usize = 200;
const WRITERS: usize = 16;
const KEPT: &str = "kept";
const SWEPT: &str = "swept";
const SETTINGS: &str = "
[retention]
sweep_interval = '100ms'
rules = [{ topic = 'swept', max_age = '1ms' }]
";
/// A check verifies every signature. Damage would last, so not every kill needs one.
const KILLS_PER_CHECK: usize = 10;

/// The records that the relay acknowledged.
#[derive(Default)]
struct Ledger {
    kept: RefCell<Vec<RecordId>>,
    /// Since the last start.
    swept: RefCell<Vec<RecordId>>,
}

impl Trial {
    pub(super) async fn crash(&self) -> anyhow::Result<String> {
        let (ledger, mut reader) = (Ledger::default(), Reader::new(KEPT));
        let (mut random, kills) = (fastrand::Rng::with_seed(9), self.scale.of(KILLS));
        let mut pause =
            |most: u64| tokio::time::sleep(Duration::from_micros(random.u64(..most * 1000)));
        let (mut swept, mut evicted, mut whole_backups) = (0, 0, 0);
        let mut server = self.site(SETTINGS)?.start().await?;
        let mut logs = [KEPT, SWEPT].map(Checkpoints::new);
        for (topic, list) in [(KEPT, &ledger.kept), (SWEPT, &ledger.swept)] {
            let first = self.publish(&mut server.link().await?, topic).await?;
            list.borrow_mut().push(first);
        }
        for kill in 1..=kills {
            let backup = start_backup(&server.site)?;
            self.kill_under_load(&server, pause(400), &ledger, &mut reader, &mut logs).await?;
            backup.kill().await?;
            let site = server.kill().await?;

            let is_checked = kill % KILLS_PER_CHECK == 0 || kill == kills;
            if is_checked {
                site.check(&site.data()).await.with_context(|| format!("after kill {kill}"))?;
                let recovering = site.spawn()?;
                pause(20).await;
                recovering.kill().await?;
            }
            whole_backups += usize::from(finish_backup(&site).await?);

            server = site.start().await?;
            let recent = ledger.swept.take();
            swept += recent.len();
            evicted += count_evicted(&server, &recent).await?;
            reader.catch_up(&mut server.link().await?).await?;
            reader
                .has_each_once(&ledger.kept.borrow())
                .with_context(|| format!("after kill {kill}"))?;
        }
        let afresh = Reader::of_all(&mut server.link().await?, KEPT).await?;
        ensure!(afresh.seen == reader.seen, "the log is not the one that a reader saw grow");
        for log in &mut logs {
            log.check_extended(&mut server.link().await?).await?;
        }
        let checkpoints: usize = logs.iter().map(|log| log.seen.len()).sum();
        let kept = ledger.kept.borrow().len();
        ensure!(kept > 0 && evicted > 0, "the load was too light to show anything");
        let site = server.stop().await?;
        site.check(&site.data()).await?;
        Ok(format!(
            "{kills} kills under load and {} at start-up. All {} acknowledged records were there \
             afterwards, {evicted} of them as tombstones. One cursor read all {kept} kept ones, \
             each once. The last checkpoints extend all {checkpoints} that were served. \
             {whole_backups} backups finished and passed `agora check`; the others \
             left nothing under their name.",
            kills.div_ceil(KILLS_PER_CHECK),
            kept + swept,
        ))
    }

    /// Each client goes on until its connection breaks, so the very last answers count too.
    async fn kill_under_load(
        &self,
        server: &Server,
        moment: Sleep,
        ledger: &Ledger,
        reader: &mut Reader,
        logs: &mut [Checkpoints],
    ) -> anyhow::Result<()> {
        let is_killed = Cell::new(false);
        let client = |ended: anyhow::Result<()>| if is_killed.get() { Ok(()) } else { ended };
        let (mut links, mut own) = (server.links(WRITERS).await?, server.link().await?);
        let writing = try_join_all(links.iter_mut().enumerate().map(async |(number, link)| {
            let (topic, list) =
                if number < 2 { (KEPT, &ledger.kept) } else { (SWEPT, &ledger.swept) };
            loop {
                match self.publish(link, topic).await {
                    Ok(id) => list.borrow_mut().push(id),
                    Err(error) => return client(Err(error)),
                }
            }
        }));
        let batching = every(Duration::from_millis(30), async || {
            let ids = self.fill(server, SWEPT, 50).await?;
            ledger.swept.borrow_mut().extend(ids);
            Ok(())
        });
        let reading = every(Duration::from_millis(1), async || reader.catch_up(&mut own).await);
        let mut watcher = server.link().await?;
        let watching = every(Duration::from_millis(1), async || {
            for log in &mut *logs {
                log.note(&mut watcher).await?;
            }
            Ok(())
        });
        let killing = moment.map(|()| {
            is_killed.set(true);
            server.process.signal(Signal::KILL)
        });
        let (batching, reading, watching) =
            (batching.map(client), reading.map(client), watching.map(client));
        try_join5(writing, batching, reading, watching, killing).await.map(drop)
    }
}

fn start_backup(site: &Site) -> anyhow::Result<Process> {
    fs::create_dir(site.path("backups"))?;
    let mut backup = site.agora();
    backup.args(["backup", "--data-dir"]).arg(site.data());
    Process::spawn(backup.arg("--out").arg(site.path("backups/latest")).stdout(Stdio::null()))
}

/// A backup is whole, or else it is not there. True in the first case.
async fn finish_backup(site: &Site) -> anyhow::Result<bool> {
    let backup = site.path("backups/latest");
    let exists = backup.exists();
    if exists {
        site.check(&backup).await.context("a backup")?;
    }
    fs::remove_dir_all(site.path("backups"))?;
    Ok(exists)
}

/// Fails unless each of `ids` is there, or has a tombstone.
async fn count_evicted(server: &Server, ids: &[RecordId]) -> anyhow::Result<usize> {
    let (mut link, mut evicted) = (server.link().await?, 0);
    for id in ids {
        let answer = link.exchange(&link::get(&format!("/v1/agora/records/{id}"))).await?;
        ensure!([200, 410].contains(&answer.status), "{id} was lost: {}", answer.excerpt());
        evicted += usize::from(answer.status == 410);
    }
    Ok(evicted)
}
