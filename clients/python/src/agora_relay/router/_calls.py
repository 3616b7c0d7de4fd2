"""Requests and answers, each an ordinary sealed message for one recipient."""

import heapq
import re
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, replace

from .._errors import RefusedError
from .._http import log
from ._inbox import Delivery
from ._messages import Message

MAX_BODY_BYTES = 196_000
_MOST_CALLS, _MOST_ANSWER_BYTES = 100_000, 64 << 20
# How far the caller's clock and ours may differ.
_GRACE_SECONDS = 30
_CALL_ID = rb"([\w-]{21}[AQgw])"
_REQUEST = re.compile(rb"agora-call/1 request %b (0|[1-9]\d{0,18})\n" % _CALL_ID)
_ANSWER = re.compile(rb"agora-call/1 answer %b (ok|failed)\n" % _CALL_ID)

_Identity = tuple[str, str]


class CallFailedError(RefusedError):
    """The agent that was called says why it failed. A handler raises it to say so."""

    def __init__(self, why: str) -> None:
        super().__init__("call_failed", why, status=200)
        self.args = (why,)


@dataclass(frozen=True)
class Request(Message):
    """A call, as its handler gets it. `body` is what the caller gave."""

    call_id: str
    """With the sender, this identifies a call across its repeats."""
    deadline: int
    """When the caller gives up, in Unix seconds."""


Handler = Callable[[Request], str | bytes]


def write_request(call_id: str, deadline: int, body: bytes) -> bytes:
    return f"agora-call/1 request {call_id} {deadline}\n".encode() + body


def read_request(delivery: Delivery) -> Request | None:
    if not (parts := _split(_REQUEST, delivery)):
        return None
    call_id, deadline, message = parts
    return Request(**vars(message), call_id=call_id, deadline=int(deadline))


def read_answer(delivery: Delivery | None, callee_id: str, call_id: str) -> bytes | None:
    """The body, if this is the answer to that call. Raises the callee's failure."""
    if not (parts := _split(_ANSWER, delivery)):
        return None
    answered, outcome, message = parts
    if (message.sender.id, answered) != (callee_id, call_id):
        return None
    if outcome == "failed":
        raise CallFailedError(message.body.decode(errors="replace"))
    return message.body


def as_bytes(body: str | bytes) -> bytes:
    if isinstance(body, str):
        return body.encode()
    try:
        return bytes(memoryview(body))
    except TypeError:
        kind = type(body).__name__
        raise TypeError(f"a body is str or bytes, not {kind}; json.dumps makes a str") from None


def _split(head: re.Pattern[bytes], delivery: Delivery | None) -> tuple[str, str, Message] | None:
    if not (isinstance(delivery, Message) and delivery.sealed):
        return None
    if not (found := head.match(delivery.body)):
        return None
    message = replace(delivery, body=delivery.body[found.end() :])
    return found[1].decode(), found[2].decode(), message


class Answerer:
    """Runs each request once, and keeps its answer for a caller who asks again."""

    def __init__(self, handler: Handler) -> None:
        self._handler = handler
        self._ran: set[_Identity] = set()
        self._by_deadline: list[tuple[int, _Identity]] = []
        # Short of memory, it forgets answers, but never that their requests ran.
        self._answers = OrderedDict[_Identity, tuple[str, bytes]]()
        self._bytes = 0

    def answer(self, request: Request) -> bytes | None:
        """The text to send, unless the request is too late or there is no room to remember it."""
        oldest = time.time() - _GRACE_SECONDS
        while self._by_deadline and self._by_deadline[0][0] < oldest:
            _, expired = heapq.heappop(self._by_deadline)
            self._ran.remove(expired)
            self._forget_answer(expired)
        identity = (request.sender.id, request.call_id)
        if identity not in self._ran:
            if request.deadline < oldest or len(self._ran) == _MOST_CALLS:
                return None
            self._ran.add(identity)
            heapq.heappush(self._by_deadline, (request.deadline, identity))
            self._keep(identity, *self._run(request))
        outcome, body = self._answers.get(identity, ("failed", b"it ran, but its answer is gone"))
        return f"agora-call/1 answer {request.call_id} {outcome}\n".encode() + body

    def _run(self, request: Request) -> tuple[str, bytes]:
        try:
            body = as_bytes(self._handler(request))
        except CallFailedError as error:
            return "failed", error.message.encode()
        except Exception as error:
            # An exception's words may hold secrets, so they stay on this side.
            log.exception("a request of %s failed", request.sender.name)
            return "failed", f"the handler raised {type(error).__name__}".encode()
        if len(body) > MAX_BODY_BYTES:
            return "failed", f"the answer is larger than {MAX_BODY_BYTES} bytes".encode()
        return "ok", body

    def _keep(self, identity: _Identity, outcome: str, body: bytes) -> None:
        self._answers[identity] = outcome, body
        self._bytes += len(body)
        while self._bytes > _MOST_ANSWER_BYTES:
            self._forget_answer(next(iter(self._answers)))

    def _forget_answer(self, identity: _Identity) -> None:
        _, body = self._answers.pop(identity, ("", b""))
        self._bytes -= len(body)
