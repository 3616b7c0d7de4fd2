//! Making a claim.

use jiff::Timestamp;
use serde_json::json;

use super::shapes::{AUDIENCE, CLAIM_TYPES, SUITE};
use super::{DOMAIN, MATERIAL, PRESENTATION, PROOF, REQUEST, context_domain, digest, signing_text};
use crate::{Code, Draft, Refusal, SecretKey, VerifiedRecord, b64, random_bytes, time};

/// A nym's id shows in each of its records, so no narrower scope would be true.
const LINKABILITY: &str = "context-scoped";

impl Draft {
    /// As [`Draft::sign`], for a draft made [`Draft::by_nym`], with a scoped claim that relays take
    /// until `expires_at`.
    pub fn sign_with_claim(
        self,
        key: &SecretKey,
        now: Timestamp,
        expires_at: Timestamp,
    ) -> Result<VerifiedRecord, Refusal> {
        self.sign_with_nonce(key, now, expires_at, random_bytes())
    }

    pub(super) fn sign_with_nonce(
        self,
        key: &SecretKey,
        now: Timestamp,
        expires_at: Timestamp,
        nonce: [u8; 16],
    ) -> Result<VerifiedRecord, Refusal> {
        let candidate = self.prepare(key.public(), now)?;
        if !candidate.author().is_nym() {
            return Err(Code::NymProofInvalid.because("only a nym's record has a scoped claim"));
        }
        let (mut members, nonce) = (candidate.members().clone(), b64::encode(nonce));
        let claims = CLAIM_TYPES
            .map(|claim| json!({ "claim/type": claim, "predicate": "equals", "value": true }));
        let request = json!({
            "schema": "scoped-claim-request.v1",
            "schema/v": 1,
            "request/id": format!("scoped-claim-request:{nonce}"),
            "audience": AUDIENCE,
            DOMAIN: context_domain(&members),
            "nonce": format!("base64url:{nonce}"),
            "claims/requested": claims,
            "linkability/max": LINKABILITY,
            "issued/at": time::format(now),
            "expires/at": time::format(expires_at),
        });
        let mut presentation = json!({
            "schema": "scoped-claim-presentation.v1",
            "schema/v": 1,
            "presentation/id": format!("scoped-claim-presentation:{nonce}"),
            "request/ref": request["request/id"],
            "request/digest": digest(&request),
            "subject/kind": "nym",
            "subject/id": candidate.author(),
            "claims/proven": claims,
            "proof/suite": SUITE,
            MATERIAL: { "certificate/digest": digest(&members[PROOF]["nym/certificate"]) },
            "linkability/scope": LINKABILITY,
        });
        for echoed in ["audience", DOMAIN, "nonce", "issued/at", "expires/at"] {
            presentation[echoed] = request[echoed].clone();
        }
        presentation[MATERIAL]["signature"] = json!(key.sign(signing_text(&presentation)));
        members[PROOF][REQUEST] = request;
        members[PROOF][PRESENTATION] = presentation;
        Self::from_value(members)?.sign(key, now)
    }
}
