//! Capability passports with the profile `agora-vault@v1`. `docs/vault-passports.md` defines them.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::policy::{PASSPORT_ID_PREFIX, PassportId};
use super::{Access, Operation, VaultSubject};
use crate::policy::Policy;
use crate::shape::{
    self, ANY_OBJECT, Pattern, Shape, Violation, ensure, list, object, required, text_like,
};
use crate::{
    Author, Code, KeyProof, ProvenRequest, PublicKey, Refusal, SecretKey, Signature, b64, json,
    random_bytes, time,
};

/// The most that a passport's canonical form may take, since it travels in a header.
const MAX_BYTES: usize = 4096;
/// The most that its text may take, indentation and all.
const MAX_TEXT_BYTES: usize = 64 << 10;
const SCHEMA: &str = "capability-passport.v1";
const CAPABILITY: &str = "agora-vault";
const PROFILE: &str = "agora-vault@v1";
const ISSUER: &str = "issuer/participant_id";

const ID: Pattern = Pattern {
    description: "starting with passport:capability:",
    matches: PassportId::is_well_formed,
};
const NODE: Pattern = Pattern {
    description: "node:did:key:z6Mk…",
    matches: |text| text.strip_prefix("node:").is_some_and(|did| PublicKey::from_did(did).is_ok()),
};
const SHAPE: Shape = object(&[
    required("schema", Shape::OneOf(&[SCHEMA])),
    required("passport_id", text_like(1, 256, &ID)),
    required("node_id", text_like(1, 256, &NODE)),
    required("issuer/node_id", text_like(1, 256, &NODE)),
    required("capability_id", Shape::OneOf(&[CAPABILITY])),
    required(
        "scope",
        object(&[
            required("allowed_callers", list(1, 32, &ANY_OBJECT)),
            required("profiles", list(1, 32, &ANY_OBJECT)),
        ]),
    ),
    required("signature", object(&[required("alg", Shape::OneOf(&["ed25519"]))])),
]);

/// What a passport allows.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    /// The one relay that honours it.
    pub relay_key: PublicKey,
    /// The one subject that it opens.
    pub vault_subject: VaultSubject,
    /// What its holder may do there.
    pub operations: Vec<Operation>,
}

/// A [`Grant`] to the holder of a key, with its issuer's signature checked. Whether to trust that
/// issuer is each relay's decision. It is displayed as its canonical JSON.
#[derive(Debug, Clone)]
pub struct Passport {
    canonical: String,
    id: String,
    issuer: Author,
    holders: Vec<PublicKey>,
    grant: Grant,
    issued_at: Timestamp,
    expires_at: Option<Timestamp>,
}

impl Passport {
    /// Gives `grant` to `holder`, from `now` until `expires_at`.
    pub fn issue(
        issuer: &SecretKey,
        holder: PublicKey,
        grant: &Grant,
        now: Timestamp,
        expires_at: Timestamp,
    ) -> Result<Self, Refusal> {
        let mut profile = json!(grant);
        profile["profile"] = PROFILE.into();
        let serial = b64::encode(random_bytes::<12>());
        let mut terms = json!({
            "schema": SCHEMA,
            "passport_id": format!("{PASSPORT_ID_PREFIX}{CAPABILITY}:{serial}"),
            "node_id": format!("node:{}", holder.did()),
            "capability_id": CAPABILITY,
            "scope": { "allowed_callers": [{ "subject_key": holder.did() }], "profiles": [profile] },
            "issued_at": time::format(now),
            "expires_at": time::format(expires_at),
            ISSUER: Author::participant(issuer.public()),
            "issuer/node_id": format!("node:{}", issuer.public().did()),
            "revocation_ref": null,
        });
        let signature = issuer.sign(json::canonical(&terms));
        terms["signature"] = json!({ "alg": "ed25519", "value": signature });
        Self::read(&terms).map_err(refusal)
    }

    /// Reads a passport in any spelling, and checks its signature.
    pub fn parse(text: &[u8]) -> Result<Self, Refusal> {
        let terms = json::parse_within(text, MAX_TEXT_BYTES).map_err(|wrong| {
            Code::Unauthorized
                .because(format!("the passport is not JSON of up to 64 KiB: {}", wrong.message()))
        })?;
        Self::read(&terms).map_err(refusal)
    }

    fn read(terms: &Value) -> Result<Self, Violation> {
        let canonical = json::canonical(terms);
        if canonical.len() > MAX_BYTES {
            return Err(Violation::new(format!("may take {MAX_BYTES} bytes at most")));
        }
        SHAPE.check(terms)?;
        let issuer: Author = shape::parsed(terms, ISSUER)?;
        ensure(!issuer.is_nym(), ISSUER, "must be a participant")?;
        let direct = terms.get("issuer_delegation").is_none();
        ensure(direct, "issuer_delegation", "is not supported: the issuer's own key must sign")?;
        let signature: Signature = shape::parsed(&terms["signature"], "value")
            .map_err(|violation| violation.under("signature"))?;
        let genuine = terms.as_object().is_some_and(|terms| {
            issuer.key().verifies(json::canonical_without(terms, &["signature"]), &signature)
        });
        ensure(genuine, "signature", "is not the issuer's signature of this passport")?;
        let expires = !terms["expires_at"].is_null();
        Ok(Self {
            id: shape::parsed(terms, "passport_id")?,
            holders: holders(&terms["scope"]["allowed_callers"]),
            grant: grant(&terms["scope"]["profiles"])
                .map_err(|violation| violation.under("scope.profiles"))?,
            issued_at: shape::parsed_time(terms, "issued_at")?,
            expires_at: expires.then(|| shape::parsed_time(terms, "expires_at")).transpose()?,
            issuer,
            canonical,
        })
    }

    /// The id by which an operator revokes it.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// What it allows.
    pub fn grant(&self) -> &Grant {
        &self.grant
    }

    /// The proof that goes with this passport in one request.
    pub fn prove(
        &self,
        key: &SecretKey,
        access: Access<'_>,
        body: &[u8],
        now: Timestamp,
    ) -> KeyProof {
        let (relay, method, resource) = (self.grant.relay_key, access.method(), &access.resource());
        KeyProof::new(key, ProvenRequest { relay, method, resource, body }, now)
    }

    /// Whether the relay with the key `relay` lets whoever holds `holder` have `access`.
    pub(super) fn check(
        &self,
        holder: PublicKey,
        access: Access<'_>,
        relay: PublicKey,
        policy: &Policy,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        let (rules, (needed, subject)) = (&policy.vault, access.parts());
        let is_revoked = |who: &Author| policy.revoked.covers(who);
        let problem = if !rules.trusted_issuers.contains(&self.issuer) {
            format!("is issued by {}, who is not trusted here", self.issuer)
        } else if self.grant.relay_key != relay {
            format!("is for the relay {}, and this is {relay}", self.grant.relay_key)
        } else if rules.revoked_passports.iter().any(|id| id.0 == self.id)
            || is_revoked(&self.issuer)
            || is_revoked(&Author::participant(holder))
        {
            "is revoked, or its issuer or holder is".to_owned()
        } else if self.issued_at > time::after(now, policy.clock_skew) {
            format!("is not valid before {:.0}", self.issued_at)
        } else if let Some(end) = self.expires_at.filter(|end| *end <= now) {
            format!("expired at {end:.0}")
        } else if time::after(self.issued_at, rules.max_passport_age) <= now {
            "is older than this relay's vault.max_passport_age".to_owned()
        } else if !self.holders.contains(&holder) {
            format!("does not name the key {holder} in scope.allowed_callers")
        } else if self.grant.vault_subject != *subject {
            "is for another vault subject".to_owned()
        } else if let Some(operation) =
            needed.iter().find(|one| !self.grant.operations.contains(one))
        {
            format!("does not allow the operation {operation}")
        } else {
            return Ok(());
        };
        Err(Code::Unauthorized.because(format!("the passport {problem}")))
    }
}

impl fmt::Display for Passport {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.canonical)
    }
}

/// A relay knows a caller by a key alone, so an entry that asks for more matches nobody.
fn holders(callers: &Value) -> Vec<PublicKey> {
    (callers.as_array().into_iter().flatten())
        .filter(|caller| caller.get("label").is_none())
        .filter(|caller| caller.get("kind").is_none_or(|kind| kind == "participant"))
        .filter_map(|caller| PublicKey::from_did(caller["subject_key"].as_str()?).ok())
        .collect()
}

/// Other profiles may stand beside ours. They allow nothing here.
fn grant(profiles: &Value) -> Result<Grant, Violation> {
    let mut ours =
        profiles.as_array().into_iter().flatten().filter(|one| one["profile"] == PROFILE);
    let (Some(profile), None) = (ours.next(), ours.next()) else {
        return Err(Violation::new(format!("must have exactly one profile {PROFILE}")));
    };
    Grant::deserialize(profile).map_err(|error| Violation::new(format!("is invalid: {error}")))
}

#[expect(clippy::needless_pass_by_value, reason = "it is made for map_err")]
fn refusal(violation: Violation) -> Refusal {
    Code::Unauthorized.because(format!("in the passport, {violation}"))
}
