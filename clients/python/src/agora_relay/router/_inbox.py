"""Following one agent's messages."""

import dataclasses
import math
import re
import time
from collections import deque
from dataclasses import dataclass

from .._errors import AgoraError, InvalidError
from .._feed import Feed
from .._http import Backoff, log
from . import _messages
from ._link import Link
from ._messages import Message, Unopened

_HOLD_SECONDS = 25
# The Router holds one poll for each agent, and answers others only when there are messages.
_CROWDED_PAUSE = 0.2
_CROWDED_POLLS_BEFORE_WARNING = 150
# In the middle of a batch, the Router's cursor is followed by how many messages to skip.
_CURSOR = re.compile(r"rti_[\w-]{22}\.plc_[\w.-]{1,396}(?:~\d{1,9})?", re.ASCII)


@dataclass(frozen=True)
class Gap:
    """The Router evicted messages before they were read. The inbox goes on from the present."""


@dataclass(frozen=True)
class Restart:
    """The Router restarted and lost what was unread. The inbox goes on from the present."""


Delivery = Message | Unopened | Gap | Restart


class Inbox(Feed):
    """An iterator of deliveries. It waits out outages, and moves only past messages that verify."""

    def __init__(self, link: Link, cursor: str) -> None:
        if not _CURSOR.fullmatch(cursor):
            raise InvalidError("invalid_cursor", "since must be an inbox's cursor, rti_….plc_…")
        super().__init__(link.router)
        self.cursor = cursor
        """As `since`, it gives what follows the last delivery that was handed out."""
        self._link = dataclasses.replace(link, router=self._transport)
        self._ready = deque[tuple[Delivery, str]]()
        self._backoff, self._crowded_polls = Backoff(math.inf), 0

    def __next__(self) -> Delivery:
        if delivery := self.receive():
            return delivery
        raise StopIteration

    def receive(self, timeout: float = math.inf) -> Delivery | None:
        """The next delivery, or None after `timeout` seconds or once the inbox is closed."""
        deadline = time.monotonic() + timeout
        with self._reading():
            while not self._closed.is_set():
                if self._ready:
                    delivery, self.cursor = self._ready.popleft()
                    return delivery
                if (left := deadline - time.monotonic()) <= 0:
                    break
                try:
                    self._poll(min(left, _HOLD_SECONDS + self._transport.timeout))
                except AgoraError as error:
                    if not self._closed.is_set() and (left := deadline - time.monotonic()) > 0:
                        self._closed.wait(min(left, self._pause_after(error)))
        return None

    def _pause_after(self, error: AgoraError) -> float:
        if error.code != "overloaded":
            return self._backoff.pause_after(error)
        self._crowded_polls += 1
        if self._crowded_polls == _CROWDED_POLLS_BEFORE_WARNING:
            log.warning("%s; is this agent listening elsewhere?", error)
        return _CROWDED_PAUSE

    def _poll(self, timeout: float) -> None:
        start, _, skipped = self.cursor.partition("~")
        instance, _, poll_cursor = start.partition(".")
        result = self._link.poll(poll_cursor, timeout)
        if result["kind"] != "batch":
            present = self._link.present(timeout)
            has_restarted = not present.startswith(instance)
            if result["kind"] == "cursor_invalid" and not has_restarted:
                raise InvalidError("invalid_cursor", "since is damaged, or another agent's cursor")
            self._ready.append((Restart() if has_restarted else Gap(), present))
            return
        artifacts, skip = result["signedMessages"], int(skipped or 0)
        end = f"{result['routerInstanceId']}.{result['pollCursor']}"
        if skip >= len(artifacts):
            self.cursor = end if skip == len(artifacts) else f"{end}~{skip - len(artifacts)}"
        # All or none, so that a failed look-up leaves no part of a batch behind.
        messages = [self._read(artifact) for artifact in artifacts[skip:]]
        for count, message in enumerate(messages, start=skip + 1):
            self._ready.append((message, end if count == len(artifacts) else f"{start}~{count}"))
        self._backoff.failures = self._crowded_polls = 0

    def _read(self, artifact: object) -> Message | Unopened:
        return _messages.read(artifact, self._link.card, self._link.key, self._link.registry.lookup)
