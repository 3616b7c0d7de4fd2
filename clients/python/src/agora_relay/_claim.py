"""Scoped claims: a nym's short-lived evidence, bound to one record."""

from typing import Any

from . import _shape as shape
from ._ed25519 import verifies
from ._encoding import digest, from_b64
from ._json import Object, dump, without
from ._shape import SPACE, ensure, refusing
from ._time import instant

PROOF = "author/nym-proof"
CERTIFICATE = "nym/certificate"
AUDIENCE = "agora-ingest"
SUITE = "orbiplex.nym-ed25519-cert.v1"

_REQUEST = "scoped-claim/request"
_PRESENTATION = "scoped-claim/presentation"
_MATERIAL = "proof/material"
_DOMAIN = "context/domain"
_NARROWEST_FIRST = ("one-shot", "group-scoped", "context-scoped")

_CLAIM_MEMBERS = shape.members(
    {
        "claim/type": shape.one_of("nym/certificate-current", "nym/context-authorized"),
        "predicate": shape.one_of("equals", "present"),
        "value": shape.ANY,
    },
    closed=True,
)


def _true_claim(claim: Any) -> None:
    _CLAIM_MEMBERS(claim)
    is_bare = claim["predicate"] == "present" and claim["value"] is None
    ensure(is_bare or claim["value"] is True, "value", "must be true")


def _id(prefix: str) -> shape.Shape:
    return shape.text(1, 180, rf"{prefix}[\w:-]+", f"{prefix} and then letters, digits and : _ -")


_CLAIMS = shape.array(_true_claim, 1, 16)
_COMMON = {
    "schema/v": shape.integer(1, 1),
    "audience": shape.one_of(AUDIENCE),
    _DOMAIN: shape.TEXT,
    "nonce": shape.text(26, 256, r"base64url:[\w-]+", "base64url: and then base64url"),
    "issued/at": shape.TIME,
    "expires/at": shape.TIME,
}
_REQUEST_SHAPE = shape.members(
    {
        **_COMMON,
        "schema": shape.one_of("scoped-claim-request.v1"),
        "request/id": _id("scoped-claim-request:"),
        "claims/requested": _CLAIMS,
        "linkability/max": shape.one_of(*_NARROWEST_FIRST),
    },
    closed=True,
)
_PRESENTATION_SHAPE = shape.members(
    {
        **_COMMON,
        "schema": shape.one_of("scoped-claim-presentation.v1"),
        "presentation/id": _id("scoped-claim-presentation:"),
        "request/ref": shape.TEXT,
        "request/digest": shape.TEXT,
        "subject/kind": shape.one_of("nym"),
        "subject/id": shape.TEXT,
        "claims/proven": _CLAIMS,
        "proof/suite": shape.one_of(SUITE),
        _MATERIAL: shape.members(
            {"certificate/digest": shape.TEXT, "signature": shape.SIGNATURE}, closed=True
        ),
        "linkability/scope": shape.one_of(*_NARROWEST_FIRST),
    },
    {
        "nullifier": shape.rule("null, since this suite has none", lambda value: value is None),
        "revocation/evidence-ref": shape.text(1, 256, f"[^{SPACE}]+", "without white space"),
    },
    closed=True,
)
_BOTH = shape.members({_REQUEST: _REQUEST_SHAPE, _PRESENTATION: _PRESENTATION_SHAPE})


def check_form(proof: Object) -> None:
    """If the proof has a claim, its presentation must answer its request."""
    if _REQUEST not in proof and _PRESENTATION not in proof:
        return
    with refusing("nym_proof_invalid", PROOF):
        _BOTH(proof)
    request, answer = proof[_REQUEST], proof[_PRESENTATION]
    issued, expires = instant(answer["issued/at"]), instant(answer["expires/at"])
    with refusing("nym_proof_invalid", PROOF, _PRESENTATION):
        ensure(issued < expires, "expires/at", "is not after issued/at")
        ensure(instant(request["issued/at"]) <= issued, "issued/at", "is before the request's")
        ensure(expires <= instant(request["expires/at"]), "expires/at", "is after the request's")
        for name, wanted in {
            "request/ref": request["request/id"],
            "request/digest": digest(dump(request)),
            _DOMAIN: request[_DOMAIN],
            "nonce": request["nonce"],
        }.items():
            ensure(answer[name] == wanted, name, "is not the request's")
        is_complete = all(claim in answer["claims/proven"] for claim in request["claims/requested"])
        ensure(is_complete, "claims/proven", "lacks a claim of the request")
        width = _NARROWEST_FIRST.index
        is_narrow = width(answer["linkability/scope"]) <= width(request["linkability/max"])
        ensure(is_narrow, "linkability/scope", "is wider than the request's linkability/max")


def verify(record: Object, author: bytes) -> None:
    """Checks that any claim is its author's, and is about this record and its certificate."""
    proof = record[PROOF]
    if _PRESENTATION not in proof:
        return
    answer = proof[_PRESENTATION]
    material = answer[_MATERIAL]
    claimed_for = without(record, "record/id", "signature")
    claimed_for[PROOF] = without(proof, _REQUEST, _PRESENTATION)
    domain = f"agora-record:{digest(dump(claimed_for))}"
    with refusing("nym_proof_invalid", PROOF, _PRESENTATION):
        is_own = answer["subject/id"] == record["author/participant-id"]
        ensure(is_own, "subject/id", "is not the author")
        ensure(answer[_DOMAIN] == domain, _DOMAIN, f"must be {domain}")
        is_timely = instant(record["authored/at"]) < instant(answer["expires/at"])
        ensure(is_timely, "expires/at", "is before authored/at")
        is_certified = material["certificate/digest"] == digest(dump(proof[CERTIFICATE]))
        ensure(is_certified, _MATERIAL, "does not have the digest of nym/certificate")
        signed = dump(answer | {_MATERIAL: without(material, "signature")})
        is_genuine = verifies(author, signed, from_b64(material["signature"]))
        ensure(is_genuine, _MATERIAL, "does not have the nym's signature of this presentation")
