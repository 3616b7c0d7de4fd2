"""The client of one relay."""

import ssl
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self, Unpack

import httpx

from . import _drafts, _revising
from . import _shape as shape
from ._ed25519 import multibase, named_key
from ._errors import AgoraError, BadAnswerError
from ._http import Parameters, Transport, log, read_token, retrying
from ._json import Object, nfc, parse_json
from ._key import Document, Key, SignOptions, key_proof
from ._page import Page, Paging, look_back, read_page
from ._proof import Inclusion, read_witness, verify_proof
from ._record import Record, verify
from ._selection import PageQuery, Prover, Query, Selection, StreamQuery
from ._shape import judging_answer, refusing
from ._stream import Stream
from ._submit import Outcome, Published, submit

_API = "v1/agora/"
_PAGE_SIZE, _LARGEST_PAGE_SIZE = 100, 500

_STATUS = shape.members({"relay_key": shape.key()})
_COUNT = shape.members({"count": shape.integer(0), "exact": shape.BOOLEAN})
_FLAGS = shape.members({"flags": shape.array(shape.TEXT)})
_REVISIONS = shape.members({"current": shape.DIGEST, "revisions": shape.array(shape.DIGEST)})
_TOPIC = shape.members(
    {"topic/key": shape.TEXT, "count": shape.integer(0), "bytes": shape.integer(0)},
    {"protected": shape.BOOLEAN},
)
_TOPICS = shape.members({"topics": shape.array(_TOPIC)}, {"next_cursor": shape.TEXT})


@dataclass(frozen=True)
class Count:
    count: int
    exact: bool
    """If false, the relay stopped looking, and `count` is a lower bound."""


@dataclass(frozen=True)
class Revisions:
    current: str
    revisions: list[str]
    """The ids that the relay holds, by `authored/at`; past 1,000, the last of them."""


@dataclass(frozen=True)
class Topic:
    topic: str
    count: int
    bytes: int
    protected: bool


def _raise_pruned() -> None:
    message = "retention removed records before they were read; pass on_pruned to go on regardless"
    raise AgoraError("cursor_pruned", message)


class Client:
    """Verifies every record and page that it reads. Threads may share it."""

    def __init__(
        self,
        url: str,
        *,
        token: str | None = None,
        relay_key: str | None = None,
        attempts: float = 5,
        timeout: float = 45,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        """
        `relay_key` pins the key that must attest pages and sign proofs; without it, the relay's
        status says which. A request is tried up to `attempts` times while its failure may pass,
        and `math.inf` outlasts any outage. A try fails after `timeout` seconds of silence.
        """
        self._headers = {} if token is None else {"authorization": f"Bearer {read_token(token)}"}
        self._pinned_key = (
            None if relay_key is None else multibase(named_key(relay_key, "relay_key"))
        )
        self._learnt_key: str | None = None
        self._attempts = attempts
        self._transport = Transport(url, "relay", timeout, tls)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes its connections. Each stream has its own."""
        self._transport.close()

    def publish(self, record: Document) -> Published:
        """Submits a signed record, and returns once it is on the relay's disk.

        After any error it is safe to publish the same record again. Do not sign it anew: a new
        `authored/at` makes another record.
        """
        [outcome] = submit([record], self._post_batch, self._attempts)
        if isinstance(outcome, AgoraError):
            raise outcome
        return outcome

    def publish_all(self, records: Iterable[Document]) -> list[Outcome]:
        """Submits any number of records. Each gets a `Published`, or the error that stopped it.

        If it raises, some may be stored, and it is safe to submit all again.
        """
        if isinstance(records, str | bytes | Mapping):
            raise TypeError("publish_all takes several records; publish takes one")
        outcomes = submit(list(records), self._post_batch, self._attempts)
        if errors := [outcome for outcome in outcomes if isinstance(outcome, AgoraError)]:
            log.warning(
                "%d of %d records were refused, first: %s", len(errors), len(outcomes), errors[0]
            )
        return outcomes

    def get(self, id: str) -> Record:
        """The record with this id, flagged or not."""
        text = self._read(_record_path(id))
        with judging_answer():
            record = verify(text)
        if record["record/id"] != id:
            message = f"the relay gave {record['record/id']} in place of {id}"
            raise BadAnswerError("record_id_mismatch", message)
        return record

    def page(self, **query: Unpack[PageQuery]) -> Page:
        """One page, of 100 records at most unless `limit` says otherwise."""
        return self._page(_page_query(query, _PAGE_SIZE))

    def pages(self, **query: Unpack[PageQuery]) -> Iterator[Page]:
        """Every page. The last one's `resume_cursor` gives what comes later."""
        return self._pages(_page_query(query, _LARGEST_PAGE_SIZE))

    def records(
        self, *, on_pruned: Callable[[], object] = _raise_pruned, **query: Unpack[PageQuery]
    ) -> Iterator[Record]:
        """The records of every page. `limit` is a page's size: `islice` takes the first few.

        If retention removed records before they were read, it raises `cursor_pruned`, or else calls
        `on_pruned` and goes on.
        """
        return _records_of(self.pages(**query), on_pruned)

    def count(self, **selection: Unpack[Selection]) -> Count:
        """How many records the pages would show. Nothing signs this."""
        query = Query(selection, Selection.__annotations__)
        answer = self._json(_COUNT, *query.route("count"), query.prover)
        return Count(answer["count"], answer["exact"])

    def follow(
        self, *, on_pruned: Callable[[], object] = _raise_pruned, **selection: Unpack[StreamQuery]
    ) -> Stream:
        """The records after the cursor `since`, or from now on. It reconnects and skips none.

        `attempts` bounds only the first connection. `on_pruned` is as for `records`.
        """
        query = Query(selection, StreamQuery.__annotations__)
        path, parameters = query.route("subscribe")

        def subscribe(transport: Transport, since: str) -> httpx.Response:
            place = {"since": [since]} if since else {}
            return transport.send(
                "GET",
                _API + path,
                parameters=parameters | place | {"progress": ["true"]},
                headers=self._credentials(query.prover),
            )

        return Stream(self._transport, query, subscribe, self._attempts, on_pruned)

    def topics(self, *, prefix: str | None = None) -> Iterator[Topic]:
        """Every topic that this client may read. Nothing signs this list."""
        parameters = {"limit": ["500"], **({"prefix": [nfc(prefix)]} if prefix else {})}
        paging = Paging()
        while True:
            page = self._json(_TOPICS, "topics", parameters)
            topics, cursor = page["topics"], page.get("next_cursor")
            # This list's cursors differ each time, so only the keys show a repeat.
            paging.advance(len(topics), topics[0]["topic/key"] if topics else cursor or "")
            for it in topics:
                yield Topic(it["topic/key"], it["count"], it["bytes"], it.get("protected", False))
            if cursor is None:
                return
            parameters["since"] = [cursor]

    def flags(self, id: str) -> list[str]:
        """What keeps a record out of pages and streams, and `dangling`. Nothing signs this."""
        flags: list[str] = self._json(_FLAGS, f"{_record_path(id)}/flags")["flags"]
        return flags

    def revisions(self, id: str) -> Revisions:
        """The ids of a record's revisions, and which is current. Nothing signs this."""
        answer = self._json(_REVISIONS, f"{_record_path(id)}/revisions")
        return Revisions(answer["current"], answer["revisions"])

    def edit(
        self, id: str, content: str | Mapping[str, Any], key: Key, **options: Unpack[SignOptions]
    ) -> Record:
        """Publishes a revision of a record's current revision, with new content."""
        current = _revising.current(self.get(id), self.revisions(id).current, self.get)
        _revising.check_changeable(current)
        revision = key.sign(_drafts.revision(current, content), **options)
        _revising.check_author(revision, current)
        self.publish(revision)
        return revision

    def withdraw(
        self, id: str, key: Key, *, reason: str | None = None, **options: Unpack[SignOptions]
    ) -> list[Record]:
        """Takes back a record and all its revisions, for good. Returns the withdrawals."""
        _revising.check_changeable(named := self.get(id))
        family = _revising.family(named, self.revisions(id).revisions, self.get)
        withdrawals = _revising.withdrawals(family, reason, lambda it: key.sign(it, **options))
        for withdrawal in withdrawals:
            self.publish(withdrawal)
        return withdrawals

    def proof(self, record: Document, *, witnesses: str | Iterable[str] = ()) -> Inclusion:
        """Fetches and checks the proof that the topic's log holds `record`; see `verify_proof`.

        An id will do while the relay holds its record.
        """
        vkeys = _drafts.listed(witnesses)
        for vkey in vkeys:
            read_witness(vkey)
        is_id = isinstance(record, str) and record.startswith("sha256:")
        checked = self.get(str(record)) if is_id else verify(record)
        path = f"{_record_path(checked['record/id'])}/proof"
        text = self._read(path, {"witnessed": ["true"]} if vkeys else None)
        with judging_answer():
            return verify_proof(text, checked, self.relay_key(), witnesses=vkeys)

    def status(self) -> Object:
        """How the relay is doing."""
        return self._json(_STATUS, "status")

    def relay_key(self) -> str:
        """The key that signs the relay's pages and logs: the pinned one, or by its own account."""
        key: str = self._pinned_key or self._learnt_key or self.status()["relay_key"]
        self._learnt_key = key
        return key

    def request(
        self,
        path: str,
        *,
        method: str = "GET",
        query: Mapping[str, str | Iterable[str]] | None = None,
        body: bytes | None = None,
    ) -> Any:
        """The unverified JSON of any other route under `/v1/agora/`. It must be safe to repeat."""
        parameters = {name: _drafts.listed(values) for name, values in (query or {}).items()}
        path = path.lstrip("/")
        text = retrying(self._attempts, lambda: self._try(method, path, parameters, body=body))
        with judging_answer():
            return parse_json(text) if text else None

    def _page(self, query: Query) -> Page:
        return look_back(query, lambda: self._answer(query))

    def _answer(self, query: Query) -> tuple[Page, int]:
        page, back_left = read_page(self._read(*query.route("records"), query.prover), query)
        if (signer := page.attestation["signature"]["key/public"]) != (key := self.relay_key()):
            # So that a caller who starts over can meet a relay that was set up anew.
            self._learnt_key = None
            message = f"the page is attested by {signer}, but the relay's key is {key}"
            raise BadAnswerError("signature_invalid", message)
        return page, back_left

    def _pages(self, query: Query) -> Iterator[Page]:
        paging = Paging()
        while True:
            page = self._page(query)
            paging.advance(len(page.records), page.next_cursor or "")
            yield page
            if page.next_cursor is None:
                return
            query.parameters.pop("back", None)
            query.parameters["since"] = [page.next_cursor]

    def _post_batch(self, body: bytes) -> bytes:
        return self._try("POST", "records", body=body)

    def _json(
        self,
        form: shape.Shape,
        path: str,
        query: Parameters | None = None,
        prover: Prover | None = None,
    ) -> Object:
        text = self._read(path, query, prover)
        with judging_answer():
            answer: Object = parse_json(text)
            form(answer)
        return answer

    def _read(
        self, path: str, query: Parameters | None = None, prover: Prover | None = None
    ) -> bytes:
        return retrying(self._attempts, lambda: self._try("GET", path, query, prover))

    def _try(
        self,
        method: str,
        path: str,
        query: Parameters | None = None,
        prover: Prover | None = None,
        body: bytes | None = None,
    ) -> bytes:
        response = self._transport.send(
            method, _API + path, parameters=query, headers=self._credentials(prover), body=body
        )
        return self._transport.read(response)

    def _credentials(self, prover: Prover | None) -> dict[str, str]:
        """For one try, since a key proof is good only once."""
        if prover is None:
            return self._headers
        key, author = prover
        proof = key_proof(key, self.relay_key(), f"author:{author}")
        return self._headers | {"agora-key-proof": proof}


def _page_query(keywords: PageQuery, size: int) -> Query:
    query = Query(keywords, PageQuery.__annotations__)
    query.parameters.setdefault("limit", [str(size)])
    return query


def _records_of(pages: Iterator[Page], on_pruned: Callable[[], object]) -> Iterator[Record]:
    for page in pages:
        if page.pruned:
            on_pruned()
        yield from page.records


def _record_path(id: str) -> str:
    with refusing("invalid_query", "a record's id"):
        shape.DIGEST(id)
    return f"records/{id}"
