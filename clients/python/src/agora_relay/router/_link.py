"""One agent's requests to the Router."""

import time
from dataclasses import dataclass

from .. import _shape as shape
from .._errors import AgoraError, RefusedError, UnreachableError, garbled
from .._http import Backoff, Transport, retrying
from .._json import Object
from .._key import Key
from . import _wire as wire
from ._cards import Card, Registry

_INSTANCE = {"routerInstanceId": shape.base64url(16, "rti_")}
_POLL_CURSOR = shape.text(5, 400, r"plc_[\w.-]+", "a cursor of the Router")
_BATCH = {
    "batch": {**_INSTANCE, "signedMessages": shape.array(shape.ANY), "pollCursor": _POLL_CURSOR}
}
_POLL_RESULTS = {**_BATCH, "feed_gap": _INSTANCE, "cursor_invalid": {}}
_SEND_RESULTS = {
    "accepted": {**_INSTANCE, "signedMessageDigest": shape.TEXT},
    "router_restarted": _INSTANCE,
    "message_invalid": {},
    "idempotency_conflict": {},
    "retry_identity_unknown": {},
}
# More results than these in one send mean a Router that will never make up its mind.
_MOST_RESULTS = 8


@dataclass(frozen=True)
class Link:
    router: Transport
    registry: Registry
    card: Card
    key: Key

    def present(self, timeout: float | None = None) -> str:
        """An inbox's cursor after the Router's newest message: its instance, a dot, its cursor."""
        anchor = self._post("poll", {}, _BATCH, timeout)
        return f"{anchor['routerInstanceId']}.{anchor['pollCursor']}"

    def poll(self, cursor: str, timeout: float) -> Object:
        return self._post("poll", {"pollCursor": cursor}, _POLL_RESULTS, timeout)

    def send(self, message: Object, id: str, attempts: float, timeout: float | None = None) -> None:
        """After a lost answer, it asks whether the message arrived before it sends it again."""
        instance = retrying(attempts, lambda: self.present(timeout)).partition(".")[0]
        backoff, mode, may_have_arrived, results = Backoff(attempts), "initial", False, 0
        while results < _MOST_RESULTS + backoff.failures:
            request = {"expectedRouterInstanceId": instance, "mode": mode, "signedMessage": message}
            try:
                result = self._post("send", request, _SEND_RESULTS, timeout)
            except AgoraError as error:
                if error.transient and error.code not in ("overloaded", "unavailable"):
                    mode, may_have_arrived = "retry", True
                if may_have_arrived and not backoff.goes_on_after(error):
                    raise _unconfirmed(id) from error
                time.sleep(backoff.pause_after(error))
                continue
            results += 1
            match result["kind"], mode:
                case "accepted", _:
                    if result["signedMessageDigest"] != wire.artifact_digest("smd_", message):
                        raise garbled("the receipt is for another message")
                    return
                case "message_invalid", _:
                    raise RefusedError(
                        "message_invalid", "the Router finds the message invalid", status=200
                    )
                case "idempotency_conflict", "retry":
                    cause = f"the Router holds another message with the id {id}"
                    raise RefusedError("idempotency_conflict", cause, status=200)
                case "idempotency_conflict", _:
                    # What it holds may be this very message, from an earlier send.
                    mode = "retry"
                case "retry_identity_unknown", _:
                    mode = "initial"
                case _ if may_have_arrived:
                    raise _unconfirmed(id)
                case _:
                    instance = result["routerInstanceId"]
        raise _unconfirmed(id)

    def _post(
        self, verb: str, request: Object, results: wire.Results, timeout: float | None
    ) -> Object:
        body = {"callerAgentId": self.card.id, "request": request}
        path = f"/v1/messages:{verb}"
        return wire.post(self.router, path, body, results, key=self.key, timeout=timeout)


def _unconfirmed(id: str) -> UnreachableError:
    return UnreachableError(
        "unconfirmed",
        f"the Router's answer was lost, so the message may or may not have been delivered; "
        f"repeat it with message_id={id!r}",
    )
