"""Following records, across connections and with no gap."""

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass

import httpx

from . import _shape as shape
from ._errors import AgoraError, BadAnswerError, RefusedError, garbled
from ._feed import Feed
from ._http import Backoff, Transport, retrying
from ._json import parse_json
from ._record import MAX_TEXT_BYTES, Record, verify
from ._selection import Query
from ._shape import judging_answer

# Far more records than a relay sends between two cursors.
_MAX_UNCONFIRMED = 10_000
_CHANGE = shape.members({"record/id": shape.DIGEST, "state": shape.TEXT})


@dataclass(frozen=True)
class Connected:
    """The stream is open, at first or again."""

    cursor: str


@dataclass(frozen=True)
class Received:
    """The next record, verified."""

    record: Record


@dataclass(frozen=True)
class Cursor:
    """As `since`, it gives all that follows this event."""

    cursor: str


@dataclass(frozen=True)
class Changed:
    """With `changes=True`: a record became "hidden" or "gone". Such events are not replayed."""

    id: str
    state: str


@dataclass(frozen=True)
class Pruned:
    """Retention removed records that the stream had not reached."""


@dataclass(frozen=True)
class Protected:
    """The records of this topic that follow are for holders of a token."""

    topic: str


@dataclass(frozen=True)
class Interrupted:
    """The connection broke. The stream resumes by itself."""

    error: AgoraError
    retry_in: float


Event = Connected | Received | Cursor | Changed | Pruned | Protected | Interrupted


class _NoStreamError(BadAnswerError):
    pass


class Stream(Feed):
    """An iterator of verified records, live from the moment that `Client.follow` returns.

    It raises only what no new connection would mend, such as `invalid_cursor`, and is then closed.
    """

    def __init__(
        self,
        transport: Transport,
        query: Query,
        subscribe: Callable[[Transport, str], httpx.Response],
        attempts: float,
        on_pruned: Callable[[], object],
    ) -> None:
        super().__init__(transport)
        self.cursor = query.one("since") or ""
        """As `since`, it gives every record not handed out yet, and perhaps the last few again."""
        self._query, self._subscribe, self._on_pruned = query, subscribe, on_pruned
        # Ids handed out since the cursor last moved, and those that a new connection may repeat.
        self._unconfirmed: set[str] = set()
        self._repeats: set[str] = set()
        self._backoff = Backoff(math.inf)
        self._pause = 0.0
        self._connection: Iterator[Event] | None = None
        with self._reading():
            self._connection = retrying(attempts, self._connect)

    def __next__(self) -> Record:
        for event in self.events():
            if isinstance(event, Received):
                return event.record
            if isinstance(event, Pruned):
                self._on_pruned()
        raise StopIteration

    def events(self) -> Iterator[Event]:
        """The records, and all else that happens to the stream."""
        while True:
            with self._reading():
                event = self._next_event()
            if event is None:
                return
            yield event

    def _next_event(self) -> Event | None:
        pause, self._pause = self._pause, 0
        if self._closed.wait(pause):
            return None
        # Any exception spends a connection, KeyboardInterrupt too. It is put back after a success.
        connection, self._connection = self._connection, None
        try:
            connection = connection or self._connect()
            event = next(connection)
        except AgoraError as error:
            if self._closed.is_set():
                return None
            # Some proxies answer with a page of their own, or 404, while the relay restarts.
            is_away = isinstance(error, _NoStreamError) or (
                isinstance(error, RefusedError) and error.status == 404
            )
            cause = self._transport.unreachable(str(error)) if is_away else error
            self._pause = self._backoff.pause_after(cause)
            return Interrupted(cause, self._pause)
        self._connection, self._backoff.failures = connection, 0
        return event

    def _connect(self) -> Iterator[Event]:
        """Returns with the opening cursor in hand: only then can a stream be resumed."""
        if len(self._repeats) > _MAX_UNCONFIRMED:
            self._repeats.clear()
        self._repeats |= self._unconfirmed
        events, notices = self._read(self._subscribe(self._transport, self.cursor)), set[Event]()
        while isinstance(event := next(events), Protected) and len(notices) < _MAX_UNCONFIRMED:
            notices.add(event)
        if not isinstance(event, Cursor):
            raise garbled("the stream does not open with a cursor")
        return itertools.chain([Connected(self.cursor)], notices, events)

    def _read(self, response: httpx.Response) -> Iterator[Event]:
        """A stream has no proper end, so its end is an error."""
        with closing(response):
            if not response.headers.get("content-type", "").startswith("text/event-stream"):
                raise _NoStreamError("garbled", "the answer is not a stream of events")
            for name, data in server_sent_events(self._transport.chunks(response)):
                with judging_answer():
                    event = self._interpret(name, data)
                if event:
                    yield event
        raise self._transport.unreachable("it ended the stream")

    def _interpret(self, name: bytes, data: bytes) -> Event | None:
        match name:
            case b"agora.record":
                return self._receive(verify(data))
            case b"agora.cursor":
                shape.TEXT(cursor := data.decode())
                self.cursor = cursor
                self._unconfirmed.clear()
                return Cursor(cursor)
            case b"agora.changed":
                _CHANGE(change := parse_json(data))
                self._repeats.discard(change["record/id"])
                return Changed(change["record/id"], change["state"])
            case b"agora.protected":
                shape.TEXT(topic := parse_json(data))
                return Protected(topic)
            case b"agora.pruned":
                return Pruned()
        return None

    def _receive(self, record: Record) -> Received | None:
        self._query.check_match(record)
        if len(self._unconfirmed) == _MAX_UNCONFIRMED:
            raise garbled("the stream carries no cursors")
        self._unconfirmed.add(id := record["record/id"])
        if id in self._repeats:
            self._repeats.remove(id)
            return None
        return Received(record)


def server_sent_events(chunks: Iterator[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """The name and data of each whole event. Lines are cut here, so that they have a limit."""
    unread, name, data = b"", b"", b""
    for chunk in chunks:
        *lines, unread = (unread + chunk).split(b"\n")
        for line in lines:
            field, _, value = line.removesuffix(b"\r").partition(b":")
            if field == b"event":
                name = value.strip()
            elif field == b"data":
                data += value.removeprefix(b" ") + b"\n"
            elif line in (b"", b"\r"):
                if data:
                    yield name, data[:-1]
                name, data = b"", b""
        if len(unread) + len(data) > MAX_TEXT_BYTES:
            raise garbled("an event of the stream is longer than any record")
