"""A pseudonym's proof that a council certified it."""

from typing import Any

from . import _claim
from . import _shape as shape
from ._claim import AUDIENCE, CERTIFICATE, PROOF, SUITE
from ._ed25519 import read_key, verifies
from ._encoding import from_b64
from ._json import Object, dump, without
from ._shape import ensure, refusing
from ._time import SECOND, instant

_CONTEXT = "proof/context"
_REPEATED_IN_CONTEXT = ("topic/key", "record/kind", "content/schema")
_MAX_VALIDITY = "scope/max-validity-seconds"
_COUNCIL = "council:did:key:"
_FIXED = {
    "schema": "nym-authorship-proof.v1",
    "proof/suite": SUITE,
    "proof/mode": "inline-certificate",
    "proof/audience": AUDIENCE,
}

_SCOPE = shape.array(shape.TEXT, least=1, unique=True)
_CERTIFICATE_SHAPE = shape.members(
    {
        "schema/v": shape.integer(1, 1),
        "epoch": shape.integer(1),
        "issuer/id": shape.key(_COUNCIL),
        "issued-at": shape.TIME,
        "expires-at": shape.TIME,
        "leniency-until": shape.TIME,
        "signature": shape.members({"alg": shape.one_of("ed25519"), "value": shape.SIGNATURE}),
    },
    {
        "scope/federation-id": shape.text(1, 256),
        "scope/topic-patterns": _SCOPE,
        "scope/record-kinds": _SCOPE,
        "scope/content-schemas": _SCOPE,
        "scope/disclosure-scopes": _SCOPE,
        "scope/signal-grades": _SCOPE,
        _MAX_VALIDITY: shape.integer(1),
        "privacy/linkability": shape.text(1, 128),
        "privacy/context-domain": shape.text(1, 256),
        "abuse/rate-class": shape.text(1, 128),
        "revocation/ref": shape.text(1, 512),
    },
)
_SHAPE = shape.members(
    {
        **{name: shape.one_of(value) for name, value in _FIXED.items()},
        "schema/v": shape.integer(1, 1),
        _CONTEXT: shape.members({}, {"federation/id": shape.text(1, 256)}),
        CERTIFICATE: _CERTIFICATE_SHAPE,
    }
)


def authorship(draft: Object, certificate: Any) -> Object:
    """The members that make the certificate's nym the author of `draft`."""
    with refusing("nym_proof_invalid", CERTIFICATE):
        _CERTIFICATE_SHAPE(certificate)
        ensure("nym/id" in certificate, "nym/id", "is missing")
    context = {name: draft[name] for name in _REPEATED_IN_CONTEXT if name in draft}
    proof = {**_FIXED, "schema/v": 1, _CONTEXT: context, CERTIFICATE: certificate}
    return {"author/participant-id": certificate["nym/id"], PROOF: proof}


def check_form(record: Object) -> None:
    with refusing("nym_proof_invalid"):
        if not record["author/participant-id"].startswith("nym:"):
            ensure(PROOF not in record, PROOF, "is only for a nym's records")
            return
        ensure(PROOF in record, PROOF, "is missing, and a nym needs one")
    with refusing("nym_proof_invalid", PROOF):
        _SHAPE(record[PROOF])
    _claim.check_form(record[PROOF])


def verify(record: Object, author: bytes) -> None:
    """Checks that a well-formed proof covers this record, at `authored/at`."""
    proof = record[PROOF]
    with refusing("nym_proof_invalid", PROOF, _CONTEXT):
        _check_context(proof[_CONTEXT], record)
    with refusing("nym_proof_invalid", PROOF, CERTIFICATE):
        _check_scopes(proof[CERTIFICATE], record)
        _check_certificate(proof[CERTIFICATE], record)
    _claim.verify(record, author)


def _check_context(context: Object, record: Object) -> None:
    for name in _REPEATED_IN_CONTEXT:
        ensure(context.get(name) == record[name], name, "is not the record's")
    if (name := "disclosure/scope") in context:
        ensure(
            dump(context[name]) == dump(record["content"].get(name)), name, "is not the content's"
        )


def _check_scopes(certificate: Object, record: Object) -> None:
    uncovered = "does not cover this record"
    patterns = certificate.get("scope/topic-patterns", ["*"])
    is_covered = any(_covers(pattern, record["topic/key"]) for pattern in patterns)
    ensure(is_covered, "scope/topic-patterns", uncovered)
    for scope, value in {
        "scope/record-kinds": record["record/kind"],
        "scope/content-schemas": record["content/schema"],
        "scope/disclosure-scopes": record["content"].get("disclosure/scope"),
        "scope/signal-grades": record["content"].get("signal/grade"),
    }.items():
        ensure(scope not in certificate or value in certificate[scope], scope, uncovered)
    certified = certificate.get("scope/federation-id")
    stated = record[PROOF][_CONTEXT].get("federation/id")
    agree = certified is None or stated in (None, certified)
    ensure(agree, "scope/federation-id", "is not the federation/id of proof/context")


def _covers(pattern: str, topic: str) -> bool:
    """Councils write `a/b`, `a/*`, and in the style of capabilities `topic:a/**`."""
    if pattern.startswith("topic:") and pattern.endswith("**"):
        return topic.startswith(pattern.removeprefix("topic:").removesuffix("**"))
    return topic.startswith(pattern[:-1]) if pattern.endswith("*") else topic == pattern


def _check_certificate(certificate: Object, record: Object) -> None:
    authored, issued = instant(record["authored/at"]), instant(certificate["issued-at"])
    ensure(
        certificate.get("nym/id") == record["author/participant-id"], "nym/id", "is not the author"
    )
    ensure(issued <= authored, "issued-at", "is after authored/at")
    ensure(authored < instant(certificate["expires-at"]), "expires-at", "is before authored/at")
    age = (authored - issued) // SECOND
    ensure(age <= certificate.get(_MAX_VALIDITY, age), _MAX_VALIDITY, "had run out by authored/at")
    is_genuine = verifies(
        read_key(certificate["issuer/id"], _COUNCIL),
        dump(without(certificate, "signature")),
        from_b64(certificate["signature"]["value"]),
    )
    ensure(is_genuine, "signature", "is not the issuer's signature of this certificate")
