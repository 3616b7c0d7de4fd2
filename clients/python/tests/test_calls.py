"""Requests and answers on the Router."""

import re
import time

import pytest

from agora_relay import InvalidError, UnreachableError
from agora_relay.router import CallFailedError, _calls
from support import failing
from support.programs import AGORA, PATIENCE, Process, take
from support.proxy import lose_request

CALL = "A" * 22


@pytest.fixture
def alice(router):
    return router.agent("alice")


@pytest.fixture
def serve(router, in_background, cleanup):
    """Lets bob answer. Gives the list of the bodies that his handler was given."""

    def start(handler=lambda request: request.body.upper(), **settings):
        def noting(request):
            handled.append(request.body)
            return handler(request)

        bob, handled = router.agent("bob", **settings), []
        serving = in_background(bob.serve, noting, inbox := bob.inbox())
        cleanup.callback(serving.result, PATIENCE)
        cleanup.callback(inbox.close)
        return handled

    return start


def request(call_id, body, deadline=None):
    return f"agora-call/1 request {call_id} {deadline or int(time.time()) + 600}\n{body}"


def test_calls_at_once_each_get_their_own_answer(alice, serve, in_background):
    handled = serve()
    bodies = [b"a", b"", b"b\n\xff", bytes(196_000)]
    calls = [in_background(alice.call, "bob", body, timeout=PATIENCE) for body in bodies]
    assert [call.result() for call in calls] == [body.upper() for body in bodies]
    assert sorted(handled) == sorted(bodies)
    with failing(InvalidError, "payload_too_large"):
        alice.call("bob", bytes(196_001))


def test_the_command_calls_a_handler(router, alice, serve):
    serve(lambda request: f"{request.sender.name} {request.text} {len(request.call_id)}")
    assert router.command("router", "call", "--as=alice", "--to=bob", "hi") == "alice hi 22"


def test_the_command_answers_a_call(router, alice, cleanup):
    router.agent("bob")
    listen = [AGORA, "router", "listen", "--as=bob", "--exec=grep rain"]
    cleanup.callback(Process(listen, router.folder, router.env).end)
    assert alice.call("bob", "sun\nrain\n", timeout=PATIENCE) == b"rain\n"
    with pytest.raises(CallFailedError):
        alice.call("bob", "sun", timeout=PATIENCE)


def test_a_failure_reaches_the_caller_but_no_secret(alice, serve):
    def handler(request):
        if request.text == "told":
            raise CallFailedError("no such city")
        return bytes(196_001) if request.text == "large" else {}["secret"]

    serve(handler)
    for body, why in [
        ("told", "no such city"),
        ("large", "the answer is larger than 196000 bytes"),
        ("bug", "the handler raised KeyError"),
    ]:
        with pytest.raises(CallFailedError) as caught:
            alice.call("bob", body, timeout=PATIENCE)
        assert caught.value.message == why


def test_a_lost_answer_is_sent_again_and_the_request_runs_once(router, start_proxy, alice, serve):
    proxy = start_proxy(router.url)
    proxy.inject("send", lose_request)
    handled = serve(router=proxy.url)
    assert alice.call("bob", "hi", timeout=PATIENCE) == b"HI"
    assert handled == [b"hi"]


def test_a_call_outlasts_a_restart_during_its_work(router, alice, serve):
    handled = serve(lambda request: router.restart() or "done")
    assert alice.call("bob", "hi", timeout=PATIENCE) == b"done"
    assert handled == [b"hi"]


def test_a_call_reaches_an_agent_that_starts_late(router, alice, serve, in_background):
    with router.agent("bob").inbox() as inbox:
        call = in_background(alice.call, "bob", "hi", timeout=PATIENCE)
        next(inbox)
    serve()
    assert call.result() == b"HI"


def test_a_call_that_nobody_answers_times_out(router, alice):
    router.agent("bob")
    with failing(UnreachableError, "timeout", "may have acted"):
        alice.call("bob", "hi", timeout=2)


def test_only_the_callees_sealed_answer_to_this_call_counts(router, alice, in_background):
    bob, carol = router.agent("bob"), router.agent("carol")
    with bob.inbox() as inbox:
        call = in_background(alice.call, "bob", "hi", timeout=PATIENCE)
        asked = re.fullmatch(r"agora-call/1 request ([\w-]{22}) (\d{10})\nhi", next(inbox).text)
    head = f"agora-call/1 answer {asked[1]} ok\n"
    carol.send("alice", head + "a stranger's")
    bob.send("alice", head + "plain", plain=True)
    bob.send("alice", f"agora-call/1 answer {CALL} ok\nanother call's")
    bob.send("alice", head + "right")
    assert call.result() == b"right"


def test_only_timely_sealed_requests_run(alice, serve):
    handled = serve()
    with alice.inbox() as inbox:
        alice.send("bob", "a message")
        alice.send("bob", request("B" * 21 + "A", "plain"), plain=True)
        alice.send("bob", request("C" * 21 + "A", "late", int(time.time()) - 31))
        for _ in range(2):
            alice.send("bob", request(CALL, "hi"))
        assert [it.text for it in take(inbox, 2)] == [f"agora-call/1 answer {CALL} ok\nHI"] * 2
    assert handled == [b"hi"]


def test_short_of_memory_a_request_still_runs_only_once(alice, serve, monkeypatch):
    monkeypatch.setattr(_calls, "_MOST_ANSWER_BYTES", 3)
    handled = serve()
    with alice.inbox() as inbox:
        for call_id in (CALL, "B" * 21 + "A", CALL):
            alice.send("bob", request(call_id, "hi"))
        *_, repeated = take(inbox, 3)
    assert repeated.text == f"agora-call/1 answer {CALL} failed\nit ran, but its answer is gone"
    assert handled == [b"hi"] * 2
