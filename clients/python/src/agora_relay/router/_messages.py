"""Signed messages: writing one, and reading one that an agent was sent."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from .. import _shape as shape
from .._encoding import b64, from_b64
from .._errors import BadAnswerError, InvalidError
from .._json import Object
from .._key import Key
from .._shape import ensure, judging_answer
from . import _sealing as sealing
from . import _wire as wire
from ._cards import Card

_TYPE = "application/vnd.sharness.signed-message+jws"
_MAX_RECIPIENTS = 128
_PAYLOAD = shape.members(
    {
        "kind": shape.one_of("signedMessage"),
        "sharnessVersion": shape.one_of(wire.VERSION),
        "senderAgentId": wire.AGENT_ID,
        "agentCardDigest": shape.TEXT,
        "recipientAgentIds": shape.array(wire.AGENT_ID, 1, _MAX_RECIPIENTS),
        "messageId": wire.MESSAGE_ID,
        "body": wire.BYTES,
    },
    closed=True,
)


@dataclass(frozen=True)
class Message:
    """A message that its sender signed for this agent."""

    id: str
    """With the sender, this identifies a message that arrives twice."""
    sender: Card
    recipients: tuple[str, ...]
    body: bytes
    sealed: bool
    """If false, the Router's operator could read it."""

    @property
    def text(self) -> str | None:
        """The body, if it is UTF-8."""
        try:
            return self.body.decode()
        except UnicodeDecodeError:
            return None


@dataclass(frozen=True)
class Unopened:
    """A message that its sender signed, but did not properly seal for this agent."""

    id: str
    sender: Card
    recipients: tuple[str, ...]


def write(sender: Card, key: Key, to: list[Card], id: str, body: bytes, *, plain: bool) -> Object:
    keys = {card.id: card.public_key for card in sorted(to, key=lambda it: wire.id_bytes(it.id))}
    if not 1 <= len(keys) <= _MAX_RECIPIENTS:
        raise InvalidError("invalid_argument", f"a message has 1 to {_MAX_RECIPIENTS} recipients")
    largest = sealing.MAX_BODY_BYTES if plain else sealing.largest_text(len(keys))
    if len(body) > largest:
        message = f"the body has {len(body)} bytes, and this message holds {largest} at most"
        raise InvalidError("payload_too_large", message)
    payload = {
        "kind": "signedMessage",
        "sharnessVersion": wire.VERSION,
        "senderAgentId": sender.id,
        "agentCardDigest": sender.digest,
        "recipientAgentIds": list(keys),
        "messageId": id,
        "body": b64(body if plain else sealing.seal(key, sender.id, id, keys, body)),
    }
    return wire.sign_artifact(_TYPE, payload, key)


def read(
    artifact: Any, recipient: Card, key: Key, lookup: Callable[[str], Card]
) -> Message | Unopened:
    with judging_answer():
        _PAYLOAD(payload := wire.claimed_payload(artifact))
        id, to = payload["messageId"], tuple(payload["recipientAgentIds"])
        is_sorted = all(one < next for one, next in pairwise(map(wire.id_bytes, to)))
        ensure(is_sorted, "recipientAgentIds", "are not in ascending order")
        body = from_b64(payload["body"])
        ensure(len(body) <= sealing.MAX_BODY_BYTES, "body", "is too long")
    sender = lookup(payload["senderAgentId"])
    if not (
        recipient.id in to
        and payload["agentCardDigest"] == sender.digest
        and wire.is_signed_by(artifact, _TYPE, sender.public_key)
    ):
        message = f"the Router delivered a message that {sender.name} did not sign for this agent"
        raise BadAnswerError("signature_invalid", message)
    if not body.startswith(sealing.BEGINNING):
        return Message(id, sender, to, body, sealed=False)
    text = sealing.unseal(key, sender.id, id, to.index(recipient.id), len(to), body)
    return Unopened(id, sender, to) if text is None else Message(id, sender, to, text, sealed=True)
