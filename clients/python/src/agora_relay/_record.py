"""The envelope: reading a record, and proving who wrote it."""

import re
from collections.abc import Mapping
from typing import Any, NotRequired, TypedDict, cast

from . import _delegation, _nym
from . import _shape as shape
from ._ed25519 import read_key, verifies
from ._encoding import digest, from_b64
from ._errors import InvalidError
from ._json import Members, Object, normalize, parse_json, without
from ._shape import SPACE, refusing

SCHEMA = "agora-record.v1"
STAMPS = ("relay/received-at", "relay/id", "relay/hops")
_MARK = "relay/protected"
MAX_RECORD_BYTES = 48 * 1024
MAX_TEXT_BYTES = 256 * 1024

Record = TypedDict(
    "Record",
    {
        "schema": str,
        "record/id": str,
        "record/kind": str,
        "topic/key": str,
        "author/participant-id": str,
        "authored/at": str,
        "content/schema": str,
        "content": dict[str, Any],
        "signature": dict[str, Any],
        "record/about": NotRequired[list[dict[str, Any]]],
        "record/parent": NotRequired[str],
        "record/supersedes": NotRequired[str],
        "record/policy": NotRequired[str],
        "record/tags": NotRequired[list[str]],
        "record/lang": NotRequired[str],
        "author/nym-proof": NotRequired[dict[str, Any]],
        # A relay's stamps. Nothing signs them.
        "relay/received-at": NotRequired[str],
        "relay/id": NotRequired[str],
        "relay/hops": NotRequired[int],
    },
)

_SLUG = "[a-z][a-z0-9-]*"
_LINE = rf"(?![{SPACE}])[^\n\r\u2028\u2029]*(?<![{SPACE}])"
_LINE_MEANING = "one line with no white space at either end"
_TOPIC = re.compile(rf"(?![{SPACE}])[^\x00-\x1f\x7f-\x9f\u2028\u2029]+(?<![{SPACE}])")

TOPIC = shape.rule(
    "a topic key: 1 to 512 bytes, with no control character and no white space at either end",
    lambda key: isinstance(key, str) and len(key.encode()) <= 512 and _TOPIC.fullmatch(key),
)
_KIND = shape.text(1, 64, _SLUG, "lower-case letters, digits and hyphens, starting with a letter")
_REFERENCE = shape.text(16, 128, r"sha256:[\w-]+", "sha256: and base64url")
_SUBJECT = shape.members(
    {"resource/kind": _KIND, "resource/id": shape.text(1, 2048, _LINE, _LINE_MEANING)}
)


def author_key(author: str) -> bytes:
    prefix = "nym:did:key:" if author.startswith("nym:") else "participant:did:key:"
    return read_key(author, prefix)


_ENVELOPE = shape.members(
    {
        "schema": shape.one_of(SCHEMA),
        "record/id": _REFERENCE,
        "topic/key": TOPIC,
        "record/kind": _KIND,
        "content/schema": shape.text(
            3, 128, rf"{_SLUG}\.v\d+", "a lower-case name and a version, such as plain-comment.v1"
        ),
        "content": shape.OBJECT,
        "author/participant-id": shape.readable(
            "an author id (participant:did:key:z6Mk… or nym:did:key:z6Mk…)", author_key
        ),
        "authored/at": shape.TIME,
        "signature": shape.members(
            {"alg": shape.one_of("ed25519"), "value": shape.TEXT}, {"key/public": shape.key()}
        ),
    },
    {
        "record/about": shape.array(_SUBJECT, unique=True),
        "record/parent": _REFERENCE,
        "record/supersedes": _REFERENCE,
        "record/policy": _REFERENCE,
        "record/tags": shape.array(shape.text(1, 64, _LINE, _LINE_MEANING), most=32, unique=True),
        "record/lang": shape.text(
            2, 35, "[A-Za-z]{2,3}(-[A-Za-z0-9]{1,8})*", "a language tag such as en or pt-BR"
        ),
    },
)


def verify(record: str | bytes | Mapping[str, Any]) -> Record:
    """Checks a record's form, id, signature and proofs as a relay does, or raises `InvalidError`.

    Give it the JSON text where you have that: `json.loads` hides repeated names. What a relay
    decides by its own policy is not checked: content schemas, revocations, and trust in a council.
    """
    return verify_normal(read(record))


def read(document: str | bytes | Mapping[str, Any]) -> Any:
    """The normal value of a record, a draft, a delegation or a certificate."""
    if not isinstance(document, str | bytes):
        return normalize(document)
    text = document.encode(errors="surrogatepass") if isinstance(document, str) else document
    if len(text) > MAX_TEXT_BYTES:
        message = f"the text is too large: it may take {MAX_TEXT_BYTES} bytes at most"
        raise InvalidError("payload_too_large", message)
    return parse_json(text)


def verify_normal(record: Any) -> Record:
    """As `verify`, for a normal value that it may change."""
    if not isinstance(record, dict):
        raise InvalidError("invalid_envelope", "a record must be a JSON object")
    given = record.get("signature")
    mark = {_MARK: given[_MARK]} if isinstance(given, dict) and _MARK in given else {}
    _drop_unsigned_members(record)
    members = without(record, *STAMPS)
    texts = Members(members)
    if (size := len(texts.dump_without())) > MAX_RECORD_BYTES:
        message = f"the record's canonical form takes {size} bytes; the limit is {MAX_RECORD_BYTES}"
        raise InvalidError("record_too_large", message)
    with refusing("invalid_envelope"):
        _ENVELOPE(members)
    signature = members["signature"]
    is_delegated = "key/delegation" in signature
    if is_delegated:
        _delegation.check_form(signature["key/delegation"])
    _nym.check_form(members)

    if members["record/id"] != (true_id := digest(texts.dump_without("record/id", "signature"))):
        message = f"record/id does not match the content, which gives {true_id}"
        raise InvalidError("record_id_mismatch", message)
    author = author_key(members["author/participant-id"])
    signer = read_key(signature["key/public"]) if "key/public" in signature else author
    if signer != author and not is_delegated:
        raise InvalidError(
            "author_signature_binding_failed",
            "signature.key/public is not the key of author/participant-id, "
            "and there is no signature.key/delegation",
        )
    with refusing("signature_invalid", "signature", "value"):
        shape.SIGNATURE(signature["value"])
        if not verifies(signer, texts.dump_without("signature"), from_b64(signature["value"])):
            raise shape.ShapeError("is not the signer's signature of this record")
    if is_delegated:
        _delegation.verify(members, author, signer)
    if "author/nym-proof" in members:
        _nym.verify(members, author)
    # An export's mark stays, so that a relay still refuses to show a protected topic's record.
    signature.update(mark)
    return cast(Record, record)


def _drop_unsigned_members(record: Object) -> None:
    """Nothing signs the signature object, so anyone could have added these."""
    signature = record.get("signature")
    _keep_only(signature, ("alg", "value", "key/public", "key/delegation"))
    if isinstance(signature, dict):
        _keep_only(signature.get("key/delegation"), tuple(_delegation.MEMBERS))


def _keep_only(value: object, names: tuple[str, ...]) -> None:
    if isinstance(value, dict):
        for name in value.keys() - names:
            del value[name]
