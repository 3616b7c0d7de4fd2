"""Bytes as text. Each value has one spelling, and the decoders refuse all others."""

import base64
import hashlib


def b64(data: bytes) -> str:
    """Unpadded base64url."""
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def from_b64(text: str, length: int | None = None) -> bytes:
    """Raises `ValueError` for padding, stray bits, other characters or another length."""
    data = base64.urlsafe_b64decode(text + "==")
    if b64(data) != text or length not in (None, len(data)):
        raise ValueError("not canonical base64url of the right length")
    return data


def from_standard_base64(text: str) -> bytes:
    data = base64.b64decode(text)
    if base64.b64encode(data).decode() != text:
        raise ValueError("not canonical base64")
    return data


def sha256(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def digest(data: bytes) -> str:
    return f"sha256:{b64(sha256(data))}"
