//! Sending until there is a receipt, without appending twice.

use agora_router::{ClientError, MessageId, PublishError, Refusal, Route};

use crate::faulty::{Fault, JSON, Network, note, texts};

fn refusal(refusal: Refusal) -> Fault {
    let (status, body) = refusal.encode();
    Fault::Answer(status.as_u16(), JSON, body)
}

#[tokio::test]
async fn a_message_arrives_once_whatever_was_lost() {
    let network = Network::start().await;
    let (alice, bob) = (network.enroll("alice").await, network.enroll("bob").await);
    let mut inbox = network.inbox(&bob).await;

    for faults in [
        vec![Fault::LoseRequest],
        vec![Fault::LoseAnswer],
        vec![Fault::LoseAnswer, Fault::LoseRequest],
        vec![refusal(Refusal::Overloaded), Fault::LoseAnswer],
    ] {
        network.inject(Route::Send, faults);
        let message = network.say(&alice, &bob, "once").await;
        network.router.publish(&alice, &message).await.unwrap();
        assert_eq!(texts(&mut inbox).await, ["once"]);
    }
}

#[tokio::test]
async fn a_restart_is_followed_unless_the_old_instance_may_have_the_message() {
    let network = Network::start().await;
    let alice = network.enroll("alice").await;
    let message = note(&alice, &alice, "hello");
    let (old, _) = network.router.anchor(&alice).await.unwrap();

    network.inject(Route::Send, [Fault::Restart]);
    assert_ne!(network.router.publish(&alice, &message).await.unwrap(), old);

    network.inject(Route::Send, [Fault::LoseAnswer, Fault::Restart]);
    assert_eq!(network.router.publish(&alice, &message).await, Err(PublishError::Unconfirmed));
}

#[tokio::test]
async fn what_cannot_succeed_is_not_tried_again() {
    let network = Network::start().await;
    let (alice, bob) = (network.enroll("alice").await, network.enroll("bob").await);
    let id = MessageId::random();
    let [first, second] =
        [b"a", b"b"].map(|body| alice.sign_message([bob.id()], id, body).unwrap());
    network.router.publish(&alice, &first).await.unwrap();

    assert_eq!(network.router.publish(&alice, &second).await, Err(PublishError::Conflict));
    assert_eq!(network.router.publish(&bob, &first).await, Err(PublishError::Invalid));
    network.inject(Route::Send, [refusal(Refusal::AuthenticationFailed)]);
    let refused = ClientError::Refused(Refusal::AuthenticationFailed);
    assert_eq!(network.router.publish(&alice, &first).await, Err(refused.into()));
}
