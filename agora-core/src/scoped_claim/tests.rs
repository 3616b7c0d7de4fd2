use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{MATERIAL, PRESENTATION, PROOF, REQUEST, digest, signing_text};
use crate::admission::Gate;
use crate::documented::{changed, key, vector};
use crate::policy::{AclRule, Policy, RevokedId, ScopedClaimPolicy};
use crate::{
    Caller, Code, Council, Draft, Identity, NymCertificate, Origin, Refusal, Rights,
    VerifiedRecord, json,
};

const COUNCIL: u8 = 1;
const NYM: u8 = 2;

fn documented() -> Value {
    vector(include_str!("../../../docs/scoped-claims.md"))
}

/// Minutes after the documented record was written. Its claim lasts for 60.
fn minute(minutes: i64) -> Timestamp {
    "2026-01-01T00:00:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_mins(minutes)
}

fn claimed(nym: u8, text: &str, certified_minutes: i64) -> VerifiedRecord {
    let until = minute(certified_minutes);
    let certificate =
        NymCertificate::issue(&key(COUNCIL), key(nym).public(), &[], minute(0), until).unwrap();
    let draft = Draft::comment(&"town/square".parse().unwrap(), text).by_nym(&certificate);
    draft.sign_with_nonce(&key(nym), minute(0), minute(60), [3; 16]).unwrap()
}

fn resigned(record: Value) -> Result<VerifiedRecord, Refusal> {
    Draft::from_value(record)?.sign(&key(NYM), minute(0))
}

/// The documented record with one change to a part of its claim, and all that covers it renewed.
fn reclaimed(part: &str, path: &str, value: Value) -> Result<VerifiedRecord, Refusal> {
    let mut record = changed(documented(), &format!("{PROOF}.{part}.{path}"), value);
    let proof = &mut record[PROOF];
    if part == REQUEST {
        proof[PRESENTATION]["request/digest"] = digest(&proof[REQUEST]).into();
    }
    let signature = key(NYM).sign(signing_text(&proof[PRESENTATION]));
    proof[PRESENTATION][MATERIAL]["signature"] = json!(signature);
    resigned(record)
}

#[test]
fn the_documented_record_is_written_and_verified() {
    assert_eq!(claimed(NYM, "Hello", 31 * 24 * 60).canonical(), json::canonical(&documented()));
    let stamped = changed(documented(), "relay/hops", json!(3));
    let stamped = changed(stamped, "relay/id", json!("relay.example.org"));
    assert!(VerifiedRecord::parse(stamped.to_string().as_bytes()).is_ok());
}

#[test]
fn a_claim_fits_no_other_record() {
    for (path, value) in [
        ("content.body", json!("Goodbye")),
        ("authored/at", json!("2026-01-01T00:00:01Z")),
        ("content.signature", json!("nested members are bound, whatever their names")),
        ("author/nym-proof.proof/context.federation/id", json!("elsewhere")),
    ] {
        let refusal = resigned(changed(documented(), path, value)).unwrap_err();
        assert!(refusal.message().contains("context/domain must be"), "{path}: {refusal}");
    }
}

#[test]
fn a_faulty_claim_is_refused_with_the_member_named() {
    let in_proof =
        |path: &str, value| resigned(changed(documented(), &format!("{PROOF}.{path}"), value));
    let one_claim = json!([documented()[PROOF][REQUEST]["claims/requested"][0]]);
    let forged = json!(key(9).sign("anything"));
    for (result, cause) in [
        (in_proof(REQUEST, Value::Null), "or neither"),
        (in_proof(PRESENTATION, Value::Null), "or neither"),
        (in_proof("scoped-claim/presentation.proof/material.signature", forged), "nym's signature"),
        (reclaimed(REQUEST, "audience", json!("elsewhere")), "audience must be"),
        (reclaimed(REQUEST, "nonce", json!("base64url:short")), "nonce must be"),
        (reclaimed(REQUEST, "context/domain", json!("other")), "context/domain is not the"),
        (reclaimed(REQUEST, "linkability/max", json!("one-shot")), "linkability/scope is wider"),
        (reclaimed(REQUEST, "claims/requested.0.value", json!(false)), "0.value must be true"),
        (reclaimed(REQUEST, "expires/at", json!(minute(30))), "is after the request's"),
        (reclaimed(REQUEST, "issued/at", json!(minute(1))), "is before the request's"),
        (reclaimed(PRESENTATION, "expires/at", json!(minute(0))), "is not after issued/at"),
        (reclaimed(PRESENTATION, "request/ref", json!("other")), "request/ref is not"),
        (reclaimed(PRESENTATION, "request/digest", json!("other")), "request/digest is not"),
        (reclaimed(PRESENTATION, "nonce", json!("other")), "nonce is not"),
        (reclaimed(PRESENTATION, "subject/id", json!("nym:other")), "is not the author"),
        (reclaimed(PRESENTATION, "claims/proven", one_claim), "lacks a claim"),
        (reclaimed(PRESENTATION, "nullifier", json!("n")), "nullifier must be null"),
        (reclaimed(PRESENTATION, "proof/suite", json!("zk.v1")), "proof/suite must be"),
        (reclaimed(PRESENTATION, "proof/material.certificate/digest", json!("x")), "the digest of"),
    ] {
        let refusal = result.unwrap_err();
        assert_eq!(refusal.code(), Code::NymProofInvalid, "{refusal}");
        assert!(refusal.message().contains(cause), "{refusal}");
    }
    assert!(reclaimed(PRESENTATION, "linkability/scope", json!("one-shot")).is_ok());
}

#[test]
fn nonces_are_apart_by_nym() {
    let nonce = |record: VerifiedRecord| {
        record.nym_proof().unwrap().scoped_claim.as_ref().unwrap().nonce_key(record.author())
    };
    assert_eq!(nonce(claimed(NYM, "one", 99)), nonce(claimed(NYM, "two", 99)));
    assert_ne!(nonce(claimed(NYM, "one", 99)), nonce(claimed(9, "one", 99)));
}

/// A claim on its way into a relay that takes claims, one minute after it was made.
struct Case {
    record: VerifiedRecord,
    policy: Policy,
    origin: Origin,
    minute: i64,
}

#[derive(Debug, PartialEq)]
enum Fate {
    Taken,
    Refused(Code),
    RefusedIfNew(Code),
    Deferred(Code),
}

impl Case {
    fn with(change: fn(&mut Self)) -> Fate {
        let mut policy = Policy::default();
        policy.nym.trusted_councils = vec![Council(key(COUNCIL).public())];
        policy.nym.kinds = vec!["comment".to_owned()];
        policy.scoped_claims.enabled = true;
        policy.scoped_claims.revocations_as_of = Some(minute(-60));
        let origin =
            Origin::Replica { topic: "town/square".parse().unwrap(), hops: None, via: "test" };
        let mut case = Self { record: claimed(NYM, "Hello", 999), policy, origin, minute: 1 };
        change(&mut case);
        let identity = Identity { relay_id: "r".into(), key: key(7), keeps_local_topics: false };
        let gate = Gate { identity: &identity, policy: &case.policy, now: minute(case.minute) };
        match gate.admit(&case.record, &case.origin, Vec::new()) {
            Err(refusal) if refusal.is_deferred() => Fate::Deferred(refusal.code()),
            Err(refusal) => Fate::Refused(refusal.code()),
            Ok(admitted) => (admitted.claim.as_ref().unwrap().if_new.as_ref())
                .map_or(Fate::Taken, |refusal| Fate::RefusedIfNew(refusal.code())),
        }
    }

    fn submit_late(&mut self, rights: Rights) {
        self.origin = Origin::Submitted {
            topic: None,
            caller: Caller { rights, is_local: false, address: None },
        };
        self.minute = 60;
    }

    fn refreshed(&mut self, at: Option<i64>) -> &mut Self {
        self.policy.scoped_claims.revocations_as_of = at.map(minute);
        self
    }
}

#[test]
fn admission_fails_closed() {
    use Code::{NymProofInvalid, RevocationsStale, ScopedClaimExpired, TopicAclDenied};
    use Fate::{Deferred, Refused, RefusedIfNew, Taken};
    type Change = fn(&mut Case);
    let cases: [(Change, Fate); 15] = [
        (|_| {}, Taken),
        (|case| case.policy.scoped_claims = ScopedClaimPolicy::default(), Refused(NymProofInvalid)),
        (|case| case.policy.nym.trusted_councils.clear(), Refused(NymProofInvalid)),
        (|case| _ = case.refreshed(None), Deferred(RevocationsStale)),
        (|case| _ = case.refreshed(Some(1 - 24 * 60)), Deferred(RevocationsStale)),
        (|case| _ = case.refreshed(Some(12)), Deferred(RevocationsStale)),
        (|case| case.minute = 60, RefusedIfNew(ScopedClaimExpired)),
        (|case| case.refreshed(None).minute = 60, RefusedIfNew(ScopedClaimExpired)),
        (|case| case.record = claimed(NYM, "Hello", 1), RefusedIfNew(ScopedClaimExpired)),
        (|case| case.submit_late(Rights::Client), RefusedIfNew(ScopedClaimExpired)),
        (|case| case.submit_late(Rights::Operator), Taken),
        (|case| case.minute = -11, RefusedIfNew(NymProofInvalid)),
        (
            |case| case.policy.scoped_claims.max_lifetime = Duration::from_mins(59),
            RefusedIfNew(NymProofInvalid),
        ),
        (
            |case| {
                let nym: RevokedId = case.record.author().as_str().parse().unwrap();
                case.policy.revoked = [&nym].into_iter().collect();
            },
            RefusedIfNew(NymProofInvalid),
        ),
        (
            |case| {
                let nobody = AclRule { authors: Some(Vec::new()), ..AclRule::default() };
                case.refreshed(None).policy.acl = vec![nobody].into();
            },
            Refused(TopicAclDenied),
        ),
    ];
    for (index, (change, fate)) in cases.into_iter().enumerate() {
        assert_eq!(Case::with(change), fate, "case {index}");
    }
}
