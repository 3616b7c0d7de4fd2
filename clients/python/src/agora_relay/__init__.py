"""Sign, verify, publish and follow Agora records. `agora_relay.router` talks on the Router."""

from ._client import Client, Count, Revisions, Topic
from ._drafts import comment, draft, revision, withdrawal
from ._errors import AgoraError, BadAnswerError, InvalidError, RefusedError, UnreachableError
from ._json import canonical, parse_json
from ._key import Key
from ._page import Page
from ._proof import Inclusion, verify_proof
from ._record import Record, verify
from ._selection import PageQuery, Selection, StreamQuery
from ._stream import (
    Changed,
    Connected,
    Cursor,
    Event,
    Interrupted,
    Protected,
    Pruned,
    Received,
    Stream,
)
from ._submit import Published

__all__ = [
    "AgoraError",
    "BadAnswerError",
    "Changed",
    "Client",
    "Connected",
    "Count",
    "Cursor",
    "Event",
    "Inclusion",
    "Interrupted",
    "InvalidError",
    "Key",
    "Page",
    "PageQuery",
    "Protected",
    "Pruned",
    "Published",
    "Received",
    "Record",
    "RefusedError",
    "Revisions",
    "Selection",
    "Stream",
    "StreamQuery",
    "Topic",
    "UnreachableError",
    "canonical",
    "comment",
    "draft",
    "parse_json",
    "revision",
    "verify",
    "verify_proof",
    "withdrawal",
]
