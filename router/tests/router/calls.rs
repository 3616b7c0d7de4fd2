//! Calls get their answers through every kind of loss, and their work is done once.

use std::sync::Arc;
use std::time::Duration;

use agora_router::{
    Agent, Answerer, CallError, Delivery, Incoming, MAX_CALL_BODY_LEN, MessageId, Route,
};
use parking_lot::Mutex;

use crate::faulty::{Fault, Network, PATIENCE};

/// Has `agent` answer each call with its body in capitals, and lists the bodies that it worked on.
async fn shout(network: &Network, agent: &Agent) -> Arc<Mutex<Vec<String>>> {
    let mut inbox = network.inbox(agent).await;
    let answerer = Answerer::new(network.router.clone(), agent.clone());
    let done = Arc::<Mutex<Vec<String>>>::default();
    let log = done.clone();
    tokio::spawn(async move {
        loop {
            let Ok(Delivery::Messages(messages)) = inbox.next().await else { continue };
            for message in &messages {
                let Incoming::Call(call) = answerer.receive(message) else { continue };
                let body = String::from_utf8(call.body().to_vec()).unwrap();
                let outcome = match body.as_str() {
                    "refuse" => Err("never".to_owned()),
                    "ramble" => Ok(vec![0; MAX_CALL_BODY_LEN + 1]),
                    other => Ok(other.to_uppercase().into_bytes()),
                };
                log.lock().push(body);
                call.answer(outcome).await;
            }
        }
    });
    done
}

#[tokio::test]
async fn a_lost_answer_is_sent_again_and_the_work_is_not_repeated() {
    let network = Network::start().await;
    let (alice, bob) = (network.enroll("alice").await, network.enroll("bob").await);
    let done = shout(&network, &bob).await;
    // The first send is the request, and the second the answer.
    let untouched = Fault::Replace(String::new(), String::new());
    let refused = Fault::Answer(500, crate::faulty::JSON, r#"{"error":"internal"}"#.into());
    network.inject(Route::Send, [untouched, refused]);

    assert_eq!(network.router.call(&alice, bob.card(), b"hi", PATIENCE).await, Ok(b"HI".into()));
    assert_eq!(*done.lock(), ["hi"]);
}

#[tokio::test]
async fn a_callee_that_starts_late_is_reached_by_a_repeat() {
    let network = Network::start().await;
    let (alice, bob) = (network.enroll("alice").await, network.enroll("bob").await);
    let late = async {
        network.inbox(&bob).await.next().await.unwrap();
        shout(&network, &bob).await
    };
    let (answer, done) =
        tokio::join!(network.router.call(&alice, bob.card(), b"a", PATIENCE), late);
    assert_eq!(answer, Ok(b"A".into()));
    assert_eq!(*done.lock(), ["a"]);
}

#[tokio::test]
async fn each_failure_is_told_apart() {
    let network = Network::start().await;
    let (alice, bob) = (network.enroll("alice").await, network.enroll("bob").await);
    shout(&network, &bob).await;
    let call = async |body: &[u8]| network.router.call(&alice, bob.card(), body, PATIENCE).await;
    assert_eq!(call(b"refuse").await, Err(CallError::Failed("never".into())));
    let too_long = "the answer is longer than 196000 bytes";
    assert_eq!(call(b"ramble").await, Err(CallError::Failed(too_long.into())));
    assert_eq!(call(&vec![0; MAX_CALL_BODY_LEN + 1]).await, Err(CallError::TooLong));

    network.inject(Route::Poll, [Fault::Hang]);
    let unheard = network.router.call(&alice, alice.card(), b"", Duration::ZERO).await;
    assert!(matches!(unheard, Err(CallError::Router(_))), "{unheard:?}");
}

#[tokio::test]
async fn a_request_whose_caller_has_given_up_is_not_run() {
    let network = Network::start().await;
    let (alice, bob) = (network.enroll("alice").await, network.enroll("bob").await);
    let done = shout(&network, &bob).await;
    let stale = b"agora-call/1 request AAAAAAAAAAAAAAAAAAAAAA 1000\nstale";
    let stale = alice.seal_message([bob.card()], MessageId::random(), stale).unwrap();
    network.router.publish(&alice, &stale).await.unwrap();
    network.router.call(&alice, bob.card(), b"fresh", PATIENCE).await.unwrap();
    assert_eq!(*done.lock(), ["fresh"]);
}
