use std::time::Duration;

use agora_core::ports::{Clock, PublicationState};
use agora_matrix::RoomState;

use crate::fixture::{Bench, eventually, listing};
use crate::stand_in::{Call, Fault};

const MONTH: Duration = Duration::from_hours(30 * 24);

/// Its clock is a month ahead of the true time.
async fn running_fast() -> Bench {
    let bench = Bench::start(listing(&["a"])).await;
    bench.clock.advance(MONTH);
    bench.receives(&bench.published_elsewhere("a", 1)).await;
    bench.await_room("a", RoomState::Complete).await;
    bench
}

#[tokio::test]
async fn setting_the_clock_back_neither_lengthens_nor_ends_a_wait() {
    let bench = running_fast().await;
    bench.server.inject(Call::Send, [Fault::throttle(240_000)]);
    bench.server.inject(Call::History, [Fault::throttle(240_000)]);
    let sent = bench.submit("a").await;
    eventually(async || bench.is_held_up(&sent).await).await;
    let missed = bench.published_elsewhere("a", 70);
    eventually(async || bench.room("a").await.hold.is_some()).await;

    let held_until = async || bench.room("a").await.hold.unwrap().not_before.unwrap();
    let before = held_until().await;
    bench.clock.correct();
    eventually(async || held_until().await < before).await;
    assert!(held_until().await > bench.clock.now() + Duration::from_mins(1));
    assert_eq!(bench.state(&sent).await, PublicationState::Pending);

    bench.clock.advance(Duration::from_mins(5));
    // A leap forwards counts only if the schedule has read the clock since the step back.
    bench.hurry_until(async || bench.state(&sent).await == PublicationState::Forwarded).await;
    eventually(async || bench.has(&missed[0]).await).await;
}

#[tokio::test]
async fn a_wait_from_a_clock_that_was_corrected_during_a_stop_is_over() {
    let bench = running_fast().await;
    bench.server.inject(Call::Send, [Fault::throttle(240_000)]);
    let sent = bench.submit("a").await;
    eventually(async || bench.is_held_up(&sent).await).await;
    let bench = bench.stopped().await;
    bench.clock.correct();
    let bench = bench.restart(|_| ()).await;
    eventually(async || bench.state(&sent).await == PublicationState::Forwarded).await;
}

#[tokio::test]
async fn hours_that_the_clock_lost_during_a_stop_lengthen_no_wait() {
    let bench = Bench::start(listing(&["a"])).await;
    bench.clock.advance(Duration::from_hours(23));
    bench.await_room("a", RoomState::Complete).await;
    bench.server.inject(Call::History, [Fault::throttle(240_000)]);
    bench.published_elsewhere("a", 70);
    eventually(async || bench.room("a").await.hold.is_some()).await;
    bench.server.inject(Call::Create, [Fault::throttle(240_000)]);
    let sent = bench.submit("b").await;
    eventually(async || bench.room("b").await.trouble.is_some()).await;

    let bench = bench.stopped().await;
    bench.clock.correct();
    let bench = bench.restart(|_| ()).await;
    eventually(async || bench.state(&sent).await == PublicationState::Forwarded).await;
    let left =
        bench.room("a").await.hold.unwrap().not_before.unwrap().duration_since(bench.clock.now());
    assert!((1..=240).contains(&left.as_secs()), "{left:?}");
}
