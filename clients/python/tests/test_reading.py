"""Pages, and what is checked of them."""

import ipaddress
import ssl
from datetime import UTC, datetime, timedelta

import numpy
import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from agora_relay import (
    AgoraError,
    BadAnswerError,
    Client,
    InvalidError,
    Key,
    RefusedError,
    UnreachableError,
    comment,
    verify,
)
from support import failing
from support.programs import agora, bodies, eventually, ids
from support.proxy import Answer, answering, editing, replacing_in_path

PROTECTED = '[[acl]]\ntopic = "staff"\nread = "token"'


def test_every_page_is_read_and_the_last_leads_to_what_is_new(relay, key):
    records = relay.publish(key, *"abcde")
    assert ids(relay.client.records(topic="t", limit=2)) == ids(records)
    assert len(relay.client.page(topic="t", limit=numpy.int64(2)).records) == 2
    *_, last = pages = list(relay.client.pages(topic="t", limit=2))
    assert [len(page.records) for page in pages] == [2, 2, 1]
    relay.publish(key, "f")
    assert bodies(relay.client.records(topic="t", since=f"{last.resume_cursor}\r\n")) == ["f"]
    assert bodies(relay.client.records(topic="t", back=3, limit=2)) == ["d", "e", "f"]
    assert list(relay.client.records(topic="unknown")) == []


def test_the_last_matches_are_found_behind_more_records_than_the_relay_looks_at(relay, key):
    root = ids(relay.publish(key, *"abc"))[0]
    relay.publish(key, *(comment("t", str(number), parent=root) for number in range(10_010)), "d")
    assert bodies(relay.client.records(topic="t", parent="none", back=3)) == ["b", "c", "d"]


@pytest.mark.parametrize("topic", ["..", "a/../b", "a b+c&d=e#f?%2F", "cafe\u0301/\U0001f600", "*"])
def test_any_topic_key_survives_the_url(relay, key, topic):
    records = relay.publish(key, comment(topic, "Hi", about=[("url", topic)]), "elsewhere")
    assert ids(relay.client.records(topic=topic)) == ids(records[:1])
    assert ids(relay.client.records(about=("url", topic))) == ids(records[:1])


def test_the_list_of_topics_is_read_to_its_end(relay, key):
    topics = [f"t/{n:03}" for n in range(501)]
    relay.publish(key, *(comment(topic, "Hi") for topic in topics))
    assert [(it.topic, it.count) for it in relay.client.topics()] == [(it, 1) for it in topics]


def test_only_an_author_or_the_operator_gathers_an_authors_records(relay, key):
    records = relay.publish(key, "a", comment("u", "b"))
    relay.publish(Key.generate(), "c")
    assert ids(relay.client.records(author=key.author, key=key, limit=1)) == ids(records)
    assert ids(relay.operator.records(author=key.author)) == ids(records)
    with failing(RefusedError, "unauthorized"):
        relay.client.page(author=key.author)


def test_a_pseudonym_gathers_its_own_records(start_relay, key, tmp_path):
    council = Key.load(tmp_path / "council.pem", create=True)
    relay = start_relay(f'[nym]\ntrusted_councils = ["council:{council.did}"]\nkinds = ["comment"]')
    certify = ["key", "certify", "--key=council.pem", "--valid-for=1d", f"--nym={key.author}"]
    record = key.sign(comment("t", "Hi"), certificate=agora(*certify, cwd=tmp_path))
    relay.client.publish(record)
    assert bodies(relay.client.records(author=f"nym:{key.did}", key=key)) == ["Hi"]


def test_a_resume_cursor_that_was_moved_on_the_way_skips_nothing(relay, proxy, key):
    relay.publish(key, *"abc")
    end = relay.client.page(topic="t").resume_cursor
    proxy.inject("records", editing(lambda page: page.update(resume_cursor=end)))
    since = Client(proxy.url).page(topic="t", limit=1).resume_cursor
    assert bodies(relay.client.records(topic="t", since=since)) == ["b", "c"]


def test_an_exported_record_of_a_protected_topic_stays_out_of_an_open_one(start_relay, key):
    closed, public = start_relay(PROTECTED), start_relay()
    closed.publish(key, comment("staff", "Hi"))
    token = f"--token-file={closed.folder}/agora-data/operator.token"
    record = verify(agora("export", "staff", f"--relay={closed.url}", token))
    with pytest.raises(RefusedError, match="marked relay/protected"):
        public.client.publish(record)


def test_a_token_opens_a_protected_topic(start_relay, key):
    relay = start_relay(PROTECTED)
    relay.publish(key, comment("staff", "Hi"))
    page = Client(relay.url, token=f"\ufeff{relay.token}\r\n").page(topic="staff")
    assert (bodies(page.records), page.protected) == (["Hi"], True)
    with failing(RefusedError, "unauthorized"):
        Client(relay.url, token="wrong").page(topic="staff")


def test_hidden_and_erased_records(relay, key):
    hidden, erased = ids(relay.publish(key, "hidden", "erased"))
    relay.operator.request(f"operator/records/{hidden}/hide", method="POST")
    relay.operator.request(f"operator/records/{erased}/erase", method="POST")
    assert relay.client.page(topic="t").records == []
    assert relay.operator.page(topic="t", include_flagged=True).flags == {hidden: ["hidden"]}
    assert relay.client.flags(hidden) == ["hidden"]
    with failing(RefusedError, "record_gone") as caught:
        relay.client.get(erased)
    assert caught.value.reason == "removed_by_policy"


def test_what_retention_took_is_never_passed_over_in_silence(start_relay, key):
    relay = start_relay('[retention]\nsweep_interval = "1s"\n[[retention.rules]]\nmax_count = 1')
    since = relay.client.page(topic="t").resume_cursor
    relay.publish(key, *"abc")
    eventually(lambda: len(relay.client.page(topic="t").records) == 1)
    for read in (relay.client.records, relay.client.follow):
        with failing(AgoraError, "cursor_pruned"):
            next(read(topic="t", since=since))
        told = []
        records = read(topic="t", since=since, on_pruned=lambda told=told: told.append("pruned"))
        assert (bodies([next(records)]), told) == (["c"], ["pruned"])
        records.close()


def drop_from_both(page):
    page["records"].pop()
    page["query_attestation"]["result/record-ids"].pop()


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        (editing(lambda page: page["records"].pop()), "signature_invalid"),
        (editing(lambda page: page["records"].reverse()), "signature_invalid"),
        (editing(lambda page: page.pop("next_cursor")), "signature_invalid"),
        (editing(lambda page: page.pop("query_attestation")), "signature_invalid"),
        (editing(lambda page: page.update(cursor_pruned={})), "signature_invalid"),
        (editing(drop_from_both), "signature_invalid"),
        (
            editing(lambda page: page["query_attestation"].update({"relay/id": "another"})),
            "signature_invalid",
        ),
        (editing(lambda page: page["records"][0]["content"].clear()), "record_id_mismatch"),
        (editing(lambda page: page.update(records=None)), "garbled"),
        (replacing_in_path("topic=t", "topic=empty"), "signature_invalid"),
        (replacing_in_path("limit=2", "limit=1"), "signature_invalid"),
        (replacing_in_path("limit=2", "limit=2&kind=other"), "signature_invalid"),
        (answering(200), "garbled"),
        (lambda *_: Answer(200, iter(lambda: b" " * 65536, None)), "garbled"),
    ],
)
def test_a_page_that_was_changed_on_the_way_is_refused(relay, proxy, key, fault, code):
    relay.publish(key, *"abc")
    proxy.inject("records", fault)
    with failing(BadAnswerError, code):
        Client(proxy.url).page(topic="t", limit=2)


def test_a_record_must_be_the_one_that_was_asked_for(relay, proxy, key):
    wanted, other = ids(relay.publish(key, *"ab"))
    proxy.inject("records", replacing_in_path(wanted, other))
    with failing(BadAnswerError, "record_id_mismatch"):
        Client(proxy.url).get(wanted)


def test_a_pinned_key_must_attest_the_pages(relay, key):
    assert Client(relay.url, relay_key=relay.client.relay_key()).page(topic="t").records == []
    with failing(BadAnswerError, "signature_invalid", key.public_key):
        Client(relay.url, relay_key=key.public_key).page(topic="t")


def test_a_list_that_goes_round_ends(proxy):
    page = b'{"topics":[{"topic/key":"t","count":1,"bytes":1}],"next_cursor":"a"}'
    proxy.inject("topics", *[answering(200, page)] * 9)
    with failing(BadAnswerError, "garbled", "do not move on"):
        list(Client(proxy.url).topics())


@pytest.mark.parametrize(
    ("query", "code"),
    [
        ({}, "invalid_query"),
        ({"topic": "t", "kind": []}, "invalid_query"),
        ({"topic": "t", "until": "yesterday"}, "invalid_query"),
        ({"topic": "t", "since": "\n"}, "invalid_cursor"),
        ({"topic": "t", "key": Key.generate()}, "invalid_query"),
        ({"about": "url"}, "invalid_argument"),
    ],
)
def test_a_query_that_would_select_the_wrong_records_is_not_sent(proxy, query, code):
    with failing(InvalidError, code):
        Client(proxy.url).records(**query)
    assert proxy.requests == []


def test_a_mistyped_filter_is_an_error(relay):
    with pytest.raises(TypeError, match="'tags'"):
        relay.client.records(topic="t", tags="a")


def test_https_trusts_only_what_it_is_given(start_relay, tmp_path, key):
    certificate, private = self_signed(tmp_path)
    relay = start_relay(f'tls_certificate_file = "{certificate}"\ntls_key_file = "{private}"')
    with failing(UnreachableError, "unreachable", "CERTIFICATE_VERIFY_FAILED"):
        Client(relay.url, attempts=1).status()
    client = Client(relay.url, tls=ssl.create_default_context(cafile=certificate))
    with client.follow(topic="t") as stream:
        client.publish(key.sign(comment("t", "Hi")))
        assert bodies([next(stream)]) == ["Hi"]


def self_signed(folder):
    key = ec.generate_private_key(ec.SECP256R1())
    name, now = x509.Name.from_rfc4514_string("CN=relay"), datetime.now(UTC)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(days=1))
        .add_extension(address, critical=False)
        .sign(key, SHA256())
    )
    paths = folder / "certificate.pem", folder / "tls.pem"
    paths[0].write_bytes(certificate.public_bytes(Encoding.PEM))
    paths[1].write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    paths[1].chmod(0o600)
    return paths
