//! The benchmark's tables, in Markdown.

use std::fs;

use super::Options;
use super::meter::{Meter, Series};
use crate::measure::{self, Steal, percentile};

#[derive(Clone, Copy)]
pub(super) enum Goal {
    AtMost(f64),
    AtLeast(f64),
    None,
}

pub(super) struct Report {
    steal: Steal,
    load_average: f64,
    figures: Vec<String>,
    loads: Vec<String>,
    remarks: Vec<String>,
    missed: usize,
}

impl Report {
    pub(super) fn start() -> anyhow::Result<Self> {
        Ok(Self {
            steal: Steal::start()?,
            load_average: measure::load_average()?,
            figures: Vec::new(),
            loads: Vec::new(),
            remarks: Vec::new(),
            missed: 0,
        })
    }

    /// `values` has Agora's, and then perhaps the peer's.
    pub(super) fn figure(&mut self, name: &str, values: &[f64], goal: Goal) {
        let (met, goal) = match goal {
            Goal::AtMost(most) => (values[0] <= most, format!("{most} or less")),
            Goal::AtLeast(least) => (values[0] >= least, format!("{least} or more")),
            Goal::None => (true, String::new()),
        };
        self.missed += usize::from(!met);
        let verdict = if met { "" } else { ": **missed**" };
        let [agora, peer] = [0, 1].map(|column| cell(values.get(column).copied()));
        let row = format!("| {name} | {agora} | {peer} | {goal}{verdict} |");
        eprintln!("{row}");
        self.figures.push(row);
    }

    pub(super) fn load(&mut self, name: &str, series: &Series) {
        let [least, cost, most] =
            [0, 50, 100].map(|percent| rounded(series.percentile(|one| one.cost, percent)));
        let micros = rounded(series.percentile(|one| one.cpu, 50) * 1e6);
        let rate = rounded(series.percentile(|one| one.rate, 50));
        let [p50, p99] = [50, 99].map(|percent| cell(series.latency(percent)));
        let steal = series.percentile(|one| one.steal, 100) * 100.0;
        let row = format!(
            "| {name} | {cost} ({least} to {most}) | {micros} | {rate} | {p50} | {p99} | {steal:.0}% |"
        );
        eprintln!("{row}");
        self.loads.push(row);
    }

    pub(super) fn remark(&mut self, sentence: String) {
        self.remarks.push(sentence);
    }

    pub(super) fn missed(&self) -> usize {
        self.missed
    }

    pub(super) fn print(&self, options: &Options, meter: &Meter) -> anyhow::Result<()> {
        let cpus = fs::read_to_string("/proc/cpuinfo")?;
        let model = cpus.lines().find_map(|line| line.strip_prefix("model name\t: "));
        println!(
            "{} cores of {}, shared with the load generator. Scale {}, median of {} rounds. \
             Load average {:.2} at the start, CPU steal {:.1}%.",
            std::thread::available_parallelism()?,
            model.unwrap_or(std::env::consts::ARCH),
            options.scale,
            options.rounds,
            self.load_average,
            self.steal.share()? * 100.0,
        );
        if !meter.units.is_empty() {
            let library = if options.libsodium.is_some() { "libsodium" } else { "ed25519-dalek" };
            let [least, unit, most] =
                [0, 50, 100].map(|percent| rounded(percentile(&meter.units, percent) * 1e6));
            println!("V is {unit} µs ({least} to {most}), by {library}.");
        }
        println!("\n| Figure | Agora | nostr-rs-relay | Goal |\n|---|--:|--:|---|");
        println!("{}", self.figures.join("\n"));
        if !self.loads.is_empty() {
            println!(
                "\n| Load | CPU in V (range) | CPU in µs | A second | p50 ms | p99 ms | Most steal |"
            );
            println!("|---|--:|--:|--:|--:|--:|--:|\n{}", self.loads.join("\n"));
        }
        for remark in &self.remarks {
            println!("\n{remark}");
        }
        Ok(())
    }
}

fn cell(value: Option<f64>) -> String {
    value.map(rounded).unwrap_or_default()
}

/// Three significant digits, or all of the whole ones.
fn rounded(value: f64) -> String {
    let decimals = [100.0, 10.0, 1.0, 0.1].iter().filter(|&&limit| value < limit).count();
    format!("{value:.decimals$}")
}
