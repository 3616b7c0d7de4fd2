//! Kills and power cuts at random moments of each kind of work.

use std::cell::{Cell, RefCell};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use fastrand::Rng;
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, try_join, try_join_all};
use rustix::process::Signal;
use tokio::process::Command;

use super::Trial;
use super::power::Power;
use super::works::Work;
use crate::relay::process::Process;
use crate::relay::server::{Server, Site};

const KILLS: usize = 2000;
const POWER_CUTS: usize = 600;
/// Each check reads the whole store, so after so many rounds a new one is begun.
const SERIES: usize = 10;
/// Of rounds without syncs, hardly one can pass.
const UNSYNCED_ROUNDS: usize = 5;

/// A kill, and perhaps a power cut with it.
pub(super) struct Interruption {
    random: RefCell<Rng>,
    power: Option<Power>,
    /// How many came before their process had ended by itself.
    midway: Cell<usize>,
}

impl Interruption {
    fn new(power: Option<Power>) -> Self {
        Self { random: Rng::with_seed(22).into(), power, midway: Cell::new(0) }
    }

    /// `site`, as one that this can strike.
    pub(super) fn expose(&self, site: Site) -> Site {
        match &self.power {
            Some(power) => power.supply(site),
            None => site,
        }
    }

    /// Kills the relay within `span`. Each load goes on until it breaks, so the last answers count.
    pub(super) async fn kill_under(
        &self,
        server: &Server,
        span: Duration,
        loads: Vec<LocalBoxFuture<'_, anyhow::Result<()>>>,
    ) -> anyhow::Result<()> {
        let is_killed = Cell::new(false);
        let ending = |ended: anyhow::Result<()>| if is_killed.get() { Ok(()) } else { ended };
        let killing = tokio::time::sleep(self.moment(span)).map(|()| {
            is_killed.set(true);
            server.process.signal(Signal::KILL)
        });
        let loads = try_join_all(loads.into_iter().map(|load| load.map(ending)));
        self.midway.update(|count| count + 1);
        try_join(loads, killing).await.map(drop)
    }

    /// Kills `process` within `span`. True if it had succeeded by then.
    pub(super) async fn kill_within(
        &self,
        mut process: Process,
        span: Duration,
    ) -> anyhow::Result<bool> {
        if let Ok(status) = tokio::time::timeout(self.moment(span), process.child.wait()).await {
            ensure!(status?.success(), "a command failed by itself");
            return Ok(true);
        }
        self.midway.update(|count| count + 1);
        process.kill().await.map(|()| false)
    }

    /// Whatever files are there now count as on disk.
    pub(super) fn begin_anew(&self) -> anyhow::Result<()> {
        self.power.as_ref().map_or(Ok(()), Power::forget)
    }

    /// What follows once every process on `site` is dead.
    pub(super) fn aftermath(&self, site: &Site) -> anyhow::Result<()> {
        let Some(power) = &self.power else { return Ok(()) };
        power.cut(&site.path(""), &mut self.random.borrow_mut())
    }

    fn moment(&self, span: Duration) -> Duration {
        span.mul_f64(self.random.borrow_mut().f64())
    }
}

impl Trial {
    pub(super) async fn kills(&self) -> anyhow::Result<String> {
        self.interrupt_all(&Interruption::new(None), KILLS, "kills").await
    }

    pub(super) async fn power_loss(&self) -> anyhow::Result<String> {
        let mut cuts = Interruption::new(Some(Power::new()?));
        let seen = self.interrupt_all(&cuts, POWER_CUTS, "power cuts").await?;
        let power = cuts.power.as_mut().expect("it was made with one");
        let sectors = power.lost_sectors.get();
        power.ignores_sync = true;
        let Err(failure) = self.interrupt(Work::Sweep, &cuts, UNSYNCED_ROUNDS).await else {
            bail!("the run passes without any sync too, so it shows nothing");
        };
        ensure!(failure.is::<Broken>(), "without syncs, the run failed by itself: {failure:#}");
        let failure = format!("{failure:#}").replace('\n', " ");
        Ok(format!("{seen} They took back {sectors} sectors. Without syncs, {failure:.200}"))
    }

    async fn interrupt_all(
        &self,
        by: &Interruption,
        total: usize,
        name: &str,
    ) -> anyhow::Result<String> {
        let each = self.scale.of(total).div_ceil(Work::ALL.len());
        for work in Work::ALL {
            for done in (0..each).step_by(SERIES) {
                let series = self.interrupt(work, by, SERIES.min(each - done));
                series.await.with_context(|| format!("{work:?}, from round {done} on"))?;
            }
        }
        Ok(format!(
            "{} {name}, {each} during each of: sweeps under ingest, erasures, backups, restores, \
             syncs and the upgrade; {} hit a running process. Nothing acknowledged was lost, no \
             checkpoint was contradicted, and `agora check` passed after each.",
            each * Work::ALL.len(),
            by.midway.get(),
        ))
    }
}

/// The context of a promise that an interruption broke, as against a fault of the run.
#[derive(Debug)]
pub(super) struct Broken;

impl std::fmt::Display for Broken {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("after an interruption")
    }
}

/// `agora` with these words. One that starts with `@` is a path in the site.
fn command(site: &Site, words: &str) -> Command {
    let mut command = site.agora();
    for word in words.split(' ') {
        command.arg(word.strip_prefix('@').map_or(word.into(), |name| site.path(name)));
    }
    command
}

pub(super) fn begin(site: &Site, words: &str) -> anyhow::Result<Process> {
    Process::spawn(command(site, words).stdout(Stdio::null()))
}

/// Gives what the command printed, and how long it took.
pub(super) async fn complete(site: &Site, words: &str) -> anyhow::Result<(String, Duration)> {
    let started = Instant::now();
    let output = command(site, words).output().await?;
    ensure!(output.status.success(), "agora {words}: {}", String::from_utf8_lossy(&output.stderr));
    Ok((String::from_utf8(output.stdout)?, started.elapsed()))
}
