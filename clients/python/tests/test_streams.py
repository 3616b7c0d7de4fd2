"""Streams resume, and never skip."""

import itertools
import shutil
import signal
import threading
import time

import pytest

from agora_relay import (
    BadAnswerError,
    Client,
    Connected,
    Interrupted,
    Protected,
    Received,
    RefusedError,
    UnreachableError,
    comment,
)
from support import failing
from support.programs import PATIENCE, bodies, eventually, take
from support.proxy import answering, lose_request, replacing_in_path, rewriting


def first_events(lines, count, words):
    """The lines up to the end of `count` events that have `words`."""
    seen = 0
    for line in lines:
        yield line
        seen += words in line
        if seen == count and line == b"\n":
            return


def cut_after(count):
    return rewriting(lambda lines: first_events(lines, count, b"event: agora.record"))


def test_a_stream_is_live_once_follow_returns(relay, key):
    relay.publish(key, "before")
    with relay.client.follow(topic=["t", "u"]) as stream:
        relay.publish(key, "a", comment("other", "b"), comment("u", "c"))
        assert sorted(bodies(take(stream, 2))) == ["a", "c"]


def test_a_stream_outlasts_a_crash_before_its_first_record(relay, key):
    with relay.client.follow(topic="t") as stream:
        relay.kill()
        events = stream.events()
        assert [type(it) for it in take(events, 3)] == [Connected, Interrupted, Interrupted]
        relay.start()
        relay.publish(key, *"ab")
        assert bodies(take(stream, 2)) == ["a", "b"]


def test_cut_connections_and_a_proxys_errors_lose_and_repeat_nothing(relay, proxy, key):
    since = relay.client.page(topic="t").resume_cursor
    relay.publish(key, *"abcdef")
    mid_record = rewriting(lambda lines: [b"".join(take(lines, 12))[:-40]])
    faults = [cut_after(3), answering(502), cut_after(1), answering(404), mid_record]
    faults += [answering(200, b"<html>Back soon</html>"), cut_after(5)]
    proxy.inject("subscribe", *faults)
    with Client(proxy.url).follow(topic="t", since=since) as stream:
        seen = take(stream, 6)
        relay.publish(key, "g")
        assert bodies([*seen, next(stream)]) == list("abcdefg")
    assert len(proxy.requests) == len(faults) + 1


def test_the_cursor_never_runs_ahead_of_the_reader(relay, key):
    with relay.client.follow(topic="t") as stream:
        relay.publish(key, *"abc")
        cursors = [stream.cursor for _ in itertools.islice(stream, 3)]
    for done, cursor in enumerate(cursors, start=1):
        rest = "".join(bodies(relay.client.records(topic="t", since=cursor)))
        assert rest.endswith("abc"[done:])


def test_a_silent_connection_is_replaced(relay, proxy, key):
    def fall_silent(lines):
        yield from first_events(lines, 1, b"agora.cursor")
        time.sleep(PATIENCE * 2)

    proxy.inject("subscribe", rewriting(fall_silent))
    with Client(proxy.url, timeout=2, attempts=99).follow(topic="t") as stream:
        relay.publish(key, "a")
        assert bodies([next(stream)]) == ["a"]


def test_a_rollback_is_an_error_and_no_gap(relay, key):
    data, copy = relay.folder / "agora-data", relay.folder / "copy"
    relay.publish(key, "a")
    relay.kill()
    shutil.copytree(data, copy)
    relay.start()
    relay.publish(key, "lost")
    stream = relay.client.follow(topic="t")
    relay.kill()
    shutil.rmtree(data)
    copy.rename(data)
    relay.start()
    relay.publish(key, *"bc")
    with failing(RefusedError, "invalid_cursor"):
        next(stream)
    assert list(stream) == []


def test_an_interrupt_of_the_reader_loses_nothing(relay, key):
    def interrupt(*_):
        raise KeyboardInterrupt

    with relay.client.follow(topic="t") as stream:
        before = signal.signal(signal.SIGUSR1, interrupt)
        threading.Timer(0.3, signal.pthread_kill, [threading.get_ident(), signal.SIGUSR1]).start()
        with pytest.raises(KeyboardInterrupt):
            next(stream)
        signal.signal(signal.SIGUSR1, before)
        relay.publish(key, "a")
        assert bodies([next(stream)]) == ["a"]


@pytest.mark.parametrize("is_down", [False, True])
def test_another_thread_can_close_a_stream(relay, key, in_background, is_down):
    stream, seen = relay.client.follow(topic="t"), []
    reading = in_background(seen.extend, stream)
    relay.publish(key, "a")
    eventually(lambda: seen)
    if is_down:
        relay.kill()
    stream.close()
    reading.result(PATIENCE)
    assert bodies(seen) == ["a"]


def test_the_first_connection_has_only_the_clients_attempts(proxy):
    proxy.inject("subscribe", lose_request, lose_request)
    with failing(UnreachableError, "unreachable"):
        Client(proxy.url, attempts=2).follow(topic="t")


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        (
            rewriting(lambda lines: (line.replace(b"genuine", b"altered") for line in lines)),
            "record_id_mismatch",
        ),
        (replacing_in_path("topic=t", "topic=u"), "topic_mismatch"),
        (rewriting(lambda lines: itertools.repeat(b"data: " * 9999)), "garbled"),
        (answering(200), "garbled"),
    ],
)
def test_a_stream_that_was_changed_on_the_way_is_refused(relay, proxy, key, fault, code):
    proxy.inject("subscribe", fault)
    with failing(BadAnswerError, code), Client(proxy.url).follow(topic="t") as stream:
        relay.publish(key, "genuine", comment("u", "elsewhere"))
        next(stream)


def test_a_protected_topic_is_announced_before_its_records(start_relay, key):
    relay = start_relay('[[acl]]\ntopic = "t"\nread = "token"')
    with relay.operator.follow(topic="t") as stream:
        relay.publish(key, "a")
        events = itertools.takewhile(lambda it: not isinstance(it, Received), stream.events())
        assert Protected("t") in events
