//! What a load costs a server.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};

use crate::measure::{self, Steal, percentile};
use crate::relay::real;

const RECORD_LEN: usize = 700;
/// One sample of V serves as the end of one load and the start of the next.
const FRESH: Duration = Duration::from_secs(1);
const LIBSODIUM: &str = "
import nacl.signing, time
key = nacl.signing.SigningKey.generate()
signed, start = key.sign(bytes(700)), time.process_time()
for _ in range(2000):
    key.verify_key.verify(signed)
print((time.process_time() - start) / 2000)
";

/// One round of one load.
pub(super) struct Sample {
    /// The server's CPU seconds for each operation.
    pub(super) cpu: f64,
    /// The same in V.
    pub(super) cost: f64,
    /// Operations a second.
    pub(super) rate: f64,
    pub(super) steal: f64,
    pub(super) latencies: Vec<Duration>,
}

/// The rounds of one load.
#[derive(Default)]
pub(super) struct Series(pub(super) Vec<Sample>);

impl Series {
    pub(super) fn percentile(&self, figure: fn(&Sample) -> f64, percent: usize) -> f64 {
        percentile(&self.0.iter().map(figure).collect::<Vec<_>>(), percent)
    }

    pub(super) fn cost(&self) -> f64 {
        self.percentile(|sample| sample.cost, 50)
    }

    /// Over the requests of all rounds, in milliseconds.
    pub(super) fn latency(&self, percent: usize) -> Option<f64> {
        let all: Vec<_> = self.0.iter().flat_map(|sample| &sample.latencies).collect();
        (!all.is_empty()).then(|| percentile(&all, percent).as_secs_f64() * 1e3)
    }

    /// The median of the ratios in each round, so that the machine's drift cancels out.
    pub(super) fn over(&self, other: &Self, figure: fn(&Sample) -> f64) -> f64 {
        let ratios = self.0.iter().zip(&other.0).map(|(one, other)| {
            // A load too short for the CPU clock's tick has no ratio that could meet a goal.
            if figure(other) > 0.0 { figure(one) / figure(other) } else { f64::INFINITY }
        });
        percentile(&ratios.collect::<Vec<_>>(), 50)
    }
}

pub(super) struct Meter {
    python: Option<PathBuf>,
    /// Every sample of V, in seconds.
    pub(super) units: Vec<f64>,
    sampled: Instant,
}

impl Meter {
    pub(super) fn new(python: Option<PathBuf>) -> Self {
        Self { python, units: Vec::new(), sampled: Instant::now() }
    }

    /// Runs `load`, which makes process `pid` do `operations` and gives their latencies.
    pub(super) async fn measure(
        &mut self,
        pid: u32,
        operations: usize,
        load: impl Future<Output = anyhow::Result<Vec<Duration>>>,
    ) -> anyhow::Result<Sample> {
        let unit = self.recent_unit()?;
        let (steal, before, started) = (Steal::start()?, measure::cpu_time(pid)?, Instant::now());
        let latencies = load.await?;
        let rate = real(operations) / started.elapsed().as_secs_f64();
        let cpu = measure::cpu_time(pid)?.saturating_sub(before).as_secs_f64() / real(operations);
        let steal = steal.share()?;
        Ok(Sample { cpu, cost: cpu / unit.midpoint(self.unit()?), rate, steal, latencies })
    }

    pub(super) fn recent_unit(&mut self) -> anyhow::Result<f64> {
        match self.units.last() {
            Some(&unit) if self.sampled.elapsed() < FRESH => Ok(unit),
            _ => self.unit(),
        }
    }

    fn unit(&mut self) -> anyhow::Result<f64> {
        let unit = match &self.python {
            None => measure::verification_cost(RECORD_LEN)?.as_secs_f64(),
            Some(python) => {
                let output = Command::new(python).args(["-c", LIBSODIUM]).output();
                let output = output.with_context(|| format!("cannot run {}", python.display()))?;
                ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
                String::from_utf8(output.stdout)?.trim().parse()?
            }
        };
        self.units.push(unit);
        self.sampled = Instant::now();
        Ok(unit)
    }
}
