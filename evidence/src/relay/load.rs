//! Closed-loop load: each connection sends its next request once the last is answered.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;

/// Shares `requests` among `connections`, and gives the time that each took.
pub(super) async fn drive<C, R>(
    connections: &mut [C],
    requests: impl IntoIterator<Item = R>,
    exchange: impl AsyncFn(&mut C, R) -> anyhow::Result<()>,
) -> anyhow::Result<Vec<Duration>> {
    let waiting = RefCell::new(requests.into_iter());
    let next = || waiting.borrow_mut().next();
    let times = try_join_all(connections.iter_mut().map(async |connection| {
        let mut times = Vec::new();
        while let Some(request) = next() {
            let started = Instant::now();
            exchange(connection, request).await?;
            times.push(started.elapsed());
        }
        anyhow::Ok(times)
    }));
    Ok(times.await?.concat())
}

/// Opens `count` of something, one after another.
pub(super) async fn several<T>(
    count: usize,
    open: impl AsyncFn() -> anyhow::Result<T>,
) -> anyhow::Result<Vec<T>> {
    let mut opened = Vec::new();
    for _ in 0..count {
        opened.push(open().await?);
    }
    Ok(opened)
}

/// Asks `is_done` every few milliseconds.
pub(super) async fn until(
    what: &str,
    is_done: impl AsyncFn() -> anyhow::Result<bool>,
) -> anyhow::Result<()> {
    let started = Instant::now();
    while !is_done().await? {
        anyhow::ensure!(started.elapsed() < Duration::from_mins(3), "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}
