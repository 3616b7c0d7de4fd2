"""Submitting records, on good days and bad."""

import json
import math
import time

import pytest

from agora_relay import (
    BadAnswerError,
    Client,
    InvalidError,
    Published,
    RefusedError,
    UnreachableError,
    comment,
    draft,
)
from support import failing
from support.programs import PATIENCE, bodies, eventually, ids
from support.proxy import Answer, answering, editing, lose_answer, lose_request


def test_a_record_is_new_once(relay, key):
    record = key.sign(comment("t", "Hi"))
    assert relay.client.publish(record) == Published(record["record/id"], is_new=True)
    indented = "\ufeff" + json.dumps(record, indent=2)
    assert relay.client.publish(indented) == Published(record["record/id"], is_new=False)
    assert record.items() <= relay.client.get(record["record/id"]).items()


@pytest.mark.parametrize("timeout", [None, 0, -1, math.inf, math.nan])
def test_a_timeout_that_no_socket_takes_is_refused_at_once(timeout):
    with failing(InvalidError, "invalid_argument", "timeout"):
        Client("http://127.0.0.1", timeout=timeout)


def test_a_refusal_is_typed_and_not_repeated(proxy, key):
    with failing(RefusedError, "topic-namespace/private-not-on-agora") as caught:
        Client(proxy.url).publish(key.sign(comment("private/a", "Hi")))
    assert (caught.value.status, caught.value.transient) == (403, False)
    assert len(proxy.requests) == 1


def test_each_record_of_a_batch_has_its_own_outcome(relay, key):
    first, last = (key.sign(comment("t", text)) for text in ("first", "last"))
    forged = first | {"content": {"body": "forged"}}
    outcomes = relay.client.publish_all(iter([first, "{", forged, comment("t", "a draft"), last]))
    assert [getattr(it, "code", "ok") for it in outcomes] == [
        "ok",
        "malformed_json",
        "record_id_mismatch",
        "invalid_envelope",
        "ok",
    ]
    assert "key.sign" in outcomes[3].message
    assert bodies(relay.client.records(topic="t")) == ["first", "last"]
    with pytest.raises(TypeError):
        relay.client.publish_all(first)


def test_every_try_sends_the_same_bytes(relay, proxy, key):
    proxy.inject("records", lose_request, answering(502), lose_answer)
    record = key.sign(comment("t", "Hi"))
    assert Client(proxy.url).publish(record) == Published(record["record/id"], is_new=False)
    assert len(proxy.requests) == 4
    assert len({request.body for request in proxy.requests}) == 1
    assert ids(relay.client.records(topic="t")) == ids([record])


def test_it_gives_up_after_its_attempts(proxy, key):
    proxy.inject("records", *[lose_request] * 9)
    with failing(UnreachableError, "unreachable", proxy.url):
        Client(proxy.url, attempts=3).publish(key.sign(comment("t", "Hi")))
    assert len(proxy.requests) == 3


def test_a_silent_server_is_given_up(proxy, key):
    proxy.inject("records", lambda *_: time.sleep(PATIENCE))
    with failing(UnreachableError, "unreachable", "timed out"):
        Client(proxy.url, attempts=1, timeout=0.2).publish(key.sign(comment("t", "Hi")))


def test_it_waits_as_long_as_it_is_told(proxy, key, monkeypatch):
    monkeypatch.setattr(time, "sleep", (pauses := []).append)
    proxy.inject("records", answering(429, b'{"error":"rate_limited"}', retry_after="7"))
    assert Client(proxy.url).publish(key.sign(comment("t", "Hi"))).is_new
    assert pauses == [pytest.approx(8, abs=1)]


def test_endless_attempts_outlast_a_crash(relay, key, in_background, caplog):
    relay.kill()
    record = key.sign(comment("t", "Hi"))
    publishing = in_background(Client(relay.url, attempts=math.inf).publish, record)
    eventually(lambda: "trying again" in caplog.text)
    relay.start()
    assert publishing.result(PATIENCE).is_new
    assert ids(relay.client.records(topic="t")) == ids([record])


def test_batches_shrink_to_fit_a_proxy_and_keep_their_order(relay, proxy, key):
    def small_only(request, forward):
        return Answer(413) if len(request.body) > 5000 else forward(request)

    proxy.inject("records", *[small_only] * 99)
    records = [key.sign(comment("t", str(n))) for n in range(40)]
    large = key.sign(draft("t", "sample", "sample.v1", {"v": "x" * 6000}))
    *outcomes, refused = Client(proxy.url).publish_all([*records, large])
    assert outcomes == [Published(id, True) for id in ids(records)]
    assert refused.status == 413
    assert ids(relay.client.records(topic="t")) == ids(records)


def test_a_rate_limit_is_waited_out(start_relay, start_proxy, key):
    relay = start_relay("[limits]\nrecords_per_second = 20\nrecord_burst = 10")
    proxy = start_proxy(relay.url)

    def from_afar(request, forward):
        request.headers["x-forwarded-for"] = "192.0.2.1"
        return forward(request)

    proxy.inject("records", *[from_afar] * 999)
    records = [key.sign(comment("t", str(n))) for n in range(25)]
    assert Client(proxy.url).publish_all(records) == [Published(id, True) for id in ids(records)]
    assert len(proxy.requests) > 1
    assert ids(relay.client.records(topic="t")) == ids(records)


@pytest.mark.parametrize(
    "fault",
    [
        answering(200, b"<html>Log in to this network</html>"),
        answering(200, b""),
        editing(lambda outcome: outcome.update({"record/id": "sha256:another"})),
    ],
)
def test_only_the_relays_own_receipt_counts_as_stored(proxy, key, fault):
    proxy.inject("records", fault)
    with failing(BadAnswerError, "garbled"):
        Client(proxy.url).publish(key.sign(comment("t", "Hi")))


def test_a_redirect_is_named_and_takes_no_token_along(relay, proxy):
    proxy.inject("status", answering(307, location=f"{proxy.url}/elsewhere"))
    with failing(RefusedError, "HTTP 307", "elsewhere"):
        Client(proxy.url, token=relay.token).status()
    assert len(proxy.requests) == 1


def test_a_servers_words_cannot_steer_a_terminal(proxy):
    proxy.inject("status", answering(400, rb'{"error":"no","message":"\u001b[2J\n"}'))
    with pytest.raises(RefusedError) as caught:
        Client(proxy.url).status()
    assert str(caught.value) == r"\x1b[2J\n (no)"


@pytest.mark.parametrize("url", ["localhost:1", "ftp://a", "http://me:secret@a", "http://a?b", ""])
def test_a_bad_url_is_refused_and_not_shown(url):
    with failing(InvalidError, "invalid_argument") as caught:
        Client(url)
    assert "secret" not in str(caught.value)
