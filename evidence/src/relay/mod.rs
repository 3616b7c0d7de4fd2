//! The relay under load and under faults, driven from outside as a real process on loopback.

pub mod bench;
mod corpus;
pub mod faults;
mod link;
mod load;
mod process;
mod server;

/// Runs `work` on one thread, which leaves the other cores to the server.
fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    rlimit::increase_nofile_limit(u64::MAX)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}

#[expect(clippy::cast_precision_loss, reason = "counts here are far below 2^53")]
fn real(count: impl TryInto<u64>) -> f64 {
    count.try_into().map_or(f64::NAN, |count| count as f64)
}

fn mebibytes(bytes: u64) -> f64 {
    real(bytes) / f64::from(1 << 20)
}

/// Shrinks or grows the amounts of a run.
#[derive(Debug, Clone, Copy)]
struct Scale(f64);

impl Scale {
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "it saturates")]
    fn of(self, count: usize) -> usize {
        ((real(count) * self.0) as usize).max(1)
    }
}
