"""Pages of records, and the relay's signed statement of what it answered."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from . import _shape as shape
from ._ed25519 import read_key, verifies
from ._encoding import digest, from_b64, sha256
from ._errors import garbled
from ._json import MAX_DEPTH, Members, Object, dump, parse_json
from ._record import Record, verify_normal
from ._selection import Query
from ._shape import ensure, judging_answer, refusing

# A relay ends a page early after thousands of records that do not match.
_MAX_EMPTY_PAGES = 10_000
_PLAIN, _SELECTION = "agora-query-attestation.v1", "agora-selection-attestation.v1"
_PLAIN_PARAMETERS = {"topic", "about_kind", "about_id", "kind", "since", "limit", "include_flagged"}

_PAGE = shape.members(
    {"records": shape.array(shape.ANY), "resume_cursor": shape.TEXT},
    {
        "next_cursor": shape.TEXT,
        "start_cursor": shape.TEXT,
        "back_left": shape.integer(1),
        "protected": shape.BOOLEAN,
        "flags": shape.OBJECT,
        "revisions": shape.OBJECT,
        "replies": shape.OBJECT,
    },
)
_ATTESTATION = shape.members(
    {
        "schema": shape.one_of(_PLAIN, _SELECTION),
        "result/digest": shape.DIGEST,
        "signature": shape.members({"key/public": shape.key(), "value": shape.SIGNATURE}),
    },
    {"query/selection": shape.OBJECT},
)


@dataclass(frozen=True)
class Page:
    """Verified records. The relay attested the query, their ids, `next_cursor` and `pruned`."""

    records: list[Record]
    next_cursor: str | None
    """There if more records may follow, even on an empty page."""
    resume_cursor: str
    """As `since`, it gives what is admitted later."""
    start_cursor: str | None
    """With `back`: there if earlier records exist."""
    pruned: bool
    """Whether retention removed records after `since`."""
    protected: bool
    flags: dict[str, list[str]]
    revisions: dict[str, str]
    """From each replaced record's id to the current one's."""
    replies: dict[str, int]
    """With `with_replies`: the number of direct replies, by id."""
    attestation: Object = field(repr=False)


def look_back(query: Query, read: Callable[[], tuple[Page, int]]) -> Page:
    """The page for `query`, however far back its records lie. It moves `query` as it goes."""
    paging = Paging()
    while True:
        page, left = read()
        if not left or page.start_cursor is None or not query.parameters.pop("back", None):
            return page
        paging.advance(0, page.start_cursor)
        query.parameters["since"] = [page.start_cursor]
        # Nothing signs that cursor, so a later one could be put in its place.
        if _beginning(read()[0]) != _beginning(page):
            raise garbled("its start_cursor does not lead to its first record")
        query.parameters["back"] = [str(left)]


def _beginning(page: Page) -> str | None:
    return page.records[0]["record/id"] if page.records else page.next_cursor


def read_page(text: bytes, query: Query) -> tuple[Page, int]:
    """With its `back_left`. Checks all but whose key signed the attestation."""
    with judging_answer():
        # The records lie two levels down.
        _PAGE(page := parse_json(text, max_depth=MAX_DEPTH + 2))
        is_short = len(page["records"]) <= int(query.parameters["limit"][0])
        ensure(is_short, "records", "are more than were asked for")
        records = [verify_normal(record) for record in page["records"]]
        with refusing("signature_invalid", "query_attestation"):
            _check_attestation(page.get("query_attestation"), page, query)
    for record in records:
        query.check_match(record)
    # Where the two mean the same, the signed one is taken.
    signed_cursor = page.get("next_cursor") if query.is_by_admission() else None
    verified = Page(
        records=records,
        next_cursor=page.get("next_cursor"),
        resume_cursor=signed_cursor or page["resume_cursor"],
        start_cursor=page.get("start_cursor"),
        pruned=page.get("cursor_pruned") is not None,
        protected=page.get("protected", False),
        flags=page.get("flags", {}),
        revisions=page.get("revisions", {}),
        replies=page.get("replies", {}),
        attestation=page["query_attestation"],
    )
    return verified, page.get("back_left", 0)


def _check_attestation(attestation: Any, page: Object, query: Query) -> None:
    _ATTESTATION(attestation)
    stated = {name: value for name, value in attestation.items() if name.startswith("query/")}
    if attestation["schema"] == _SELECTION:
        asked = {"query/selection": query.parameters}
    else:
        asked = _plain_statement(query)
    ensure(dump(stated) == dump(asked), "query/*", "is not what was asked for")
    for name, given in {
        "result/record-ids": [record["record/id"] for record in page["records"]],
        "result/next-cursor": page.get("next_cursor"),
        "result/cursor-pruned": page.get("cursor_pruned"),
    }.items():
        ensure(attestation.get(name) == given, name, "is not what the page has")
    texts = Members(attestation)
    uncovered = [name for name in attestation if not name.startswith(("query/", "result/"))]
    covered = texts.dump_without(*uncovered, "result/digest", "result/digest-alg")
    ensure(attestation["result/digest"] == digest(covered), "result/digest", "does not match")
    signature = attestation["signature"]
    key, value = read_key(signature["key/public"]), from_b64(signature["value"])
    ensure(verifies(key, texts.dump_without("signature"), value), "signature", "does not verify")


def _plain_statement(query: Query) -> Object:
    """The `query/*` members of the published attestation, which cannot state every query."""
    parameters = query.parameters.items()
    fits = all(name in _PLAIN_PARAMETERS and len(values) == 1 for name, values in parameters)
    ensure(fits, "schema", f"must be {_SELECTION} for this query")
    topic = query.one("topic")
    filters = {
        "limit": int(query.parameters["limit"][0]),
        "since": query.one("since"),
        "kind": query.one("kind"),
        "about": query.about() if topic else None,
        "include-flagged": True if query.one("include_flagged") else None,
    }
    scope = {"query/topic-key": topic} if topic else {"query/resource": query.about()}
    return {
        "query/mode": "topic-records" if topic else "subject-records",
        **scope,
        "query/filter": {name: value for name, value in filters.items() if value is not None},
    }


class Paging:
    """Notices a list that goes round, or leads nowhere."""

    def __init__(self) -> None:
        self._seen: set[bytes] = set()
        self._empty_pages = 0

    def advance(self, items: int, place: str) -> None:
        self._empty_pages = 0 if items else self._empty_pages + 1
        mark = sha256(place.encode())
        if mark in self._seen or self._empty_pages > _MAX_EMPTY_PAGES:
            raise garbled(
                "its pages do not move on, as behind a cache that ignores the query string"
            )
        self._seen.add(mark)
