"""One key signing for another."""

from typing import Any

from . import _shape as shape
from ._ed25519 import read_key, verifies
from ._encoding import from_b64
from ._json import Object, dump, without
from ._shape import ensure, refusing
from ._time import instant

ID_PREFIX = "delegation:key:"
GRANT = "signing/agora-record"
MEMBERS = {
    "delegation_id": shape.text(pattern=f"{ID_PREFIX}.*", meaning=f"starting with {ID_PREFIX}"),
    "grants": shape.OBJECT,
    "principal_key": shape.key("did:key:"),
    "proxy_key": shape.key("did:key:"),
    "expires_at": shape.TIME,
    "principal_signature": shape.SIGNATURE,
}
_SHAPE = shape.members(MEMBERS)


def check_form(terms: Any) -> None:
    with refusing("delegation_invalid", "key/delegation"):
        _SHAPE(terms)


def verify(record: Object, author: bytes, signer: bytes) -> None:
    """Checks that a well-formed delegation let `signer` write this record, at `authored/at`."""
    terms = record["signature"]["key/delegation"]
    principal, proxy = (read_key(terms[key], "did:key:") for key in ("principal_key", "proxy_key"))
    grants = terms["grants"].get(GRANT)
    with refusing("delegation_invalid", "key/delegation"):
        ensure(principal == author, "principal_key", "is not the author's")
        ensure(proxy == signer, "proxy_key", "is not the key that signed")
        ensure(
            isinstance(grants, list)
            and ("*" in grants or f"topic:{record['topic/key']}" in grants),
            "grants",
            "do not let the proxy sign in this topic",
        )
        is_timely = instant(record["authored/at"]) < instant(terms["expires_at"])
        ensure(is_timely, "expires_at", "is before authored/at")
        signed = dump(without(terms, "principal_signature"))
        ensure(
            verifies(principal, signed, from_b64(terms["principal_signature"])),
            "principal_signature",
            "is not the principal's signature of these terms",
        )
