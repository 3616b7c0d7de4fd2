//! Scoped claims: a nym's short-lived evidence, bound to one record and usable once.
//!
//! `docs/scoped-claims.md` defines every byte. A claim is evidence only: each other rule of
//! admission still applies to its record.

mod present;
mod shapes;
#[cfg(test)]
mod tests;

use jiff::Timestamp;
use serde_json::Value;

use self::shapes::{LINKABILITY, PRESENTATION_SHAPE, REQUEST_SHAPE};
use crate::shape::{self, Violation, ensure};
use crate::{Author, Digest, Fingerprint, Signature, json};

const PROOF: &str = "author/nym-proof";
const REQUEST: &str = "scoped-claim/request";
const PRESENTATION: &str = "scoped-claim/presentation";
const MATERIAL: &str = "proof/material";
const DOMAIN: &str = "context/domain";

/// A request and the presentation that answers it, as a nym's proof carries them.
#[derive(Debug, Clone)]
pub(crate) struct ScopedClaim {
    nonce: String,
    pub(crate) issued_at: Timestamp,
    pub(crate) expires_at: Timestamp,
    signature: Signature,
}

impl ScopedClaim {
    /// The claim in an `author/nym-proof`, if it has one.
    pub(crate) fn read(proof: &Value) -> Result<Option<Self>, Violation> {
        let (request, presentation) = match (proof.get(REQUEST), proof.get(PRESENTATION)) {
            (None, None) => return Ok(None),
            (Some(request), Some(presentation)) => (request, presentation),
            _ => {
                let problem = format!("must have both {REQUEST} and {PRESENTATION}, or neither");
                return Err(Violation::new(problem));
            }
        };
        let asked = REQUEST_SHAPE
            .check(request)
            .and_then(|()| period(request))
            .map_err(|violation| violation.under(REQUEST))?;
        let read = || {
            PRESENTATION_SHAPE.check(presentation)?;
            let (issued_at, expires_at) = period(presentation)?;
            ensure(asked.0 <= issued_at, "issued/at", "is before the request's")?;
            ensure(expires_at <= asked.1, "expires/at", "is after the request's")?;
            check_answer(request, presentation)?;
            let signature = shape::parsed(&presentation[MATERIAL], "signature")
                .map_err(|violation| violation.under(MATERIAL))?;
            let nonce = shape::parsed(presentation, "nonce")?;
            Ok(Some(Self { nonce, issued_at, expires_at, signature }))
        };
        read().map_err(|violation: Violation| violation.under(PRESENTATION))
    }

    /// Checks that the claim is its author's, and is about this record and its certificate.
    pub(crate) fn verify_for(
        &self,
        members: &Value,
        author: &Author,
        authored_at: Timestamp,
    ) -> Result<(), Violation> {
        let proof = &members[PROOF];
        let presentation = &proof[PRESENTATION];
        let check = || {
            ensure(
                presentation["subject/id"] == author.as_str(),
                "subject/id",
                "is not the author",
            )?;
            let domain = context_domain(members);
            ensure(presentation[DOMAIN] == domain, DOMAIN, &format!("must be {domain}"))?;
            ensure(authored_at < self.expires_at, "expires/at", "is before authored/at")?;
            let certified =
                presentation[MATERIAL]["certificate/digest"] == digest(&proof["nym/certificate"]);
            ensure(certified, MATERIAL, "does not have the digest of nym/certificate")?;
            let genuine = author.key().verifies(signing_text(presentation), &self.signature);
            ensure(genuine, MATERIAL, "does not have the nym's signature of this presentation")
        };
        check().map_err(|violation| violation.under(PRESENTATION))
    }

    /// Each nym has nonces of its own, so that nobody can spend another's.
    pub(crate) fn nonce_key(&self, author: &Author) -> Fingerprint {
        Fingerprint::of("claim-nonce", [author.as_str(), &self.nonce])
    }
}

fn period(part: &Value) -> Result<(Timestamp, Timestamp), Violation> {
    let (from, until) =
        (shape::parsed_time(part, "issued/at")?, shape::parsed_time(part, "expires/at")?);
    ensure(from < until, "expires/at", "is not after issued/at")?;
    Ok((from, until))
}

fn check_answer(request: &Value, presentation: &Value) -> Result<(), Violation> {
    for (member, wanted) in [("request/ref", "request/id"), (DOMAIN, DOMAIN), ("nonce", "nonce")] {
        ensure(presentation[member] == request[wanted], member, "is not the request's")?;
    }
    let named = presentation["request/digest"] == digest(request);
    ensure(named, "request/digest", "is not the digest of the request")?;
    let is_proven = |claim: &Value| {
        presentation["claims/proven"].as_array().is_some_and(|proven| proven.contains(claim))
    };
    let complete = request["claims/requested"].as_array().into_iter().flatten().all(is_proven);
    ensure(complete, "claims/proven", "lacks a claim of the request")?;
    let rank = |scope: &Value| LINKABILITY.iter().position(|known| scope == known);
    let narrow = rank(&presentation["linkability/scope"]) <= rank(&request["linkability/max"]);
    ensure(narrow, "linkability/scope", "is wider than the request's linkability/max")
}

/// Names a record by all that its author wrote, less whatever depends on the claim itself.
/// `members` has no stamps, so no transport can change the result.
fn context_domain(members: &Value) -> String {
    let mut candidate = members.clone();
    remove(&mut candidate, &["record/id", "signature"]);
    remove(&mut candidate[PROOF], &[REQUEST, PRESENTATION]);
    format!("agora-record:{}", digest(&candidate))
}

fn signing_text(presentation: &Value) -> String {
    let mut unsigned = presentation.clone();
    remove(&mut unsigned[MATERIAL], &["signature"]);
    json::canonical(&unsigned)
}

fn digest(value: &Value) -> String {
    Digest::of(json::canonical(value)).to_string()
}

fn remove(object: &mut Value, names: &[&str]) {
    if let Value::Object(members) = object {
        members.retain(|name, _| !names.contains(&name.as_str()));
    }
}
