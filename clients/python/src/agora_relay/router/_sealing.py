"""Sealed bodies: a text that only a message's recipients can read."""

import hashlib
from collections.abc import Sequence

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.concatkdf import ConcatKDFHash
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.hazmat.primitives.keywrap import InvalidUnwrap, aes_key_unwrap, aes_key_wrap

from .._ed25519 import PRIME, y_coordinate
from .._encoding import b64, from_b64, sha256
from .._json import Object, dump, parse_json
from .._key import Key
from ._wire import jwk

BEGINNING = b'{"ciphertext":"'
MAX_BODY_BYTES = 262_144
_SALT_BYTES, _TAG_BYTES = 32, 16
# The algorithm's length and name, two empty parties, and the key's 256 bits (RFC 7518, 4.6.2).
_OTHER_INFO = b"\0\0\0\x0eECDH-ES+A256KW" + bytes(8) + (256).to_bytes(4)


def largest_text(recipients: int) -> int:
    frame = 605 if recipients == 1 else 417 + 171 * recipients
    return (MAX_BODY_BYTES - frame) * 3 // 4 - _SALT_BYTES


def seal(key: Key, sender: str, id: str, recipients: dict[str, bytes], text: bytes) -> bytes:
    """`recipients` has each one's id and public key, in the message's order."""
    # Derived and not drawn, so that a repeat is the same bytes. All that the body depends on goes
    # in, so no two bodies share a key or an IV.
    parties = b"".join(agent.encode() + dump(jwk(public)) for agent, public in recipients.items())
    inputs = sha256(f"{sender}{id}".encode() + parties + b"\n" + text)

    def secret(number: int) -> bytes:
        info = b"agora-router.sealed-body.v1" + inputs + bytes([number])
        return HKDF(SHA256(), 32, salt=None, info=info).derive(key.private_key.private_bytes_raw())

    salted, content_key, iv = secret(0) + text, secret(1), secret(2)[:12]
    wrapped, ephemerals = [], []
    for number, public in enumerate(recipients.values(), start=3):
        ephemeral = X25519PrivateKey.from_private_bytes(secret(number))
        wrapped.append(aes_key_wrap(_wrapping_key(ephemeral, _montgomery(public)), content_key))
        ephemerals.append(ephemeral.public_key().public_bytes_raw())
    header = _header(salted, sender, id, ephemerals)
    ciphertext = AESGCM(content_key).encrypt(iv, salted, header.encode())
    return _body(ciphertext, iv, header, wrapped, ephemerals)


def unseal(key: Key, sender: str, id: str, place: int, count: int, body: bytes) -> bytes | None:
    """The text for the recipient at `place` among `count`, if the body opens.

    It picks out the values, and demands that writing them again gives the same bytes.
    """
    seed = key.private_key.private_bytes_raw()
    own = X25519PrivateKey.from_private_bytes(hashlib.sha512(seed).digest()[:32])
    try:
        jwe = parse_json(body)
        header, entries, iv = jwe["protected"], jwe["recipients"], from_b64(jwe["iv"], 12)
        ciphertext = from_b64(jwe["ciphertext"]) + from_b64(jwe["tag"], _TAG_BYTES)
        wrapped = [from_b64(entry["encrypted_key"], 40) for entry in entries]
        holders = [parse_json(from_b64(header))] if count == 1 else [it["header"] for it in entries]
        ephemerals = [from_b64(holder["epk"]["x"], 32) for holder in holders]
        if len(entries) != count or _body(ciphertext, iv, header, wrapped, ephemerals) != body:
            return None
        # The exchange raises ValueError for a shared secret of all zeros.
        content_key = aes_key_unwrap(_wrapping_key(own, ephemerals[place]), wrapped[place])
        salted = AESGCM(content_key).decrypt(iv, ciphertext, str(header).encode())
    except (ValueError, KeyError, TypeError, InvalidUnwrap, InvalidTag):
        return None
    # Without the header's commitment, GCM would let a sender show each recipient another text.
    is_sound = len(salted) >= _SALT_BYTES and header == _header(salted, sender, id, ephemerals)
    return salted[_SALT_BYTES:] if is_sound else None


def _header(salted: bytes, sender: str, id: str, ephemerals: Sequence[bytes]) -> str:
    """It has one spelling, which for one recipient is not canonical JSON."""
    lone = f',"epk":{{"x":"{b64(ephemerals[0])}","crv":"X25519","kty":"OKP"}}'
    header = (
        '{"alg":"ECDH-ES+A256KW","enc":"A256GCM"'
        f',"org.social-harness/commitment":"{b64(sha256(salted))}"'
        f',"org.social-harness/message-id":"{id}"'
        f',"org.social-harness/sender":"{sender}"'
        f"{lone if len(ephemerals) == 1 else ''}}}"
    )
    return b64(header.encode())


def _body(
    ciphertext: bytes, iv: bytes, header: str, wrapped: Sequence[bytes], ephemerals: Sequence[bytes]
) -> bytes:
    entries: list[Object] = [{"encrypted_key": b64(key)} for key in wrapped]
    if len(entries) > 1:
        for entry, ephemeral in zip(entries, ephemerals, strict=True):
            entry["header"] = {"epk": {"crv": "X25519", "kty": "OKP", "x": b64(ephemeral)}}
    return dump(
        {
            "ciphertext": b64(ciphertext[:-_TAG_BYTES]),
            "iv": b64(iv),
            "protected": header,
            "recipients": entries,
            "tag": b64(ciphertext[-_TAG_BYTES:]),
        }
    )


def _wrapping_key(private: X25519PrivateKey, public: bytes) -> bytes:
    shared = private.exchange(X25519PublicKey.from_public_bytes(public))
    return ConcatKDFHash(SHA256(), 32, _OTHER_INFO).derive(shared)


def _montgomery(edwards: bytes) -> bytes:
    """An Ed25519 public key's image in X25519, under the map of RFC 7748."""
    y = y_coordinate(edwards)
    return ((1 + y) * pow(1 - y, -1, PRIME) % PRIME).to_bytes(32, "little")
