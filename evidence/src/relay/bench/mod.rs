//! The relay's benchmark.

mod auditing;
mod bare;
mod baseline;
mod contender;
mod fanout;
mod growth;
mod joining;
mod meter;
mod million;
mod peer;
mod report;
mod serving;
mod writing;

use std::num::NonZero;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::ensure;
use clap::ValueEnum;

use self::contender::Contender;
use self::meter::Meter;
use self::peer::Peer;
use self::report::Report;
use super::corpus::Corpus;
use super::server::Server;
use super::{Scale, block_on};

const NO_SEARCH: &str = "search_topics = []\n";

/// Measures the relay, and prints Markdown tables. Fails if a figure misses its goal.
#[derive(Debug, clap::Parser)]
pub struct Options {
    /// A release build of `agora`
    agora: PathBuf,
    /// What to measure [default: everything]
    scenarios: Vec<Scenario>,
    /// A build of nostr-rs-relay 0.8.12, to measure beside it
    #[arg(long, value_name = "BINARY")]
    peer: Option<PathBuf>,
    /// An earlier build of `agora`, for `baseline` and to upgrade from in `million`
    #[arg(long, value_name = "BINARY")]
    baseline: Option<PathBuf>,
    /// Take V from libsodium, through a Python that has `PyNaCl` [default: from ed25519-dalek]
    #[arg(long, value_name = "PYTHON")]
    libsodium: Option<PathBuf>,
    /// Multiplies every count of records, requests and subscribers
    #[arg(long, default_value = "1")]
    scale: f64,
    /// How often each load is repeated
    #[arg(long, default_value = "5")]
    rounds: NonZero<usize>,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Scenario {
    /// Single records on 64 connections
    Ingest,
    /// The same with word search, which the rest leave off
    Search,
    /// The same from more authors than the relay remembers
    Strangers,
    /// Batches against single records
    Batch,
    /// Ingest under a large policy against none
    Policy,
    /// A mirror's catching up against batch ingest
    Mirror,
    /// Peers: a first copy of a million records, 100 differences, and 10,000 topics in step
    Joining,
    /// Pages of 100
    Page,
    /// The newest 20 of a topic, and of a tag
    Selections,
    /// A full audit against an export
    Audit,
    /// Ingest and pages beside an earlier build
    Baseline,
    /// An upgrade, and the dearest selections
    Million,
    /// Delivery to 1,000 subscribers, in bursts and paced
    Fanout,
    /// Resident memory, idle and for each subscriber
    Memory,
    /// Disk for each record
    Disk,
    /// A million records against 100,000
    Growth,
}

/// What every scenario works with.
struct Bench {
    options: Options,
    scale: Scale,
    corpus: Corpus,
    meter: Meter,
    report: Report,
}

impl Bench {
    fn rounds(&self) -> std::ops::Range<usize> {
        0..self.options.rounds.get()
    }

    async fn agora(&self, settings: &str) -> anyhow::Result<Server> {
        Server::start(&self.options.agora, &format!("{NO_SEARCH}{settings}")).await
    }

    /// A new Agora relay, and then a new peer if there is one.
    async fn contenders(&self) -> anyhow::Result<Vec<Contender>> {
        let mut contenders = vec![Contender::Agora(self.agora("").await?)];
        if let Some(binary) = &self.options.peer {
            contenders.push(Contender::Peer(Peer::start(binary).await?));
        }
        Ok(contenders)
    }

    async fn run(&mut self, scenario: Scenario) -> anyhow::Result<()> {
        match scenario {
            Scenario::Ingest => self.ingest().await,
            Scenario::Search => self.search().await,
            Scenario::Strangers => self.strangers().await,
            Scenario::Batch => self.batch().await,
            Scenario::Policy => self.policy().await,
            Scenario::Mirror => self.mirror().await,
            Scenario::Joining => self.joining().await,
            Scenario::Page => self.page().await,
            Scenario::Selections => self.selections().await,
            Scenario::Audit => self.audit().await,
            Scenario::Baseline => self.baseline().await,
            Scenario::Million => self.million().await,
            Scenario::Fanout => self.fanout().await,
            Scenario::Memory => self.memory().await,
            Scenario::Disk => self.disk().await,
            Scenario::Growth => self.growth().await,
        }
    }
}

/// Runs the scenarios. Progress goes to standard error, and the report to standard output.
pub fn run(options: Options) -> anyhow::Result<()> {
    let scenarios = match &*options.scenarios {
        [] => Scenario::value_variants().to_vec(),
        chosen => chosen.to_vec(),
    };
    let mut bench = Bench {
        scale: Scale(options.scale),
        corpus: Corpus::new(),
        meter: Meter::new(options.libsodium.clone()),
        report: Report::start()?,
        options,
    };
    let mut failures = 0;
    for scenario in scenarios {
        let started = Instant::now();
        bench.corpus = Corpus::new();
        // One scenario's failure does not cost the figures of the others.
        match block_on(bench.run(scenario)) {
            Ok(()) => eprintln!("{scenario:?} took {:.0?}", started.elapsed()),
            Err(error) => {
                eprintln!("{scenario:?} failed: {error:#}");
                failures += 1;
            }
        }
    }
    bench.report.print(&bench.options, &bench.meter)?;
    ensure!(failures == 0, "scenarios that failed: {failures}");
    ensure!(bench.report.missed() == 0, "goals missed: {}", bench.report.missed());
    ensure!(!cfg!(debug_assertions), "only a release build makes a fair load");
    Ok(())
}
