"""Sealed messages, between this client and the command."""

import base64
import json
import socket

import pytest

from agora_relay import BadAnswerError, InvalidError, RefusedError, UnreachableError, canonical
from agora_relay.router import Agent, Gap, Message, Restart, Unopened
from support import failing
from support.programs import AGORA, PATIENCE, Process, eventually, take
from support.proxy import answering, editing, lose_answer, lose_request, passing

ID = "msg_" + "A" * 22


@pytest.fixture
def alice(router):
    return router.agent("alice")


@pytest.fixture
def bob(router):
    return router.agent("bob")


@pytest.fixture
def inbox(bob):
    with bob.inbox() as inbox:
        yield inbox


@pytest.fixture
def proxy(router, start_proxy):
    return start_proxy(router.url)


def texts(inbox, count):
    return [message.text for message in take(inbox, count)]


def test_a_body_of_another_type_is_named(alice):
    for use in (alice.send, alice.call):
        with pytest.raises(TypeError, match="str or bytes, not dict"):
            use("alice", {"job": 1})


def test_registering_is_safe_to_repeat_with_the_command_too(router, alice):
    assert json.loads(router.command("registry", "register", "alice"))["agentId"] == alice.card.id
    assert router.agent("alice").card == alice.card
    assert Agent.load(alice.card.id, router.key("alice"), **router.settings()).card == alice.card


def test_what_can_go_wrong_with_an_identity_is_named(router, alice, key):
    with failing(InvalidError, "invalid_key"):
        Agent.load("alice", key, **router.settings())
    with failing(RefusedError, "agent_unknown"):
        alice.send("nobody", "Hi")
    with failing(InvalidError, "invalid_argument", "hyphens"):
        router.agent("Alice")
    with failing(RefusedError, "authentication_failed", "admission token"):
        Agent.register("carol", key, admission_token="not-the-token", **router.settings())
    x = base64.urlsafe_b64encode(alice.card.public_key).decode().rstrip("=")
    with failing(BadAnswerError, "signature_invalid", "registry_key"):
        router.agent("alice", registry_key=json.dumps({"crv": "Ed25519", "kty": "OKP", "x": x}))
    (router.folder / "alice.pem").unlink()
    with failing(RefusedError, "name_taken"):
        router.agent("alice")


def test_a_sealed_message_reaches_each_recipient_and_not_the_router(router, proxy, bob, inbox):
    alice = router.agent("alice", router=proxy.url)
    others = [router.agent(f"other-{n}") for n in range(4)]
    cursors = [it.inbox().cursor for it in others]
    id = alice.send(["bob", bob.card.id, *(it.card for it in others)], b"secret \xff")
    message = next(inbox)
    assert message == Message(id, alice.card, message.recipients, b"secret \xff", sealed=True)
    assert (message.text, len(message.recipients)) == (None, 5)
    for other, cursor in zip(others, cursors, strict=True):
        with other.inbox(since=cursor) as theirs:
            assert next(theirs) == message
    [sent] = proxy.sent_to("send")
    payload = json.loads(sent.body)["request"]["signedMessage"]["payload"]
    body = json.loads(base64.urlsafe_b64decode(payload + "=="))["body"]
    assert b"secret" not in base64.urlsafe_b64decode(body + "==")


@pytest.mark.parametrize("to", ["bob", "bob,alice"])
def test_the_command_and_the_client_seal_the_very_same_bytes(router, alice, inbox, to):
    router.command("router", "send", "--as=alice", f"--to={to}", f"--message-id={ID}", "Żółć")
    # Any other bytes under this id would conflict.
    alice.send(to.split(","), "Żółć", message_id=ID)
    with failing(RefusedError, "idempotency_conflict"):
        alice.send(to.split(","), "Other words", message_id=ID)
    alice.send("bob", "last")
    assert texts(inbox, 2) == ["Żółć", "last"]


def test_the_command_goes_on_from_an_inboxs_cursor_and_back(router, alice, bob, inbox):
    for text in ("skipped", "first"):
        alice.send("bob", text)
    next(inbox)
    listen = ["router", "listen", "--as=bob", "--json", "--count=1", f"--since={inbox.cursor}"]
    line = json.loads(router.command(*listen))
    assert (line["text"], line["sealed"]) == ("first", True)
    alice.send("bob", "second")
    with bob.inbox(since=line["cursor"]) as resumed:
        assert texts(resumed, 1) == ["second"]


def test_plain_and_broken_bodies_are_told_apart(alice, inbox):
    alice.send("bob", "open", plain=True)
    broken = alice.send("bob", b'{"ciphertext":"AA"}', plain=True)
    plain, unopened = take(inbox, 2)
    assert (plain.text, plain.sealed) == ("open", False)
    assert unopened == Unopened(broken, alice.card, plain.recipients)


def test_a_sealed_body_opens_only_in_its_own_message_and_unchanged(router, proxy, alice, inbox):
    proxy.inject("send", answering(400))
    with pytest.raises(RefusedError):
        router.agent("alice", router=proxy.url).send("bob", "Hi", message_id=ID)
    payload = json.loads(proxy.sent_to("send")[0].body)["request"]["signedMessage"]["payload"]
    body = json.loads(base64.urlsafe_b64decode(payload + "=="))["body"]
    sealed = json.loads(base64.urlsafe_b64decode(body + "=="))
    changes = [{"tag": "A" * 22}, {"zip": "DEF"}, {"recipients": sealed["recipients"] * 2}]
    for number, change in enumerate([{}, *changes]):
        sender = router.agent(f"copier-{number}")
        sender.send("bob", canonical(sealed | change), plain=True, message_id=ID)
    alice.send("bob", canonical(sealed), plain=True)
    assert [type(it) for it in take(inbox, 5)] == [Unopened] * 5
    alice.send("bob", canonical(sealed), plain=True, message_id=ID)
    assert texts(inbox, 1) == ["Hi"]


@pytest.mark.parametrize(("to", "largest"), [(["bob"], 196_122), (["bob", "alice"], 196_006)])
def test_the_largest_text_fits_and_no_larger(alice, inbox, to, largest):
    with failing(InvalidError, "payload_too_large", str(largest)):
        alice.send(to, bytes(largest + 1))
    alice.send(to, bytes(largest))
    assert next(inbox).body == bytes(largest)


def test_a_cursor_resumes_in_the_middle_of_a_batch(alice, bob, inbox):
    for text in "abc":
        alice.send("bob", text)
    cursor = inbox.cursor
    for text in "abc":
        with bob.inbox(since=f"{cursor}\n") as resumed:
            assert texts(resumed, 1) == [text]
            cursor = resumed.cursor
    with bob.inbox(since=cursor) as resumed:
        assert resumed.receive(timeout=0.2) is None
        alice.send("bob", "d")
        assert texts(resumed, 1) == ["d"]
    with failing(InvalidError, "invalid_cursor"):
        next(alice.inbox(since=cursor))


@pytest.mark.parametrize("fault", [lose_request, lose_answer, answering(502)])
def test_a_send_that_is_tried_again_arrives_once(router, proxy, inbox, fault):
    alice = router.agent("alice", router=proxy.url)
    proxy.inject("send", fault)
    alice.send("bob", "once")
    alice.send("bob", "last")
    assert texts(inbox, 2) == ["once", "last"]


def test_a_send_that_cannot_be_confirmed_says_how_to_repeat_it(router, proxy, inbox):
    alice = router.agent("alice", router=proxy.url, attempts=1)
    proxy.inject("send", lose_answer, passing)
    with failing(UnreachableError, "unconfirmed", ID):
        alice.send("bob", "once", message_id=ID)
    alice.send("bob", "once", message_id=ID)
    alice.send("bob", "last")
    assert texts(inbox, 2) == ["once", "last"]


def test_a_restart_is_told_and_outlasted(router, alice, inbox, in_background, caplog):
    waiting = in_background(next, inbox)
    router.restart(while_down=lambda: eventually(lambda: "trying again" in caplog.text))
    assert waiting.result(PATIENCE) == Restart()
    alice.send("bob", "after")
    assert texts(inbox, 1) == ["after"]


def test_a_gap_is_told(router, cleanup):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    env = {name: value for name, value in router.env.items() if "REGISTRY" in name}
    env |= {"SHARNESS_ROUTER_PORT": str(port), "SHARNESS_ROUTER_RETAINED_MESSAGE_CAPACITY": "2"}
    small = Process([AGORA, "router", "serve"], router.folder, env)
    cleanup.callback(small.end)
    small.line_with("listening")
    bob = router.agent("bob", router=f"http://127.0.0.1:{port}")
    with bob.inbox() as inbox:
        for text in "abc":
            bob.send("bob", text)
        assert next(inbox) == Gap()
        bob.send("bob", "d")
        assert texts(inbox, 1) == ["d"]


def test_an_inbox_does_not_move_past_a_forgery(router, proxy, alice):
    def swap_signatures(batch):
        first, second = batch["signedMessages"]
        second["signatures"] = first["signatures"]

    bob = router.agent("bob", router=proxy.url)
    inbox = bob.inbox()
    for text in "ab":
        alice.send("bob", text)
    proxy.inject("poll", editing(swap_signatures))
    with failing(BadAnswerError, "signature_invalid"):
        next(inbox)
    with bob.inbox(since=inbox.cursor) as again:
        assert texts(again, 2) == ["a", "b"]


def test_another_thread_can_close_an_inbox(router, proxy, in_background):
    inbox = router.agent("bob", router=proxy.url).inbox()
    reading = in_background(list, inbox)
    eventually(lambda: len(proxy.sent_to("poll")) == 2)
    inbox.close()
    assert reading.result(PATIENCE) == []
