"""The bytes that the Router and the Registry share: keys, signed artifacts and signed requests."""

import base64
import secrets
import time
from collections.abc import Mapping
from typing import Any

from .. import _shape as shape
from .._ed25519 import PRIME, is_small_order, verifies, y_coordinate
from .._encoding import b64, from_b64, sha256
from .._errors import RefusedError
from .._http import Transport
from .._json import Object, dump, parse_json
from .._key import Key
from .._shape import ShapeError, ensure, judging_answer

Results = Mapping[str, Mapping[str, shape.Shape]]

VERSION = "2026.1026.5"
# A server remembers a request this long. It is also how far this machine's clock may lag.
_SIGNATURE_SECONDS = 15
_MAX_DEPTH = 16
_MAX_BATCH_BYTES, _MAX_OTHER_BYTES = 64 << 20, 4096

BYTES = shape.readable("unpadded base64url", from_b64)
AGENT_ID = shape.base64url(16, "agt_")
MESSAGE_ID = shape.base64url(16, "msg_")
_JWK = shape.members(
    {"crv": shape.one_of("Ed25519"), "kty": shape.one_of("OKP"), "x": shape.base64url(32)},
    closed=True,
)
_JWS_SIGNATURE = shape.members({"protected": shape.TEXT, "signature": shape.SIGNATURE}, closed=True)
_JWS = shape.members(
    {"payload": BYTES, "signatures": shape.array(_JWS_SIGNATURE, 1, 1)}, closed=True
)


def new_id(prefix: str) -> str:
    return prefix + b64(secrets.token_bytes(16))


def id_bytes(id: str) -> bytes:
    """What ids are sorted by, which is not the order of their text."""
    return from_b64(id[4:])


def public_bytes(key: Key) -> bytes:
    return key.private_key.public_key().public_bytes_raw()


def jwk(key: bytes) -> Object:
    return {"crv": "Ed25519", "kty": "OKP", "x": b64(key)}


def read_jwk(value: Any) -> bytes:
    _JWK(value)
    key = from_b64(value["x"])
    ensure(y_coordinate(key) < PRIME and not is_small_order(key), "x", "is a weak key")
    return key


def key_id(key: bytes) -> str:
    return f"urn:ietf:params:oauth:jwk-thumbprint:sha-256:{b64(sha256(dump(jwk(key))))}"


def read_canonical(text: bytes) -> Any:
    """No string of this protocol has more than ASCII, so NFC changes nothing."""
    value = parse_json(text, max_depth=_MAX_DEPTH)
    if dump(value) != text:
        raise ShapeError("is not canonical JSON")
    return value


def sign_artifact(type: str, payload: Object, key: Key) -> Object:
    header, encoded = _header(type, public_bytes(key)), b64(dump(payload))
    signature = key.sign_bytes(f"{header}.{encoded}".encode())
    return {"payload": encoded, "signatures": [{"protected": header, "signature": b64(signature)}]}


def claimed_payload(artifact: Any) -> Any:
    _JWS(artifact)
    return read_canonical(from_b64(artifact["payload"]))


def is_signed_by(artifact: Object, type: str, key: bytes) -> bool:
    [entry] = artifact["signatures"]
    signed = f"{entry['protected']}.{artifact['payload']}".encode()
    is_genuine = verifies(key, signed, from_b64(entry["signature"]))
    return is_genuine and entry["protected"] == _header(type, key)


def artifact_digest(prefix: str, artifact: Object) -> str:
    return prefix + b64(sha256(dump(artifact)))


def post(
    transport: Transport,
    path: str,
    request: Object,
    results: Results,
    *,
    key: Key | None = None,
    admission: str | None = None,
    timeout: float | None = None,
) -> Object:
    """One try. `results` has the members of each `kind` of result."""
    body = dump(request)
    headers = {"content-type": "application/json", "sharness-version": VERSION}
    if admission:
        headers["authorization"] = f"Sharness-Admission {admission}"
    if key:
        headers = _sign_request(transport.url.netloc.decode(), path, headers, body, key)
    try:
        response = transport.send("POST", path, headers=headers, body=body, timeout=timeout)
    except RefusedError as error:
        if error.status == 401:
            suspect = "the admission token" if admission else "the Registry that the Router uses"
            error.message += f"; check {suspect}, and this machine's clock"
        raise
    text = transport.read(response, _MAX_BATCH_BYTES if "batch" in results else _MAX_OTHER_BYTES)
    with judging_answer():
        result: Object = read_canonical(text)
        shape.members({"kind": shape.one_of(*results)})(result)
        shape.members({"kind": shape.TEXT, **results[result["kind"]]}, closed=True)(result)
    return result


def _header(type: str, key: bytes) -> str:
    return b64(dump({"alg": "Ed25519", "kid": key_id(key), "typ": type}))


def _sign_request(
    host: str, path: str, headers: dict[str, str], body: bytes, key: Key
) -> dict[str, str]:
    """The protocol's one profile of RFC 9421, in which the order of the fields is fixed."""
    fields = {"content-digest": f"sha-256=:{base64.b64encode(sha256(body)).decode()}:", **headers}
    covered = {"@method": "POST", "@authority": host, "@path": path, "@query": "?", **fields}
    names, now = " ".join(f'"{name}"' for name in covered), int(time.time())
    tag = "sharness-registration-v1" if "authorization" in fields else "sharness-request-v1"
    parameters = (
        f"({names});created={now};expires={now + _SIGNATURE_SECONDS};"
        f'keyid="{key_id(public_bytes(key))}";nonce="{new_id("")}";alg="ed25519";tag="{tag}"'
    )
    covered["@signature-params"] = parameters
    base = "\n".join(f'"{name}": {value}' for name, value in covered.items())
    signature = base64.b64encode(key.sign_bytes(base.encode())).decode()
    return fields | {
        "signature-input": f"sharness={parameters}",
        "signature": f"sharness=:{signature}:",
    }
