//! Each failure falls into exactly one of the client's classes.

use std::time::Duration;

use agora_router::ClientError::{Connection, InvalidResponse, Refused, Timeout};
use agora_router::{
    Lookup, PrivateKey, Refusal, Registration, RegistryClient, Route, RouterClient,
};

use crate::faulty::{Fault, JSON, Network, PATIENCE};

#[tokio::test]
async fn answers_are_sorted_by_status_media_type_and_body() {
    let network = Network::start().await;
    let alice = network.enroll("alice").await;
    let newer = r#"{"error":"version_mismatch","supported":["2030.1.1"]}"#;

    for (status, media_type, body, expected) in [
        (429, JSON, r#"{"error":"overloaded"}"#, Refused(Refusal::Overloaded)),
        (503, JSON, r#"{"error":"unavailable"}"#, Refused(Refusal::Unavailable)),
        (412, JSON, newer, Refused(Refusal::VersionMismatch)),
        (502, "text/html", "<h1>Bad Gateway</h1>", Connection),
        (503, "text/plain", "", Connection),
        (504, "application/json; charset=utf-8", "{}", Connection),
        (502, JSON, r#"{"error":"unavailable"}"#, InvalidResponse),
        (500, "text/html", "", InvalidResponse),
        (302, "text/html", "", InvalidResponse),
        (400, JSON, r#"{"error":"overloaded"}"#, InvalidResponse),
        (429, JSON, r#"{"error":"overloaded","wait":1}"#, InvalidResponse),
        (429, JSON, r#"{"error": "overloaded"}"#, InvalidResponse),
        (200, JSON, r#"{"kind":"cursor_invalid"}"#, InvalidResponse),
    ] {
        network.inject(Route::Poll, [Fault::Answer(status, media_type, body.to_owned())]);
        assert_eq!(network.router.anchor(&alice).await, Err(expected), "{status} {body}");
    }
}

#[tokio::test]
async fn a_broken_connection_is_not_a_timeout() {
    let network = Network::start().await;
    let alice = network.enroll("alice").await;

    network.inject(Route::Poll, [Fault::LoseRequest, Fault::Hang]);
    assert_eq!(network.router.anchor(&alice).await, Err(Connection));
    let hasty = RouterClient::new(network.origin.clone(), PATIENCE, Duration::from_millis(50));
    assert_eq!(hasty.anchor(&alice).await, Err(Timeout));
}

#[tokio::test]
async fn a_card_must_be_the_pinned_registrys_and_the_one_asked_for() {
    let network = Network::start().await;
    let (alice, bob) = (network.enroll("alice").await, network.enroll("bob").await);
    let lookup = Lookup::Name(alice.card().name().clone());
    assert_eq!(network.registry.lookup(&lookup).await, Ok(Some(alice.card().clone())));

    let key = PrivateKey::generate();
    let mispinned = RegistryClient::new(network.origin.clone(), key.public_key().clone(), PATIENCE);
    assert_eq!(mispinned.lookup(&lookup).await, Err(InvalidResponse));

    let swap = || Fault::Replace(alice.card().as_str().into(), bob.card().as_str().into());
    network.inject(Route::Lookup, [swap(), swap()]);
    assert_eq!(network.registry.lookup(&lookup).await, Err(InvalidResponse));
    assert_eq!(network.router.anchor(&alice).await, Err(Refused(Refusal::AuthenticationFailed)));

    let anothers = format!(r#"{{"agentCard":{},"kind":"registered"}}"#, bob.card().as_str());
    network.inject(Route::Register, [Fault::Answer(200, JSON, anothers)]);
    let request = Registration::new("bob".parse().unwrap(), key.public_key().clone());
    assert_eq!(
        network.registry.register(&request, &key, &network.token).await,
        Err(InvalidResponse)
    );
}

#[tokio::test]
async fn only_an_unseen_caller_needs_the_registry() {
    let network = Network::start().await;
    let (alice, bob) = (network.enroll("alice").await, network.enroll("bob").await);
    network.router.anchor(&alice).await.unwrap();

    network.inject(Route::Lookup, [Fault::LoseRequest]);
    network.say(&alice, &bob, "still here").await;
    assert_eq!(network.router.anchor(&bob).await, Err(Refused(Refusal::Unavailable)));
    network.router.anchor(&bob).await.unwrap();
}
