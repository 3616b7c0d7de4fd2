//! What every server command needs from the process: signals and file descriptors.

use std::io;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// Kept back from connections, for databases, logs and outgoing requests.
const RESERVED_DESCRIPTORS: u64 = 64;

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
