//! Scoped claims' nonces, from admission to the disk.

use std::sync::Arc;

use agora_core::plan::Action;
use agora_core::policy::Policy;
use agora_core::ports::{Clock, ManualClock};
use agora_core::{
    Caller, Code, Council, Digest, Draft, Identity, NymCertificate, Origin, Relay, RelayParts,
    Rights, SecretKey, VerifiedRecord, json,
};
use agora_store::{SqliteStore, audit};
use bytes::Bytes;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use sqlx::{Connection, SqliteConnection};
use tempfile::TempDir;

use crate::opening::{open, tamper};

const CLIENT: Origin = Origin::Submitted {
    topic: None,
    caller: Caller { rights: Rights::Anonymous, is_local: false, address: None },
};

fn hour(hours: i64) -> Timestamp {
    "2026-01-01T00:00:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_hours(hours)
}

fn council() -> SecretKey {
    SecretKey::from_seed(&[1; 32])
}

/// A record whose claim lasts an hour and has the same nonce as every other one here.
fn claimed(draft: Draft) -> Bytes {
    let nym = SecretKey::from_seed(&[2; 32]);
    let certificate = NymCertificate::issue(&council(), nym.public(), &[], hour(0), hour(9));
    let record = draft.by_nym(&certificate.unwrap()).sign_with_claim(&nym, hour(0), hour(1));
    let mut members = record.unwrap().members().clone();
    let (proof, nonce) =
        (&mut members["author/nym-proof"], json!("base64url:always-the-very-same"));
    proof["scoped-claim/request"]["nonce"] = nonce.clone();
    let request = Digest::of(json::canonical(&proof["scoped-claim/request"]));
    let presentation = &mut proof["scoped-claim/presentation"];
    (presentation["nonce"], presentation["request/digest"]) = (nonce, json!(request));
    presentation["proof/material"].as_object_mut().unwrap().remove("signature");
    presentation["proof/material"]["signature"] = json!(nym.sign(json::canonical(presentation)));
    Draft::from_value(members).unwrap().sign(&nym, hour(0)).unwrap().canonical().to_owned().into()
}

fn comment(text: &str) -> Draft {
    Draft::comment(&"town/square".parse().unwrap(), text)
}

struct Fixture {
    relay: Arc<Relay>,
    store: Arc<SqliteStore>,
    clock: Arc<ManualClock>,
    folder: TempDir,
}

impl Fixture {
    async fn open(folder: TempDir) -> Self {
        let store = open(folder.path()).await.unwrap();
        let (store, clock) = (Arc::new(store), Arc::new(ManualClock::new(hour(0))));
        let key = SecretKey::generate();
        let parts = RelayParts {
            identity: Identity { relay_id: "test".into(), key, keeps_local_topics: false },
            policy: Self::policy(Some(clock.now())),
            store: store.clone(),
            clock: clock.clone(),
            transports: Vec::new(),
        };
        Self { relay: Relay::start(parts).await.unwrap(), store, clock, folder }
    }

    fn policy(revocations_as_of: Option<Timestamp>) -> Policy {
        let mut policy = Policy { strict_parent_refs: true, ..Policy::default() };
        policy.nym.trusted_councils = vec![Council(council().public())];
        policy.nym.kinds = vec!["comment".to_owned()];
        policy.scoped_claims.enabled = true;
        policy.scoped_claims.revocations_as_of = revocations_as_of;
        policy
    }

    /// Whether each record was new, when they are offered together.
    async fn offer(&self, records: &[Bytes]) -> Vec<Result<bool, Code>> {
        let outcomes = self.relay.ingest_all(records, &CLIENT).await.into_iter();
        outcomes.map(|outcome| outcome.map(|one| one.is_new).map_err(|no| no.code())).collect()
    }

    async fn nonces(&self) -> i64 {
        assert_eq!(audit(self.folder.path()).await.unwrap().problems, [""; 0]);
        let file = self.folder.path().join("agora.sqlite");
        let mut connection = SqliteConnection::connect(file.to_str().unwrap()).await.unwrap();
        let query = sqlx::query_scalar("SELECT count(*) FROM claim_nonces");
        query.fetch_one(&mut connection).await.unwrap()
    }
}

#[tokio::test]
async fn a_nonce_serves_one_record_within_a_batch_and_across_a_restart() {
    let fixture = Fixture::open(TempDir::new().unwrap()).await;
    let (first, second) = (claimed(comment("first")), claimed(comment("second")));
    let batch = [first.clone(), second, first];
    assert_eq!(fixture.offer(&batch).await, [Ok(true), Err(Code::ScopedClaimReplayed), Ok(false)]);
    fixture.store.close().await;
    let fixture = Fixture::open(fixture.folder).await;
    assert_eq!(fixture.offer(&batch).await, [Ok(false), Err(Code::ScopedClaimReplayed), Ok(false)]);
    assert_eq!(fixture.nonces().await, 1);
}

#[tokio::test]
async fn a_record_that_is_refused_spends_no_nonce() {
    let fixture = Fixture::open(TempDir::new().unwrap()).await;
    let sound = claimed(comment("sound"));
    let mut forged: Value = serde_json::from_slice(&sound).unwrap();
    forged["signature"]["value"] = json!(council().sign("anything"));
    let orphan = claimed(comment("orphan").with("record/parent", json!(Digest::of("absent"))));
    assert_eq!(
        fixture.offer(&[forged.to_string().into(), orphan, sound]).await,
        [Err(Code::SignatureInvalid), Err(Code::DanglingParent), Ok(true)]
    );
}

#[tokio::test]
async fn a_deferred_record_gets_in_once_the_revocations_are_fresh() {
    let fixture = Fixture::open(TempDir::new().unwrap()).await;
    let record = claimed(comment("patient"));
    let replica =
        Origin::Replica { topic: "town/square".parse().unwrap(), hops: None, via: "test" };
    fixture.relay.set_policy(Fixture::policy(None)).await.unwrap();
    assert!(fixture.relay.admit(&record, &replica).unwrap_err().is_deferred());
    fixture.relay.set_policy(Fixture::policy(Some(hour(0)))).await.unwrap();
    assert!(fixture.relay.ingest(&record, &replica).await.unwrap().is_new);
}

#[tokio::test]
async fn after_its_claim_expires_only_a_stored_record_may_be_repeated() {
    let fixture = Fixture::open(TempDir::new().unwrap()).await;
    let records = [claimed(comment("in time")), claimed(comment("late"))];
    assert_eq!(fixture.offer(&records[..1]).await, [Ok(true)]);
    fixture.clock.step(SignedDuration::from_hours(1));
    assert_eq!(fixture.offer(&records).await, [Ok(false), Err(Code::ScopedClaimExpired)]);
}

#[tokio::test]
async fn a_nonce_outlives_its_record_and_is_forgotten_long_after_it_expired() {
    let fixture = Fixture::open(TempDir::new().unwrap()).await;
    let first = claimed(comment("first"));
    let id = VerifiedRecord::parse(&first).unwrap().id();
    fixture.offer(&[first]).await;
    fixture.relay.moderate(id, Action::Erase).await.unwrap();
    fixture.relay.sweep().await;
    let second = claimed(comment("second"));
    assert_eq!(fixture.offer(&[second]).await, [Err(Code::ScopedClaimReplayed)]);
    fixture.clock.step(SignedDuration::from_hours(91 * 24));
    fixture.relay.sweep().await;
    assert_eq!(fixture.nonces().await, 0);
}

#[tokio::test]
async fn a_record_whose_nonce_cannot_be_written_is_not_stored() {
    let fixture = Fixture::open(TempDir::new().unwrap()).await;
    let plain = comment("makes the topic").sign(&council(), hour(0)).unwrap();
    assert_eq!(fixture.offer(&[plain.canonical().to_owned().into()]).await, [Ok(true)]);
    let fault = "CREATE TRIGGER fault AFTER INSERT ON claim_nonces
                 BEGIN SELECT raise(ABORT, 'injected'); END";
    tamper(fixture.folder.path(), fault).await;
    assert!(fixture.offer(&[claimed(comment("lost"))]).await[0].is_err());
    assert_eq!(audit(fixture.folder.path()).await.unwrap().records, 1);
}
