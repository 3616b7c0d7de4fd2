"""Drafts: the members of records that are not signed yet."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, TypedDict, Unpack

from ._errors import InvalidError
from ._json import Object
from ._record import Record

_KEPT_BY_REVISIONS = (
    "topic/key",
    "record/kind",
    "content/schema",
    "record/about",
    "record/parent",
    "record/policy",
    "record/tags",
    "record/lang",
)


class DraftOptions(TypedDict, total=False):
    parent: str | None
    tags: str | Iterable[str]
    about: Iterable[tuple[str, str]]
    lang: str | None
    authored_at: datetime | str | None


def draft(
    topic: str,
    kind: str,
    schema: str,
    content: Mapping[str, Any],
    *,
    parent: str | None = None,
    tags: str | Iterable[str] = (),
    about: Iterable[tuple[str, str]] = (),
    lang: str | None = None,
    authored_at: datetime | str | None = None,
) -> Object:
    """A draft of any kind. `about` lists subjects, each as its kind and its id."""
    optional = {
        "record/parent": parent,
        "record/tags": listed(tags) or None,
        "record/about": [subject(pair) for pair in about] or None,
        "record/lang": lang,
        "authored/at": authored_at,
    }
    return {
        "topic/key": topic,
        "record/kind": kind,
        "content/schema": schema,
        "content": content,
        **{name: value for name, value in optional.items() if value is not None},
    }


def comment(topic: str, text: str, **options: Unpack[DraftOptions]) -> Object:
    """A plain comment, with the options of `draft`."""
    return draft(topic, "comment", "plain-comment.v1", {"body": text}, **options)


def revision(of: Record, content: str | Mapping[str, Any]) -> Object:
    """What replaces a record. A string stands for `{"body": content}`."""
    return {
        **{name: value for name, value in of.items() if name in _KEPT_BY_REVISIONS},
        "record/supersedes": of["record/id"],
        "content": {"body": content} if isinstance(content, str) else content,
    }


def withdrawal(topic: str, ids: str | Iterable[str], reason: str | None = None) -> Object:
    """What takes back up to 256 of its author's records in one topic."""
    content = {"records": listed(ids), **({"reason": reason} if reason else {})}
    return draft(topic, "withdrawal", "record-withdrawal.v1", content)


def listed(values: str | Iterable[str]) -> list[str]:
    """One string is one value, and not its letters."""
    return [values] if isinstance(values, str) else list(values)


def subject(pair: tuple[str, str]) -> Object:
    if isinstance(pair, str) or len(pair) != 2:
        message = f"a subject in about is a pair such as ('url', 'https://…'), not {pair!r:.80}"
        raise InvalidError("invalid_argument", message)
    return {"resource/kind": pair[0], "resource/id": pair[1]}
