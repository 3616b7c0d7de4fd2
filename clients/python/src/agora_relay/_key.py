"""A private key, and what it signs."""

import os
import secrets
import time
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self, TypedDict

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from . import _delegation, _nym, _record
from . import _shape as shape
from ._drafts import listed
from ._ed25519 import multibase, named_key
from ._encoding import b64, digest
from ._errors import InvalidError
from ._json import Object, canonical, dump, normalize, without
from ._record import Record
from ._shape import refusing
from ._time import MILLISECOND, format_time

Document = str | bytes | Mapping[str, Any]

_PEM_BEGIN = "-----BEGIN PRIVATE KEY-----"
_PEM_END = "-----END PRIVATE KEY-----"
_OTHER_FORMS = {
    "BEGIN OPENSSH": "it is in ssh-keygen's own form; make a key with `agora key new`",
    "ENCRYPTED": "it is encrypted; `openssl pkey` decrypts it",
    "PUBLIC KEY": "it is a public key",
    "\0": "it is binary or in UTF-16",
    "": "it has no line BEGIN PRIVATE KEY",
}


class SignOptions(TypedDict, total=False):
    delegation: Document | None
    certificate: Document | None


class Key:
    """An Ed25519 private key. Its `repr` shows only the public half."""

    def __init__(self, private_key: Ed25519PrivateKey) -> None:
        self.private_key = private_key
        """The key as the `cryptography` package holds it."""
        self.public_key = multibase(private_key.public_key().public_bytes_raw())
        """`z6Mk…`"""
        self.did = f"did:key:{self.public_key}"
        self.author = f"participant:{self.did}"
        """The `author/participant-id` of its records."""

    def __repr__(self) -> str:
        return f"<Key {self.public_key}>"

    @classmethod
    def generate(cls) -> Self:
        return cls(Ed25519PrivateKey.generate())

    @classmethod
    def from_seed(cls, seed: bytes) -> Self:
        if len(seed) != 32:
            raise InvalidError("invalid_key", f"a seed has 32 bytes, not {len(seed)}")
        return cls(Ed25519PrivateKey.from_private_bytes(seed))

    @classmethod
    def from_pem(cls, pem: str | bytes) -> Self:
        """Reads unencrypted PKCS#8 PEM. Layout, and text around the key, do not matter."""
        text = pem if isinstance(pem, str) else pem.decode(errors="replace")
        if not text.strip():
            raise _unusable("it is empty")
        _, *sections = text.split(_PEM_BEGIN)
        if not sections:
            raise _unusable(next(cause for sign, cause in _OTHER_FORMS.items() if sign in text))
        if len(sections) > 1:
            raise _unusable("it holds more than one key")
        body, end, _ = sections[0].partition(_PEM_END)
        if not end:
            raise _unusable("it is cut short")
        try:
            tidy = "\n".join([_PEM_BEGIN, *body.split(), _PEM_END]).encode()
            key = serialization.load_pem_private_key(tidy, password=None)
        except (ValueError, UnsupportedAlgorithm):
            raise _unusable("it is damaged, or of an unknown algorithm") from None
        if not isinstance(key, Ed25519PrivateKey):
            raise _unusable("it is of another algorithm")
        return cls(key)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, create: bool = False) -> Self:
        """Reads a key file. With `create`, a missing file gets a new key."""
        if create and not Path(path).exists():
            cls.generate().save(path)
        with Path(path).open("rb") as file:
            pem = file.read(_record.MAX_TEXT_BYTES)
        try:
            return cls.from_pem(pem)
        except InvalidError as error:
            raise InvalidError(error.code, f"cannot use {path}: {error.message}") from None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a file that only its owner can read, or raises `FileExistsError`."""
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(self.to_pem().encode())
            file.flush()
            os.fsync(file.fileno())

    def to_pem(self) -> str:
        return self.private_key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        ).decode()

    def sign_bytes(self, message: bytes) -> bytes:
        """Signs `message` as it is, with no prefix."""
        return self.private_key.sign(message)

    def sign(
        self,
        draft: Document,
        *,
        delegation: Document | None = None,
        certificate: Document | None = None,
    ) -> Record:
        """Finishes, signs and verifies a record, as `agora sign` does. `draft` is not changed.

        It fills in `schema`, the author and `authored/at` where they are missing, and replaces any
        id, signature and stamps. Under a `delegation` the author is its principal, and with a
        nym's `certificate` that nym.
        """
        if isinstance(draft, Mapping) and "authored/at" in draft:
            draft = {**draft, "authored/at": format_time(draft["authored/at"], "authored/at")}
        members = _record.read(draft)
        if not isinstance(members, dict):
            raise InvalidError("invalid_envelope", "a draft must be a JSON object")
        author = self.author
        signature: Object = {"alg": "ed25519", "key/public": self.public_key}
        if delegation is not None:
            _delegation.check_form(terms := _record.read(delegation))
            author, signature["key/delegation"] = f"participant:{terms['principal_key']}", terms
        if certificate is not None:
            members |= _nym.authorship(members, _record.read(certificate))
        record = {
            "schema": _record.SCHEMA,
            "author/participant-id": author,
            "authored/at": format_time(datetime.now(UTC), "now"),
            **without(members, "record/id", "signature", *_record.STAMPS),
        }
        record["record/id"] = digest(dump(record))
        signature["value"] = b64(self.sign_bytes(dump(record)))
        return _record.verify(record | {"signature": signature})

    def delegate(
        self, proxy: str, *, topics: str | Iterable[str], expires_at: datetime | str
    ) -> Object:
        """Lets the public key `proxy` sign for this one: in `topics`, or with "*" anywhere."""
        grants = ["*"]
        if topics != "*":
            keys = normalize(listed(topics))
            with refusing("invalid_topic_key", "topics"):
                shape.array(_record.TOPIC, least=1)(keys)
            grants = [f"topic:{key}" for key in keys]
        terms = {
            "delegation_id": _delegation.ID_PREFIX + b64(secrets.token_bytes(12)),
            "principal_key": self.did,
            "proxy_key": f"did:key:{multibase(named_key(proxy, 'proxy'))}",
            "grants": {_delegation.GRANT: grants},
            "expires_at": format_time(expires_at, "expires_at"),
        }
        terms["principal_signature"] = b64(self.sign_bytes(canonical(terms)))
        _delegation.check_form(terms)
        return terms


def key_proof(key: Key, relay_key: str, resource: str) -> str:
    """Shows one relay, for one GET, that the caller holds `key`."""
    issued_at, nonce = time.time_ns() // MILLISECOND, b64(secrets.token_bytes(16))
    terms = {
        "schema": "agora-key-proof.v1",
        "relay": relay_key,
        "method": "GET",
        "resource": resource,
        "body": digest(b""),
        "issued-at-ms": issued_at,
        "nonce": nonce,
    }
    return f"{key.public_key}.{issued_at}.{nonce}.{b64(key.sign_bytes(canonical(terms)))}"


def _unusable(cause: str) -> InvalidError:
    message = f"not an unencrypted Ed25519 private key in PKCS#8 PEM form: {cause}"
    return InvalidError("invalid_key", message)
