use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::documented::{changed, key, vector, vector_blocks};
use crate::key_proof::KeyProofs;
use crate::policy::{Policy, RevokedId};
use crate::vault::{Access, ArtifactId, Passport, VaultSubject};
use crate::{Author, Claimant, Code, KeyProof, ProvenRequest, Refusal, json};

const PAGE: &str = include_str!("../../../../docs/vault-passports.md");
const ISSUER: u8 = 1;
const HOLDER: u8 = 2;
const RELAY: u8 = 3;

fn issued_at() -> Timestamp {
    "2026-01-01T00:00:00Z".parse().unwrap()
}

fn subject() -> VaultSubject {
    "agora-vault:5f2c".parse().unwrap()
}

fn participant(seed: u8) -> Author {
    Author::participant(key(seed).public())
}

fn read(terms: &Value) -> Result<Passport, Refusal> {
    Passport::parse(terms.to_string().as_bytes())
}

/// The documented passport with one change, signed by its issuer.
fn reissued(path: &str, value: Value) -> Result<Passport, Refusal> {
    let terms = changed(changed(vector(PAGE), path, value), "signature", Value::Null);
    let signature = json!({ "alg": "ed25519", "value": key(ISSUER).sign(json::canonical(&terms)) });
    read(&changed(terms, "signature", signature))
}

/// The holder, listing the passport's subject on a relay that trusts the issuer.
struct Case {
    passport: Passport,
    holder: u8,
    relay: u8,
    subject: VaultSubject,
    policy: Policy,
    hours_later: i64,
}

impl Case {
    fn with(change: impl FnOnce(&mut Self)) -> Result<(), Refusal> {
        let mut case = Self {
            passport: read(&vector(PAGE)).unwrap(),
            holder: HOLDER,
            relay: RELAY,
            subject: subject(),
            policy: Policy::default(),
            hours_later: 0,
        };
        case.policy.vault.trusted_issuers = vec![participant(ISSUER)];
        change(&mut case);
        let now = issued_at() + SignedDuration::from_hours(case.hours_later);
        let (holder, relay) = (key(case.holder).public(), key(case.relay).public());
        case.passport.check(holder, Access::List(&case.subject), relay, &case.policy, now)
    }

    fn revoke(&mut self, seed: u8) {
        let id: RevokedId = participant(seed).as_str().parse().unwrap();
        self.policy.revoked = [&id].into_iter().collect();
    }

    fn reissue(&mut self, path: &str, value: Value) {
        self.passport = reissued(path, value).unwrap();
    }
}

#[test]
fn the_documented_passport_and_proof_are_accepted() {
    assert_eq!(Case::with(|_| {}), Ok(()));
    let [_, signed, header] = vector_blocks(PAGE).try_into().unwrap();
    let signed = json::canonical(&json::parse(signed.as_bytes()).unwrap());
    assert!(header.ends_with(&key(HOLDER).sign(signed).to_string()));

    let (subject, artifact): (_, ArtifactId) = (subject(), "note:1".parse().unwrap());
    let access = Access::Get(&subject, &artifact);
    let (relay, method, resource) = (key(RELAY).public(), access.method(), &access.resource());
    let request = ProvenRequest { relay, method, resource, body: b"" };
    let (proof, proofs): (KeyProof, _) = (header.parse().unwrap(), KeyProofs::new(issued_at()));
    assert_eq!(
        proofs.spend(&proof, key(HOLDER).public(), request, Claimant::OPERATOR, issued_at()),
        Ok(())
    );
}

#[test]
fn an_issued_passport_has_the_documented_form() {
    let grant = read(&vector(PAGE)).unwrap().grant().clone();
    let until = "2026-02-01T00:00:00Z".parse().unwrap();
    let issued =
        Passport::issue(&key(ISSUER), key(HOLDER).public(), &grant, issued_at(), until).unwrap();
    assert_eq!(
        issued.to_string(),
        reissued("passport_id", json!(issued.id())).unwrap().to_string()
    );
}

#[test]
fn it_opens_nothing_beyond_its_terms() {
    type Change = fn(&mut Case);
    let cases: [(Change, &str); 13] = [
        (|case| case.policy.vault.trusted_issuers.clear(), "not trusted"),
        (|case| case.relay = 9, "is for the relay"),
        (|case| case.holder = 9, "does not name the key"),
        (|case| case.subject = "agora-vault:5f2c:more".parse().unwrap(), "another vault subject"),
        (|case| case.hours_later = 31 * 24, "expired at 2026-02-01"),
        (|case| case.hours_later = -1, "not valid before"),
        (|case| case.policy.vault.max_passport_age = Duration::ZERO, "max_passport_age"),
        (|case| case.revoke(ISSUER), "revoked"),
        (|case| case.revoke(HOLDER), "revoked"),
        (
            |case| case.policy.vault.revoked_passports = vec![case.passport.id().parse().unwrap()],
            "revoked",
        ),
        (|case| case.reissue("scope.profiles.0.operations", json!(["get"])), "operation list"),
        (|case| case.reissue("scope.allowed_callers.0.label", json!("x")), "does not name"),
        (|case| case.reissue("scope.allowed_callers.0.kind", json!("node")), "does not name"),
    ];
    for (change, cause) in cases {
        let refusal = Case::with(change).unwrap_err();
        assert_eq!(refusal.code(), Code::Unauthorized);
        assert!(refusal.message().contains(cause), "{refusal}");
    }
}

#[test]
fn one_without_an_end_lasts_as_long_as_the_relay_allows() {
    let after = |days: i64| {
        Case::with(|case| {
            case.reissue("expires_at", Value::Null);
            case.hours_later = days * 24;
        })
    };
    assert_eq!(after(365), Ok(()));
    assert!(after(366).is_err());
}

#[test]
fn a_changed_or_foreign_passport_is_not_read() {
    let widened = changed(vector(PAGE), "scope.profiles.0.operations", json!(["delete"]));
    let ours = vector(PAGE)["scope"]["profiles"][0].clone();
    for (result, cause) in [
        (read(&widened), "is not the issuer's signature"),
        (reissued("capability_id", json!("escrow")), "capability_id must be"),
        (reissued("issuer_delegation", json!({})), "issuer_delegation is not supported"),
        (reissued("scope.profiles.0.profile", json!("agora-vault@v2")), "exactly one profile"),
        (reissued("scope.profiles", json!([ours, ours])), "exactly one profile"),
        (reissued("scope.profiles.0.vault_subject", json!("*")), "is not a vault subject"),
        (reissued("scope.profiles.0.relay_key", Value::Null), "relay_key"),
        (reissued("expires_at", json!("soon")), "expires_at must be"),
        (reissued("padding", json!("x".repeat(4096))), "4096 bytes"),
        (Passport::parse(b"{"), "is not JSON"),
    ] {
        let refusal = result.unwrap_err();
        assert!(refusal.message().contains(cause), "{refusal}");
    }
}
