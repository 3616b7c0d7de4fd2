"""Every scope, filter and order, in pages, counts and streams."""

from datetime import UTC, datetime

import pytest

from agora_relay import BadAnswerError, Client, Count, Key, comment, draft, revision
from support import failing
from support.programs import Relay, bodies, take
from support.proxy import replacing_in_path

ANN, BEN = Key.from_seed(bytes([1] * 32)), Key.from_seed(bytes([2] * 32))


def day(number):
    return datetime(2025, 1, number, tzinfo=UTC)


ROOT = ANN.sign(comment("a/1", "root", tags=["red", "big"], authored_at=day(5)))
REPLY = BEN.sign(comment("a/1", "reply", parent=ROOT["record/id"], authored_at=day(4)))
OLD = ANN.sign(comment("a/2", "old", about=[("url", "x")], authored_at=day(1)))
RECORDS = [
    ROOT,
    REPLY,
    ANN.sign(comment("a/1", "deep", parent=REPLY["record/id"], authored_at=day(6))),
    OLD,
    ANN.sign(revision(OLD, "new") | {"authored/at": day(2)}),
    BEN.sign(draft("b", "note", "note.v1", {"body": "Żółć"}, tags="blue", authored_at=day(3))),
]
SELECTIONS = [
    ({"topic": ["b", "a/2", "b"]}, "old new Żółć"),
    ({"prefix": "a/"}, "root reply deep old new"),
    ({"prefix": "", "kind": ["note", "other"]}, "Żółć"),
    ({"about": ("url", "x")}, "old new"),
    ({"prefix": "a/", "about": ("url", "x")}, "old new"),
    ({"topic": "a/1", "author": BEN.author}, "reply"),
    ({"author": BEN.author, "key": BEN}, "reply Żółć"),
    ({"prefix": "b", "author": BEN.author, "key": BEN}, "Żółć"),
    ({"prefix": "", "tag": {"red", "blue"}}, "root Żółć"),
    ({"topic": "a/1", "parent": "none"}, "root"),
    ({"topic": "a/1", "parent": ROOT["record/id"]}, "reply"),
    ({"topic": "a/1", "thread": REPLY["record/id"]}, "reply deep"),
    ({"prefix": "", "from_": day(3), "until": "2025-01-05T01:00:00+01:00"}, "reply Żółć"),
    ({"prefix": "", "q": "zolc"}, "Żółć"),
    ({"topic": "a/2", "current": True}, "new"),
]


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """A relay with the records, and each selection's cursor from before them."""
    relay = Relay(tmp_path_factory.mktemp("relay"), "")
    try:
        relay.cursors = [relay.client.page(**it).resume_cursor for it, _ in SELECTIONS]
        for record in RECORDS:
            relay.client.publish(record)
        yield relay
    finally:
        relay.kill()


@pytest.mark.parametrize("number", range(len(SELECTIONS)))
def test_a_selection_gives_the_same_in_pages_counts_and_streams(filled, number):
    selection, words = SELECTIONS[number]
    wanted = words.split()
    assert bodies(filled.client.records(**selection, limit=1)) == wanted
    assert filled.client.count(**selection) == Count(len(wanted), exact=True)
    with filled.client.follow(**selection, since=filled.cursors[number]) as stream:
        assert bodies(take(stream, len(wanted))) == wanted


@pytest.mark.parametrize(
    ("order", "words"),
    [
        ({"order": "newest"}, "Żółć new old deep reply root"),
        ({"by": "authored"}, "old new Żółć reply root deep"),
        ({"order": "newest", "by": "authored"}, "deep root reply Żółć new old"),
        ({"order": "oldest", "by": "received"}, "root reply deep old new Żółć"),
        ({"latest_per": "topic"}, "deep new Żółć"),
    ],
)
def test_an_order_holds_across_pages(filled, order, words):
    assert bodies(filled.client.records(prefix="", limit=2, **order)) == words.split()


def test_a_page_counts_replies_and_names_current_revisions(filled):
    page = filled.client.page(prefix="a/", with_replies=True)
    assert page.replies == {ROOT["record/id"]: 1, REPLY["record/id"]: 1}
    assert page.revisions == {OLD["record/id"]: RECORDS[4]["record/id"]}


def test_topics_are_listed_by_prefix(filled):
    topics = filled.client.topics(prefix="a/")
    assert [(it.topic, it.count) for it in topics] == [("a/1", 3), ("a/2", 2)]


def test_the_attestation_must_state_the_whole_selection(filled, start_proxy):
    proxy = start_proxy(filled.url)
    proxy.inject("records", replacing_in_path("q=root", "q=nothing"))
    with failing(BadAnswerError, "signature_invalid", "not what was asked for"):
        Client(proxy.url).page(prefix="", q="root")


def test_the_newest_records_and_then_live(relay, key):
    relay.publish(key, *"abc")
    page = relay.client.page(topic="t", order="newest", limit=2)
    relay.publish(key, "d")
    with relay.client.follow(topic="t", since=page.resume_cursor) as stream:
        assert bodies([*page.records, next(stream)]) == ["c", "b", "d"]


def test_a_stream_takes_in_new_topics_and_an_authors_own(relay, key):
    with relay.client.follow(author=key.author, key=key) as stream:
        relay.publish(ANN, "another's")
        relay.publish(key, comment("new", "mine"))
        assert bodies([next(stream)]) == ["mine"]
