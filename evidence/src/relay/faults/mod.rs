//! The relay under faults. Each case fails at the first broken promise, or says what it saw.

mod checkpoints;
mod clock;
mod crash;
mod damage;
mod full_disk;
mod hog;
mod interruption;
mod overload;
mod power;
mod reader;
mod slow_readers;
mod soak;
mod sweep;
mod works;

use std::cell::RefCell;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use agora_core::RecordId;
use anyhow::ensure;
use clap::ValueEnum;
use futures_util::future::{Either, select};

use super::corpus::Corpus;
use super::link::{self, Answer, Batch, Link};
use super::server::{Server, Site};
use super::{Scale, block_on};

/// Puts the relay through faults, and prints a Markdown table. Fails if it breaks a promise.
#[derive(Debug, clap::Parser)]
pub struct Options {
    /// A release build of `agora`
    agora: PathBuf,
    /// What to run [default: all but the soak]
    cases: Vec<Case>,
    /// Multiplies the counts of kills, records and bytes, and the soak's length
    #[arg(long, default_value = "1")]
    scale: f64,
    /// The library that moves a process's wall clock
    #[arg(long, value_name = "FILE", default_value = "/usr/$LIB/faketime/libfaketimeMT.so.1")]
    libfaketime: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Case {
    /// 200 SIGKILLs under ingest, sweeps and backups
    Crash,
    /// 2,000 SIGKILLs in sweeps, erasures, backups, restores, syncs and the upgrade
    Kills,
    /// 600 power cuts in the same, which drop or tear what was not synced
    PowerLoss,
    /// A data directory on a file system that fills up
    FullDisk,
    /// Databases that are damaged in several ways
    Damage,
    /// 200 stalled subscribers and a stalled export, while 500 MB are written
    Stall,
    /// A subscriber that starts 100,000 records behind
    Behind,
    /// Batches at ten times the rate that the relay sustains
    Overload,
    /// Single records and pages on 4,000 connections
    Crowd,
    /// 1,000 connections that each hold as much memory as they can
    Hoard,
    /// One stranger, and then 25, who ask for the dearest selection in every way at once
    Hog,
    /// A limit of 256 open files
    Descriptors,
    /// A wall clock that steps backwards and forwards
    Clock,
    /// Evicting 90% of 100,000 records under 64 writers
    Sweep,
    /// An hour of writers, readers, stalled clients, retention and a peer
    Soak,
}

/// What every case works with.
struct Trial {
    options: Options,
    scale: Scale,
    corpus: RefCell<Corpus>,
}

impl Trial {
    fn site(&self, settings: &str) -> anyhow::Result<Site> {
        Site::new(&self.options.agora, settings)
    }

    /// Submits a new record.
    async fn submit(&self, link: &mut Link, topic: &str) -> anyhow::Result<(RecordId, Answer)> {
        let note = self.corpus.borrow_mut().note(topic.to_owned());
        let signed = self.corpus.borrow().sign(&note);
        let answer = link.exchange(&link::post(&link::records_path(topic), &signed.text)).await?;
        Ok((signed.id, answer))
    }

    /// Fails unless a new record is stored.
    async fn publish(&self, link: &mut Link, topic: &str) -> anyhow::Result<RecordId> {
        let (id, answer) = self.submit(link, topic).await?;
        answer.expect(201).map(|_| id)
    }

    fn batch(&self, topic: &str, count: usize) -> Batch {
        let notes = self.corpus.borrow_mut().notes_in(topic, count);
        Batch::of(&self.corpus.borrow(), &notes)
    }

    /// Stores `count` new records, and gives their ids in order.
    async fn fill(
        &self,
        server: &Server,
        topic: &str,
        count: usize,
    ) -> anyhow::Result<Vec<RecordId>> {
        let (mut link, mut ids) = (server.link().await?, Vec::new());
        while ids.len() < count {
            let batch = self.batch(topic, link::BATCH_LINES.min(count - ids.len()));
            link.store(&batch).await?;
            ids.extend(batch.ids);
        }
        Ok(ids)
    }

    async fn run(&self, case: Case) -> anyhow::Result<String> {
        match case {
            Case::Crash => self.crash().await,
            Case::Kills => self.kills().await,
            Case::PowerLoss => self.power_loss().await,
            Case::FullDisk => self.full_disk().await,
            Case::Damage => self.damage().await,
            Case::Stall => self.stall().await,
            Case::Behind => self.behind().await,
            Case::Overload => self.overload().await,
            Case::Crowd => self.crowd().await,
            Case::Hoard => self.hoard().await,
            Case::Hog => self.hog().await,
            Case::Descriptors => self.descriptors().await,
            Case::Clock => self.clock().await,
            Case::Sweep => self.sweep().await,
            Case::Soak => self.soak().await,
        }
    }
}

/// Runs `work` with `background` beside it, which ends only by failing.
async fn during<T>(
    work: impl Future<Output = anyhow::Result<T>>,
    background: impl Future<Output = anyhow::Result<()>>,
) -> anyhow::Result<T> {
    match select(Box::pin(work), Box::pin(background)).await {
        Either::Left((result, _)) => result,
        Either::Right((result, _)) => result.and(Err(anyhow::anyhow!("a load ended early"))),
    }
}

/// Runs `probe` again and again with `pause` in between, until it fails.
async fn every(
    pause: Duration,
    mut probe: impl AsyncFnMut() -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    loop {
        probe().await?;
        tokio::time::sleep(pause).await;
    }
}

/// Runs the cases. The table goes to standard output, a row as each case ends.
pub fn run(options: Options) -> anyhow::Result<()> {
    let cases = match &*options.cases {
        [] => Case::value_variants().iter().copied().filter(|case| *case != Case::Soak).collect(),
        chosen => chosen.to_vec(),
    };
    let trial = Trial { scale: Scale(options.scale), corpus: Corpus::new().into(), options };
    let mut failures = 0;
    println!("| Case | Seconds | Observed |\n|---|--:|---|");
    for case in cases {
        let started = Instant::now();
        let observed = block_on(trial.run(case)).unwrap_or_else(|error| {
            failures += 1;
            format!("**failed**: {error:#}")
        });
        let name = case.to_possible_value().expect("no case is skipped");
        println!("| `{}` | {} | {observed} |", name.get_name(), started.elapsed().as_secs());
    }
    ensure!(failures == 0, "cases that failed: {failures}");
    Ok(())
}
