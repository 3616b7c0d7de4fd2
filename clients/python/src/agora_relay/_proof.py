"""Proofs that a topic's log holds a record, in C2SP's `tlog-proof` format."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from ._drafts import listed
from ._ed25519 import multibase, named_key, verifies
from ._encoding import from_b64, from_standard_base64, sha256
from ._errors import InvalidError, quoted
from ._key import Document
from ._record import verify

_MAX_PROOF_CHARACTERS = 64 << 10
_LOG_KEY, _COSIGNING_KEY = b"\x01", b"\x04"
_HASH = "[A-Za-z0-9+/]{43}="
_NUMBER = "0|[1-9][0-9]{0,18}"
_PROOF = re.compile(
    rf"c2sp\.org/tlog-proof@v1\n(?:extra \S*\n)?index (?P<index>{_NUMBER})\n"
    rf"(?P<path>(?:{_HASH}\n){{0,63}})\n"
    rf"(?P<checkpoint>(?P<origin>[!-~]+)\n(?P<size>{_NUMBER})\n(?P<root>{_HASH})\n)\n"
    r"(?P<signatures>(?:— \S+ \S+\n){1,100})"
)


@dataclass(frozen=True)
class Inclusion:
    """A checked proof: the record is entry `index` of `size` in the log `origin`."""

    origin: str
    index: int
    size: int
    proof: str = field(repr=False)
    """The text to keep, for `verify_proof` or `agora verify --proof`."""


def verify_proof(
    proof: str | bytes, record: Document, relay_key: str, *, witnesses: str | Iterable[str] = ()
) -> Inclusion:
    """Checks offline that the relay logged `record` in its topic, or raises `InvalidError`.

    Each of `witnesses`, given by its `witness_vkey`, must have cosigned the checkpoint.
    """
    checked, key = verify(record), named_key(relay_key, "relay_key")
    cosigners = [read_witness(vkey) for vkey in listed(witnesses)]
    if len(proof) > _MAX_PROOF_CHARACTERS:
        raise _invalid(f"it is longer than {_MAX_PROOF_CHARACTERS} characters")
    text = proof if isinstance(proof, str) else proof.decode(errors="replace")
    # As an editor may have saved it. No part of a proof has white space at a line's ends.
    lines = text.removeprefix("\ufeff").strip().split("\n")
    text = "".join(f"{line.strip()}\n" for line in lines)
    found = _PROOF.fullmatch(text)
    if not found:
        raise _invalid("it is not a c2sp.org/tlog-proof@v1")
    origin, index, size = found["origin"], int(found["index"]), int(found["size"])
    topic_hash = sha256(checked["topic/key"].encode()).hex()
    if not re.fullmatch(f"agora/{multibase(key)}/{topic_hash}/[0-9a-f]{{32}}", origin):
        raise _invalid("its log is not this relay's log of the record's topic")
    try:
        root, *path = map(from_standard_base64, [found["root"], *found["path"].split()])
        note = [line.split()[1:] for line in found["signatures"].splitlines()]
        signatures = [(name, from_standard_base64(value)) for name, value in note]
    except ValueError:
        raise _invalid("it has a value that is not base64") from None
    checkpoint = found["checkpoint"].encode()
    if not _is_signed(checkpoint, signatures, origin, _LOG_KEY + key):
        raise _invalid("the relay's key did not sign its checkpoint")
    for name, typed_key in cosigners:
        if not _is_signed(checkpoint, signatures, name, typed_key):
            raise _invalid(f"the witness {quoted(name)} did not cosign its checkpoint")
    entry = from_b64(checked["record/id"].removeprefix("sha256:"))
    if _root(entry, index, size, path) != root:
        raise _invalid("its hashes do not lead from this record to the checkpoint's root")
    return Inclusion(origin, index, size, text)


def read_witness(vkey: str) -> tuple[str, bytes]:
    """The name and the typed key in a verifier key."""
    with suppress(ValueError):
        name, key_id, encoded = vkey.strip().split("+", 2)
        key = from_standard_base64(encoded)
        if len(key) == 33 and key[:1] == _COSIGNING_KEY and _key_id(name, key).hex() == key_id:
            return name, key
    raise InvalidError("invalid_argument", f"{quoted(vkey)} is not a witness's verifier key")


def _key_id(name: str, typed_key: bytes) -> bytes:
    return sha256(f"{name}\n".encode() + typed_key)[:4]


def _is_signed(
    checkpoint: bytes, signatures: list[tuple[str, bytes]], name: str, typed_key: bytes
) -> bool:
    """Whether the key has a line in the note, and no false one."""

    def holds(value: bytes) -> bool:
        if typed_key[:1] == _LOG_KEY:
            return verifies(typed_key[1:], checkpoint, value)
        header = b"cosignature/v1\ntime %d\n" % int.from_bytes(value[:8])
        return verifies(typed_key[1:], header + checkpoint, value[8:])

    own = (name, _key_id(name, typed_key))
    values = [value[4:] for signer, value in signatures if (signer, value[:4]) == own]
    return bool(values) and all(map(holds, values))


def _root(entry: bytes, index: int, size: int, path: list[bytes]) -> bytes | None:
    """The root of the RFC 6962 tree in which `path` leads up from `entry`, if its length fits."""
    if index >= size:
        return None
    # Below the level where it meets the last entry's, the path has a sibling at every step. Above,
    # it follows the tree's right edge, and has siblings only to its left.
    inner = (index ^ (size - 1)).bit_length()
    if len(path) != inner + (index >> inner).bit_count():
        return None
    node = sha256(b"\x00" + entry)
    for level, sibling in enumerate(path):
        is_left = level < inner and not index >> level & 1
        node = sha256(b"\x01" + (node + sibling if is_left else sibling + node))
    return node


def _invalid(problem: str) -> InvalidError:
    return InvalidError("proof_invalid", f"the proof does not hold: {problem}")
