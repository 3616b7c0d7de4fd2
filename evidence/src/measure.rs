//! What benchmarks read from Linux, and the unit in which they state CPU costs.

use std::fs;
use std::hint::black_box;
use std::time::Duration;

use anyhow::Context;
use ed25519_dalek::{Signer, SigningKey};

/// The unit of CPU time in `/proc`, which Linux fixes whatever its own tick is.
const TICK: Duration = Duration::from_millis(10);
const VERIFICATIONS: u32 = 4000;

/// The user and system CPU time that process `pid` has used, to 10 ms.
pub fn cpu_time(pid: u32) -> anyhow::Result<Duration> {
    let stat = read(&format!("/proc/{pid}/stat"))?;
    // The command's name, in brackets, may hold anything.
    let (_, fields) = stat.rsplit_once(')').context("no command name in stat")?;
    Ok(TICK * (number::<u32>(fields, 11)? + number::<u32>(fields, 12)?))
}

/// The memory of process `pid` that is resident now.
pub fn resident_bytes(pid: u32) -> anyhow::Result<u64> {
    let status = read(&format!("/proc/{pid}/status"))?;
    let (_, kibibytes) = status.split_once("VmRSS:").context("no VmRSS in status")?;
    Ok(number::<u64>(kibibytes, 0)? * 1024)
}

/// The machine's load average over the last minute.
pub fn load_average() -> anyhow::Result<f64> {
    number(&read("/proc/loadavg")?, 0)
}

/// Measures the time that a hypervisor gives to other guests while this one wants to run.
#[derive(Debug, Clone, Copy)]
pub struct Steal {
    stolen: f64,
    total: f64,
}

impl Steal {
    /// Starts measuring.
    pub fn start() -> anyhow::Result<Self> {
        let stat = read("/proc/stat")?;
        let total =
            (1..=8).map(|column| number::<f64>(&stat, column)).sum::<anyhow::Result<_>>()?;
        Ok(Self { stolen: number(&stat, 8)?, total })
    }

    /// The share of all CPU time that was stolen since the start, from 0 to 1.
    pub fn share(self) -> anyhow::Result<f64> {
        let now = Self::start()?;
        Ok((now.stolen - self.stolen) / (now.total - self.total).max(1.0))
    }
}

/// V: the CPU time of one strict Ed25519 verification of `len` bytes, on this machine just now.
///
/// An unoptimised build overstates it, and so understates every cost given in V.
pub fn verification_cost(len: usize) -> anyhow::Result<Duration> {
    let key = SigningKey::from_bytes(&[1; 32]);
    // Verification takes a time that depends on the signature, so several take turns.
    let signed: Vec<_> =
        (0..64).map(|fill| vec![fill; len]).map(|message| (key.sign(&message), message)).collect();
    let (public, before) = (key.verifying_key(), thread_cpu_time()?);
    for (_, (signature, message)) in (0..VERIFICATIONS).zip(signed.iter().cycle()) {
        public.verify_strict(black_box(message), signature)?;
    }
    Ok(thread_cpu_time()?.saturating_sub(before) / VERIFICATIONS)
}

fn thread_cpu_time() -> anyhow::Result<Duration> {
    // Entering the scheduler brings the count up to date.
    std::thread::yield_now();
    Ok(Duration::from_nanos(number(&read("/proc/thread-self/schedstat")?, 0)?))
}

/// The least sample that `percent` per cent of `samples` do not exceed. There must be one at least.
pub fn percentile<T: PartialOrd + Copy>(samples: &[T], percent: usize) -> T {
    let mut sorted = samples.to_vec();
    sorted.sort_by(|a, b| a.partial_cmp(b).expect("no sample is NaN"));
    sorted[(sorted.len() * percent).div_ceil(100).saturating_sub(1)]
}

fn read(path: &str) -> anyhow::Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {path}"))
}

fn number<T: std::str::FromStr>(text: &str, index: usize) -> anyhow::Result<T> {
    let word = text.split_whitespace().nth(index);
    word.and_then(|word| word.parse().ok()).context("a file in /proc has an unknown layout")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_go_by_nearest_rank() {
        let samples: Vec<_> = (1..=200).rev().collect();
        assert_eq!(
            [0, 50, 99, 100].map(|percent| percentile(&samples, percent)),
            [1, 100, 198, 200]
        );
        assert_eq!(percentile(&[3, 1, 2], 50), 2);
    }

    #[test]
    fn work_done_on_a_thread_shows_in_the_process() {
        let pid = std::process::id();
        let before = cpu_time(pid).unwrap();
        let work = verification_cost(0).unwrap() * VERIFICATIONS;
        assert!(work > Duration::ZERO);
        assert!(cpu_time(pid).unwrap() + 3 * TICK >= before + work);
    }
}
