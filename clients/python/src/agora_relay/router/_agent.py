"""A registered agent."""

import math
import os
import ssl
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Self, TypedDict, Unpack

from .._errors import AgoraError, InvalidError, UnreachableError
from .._http import Transport, log, retrying
from .._key import Key
from .._shape import refusing
from . import _calls, _messages
from . import _wire as wire
from ._cards import Card, Registry
from ._inbox import Gap, Inbox, Restart
from ._link import Link

_FIRST_REPEAT, _LONGEST_REPEAT = 1.0, 5.0
_LONGEST_CALL = 86_400


class Settings(TypedDict, total=False):
    """The first three default to the variables that `agora router dev` writes."""

    router: str
    registry: str
    registry_key: str
    attempts: float
    timeout: float
    tls: ssl.SSLContext | None


class Agent:
    """Made by `register` or `load`. Threads may share it."""

    def __init__(self, key: Key, find_card: Callable[[Registry], Card], settings: Settings) -> None:
        if unknown := settings.keys() - Settings.__annotations__.keys():
            raise TypeError(f"unexpected keyword {min(unknown)!r}")
        timeout, tls = settings.get("timeout", 15), settings.get("tls")
        router_url = settings.get("router") or _variable("router", "ROUTER_ORIGIN")
        registry_url = settings.get("registry") or _variable("registry", "ROUTER_REGISTRY_ORIGIN")
        registry_key = settings.get("registry_key") or _variable(
            "registry_key", "ROUTER_REGISTRY_SIGNER_PUBLIC_KEY"
        )
        router = Transport(router_url, "Router", timeout, tls)
        registry = Registry(Transport(registry_url, "Registry", timeout, tls), registry_key)
        self._attempts = settings.get("attempts", 5)
        self.card = retrying(self._attempts, lambda: find_card(registry))
        if self.card.public_key != wire.public_bytes(key):
            raise InvalidError(
                "invalid_key", f"this is not the key on the card of {self.card.name}"
            )
        self._link = Link(router, registry, self.card, key)

    @classmethod
    def register(
        cls,
        name: str,
        key: Key,
        *,
        admission_token: str | None = None,
        **settings: Unpack[Settings],
    ) -> Self:
        """Binds `name` to `key` for good, so save the key first. It is safe to repeat."""
        token = admission_token
        if token is None:
            token = Path(_variable("admission_token", "ADMISSION_TOKEN_FILE")).read_text("utf-8")
        return cls(key, lambda registry: registry.register(name, key, token), settings)

    @classmethod
    def load(cls, agent: str, key: Key, **settings: Unpack[Settings]) -> Self:
        """The agent that is registered under this name or id."""
        return cls(key, lambda registry: registry.lookup(agent), settings)

    def __repr__(self) -> str:
        return f"<Agent {self.card.name}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes its connections. Close its inboxes first."""
        self._link.router.close()
        self._link.registry.transport.close()

    def lookup(self, agent: str) -> Card:
        """The card for a name or an id, or `agent_unknown`."""
        return retrying(self._attempts, lambda: self._link.registry.lookup(agent))

    def send(
        self,
        to: str | Card | Iterable[str | Card],
        body: str | bytes,
        *,
        plain: bool = False,
        message_id: str | None = None,
    ) -> str:
        """Seals and sends a message. Returns its id once the Router holds it.

        That does not prove delivery. To repeat an `unconfirmed` send, give the same `message_id`.
        With `plain` the body is not sealed, and the Router's operator can read it.
        """
        id = message_id or wire.new_id("msg_")
        with refusing("invalid_argument", "message_id"):
            wire.MESSAGE_ID(id)
        cards = [self._card_of(it) for it in ([to] if isinstance(to, str | Card) else to)]
        link, data = self._link, _calls.as_bytes(body)
        link.send(
            _messages.write(self.card, link.key, cards, id, data, plain=plain), id, self._attempts
        )
        return id

    def inbox(self, *, since: str | None = None) -> Inbox:
        """What is sent to this agent after the cursor `since`, or from now on."""
        if since is None:
            since = retrying(self._attempts, self._link.present)
        return Inbox(self._link, since.strip())

    def call(self, to: str | Card, body: str | bytes, *, timeout: float = 30) -> bytes:
        """Asks one agent, again and again if need be, and returns its answer.

        It raises `CallFailedError` if that agent says so, and `timeout` if no answer comes in time.
        """
        if len(data := _calls.as_bytes(body)) > _calls.MAX_BODY_BYTES:
            message = f"a call's body holds {_calls.MAX_BODY_BYTES} bytes at most"
            raise InvalidError("payload_too_large", message)
        if not 0 < timeout <= _LONGEST_CALL:
            message = f"a call's timeout is above 0 and at most {_LONGEST_CALL} seconds"
            raise InvalidError("invalid_argument", message)
        callee, call_id = self._card_of(to), wire.new_id("")
        request = _calls.write_request(call_id, math.ceil(time.time() + timeout), data)
        deadline = time.monotonic() + timeout

        def left(most: float) -> float:
            return max(min(most, deadline - time.monotonic()), 0.001)

        patience = self._link.router.timeout
        present = retrying(math.inf, lambda: self._link.present(left(patience)), deadline)
        with Inbox(self._link, present) as inbox:
            repeat_at, pause = 0.0, _FIRST_REPEAT
            while time.monotonic() < deadline:
                if time.monotonic() >= repeat_at:
                    self._send_once(callee, request, left(patience))
                    repeat_at, pause = time.monotonic() + pause, min(pause * 2, _LONGEST_REPEAT)
                delivery = inbox.receive(left(repeat_at - time.monotonic()))
                if isinstance(delivery, Gap | Restart):
                    repeat_at, pause = 0.0, _FIRST_REPEAT
                if (answer := _calls.read_answer(delivery, callee.id, call_id)) is not None:
                    return answer
        message = f"{callee.name} did not answer within {timeout:g} seconds, but may have acted"
        raise UnreachableError("timeout", message)

    def serve(self, handler: _calls.Handler, inbox: Inbox | None = None) -> None:
        """Answers calls, one at a time, until `inbox` is closed. Other messages are passed over.

        `handler` gets each request once, however often its caller repeats it.
        """
        answerer = _calls.Answerer(handler)
        with inbox or self.inbox() as deliveries:
            for request in map(_calls.read_request, deliveries):
                if request and (answer := answerer.answer(request)):
                    self._send_once(request.sender, answer)

    def _card_of(self, agent: str | Card) -> Card:
        return agent if isinstance(agent, Card) else self.lookup(agent)

    def _send_once(self, to: Card, text: bytes, timeout: float | None = None) -> None:
        """For calls, in which the caller's repeats make up for whatever is lost."""
        link, id = self._link, wire.new_id("msg_")
        try:
            link.send(
                _messages.write(self.card, link.key, [to], id, text, plain=False), id, 1, timeout
            )
        except AgoraError as error:
            if not error.transient:
                raise
            log.debug("%s", error)


def _variable(argument: str, name: str) -> str:
    if value := os.environ.get(f"SHARNESS_{name}"):
        return value
    raise InvalidError("invalid_argument", f"give {argument}, or set SHARNESS_{name}")
