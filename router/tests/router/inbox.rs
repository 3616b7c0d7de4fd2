//! The cursor moves only past verified messages, and every loss is reported.

use agora_router::{ClientError, Delivery, InboxError, Route};

use crate::faulty::{Fault, Network, note, texts};

#[tokio::test]
async fn a_batch_with_a_false_message_is_refused_whole_and_read_again() {
    let network = Network::start().await;
    let (alice, bob) = (network.enroll("alice").await, network.enroll("bob").await);
    let mut inbox = network.inbox(&bob).await;
    network.say(&alice, &bob, "one").await;
    let second = network.say(&alice, &bob, "two").await;
    let signature = |text: &str| text.rsplit_once(':').unwrap().1.to_owned();
    let for_another = note(&alice, &alice, "two");

    for (from, to) in [
        (signature(second.as_str()), signature(for_another.as_str())),
        (second.as_str().to_owned(), for_another.as_str().to_owned()),
    ] {
        network.inject(Route::Poll, [Fault::Replace(from, to)]);
        assert_eq!(inbox.next().await, Err(InboxError::Forged(alice.id())));
    }
    assert_eq!(texts(&mut inbox).await, ["one", "two"]);
}

#[tokio::test]
async fn nothing_is_skipped_while_a_server_is_out_of_reach() {
    let network = Network::start().await;
    let (alice, bob) = (network.enroll("alice").await, network.enroll("bob").await);
    let mut inbox = network.inbox(&bob).await;
    network.say(&alice, &bob, "hello").await;

    network.inject(Route::Poll, [Fault::LoseAnswer]);
    network.inject(Route::Lookup, [Fault::LoseRequest]);
    assert_eq!(inbox.next().await, Err(InboxError::Router(ClientError::Connection)));
    assert_eq!(inbox.next().await, Err(InboxError::Registry(ClientError::Connection)));
    assert_eq!(texts(&mut inbox).await, ["hello"]);
}

#[tokio::test]
async fn a_gap_and_a_restart_are_told_apart_and_listening_goes_on() {
    let network = Network::start().await;
    let (alice, bob) = (network.enroll("alice").await, network.enroll("bob").await);
    let mut inbox = network.inbox(&bob).await;

    for _ in 0..4 {
        network.say(&alice, &bob, "lost").await;
    }
    assert_eq!(inbox.next().await, Ok(Delivery::Gap));
    network.say(&alice, &bob, "after the gap").await;
    assert_eq!(texts(&mut inbox).await, ["after the gap"]);

    network.restart_router();
    assert_eq!(inbox.next().await, Ok(Delivery::Restart));
    network.say(&alice, &bob, "after the restart").await;
    assert_eq!(texts(&mut inbox).await, ["after the restart"]);
}
