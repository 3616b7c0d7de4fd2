"""Records and carriers, made without Agora's own code."""

import json
import secrets
import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from datetime import UTC, datetime
from hashlib import sha256

from base58 import b58encode
from nacl.signing import SigningKey

from .support import Json

V1, V2 = "org.orbiplex.agora.record.v1", "org.orbiplex.agora.record.v2"

_KEY = SigningKey.generate()
_PUBLIC = "z" + b58encode(b"\xed\x01" + bytes(_KEY.verify_key)).decode()


def b64(data: bytes) -> str:
    return urlsafe_b64encode(data).decode().rstrip("=")


def unb64(text: str) -> bytes:
    return urlsafe_b64decode(text + "==")


def canonical(value: Json) -> bytes:
    """Matrix's canonical JSON. For the records made here it is also Agora's."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()


def author_bytes(served: Json) -> bytes:
    return canonical({name: value for name, value in served.items() if "relay/" not in name})


def new_topic() -> str:
    return f"qualification/{secrets.token_hex(6)}"


def record(topic: str, *, size: int | None = None, confidence: float = 0.5) -> Json:
    """A signed record, of exactly `size` bytes if that is given. Its text is random."""
    padding = size - len(canonical(record(topic, confidence=confidence))) if size else 0
    draft = {
        "schema": "agora-record.v1",
        "topic/key": topic,
        "record/kind": "sample",
        "author/participant-id": f"participant:did:key:{_PUBLIC}",
        "authored/at": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "content/schema": "sample.v1",
        "content": {
            "confidence": confidence,
            "text": secrets.token_hex(8) + secrets.token_urlsafe(padding)[:padding],
        },
    }
    named = draft | {"record/id": "sha256:" + b64(sha256(canonical(draft)).digest())}
    signature = b64(_KEY.sign(canonical(named)).signature)
    return named | {"signature": {"alg": "ed25519", "key/public": _PUBLIC, "value": signature}}


def records(topic: str, count: int, *, size: int | None = None) -> list[Json]:
    return [record(topic, size=size) for _ in range(count)]


def carrier(envelope: bytes) -> Json:
    return {
        "schema": "agora-matrix-carrier.v1",
        "envelope/encoding": "base64url",
        "envelope/bytes": b64(envelope),
        "relay/id": "plain-client",
        "relay/hops": 1,
    }


def carried_ids(event: Json) -> list[str]:
    """Of the records in an event of any type."""
    content = event["content"]
    if event["type"] != V2:
        return [content["record/id"]] if event["type"] == V1 else []
    if "bundle/bytes" in content:
        envelopes = zlib.decompress(unb64(content["bundle/bytes"])).splitlines()
    else:
        envelopes = [unb64(content["envelope/bytes"])] if content else []
    return [json.loads(envelope)["record/id"] for envelope in envelopes]
