//! The Registry from signed request to result, over a real database.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use http::HeaderValue;
use tempfile::TempDir;

use super::*;
use crate::fixtures::TestClock;
use crate::wire::proof::Proof;
use crate::{OperationId, PrincipalId, PrivateKey, RegisterResult, WireVersion};

const TOKEN: &str = "let-me-in";

async fn open(directory: &Path, clock: &TestClock) -> RegistryServer {
    RegistryServer::open(directory, TOKEN.parse().unwrap(), clock.clone()).await.unwrap()
}

fn plain_fields() -> HeaderMap {
    fields_in(WireVersion::V1026)
}

fn fields_in(version: WireVersion) -> HeaderMap {
    proof::plain_fields(HeaderValue::from_static("registry.example"), version)
}

fn applicant(name: &str) -> (Registration, PrivateKey) {
    let key = PrivateKey::generate();
    (Registration::new(name.parse().unwrap(), key.public_key().clone()), key)
}

fn sign(request: &Registration, key: &PrivateKey, token: &str) -> HeaderMap {
    let mut fields = plain_fields();
    fields.insert(AUTHORIZATION, token.parse::<AdmissionToken>().unwrap().field());
    proof::sign(Route::Register, fields, request.encode().as_bytes(), key, &(0..=10)).unwrap()
}

async fn submit(
    registry: &RegistryServer,
    fields: &HeaderMap,
    request: &Registration,
) -> Result<RegisterResult, Refusal> {
    let text = registry.register(fields, request.encode().as_bytes()).await?;
    let result = Json::parse(text.as_bytes()).unwrap();
    Ok(RegisterResult::decode(result, request, registry.public_key()).unwrap())
}

async fn enroll(registry: &RegistryServer, request: &Registration, key: &PrivateKey) -> AgentCard {
    match submit(registry, &sign(request, key, TOKEN), request).await {
        Ok(RegisterResult::Registered(card)) => card,
        other => panic!("expected a card, got {other:?}"),
    }
}

async fn find(registry: &RegistryServer, lookup: &Lookup) -> Result<String, Refusal> {
    registry.lookup(&plain_fields(), lookup.encode().as_bytes()).await
}

#[tokio::test]
async fn a_repeat_gets_the_same_card_and_conflicts_come_in_order() {
    let directory = TempDir::new().unwrap();
    let registry = open(directory.path(), &TestClock::default()).await;
    let ((alice, key), (bob, bobs_key)) = (applicant("alice"), applicant("bob"));
    let card = enroll(&registry, &alice, &key).await;
    enroll(&registry, &bob, &bobs_key).await;
    let (newcomer, new_key) = applicant("alice");
    let renamed = Registration { name: bob.name, ..alice.clone() };
    let reassigned = Registration { principal_id: PrincipalId::random(), ..alice.clone() };
    let anew = Registration { operation_id: OperationId::random(), ..renamed.clone() };

    for (request, key, expected) in [
        (renamed, &key, RegisterResult::IdempotencyConflict),
        (reassigned, &key, RegisterResult::IdempotencyConflict),
        (anew, &key, RegisterResult::KeyAlreadyRegistered),
        (newcomer, &new_key, RegisterResult::NameTaken),
        (alice, &key, RegisterResult::Registered(card)),
    ] {
        assert_eq!(submit(&registry, &sign(&request, key, TOKEN), &request).await, Ok(expected));
    }
}

#[tokio::test]
async fn registration_needs_the_token_and_the_key() {
    let directory = TempDir::new().unwrap();
    let registry = open(directory.path(), &TestClock::default()).await;
    let (alice, key) = applicant("alice");

    for fields in [sign(&alice, &key, "let-me-inn"), sign(&alice, &PrivateKey::generate(), TOKEN)] {
        assert_eq!(submit(&registry, &fields, &alice).await, Err(Refusal::AuthenticationFailed));
    }
    let found = find(&registry, &Lookup::Name(alice.name)).await;
    assert_eq!(found, Ok(LookupResult::NotFound.encode()));
}

#[tokio::test]
async fn a_look_up_needs_the_version_and_no_credential() {
    let directory = TempDir::new().unwrap();
    let registry = open(directory.path(), &TestClock::default()).await;
    let (alice, key) = applicant("alice");
    let (signed, body) = (sign(&alice, &key, TOKEN), Lookup::Name(alice.name).encode());

    assert_eq!(registry.lookup(&HeaderMap::new(), b"{").await, Err(Refusal::VersionMismatch));
    assert_eq!(registry.lookup(&signed, body.as_bytes()).await, Err(Refusal::Malformed));
    assert_eq!(registry.lookup(&plain_fields(), b"{}").await, Err(Refusal::Malformed));
}

#[tokio::test]
async fn the_key_cards_and_nonces_outlive_the_process_in_private_files() {
    let (parent, clock) = (TempDir::new().unwrap(), TestClock::default());
    let directory = parent.path().join("new");
    assert!(matches!(RegistryServer::public_key_in(&directory).await, Err(StoreError::Missing(_))));
    let first = open(&directory, &clock).await;
    let (alice, key) = applicant("alice");
    let card = enroll(&first, &alice, &key).await;
    let used = sign(&alice, &key, TOKEN);
    submit(&first, &used, &alice).await.unwrap();
    for entry in fs::read_dir(&directory).unwrap() {
        assert_eq!(entry.unwrap().metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    first.close().await;
    assert!(!first.is_ready().await);
    assert_eq!(find(&first, &Lookup::Id(card.agent_id())).await, Err(Refusal::Unavailable));

    assert_eq!(&RegistryServer::public_key_in(&directory).await.unwrap(), first.public_key());
    let second = open(&directory, &clock).await;
    assert_eq!(submit(&second, &used, &alice).await, Err(Refusal::AuthenticationFailed));
    for lookup in [Lookup::Id(card.agent_id()), Lookup::Name(alice.name.clone())] {
        assert_eq!(find(&second, &lookup).await, Ok(LookupResult::Found(card.as_str()).encode()));
    }
    assert_eq!(enroll(&second, &alice, &key).await, card);
}

#[tokio::test]
async fn a_full_nonce_table_claims_nothing_until_one_expires() {
    let (directory, clock) = (TempDir::new().unwrap(), TestClock::default());
    let registry = open(directory.path(), &clock).await;

    for (now, nonce, expires, expected) in [
        (0, 1, 5, Ok(())),
        (5, 2, 9, Err(Refusal::Overloaded)),
        (5, 1, 9, Err(Refusal::AuthenticationFailed)),
        (6, 1, 5, Err(Refusal::AuthenticationFailed)),
        (6, 2, 9, Ok(())),
    ] {
        clock.set(now);
        let claimed = registry.store.claim_nonce(Proof { nonce: [nonce; 16], expires }, 1, &clock);
        assert_eq!(claimed.await.unwrap(), expected, "nonce {nonce} at {now}");
    }
}

#[tokio::test]
async fn a_card_is_in_the_version_of_its_registration_and_is_found_only_in_that() {
    let directory = TempDir::new().unwrap();
    let registry = open(directory.path(), &TestClock::default()).await;
    let ((alice, key), mut later) = (applicant("alice"), fields_in(WireVersion::V1030));
    let (lookup, body) = (Lookup::Name(alice.name.clone()), alice.encode());
    later.insert(AUTHORIZATION, TOKEN.parse::<AdmissionToken>().unwrap().field());
    let later = proof::sign(Route::Register, later, body.as_bytes(), &key, &(0..=10)).unwrap();

    let Ok(RegisterResult::Registered(card)) = submit(&registry, &later, &alice).await else {
        panic!("expected a card");
    };
    assert_eq!(card.version(), WireVersion::V1030);
    let found = registry.lookup(&fields_in(WireVersion::V1030), lookup.encode().as_bytes()).await;
    assert_eq!(found, Ok(LookupResult::Found(card.as_str()).encode()));
    assert_eq!(find(&registry, &lookup).await, Ok(LookupResult::NotFound.encode()));
    let again = submit(&registry, &sign(&alice, &key, TOKEN), &alice).await;
    assert_eq!(again, Ok(RegisterResult::IdempotencyConflict));
}
