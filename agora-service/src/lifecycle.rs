//! What every server command needs from the process: signals, file descriptors and memory.

use std::io;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// Kept back from connections, for databases, logs, outgoing requests and the listener's reserve.
const RESERVED_DESCRIPTORS: u64 = 96;
const COLLECTION_INTERVAL: Duration = Duration::from_secs(5);

/// A token that SIGTERM or SIGINT cancels.
pub(crate) fn shutdown_on_signal() -> io::Result<CancellationToken> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let shutdown = CancellationToken::new();
    let guard = shutdown.clone().drop_guard();
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        drop(guard);
    });
    Ok(shutdown)
}

/// Raises the limit on open files as far as allowed, and says how many connections fit under it.
pub(crate) fn connections_available() -> io::Result<usize> {
    let descriptors = rlimit::increase_nofile_limit(u64::MAX)?;
    let spare = descriptors.saturating_sub(RESERVED_DESCRIPTORS).max(1);
    Ok(usize::try_from(spare).unwrap_or(usize::MAX))
}

/// The allocator returns freed memory to the system only in the course of other work, so a server
/// that falls idle would keep what its last burst took.
pub(crate) async fn keep_returning_memory() {
    loop {
        tokio::time::sleep(COLLECTION_INTERVAL).await;
        mimalloc::collect(false);
    }
}
