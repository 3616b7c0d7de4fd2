//! The forms of a request and of a presentation.

use serde_json::Value;

use super::{DOMAIN, MATERIAL};
use crate::shape::{
    ONE_WORD, Pattern, SOME_TEXT, Shape, Violation, closed_object, ensure, integer,
    is_prefixed_token, list, optional, required, text_like,
};

pub(super) const AUDIENCE: &str = "agora-ingest";
pub(super) const SUITE: &str = "orbiplex.nym-ed25519-cert.v1";
pub(super) const CLAIM_TYPES: [&str; 2] = ["nym/certificate-current", "nym/context-authorized"];
/// From the narrowest to the widest.
pub(super) const LINKABILITY: [&str; 3] = ["one-shot", "group-scoped", "context-scoped"];

const REQUEST_ID: Pattern = Pattern {
    description: "scoped-claim-request: and then letters, digits and : _ -",
    matches: |text| is_prefixed_token(text, "scoped-claim-request:", ":_-"),
};
const PRESENTATION_ID: Pattern = Pattern {
    description: "scoped-claim-presentation: and then letters, digits and : _ -",
    matches: |text| is_prefixed_token(text, "scoped-claim-presentation:", ":_-"),
};
const NONCE: Pattern = Pattern {
    description: "base64url: and then 16 or more characters of base64url",
    matches: |text| is_prefixed_token(text, "base64url:", "-_"),
};

const CLAIMS: Shape = list(1, 16, &Shape::Ruled(&CLAIM, asserts_truth));
const CLAIM: Shape = closed_object(&[
    required("claim/type", Shape::OneOf(&CLAIM_TYPES)),
    required("predicate", Shape::OneOf(&["equals", "present"])),
    required("value", Shape::Any),
]);

pub(super) const REQUEST_SHAPE: Shape = closed_object(&[
    required("schema", Shape::OneOf(&["scoped-claim-request.v1"])),
    required("schema/v", integer(1, 1)),
    required("request/id", text_like(1, 180, &REQUEST_ID)),
    required("audience", Shape::OneOf(&[AUDIENCE])),
    required(DOMAIN, SOME_TEXT),
    required("nonce", text_like(26, 256, &NONCE)),
    required("claims/requested", CLAIMS),
    required("linkability/max", Shape::OneOf(&LINKABILITY)),
    required("issued/at", Shape::Time),
    required("expires/at", Shape::Time),
]);

pub(super) const PRESENTATION_SHAPE: Shape = closed_object(&[
    required("schema", Shape::OneOf(&["scoped-claim-presentation.v1"])),
    required("schema/v", integer(1, 1)),
    required("presentation/id", text_like(1, 180, &PRESENTATION_ID)),
    required("request/ref", SOME_TEXT),
    required("request/digest", SOME_TEXT),
    required("subject/kind", Shape::OneOf(&["nym"])),
    required("subject/id", SOME_TEXT),
    required("audience", Shape::OneOf(&[AUDIENCE])),
    required(DOMAIN, SOME_TEXT),
    required("nonce", SOME_TEXT),
    required("claims/proven", CLAIMS),
    required("proof/suite", Shape::OneOf(&[SUITE])),
    required(
        MATERIAL,
        closed_object(&[
            required("certificate/digest", SOME_TEXT),
            required("signature", SOME_TEXT),
        ]),
    ),
    required("linkability/scope", Shape::OneOf(&LINKABILITY)),
    optional("nullifier", Shape::Ruled(&Shape::Any, is_null)),
    optional("revocation/evidence-ref", text_like(1, 256, &ONE_WORD)),
    required("issued/at", Shape::Time),
    required("expires/at", Shape::Time),
]);

/// The suite can show that its two claims hold, and nothing else about them.
fn asserts_truth(claim: &Value) -> Result<(), Violation> {
    let is_bare = claim["predicate"] == "present" && claim["value"].is_null();
    ensure(is_bare || claim["value"] == true, "value", "must be true")
}

fn is_null(nullifier: &Value) -> Result<(), Violation> {
    nullifier.as_null().ok_or_else(|| Violation::new("must be null, since this suite has none"))
}
