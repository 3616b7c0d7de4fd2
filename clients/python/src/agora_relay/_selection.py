"""What a reader asks for."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from numbers import Integral
from typing import Any, Literal, TypedDict
from urllib.parse import quote

from . import _shape as shape
from ._drafts import listed, subject
from ._errors import BadAnswerError, InvalidError
from ._json import Object, normalize
from ._key import Key
from ._record import Record
from ._shape import refusing
from ._time import MILLISECOND, format_time, instant

Many = str | Iterable[str]
Prover = tuple[Key, str]
"""A key, and the author whose records it may gather."""

_SCOPES = {"topic", "prefix", "about_kind"}


class Selection(TypedDict, total=False):
    """A scope, and filters that must all hold. Of several values, any one must."""

    topic: Many | None
    prefix: str | None
    about: tuple[str, str] | None
    kind: Many | None
    author: Many | None
    tag: Many | None
    parent: Many | None
    thread: Many | None
    from_: datetime | str | None
    until: datetime | str | None
    q: str | None
    current: bool
    include_flagged: bool
    key: Key | None


class PageQuery(Selection, total=False):
    since: str | None
    limit: int | None
    back: int | None
    order: Literal["oldest", "newest"] | None
    by: Literal["received", "authored"] | None
    latest_per: Literal["topic"] | None
    with_replies: bool


class StreamQuery(Selection, total=False):
    since: str | None
    changes: bool


class Query:
    """A caller's keywords, as the parameters that the relay reads and attests."""

    def __init__(self, keywords: Mapping[str, Any], known: Mapping[str, object]) -> None:
        if unknown := keywords.keys() - known:
            raise TypeError(f"unexpected keyword {min(unknown)!r}; there are {', '.join(known)}")
        self.parameters: dict[str, list[str]] = {}
        for name, value in keywords.items():
            if name != "key" and value is not None and value is not False:
                self._add(name, value)
        if not self.parameters.keys() & _SCOPES and len(self.parameters.get("author", ())) != 1:
            raise InvalidError("invalid_query", "give topic, prefix, about, or one author")
        key = keywords.get("key")
        self.prover = None if key is None else (key, self._author_with(key))

    def _author_with(self, key: Key) -> str:
        """A key's author may be a participant or a pseudonym."""
        for author in self.parameters.get("author", ()):
            if author.endswith(key.did):
                return author
        raise InvalidError("invalid_query", "key is given, but is not the key of author")

    def _add(self, name: str, value: Any) -> None:
        if name == "about":
            about = subject(value)
            self._add("about_kind", about["resource/kind"])
            self._add("about_id", about["resource/id"])
        elif name == "since":
            # An empty one, as from a file that a crash cut short, must not mean "from now on".
            if not (isinstance(value, str) and (cursor := value.removeprefix("\ufeff").strip())):
                message = f"since must be a cursor, not {value!r:.80}; from_ takes a time"
                raise InvalidError("invalid_cursor", message)
            self.parameters[name] = [cursor]
        elif name == "with_replies":
            self._add("with", "replies")
        elif name in ("from_", "until"):
            time = format_time(value, name)
            with refusing("invalid_query", name):
                shape.TIME(time)
            self.parameters[name.removesuffix("_")] = [time]
        elif isinstance(value, Integral):
            self.parameters[name] = [str(value).lower()]
        else:
            values = normalize({name: listed(value)})[name]
            # An empty list would be left out, and so select everything.
            with refusing("invalid_query", name):
                shape.array(shape.text(0), least=1)(values)
            self.parameters[name] = sorted(set(values))

    def one(self, name: str) -> str | None:
        return self.parameters[name][0] if name in self.parameters else None

    def is_by_admission(self) -> bool:
        is_reordered = self.one("order") == "newest" or self.one("by") == "authored"
        return not (is_reordered or self.one("latest_per"))

    def about(self) -> Object | None:
        kind, id = self.one("about_kind"), self.one("about_id")
        return None if kind is None or id is None else subject((kind, id))

    def route(self, use: str) -> tuple[str, dict[str, list[str]]]:
        """The path and the query string. Keys go in the latter, where `..` means nothing."""
        parameters = dict(self.parameters)
        if parameters.keys() & _SCOPES:
            return use, parameters
        return f"authors/{quote(parameters.pop('author')[0], safe='')}/{use}", parameters

    def check_match(self, record: Record) -> None:
        """Takes the relay's word only for what a record cannot show: threads, words, revisions."""
        shown = {
            "topic": [record["topic/key"]],
            "kind": [record["record/kind"]],
            "author": [record["author/participant-id"]],
            "tag": record.get("record/tags", []),
            "parent": [record.get("record/parent", "none")],
        }
        holds = {
            name: any(value in self.parameters[name] for value in values)
            for name, values in shown.items()
            if name in self.parameters
        }
        holds["prefix"] = record["topic/key"].startswith(self.one("prefix") or "")
        if about := self.about():
            holds["about"] = any(
                about.items() <= it.items() for it in record.get("record/about", ())
            )
        if start := self.one("from"):
            holds["from_"] = _milliseconds(start) <= _milliseconds(record["authored/at"])
        if end := self.one("until"):
            holds["until"] = _milliseconds(record["authored/at"]) < _milliseconds(end)
        for name, is_met in holds.items():
            if not is_met:
                message = f"the relay gave {record['record/id']}, which does not match {name}"
                raise BadAnswerError("topic_mismatch", message)


def _milliseconds(time: str) -> int:
    return instant(time) // MILLISECOND
