"""Public keys: their `did:key` names, and strict verification."""

import re
from functools import lru_cache

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from ._errors import InvalidError, quoted

PRIME = 2**255 - 19
_ORDER_8_Y = 0x05FC536D880238B13933C6D305ACDFD5F098EFF289F4C345B027B2C28F95E826
_SMALL_ORDER_Y = frozenset([0, 1, PRIME - 1, _ORDER_8_Y, PRIME - _ORDER_8_Y])

_MULTICODEC = b"\xed\x01"
_BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
_MULTIBASE = re.compile(f"z[{_BASE58}]{{47}}")


def multibase(key: bytes) -> str:
    number = int.from_bytes(_MULTICODEC + key)
    return "z" + "".join(_BASE58[number // 58**place % 58] for place in reversed(range(47)))


def read_key(text: str, prefix: str = "") -> bytes:
    """The key in `prefix` and `z6Mk…`, or `ValueError`."""
    if not (text.startswith(prefix) and _MULTIBASE.fullmatch(text, len(prefix))):
        raise ValueError("not an Ed25519 key in multibase")
    return _decode(text[len(prefix) + 1 :])


def named_key(text: str, argument: str) -> bytes:
    """The key that a caller names by itself, its `did:key` or its participant id."""
    try:
        return read_key(text.strip().removeprefix("participant:").removeprefix("did:key:"))
    except ValueError:
        message = f"{argument} must be a public key such as z6Mk…, not {quoted(text[:16])}…"
        raise InvalidError("invalid_argument", message) from None


def verifies(key: bytes, message: bytes, signature: bytes) -> bool:
    """Whether `signature` is `key`'s.

    OpenSSL demands a canonical R and S, but takes points of small order, with which one signature
    passes for many messages.
    """
    if is_small_order(key) or is_small_order(signature[:32]):
        return False
    try:
        Ed25519PublicKey.from_public_bytes(key).verify(signature, message)
    except InvalidSignature:
        return False
    return True


def y_coordinate(point: bytes) -> int:
    return int.from_bytes(point, "little") % 2**255


def is_small_order(point: bytes) -> bool:
    return y_coordinate(point) % PRIME in _SMALL_ORDER_Y


@lru_cache(maxsize=1024)
def _decode(digits: str) -> bytes:
    number = 0
    for digit in digits:
        number = number * 58 + _BASE58.index(digit)
    if number >> 256 != int.from_bytes(_MULTICODEC):
        raise ValueError("not an Ed25519 key")
    return number.to_bytes(34)[2:]
