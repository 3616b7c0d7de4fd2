"""Submitting records, in batches that fit the relay, its proxies and the link."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from . import _shape as shape
from ._errors import AgoraError, InvalidError, RefusedError
from ._http import Backoff, refusal
from ._json import dump, parse_json
from ._key import Document
from ._record import read
from ._shape import ensure, judging_answer

_MOST_LINES = 1000
_MOST_BYTES = 512 << 10
_OUTCOME = shape.members({"status": shape.integer(200, 599)}, {"error": shape.TEXT})


@dataclass(frozen=True)
class Published:
    """A record that the relay has on disk."""

    id: str
    is_new: bool
    """False if the relay had it before, if only from a try whose answer was lost."""


Outcome = Published | InvalidError | RefusedError


@dataclass(frozen=True)
class _Line:
    index: int
    id: object
    text: bytes


def submit(
    records: list[Document], post: Callable[[bytes], bytes], attempts: float
) -> list[Outcome]:
    """Each record's bytes are fixed before its first try. Any progress renews the attempts."""
    outcomes: dict[int, Outcome] = {}
    waiting = deque[_Line]()
    for index, record in enumerate(records):
        try:
            value = read(record)
            if not (isinstance(value, dict) and "signature" in value):
                raise InvalidError("invalid_envelope", "this is not signed; use key.sign(draft)")
            waiting.append(_Line(index, value.get("record/id"), dump(value) + b"\n"))
        except InvalidError as error:
            outcomes[index] = error
    backoff, room, ceiling = Backoff(attempts), _MOST_BYTES, _MOST_BYTES
    while waiting:
        batch = _take(waiting, room)
        body = b"".join(line.text for line in batch)
        try:
            answers = _read_outcomes(post(body), batch)
        except AgoraError as error:
            if not (isinstance(error, RefusedError) and error.status == 413):
                time.sleep(backoff.pause_after(error))
            elif len(batch) == 1:
                outcomes[batch[0].index] = error
                continue
            else:
                ceiling = len(body) // 2
            # A smaller batch may pass where this one was too large, or too slow for a proxy.
            room = len(body) // 2
            waiting.extendleft(reversed(batch))
            continue
        room = min(max(room, len(body)) * 2, ceiling)
        busy = []
        for line, outcome in zip(batch, answers, strict=True):
            outcomes[line.index] = outcome
            if isinstance(outcome, RefusedError) and outcome.transient:
                busy.append((line, outcome))
        if len(busy) < len(batch):
            backoff.failures = 0
        if busy and backoff.goes_on_after(busy[0][1]):
            time.sleep(backoff.pause_after(busy[0][1]))
            waiting.extendleft(line for line, _ in reversed(busy))
    return [outcomes[index] for index in range(len(records))]


def _take(waiting: deque[_Line], room: int) -> list[_Line]:
    """The leading lines that fit, and one at least."""
    batch = [waiting.popleft()]
    room -= len(batch[0].text)
    while waiting and len(batch) < _MOST_LINES and (room := room - len(waiting[0].text)) >= 0:
        batch.append(waiting.popleft())
    return batch


def _read_outcomes(answer: bytes, batch: list[_Line]) -> list[Published | RefusedError]:
    outcomes: list[Published | RefusedError] = []
    with judging_answer():
        texts = answer.splitlines()
        ensure(len(texts) == len(batch), "it", f"has not one line for each of {len(batch)} records")
        for line, text in zip(batch, texts, strict=True):
            _OUTCOME(outcome := parse_json(text))
            if "error" in outcome:
                outcomes.append(refusal(outcome["status"], outcome))
                continue
            ensure(outcome["status"] in (200, 201), "status", "is neither a success nor an error")
            is_own = isinstance(line.id, str) and outcome.get("record/id") == line.id
            ensure(is_own, "record/id", "is not that of the record that was sent")
            outcomes.append(Published(outcome["record/id"], outcome["status"] == 201))
    return outcomes
