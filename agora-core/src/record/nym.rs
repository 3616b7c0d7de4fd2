//! A pseudonym's proof that a council certified it.

use jiff::Timestamp;
use serde_json::Value;

use super::Record;
use crate::scoped_claim::ScopedClaim;
use crate::shape::{
    self, SOME_TEXT, Shape, UNBOUNDED, Violation, ensure, integer, object, optional, required, set,
    text,
};
use crate::{Author, Code, Council, Refusal, Signature, json};

pub(super) const PROOF: &str = "author/nym-proof";
pub(super) const CONTEXT: &str = "proof/context";
pub(super) const CERTIFICATE: &str = "nym/certificate";
const MAX_VALIDITY: &str = "scope/max-validity-seconds";

const SCOPE: Shape = set(1, UNBOUNDED, &SOME_TEXT);
const SHAPE: Shape = object(&[
    required("schema", Shape::OneOf(&["nym-authorship-proof.v1"])),
    required("schema/v", integer(1, 1)),
    required("proof/suite", Shape::OneOf(&["orbiplex.nym-ed25519-cert.v1"])),
    required("proof/mode", Shape::OneOf(&["inline-certificate"])),
    required("proof/audience", Shape::OneOf(&["agora-ingest"])),
    required(CONTEXT, object(&[optional("federation/id", text(1, 256))])),
    required(CERTIFICATE, CERTIFICATE_SHAPE),
]);
pub(super) const CERTIFICATE_SHAPE: Shape = object(&[
    required("schema/v", integer(1, 1)),
    required("epoch", integer(1, i64::MAX)),
    required("leniency-until", Shape::Time),
    optional("scope/federation-id", text(1, 256)),
    optional("scope/topic-patterns", SCOPE),
    optional("scope/record-kinds", SCOPE),
    optional("scope/content-schemas", SCOPE),
    optional("scope/disclosure-scopes", SCOPE),
    optional("scope/signal-grades", SCOPE),
    optional(MAX_VALIDITY, integer(1, i64::MAX)),
    optional("privacy/linkability", text(1, 128)),
    optional("privacy/context-domain", text(1, 256)),
    optional("abuse/rate-class", text(1, 128)),
    optional("revocation/ref", text(1, 512)),
    required("signature", object(&[required("alg", Shape::OneOf(&["ed25519"]))])),
]);

/// What a record's `author/nym-proof` says of its certificate.
#[derive(Debug, Clone)]
pub(crate) struct NymProof {
    pub(crate) council: Council,
    pub(crate) scoped_claim: Option<Box<ScopedClaim>>,
    issued_at: Timestamp,
    pub(crate) expires_at: Timestamp,
    signature: Signature,
}

impl NymProof {
    /// A nym's record has a proof, and a participant's has none.
    pub(super) fn read(record: &Value, author: &Author) -> Result<Option<Self>, Refusal> {
        match (author.is_nym(), record.get(PROOF)) {
            (false, None) => Ok(None),
            (false, Some(_)) => Err(Violation::new("is only for a nym's records")),
            (true, None) => Err(Violation::new("is missing, and a nym needs one")),
            (true, Some(proof)) => Self::from_value(proof).map(Some),
        }
        .map_err(invalid)
    }

    fn from_value(proof: &Value) -> Result<Self, Violation> {
        SHAPE.check(proof)?;
        let certificate = &proof[CERTIFICATE];
        let scoped_claim = ScopedClaim::read(proof)?.map(Box::new);
        let read = || {
            Ok(Self {
                council: shape::parsed(certificate, "issuer/id")?,
                scoped_claim,
                issued_at: shape::parsed_time(certificate, "issued-at")?,
                expires_at: shape::parsed_time(certificate, "expires-at")?,
                signature: shape::parsed(&certificate["signature"], "value")
                    .map_err(|violation| violation.under("signature"))?,
            })
        };
        read().map_err(|violation: Violation| violation.under(CERTIFICATE))
    }

    pub(crate) fn check_unexpired(&self, now: Timestamp) -> Result<(), Refusal> {
        ensure(now < self.expires_at, "expires-at", "has passed")
            .map_err(|violation| invalid(violation.under(CERTIFICATE)))
    }

    pub(super) fn verify_for(&self, record: &Record) -> Result<(), Refusal> {
        let proof = &record.members[PROOF];
        check_context(&proof[CONTEXT], record).map_err(|wrong| invalid(wrong.under(CONTEXT)))?;
        check_scopes(proof, record)
            .and_then(|()| self.check_certificate(&proof[CERTIFICATE], record))
            .map_err(|wrong| invalid(wrong.under(CERTIFICATE)))?;
        let Some(claim) = &self.scoped_claim else { return Ok(()) };
        claim.verify_for(record.members(), record.author(), record.authored_at()).map_err(invalid)
    }

    fn check_certificate(&self, certificate: &Value, record: &Record) -> Result<(), Violation> {
        ensure(certificate["nym/id"] == record.author.as_str(), "nym/id", "is not the author")?;
        ensure(self.issued_at <= record.authored_at, "issued-at", "is after authored/at")?;
        ensure(record.authored_at < self.expires_at, "expires-at", "is before authored/at")?;
        let age = record.authored_at.duration_since(self.issued_at).as_secs();
        let young = certificate[MAX_VALIDITY].as_i64().is_none_or(|most| age <= most);
        ensure(young, MAX_VALIDITY, "had run out by authored/at")?;
        let genuine = certificate.as_object().is_some_and(|terms| {
            self.council.0.verifies(json::canonical_without(terms, &["signature"]), &self.signature)
        });
        ensure(genuine, "signature", "is not the issuer's signature of this certificate")
    }
}

fn check_context(context: &Value, record: &Record) -> Result<(), Violation> {
    for member in ["topic/key", "record/kind", "content/schema"] {
        ensure(context[member] == record.members[member], member, "is not the record's")?;
    }
    let scope = "disclosure/scope";
    let same = context.get(scope).is_none_or(|stated| *stated == record.content()[scope]);
    ensure(same, scope, "is not the content's")
}

fn check_scopes(proof: &Value, record: &Record) -> Result<(), Violation> {
    let (certificate, content) = (&proof[CERTIFICATE], record.content());
    let within = |scope: &str, covers: &dyn Fn(&str) -> bool| {
        let allowed = certificate[scope].as_array();
        let covered = allowed.is_none_or(|all| all.iter().filter_map(Value::as_str).any(covers));
        ensure(covered, scope, "does not cover this record")
    };
    within("scope/topic-patterns", &|pattern| covers_topic(pattern, record.topic.as_str()))?;
    within("scope/record-kinds", &|kind| kind == record.kind())?;
    within("scope/content-schemas", &|schema| schema == record.content_schema())?;
    within("scope/disclosure-scopes", &|scope| content["disclosure/scope"] == scope)?;
    within("scope/signal-grades", &|grade| content["signal/grade"] == grade)?;
    let federations =
        certificate.get("scope/federation-id").zip(proof[CONTEXT].get("federation/id"));
    let agree = federations.is_none_or(|(certified, stated)| certified == stated);
    ensure(agree, "scope/federation-id", "is not the federation/id of proof/context")
}

/// Councils write `a/b`, `a/*`, and in the style of capabilities `topic:a/**`.
fn covers_topic(pattern: &str, topic: &str) -> bool {
    let capability = pattern.strip_prefix("topic:").and_then(|rest| rest.strip_suffix("**"));
    match capability.or_else(|| pattern.strip_suffix('*')) {
        Some(prefix) => topic.starts_with(prefix),
        None => pattern == topic,
    }
}

fn invalid(violation: Violation) -> Refusal {
    Code::NymProofInvalid.because(violation.under(PROOF))
}
