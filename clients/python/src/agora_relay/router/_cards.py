"""The Registry, and its signed word on who holds which key."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from .. import _shape as shape
from .._encoding import b64, sha256
from .._errors import BadAnswerError, InvalidError, RefusedError, quoted
from .._http import Transport, read_token
from .._json import parse_json
from .._key import Key
from .._shape import ensure, judging_answer, refusing
from . import _wire as wire

_TYPE = "application/vnd.sharness.agent-card+jws"
_NAME = shape.text(3, 32, "[a-z0-9]+(-[a-z0-9]+)*", "a-z, 0-9 and single hyphens")
_CARD = shape.members(
    {
        "kind": shape.one_of("agentCard"),
        "sharnessVersion": shape.one_of(wire.VERSION),
        "agentId": wire.AGENT_ID,
        "agentName": _NAME,
        "principalId": shape.base64url(16, "prn_"),
        "publicKey": shape.OBJECT,
        "issuedAt": shape.TIME,
    },
    closed=True,
)
_WITH_CARD = {"agentCard": shape.OBJECT}
_HAS_A_CARD = "this key already has a card, from another request; a new agent needs a new key"
_CONFLICTS = {
    "name_taken": "the name belongs to another key",
    "idempotency_conflict": _HAS_A_CARD,
    "key_already_registered": _HAS_A_CARD,
}


@dataclass(frozen=True)
class Card:
    """An agent, as the pinned Registry signed it. Cards never change."""

    name: str
    id: str
    principal_id: str = field(repr=False)
    issued_at: str = field(repr=False)
    public_key: bytes = field(repr=False)
    digest: str = field(repr=False)


class Registry:
    """Each call is one try."""

    def __init__(self, transport: Transport, key: str) -> None:
        self.transport = transport
        try:
            self._key = wire.read_jwk(parse_json(key))
        except ValueError:
            message = "registry_key must be as `agora registry public-key` prints it"
            raise InvalidError("invalid_argument", message) from None
        self.lookup = lru_cache(maxsize=1024)(self._lookup)

    def register(self, name: str, key: Key, admission_token: str) -> Card:
        with refusing("invalid_argument", "name"):
            _NAME(name)
        public = wire.public_bytes(key)

        # As `agora registry register` derives them, so that whoever has the key can repeat it.
        def derived(purpose: str) -> str:
            return b64(sha256(f"{purpose}{wire.key_id(public)}".encode())[:16])

        request = {
            "agentName": name,
            "operationId": f"opn_{derived('operation')}",
            "principalId": f"prn_{derived('principal')}",
            "publicKey": wire.jwk(public),
        }
        result = wire.post(
            self.transport,
            "/v1/identities:register",
            {"request": request},
            {"registered": _WITH_CARD, **{kind: {} for kind in _CONFLICTS}},
            key=key,
            admission=read_token(admission_token),
        )
        if cause := _CONFLICTS.get(result["kind"]):
            raise RefusedError(result["kind"], f"cannot register {name}: {cause}", status=200)
        return self._verify(result["agentCard"], name)

    def _lookup(self, agent: str) -> Card:
        member, form = (
            ("agentId", wire.AGENT_ID) if agent.startswith("agt_") else ("agentName", _NAME)
        )
        with refusing("invalid_argument", f"the agent {quoted(agent)}"):
            form(agent)
        results = {"found": _WITH_CARD, "not_found": {}}
        result = wire.post(self.transport, "/v1/identities:lookup", {member: agent}, results)
        if result["kind"] == "not_found":
            message = f"{self.transport.name} has no agent {agent}"
            raise RefusedError("agent_unknown", message, status=200)
        return self._verify(result["agentCard"], agent)

    def _verify(self, artifact: Any, agent: str) -> Card:
        with judging_answer():
            shape.OBJECT(card := wire.claimed_payload(artifact))
            if not wire.is_signed_by(artifact, _TYPE, self._key):
                message = f"the card of {agent} is not signed by registry_key"
                raise BadAnswerError("signature_invalid", message)
            if card.get("sharnessVersion") != wire.VERSION:
                message = f"{agent} speaks another version of the protocol than {wire.VERSION}"
                raise RefusedError("version_mismatch", message, status=200)
            _CARD(card)
            ensure(agent in (card["agentId"], card["agentName"]), "agentCard", "is another agent's")
            return Card(
                name=card["agentName"],
                id=card["agentId"],
                principal_id=card["principalId"],
                issued_at=card["issuedAt"],
                public_key=wire.read_jwk(card["publicKey"]),
                digest=wire.artifact_digest("acd_", artifact),
            )
