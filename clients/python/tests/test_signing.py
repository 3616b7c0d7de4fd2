"""Keys, drafts, delegations and pseudonyms."""

import copy
import json
import pickle
import textwrap
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import numpy
import pytest
from cryptography.hazmat.primitives import serialization as forms
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from agora_relay import InvalidError, Key, RefusedError, canonical, comment, draft, verify
from agora_relay.router import CallFailedError
from support import failing
from support.programs import agora, ids

TOMORROW = datetime.now(UTC) + timedelta(days=1)


def sample(value):
    return draft("t", "sample", "sample.v1", {"v": value})


def test_key_files_go_both_ways_between_the_client_and_the_command(tmp_path):
    author = agora("key", "new", "--out", tmp_path / "theirs.pem")
    assert Key.load(tmp_path / "theirs.pem").author == author
    ours = Key.load(tmp_path / "ours.pem", create=True)
    assert agora("key", "show", tmp_path / "ours.pem") == ours.author
    assert Key.load(tmp_path / "ours.pem", create=True).author == ours.author


def test_a_key_file_is_private_and_never_overwritten(key, tmp_path):
    key.save(path := tmp_path / "key.pem")
    assert path.stat().st_mode & 0o777 == 0o600
    with pytest.raises(FileExistsError):
        Key.generate().save(path)
    assert Key.load(path).author == key.author
    assert repr(key) == f"<Key {key.public_key}>"


@pytest.mark.parametrize(
    "save",
    [
        lambda pem: "\ufeff" + pem.replace("\n", "\r\n"),
        lambda pem: textwrap.indent(pem, "    "),
        lambda pem: pem.replace("\n", " "),
        lambda pem: "My key\n\n" + pem.replace("\n", "\n\n") + "Keep it safe",
    ],
)
def test_the_layout_of_a_key_file_does_not_matter(key, save):
    assert Key.from_pem(save(key.to_pem()).encode()).author == key.author


def written(key, form=forms.PrivateFormat.PKCS8, encryption=None):
    return key.private_bytes(forms.Encoding.PEM, form, encryption or forms.NoEncryption())


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda key: "", "empty"),
        (lambda key: key.author, "no line BEGIN"),
        (lambda key: key.to_pem()[:60], "cut short"),
        (lambda key: key.to_pem() * 2, "more than one"),
        (lambda key: key.to_pem().replace("MC4", "!"), "damaged"),
        (lambda key: key.to_pem().encode("utf-16"), "UTF-16"),
        (lambda key: written(X25519PrivateKey.generate()), "another algorithm"),
        (lambda key: written(key.private_key, forms.PrivateFormat.OpenSSH), "ssh-keygen"),
        (
            lambda key: written(key.private_key, encryption=forms.BestAvailableEncryption(b"x")),
            "it is encrypted",
        ),
    ],
)
def test_an_unusable_key_names_the_cause(key, spoil, cause):
    with failing(InvalidError, "invalid_key", cause):
        Key.from_pem(spoil(key))


def test_signing_fills_in_a_copy_of_the_draft(key):
    given = comment("t", "e\u0301", tags="one tag", about=[("url", "a")], lang="fr")
    before = copy.deepcopy(given)
    record = key.sign(given)
    assert given == before
    assert record["author/participant-id"] == key.author
    assert (record["content"], record["record/tags"]) == ({"body": "\xe9"}, ["one tag"])
    assert verify(json.dumps(record)) == record
    agora("verify", input=json.dumps(record))


def test_a_time_is_written_in_utc_and_needs_a_zone(key):
    noon = datetime(2026, 1, 1, 12, 0, 0, 123456, timezone(timedelta(hours=2)))
    record = key.sign(comment("t", "Hi", authored_at=noon))
    assert record["authored/at"] == "2026-01-01T10:00:00.123Z"
    with failing(InvalidError, "invalid_argument", "time zone"):
        key.sign(comment("t", "Hi", authored_at=noon.replace(tzinfo=None)))


def test_python_values_become_their_json():
    values = (21.0, -0.0, 1e20, 10**20, numpy.int64(3), numpy.float32(0.5), numpy.str_("a"))
    assert canonical(values) == b'[21,0,100000000000000000000,100000000000000000000,3,0.5,"a"]'
    assert canonical([numpy.float64(2) > 1, numpy.bool(False)]) == b"[true,false]"


CIRCLE = []
CIRCLE.append(CIRCLE)


@pytest.mark.parametrize(
    ("value", "code", "words"),
    [
        (float("nan"), "number_not_interoperable", "is nan"),
        (2**53 + 1, "number_not_interoperable", "send it as a string"),
        (10**5000, "number_not_interoperable", "send it as a string"),
        (Decimal("0.1"), "malformed_json", "decimal.Decimal"),
        (numpy.timedelta64(5, "ns"), "malformed_json", "numpy.timedelta64"),
        (b"bytes", "malformed_json", "type bytes"),
        ({1: 2}, "malformed_json", "no string"),
        ("\ud800", "malformed_json", "lone surrogate"),
        (CIRCLE, "malformed_json", "nested deeper"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_that_json_would_change_is_refused_by_its_path(key, value, code, words):
    with failing(InvalidError, code, rf"content\.v.*{words}"):
        key.sign(sample(value))


def test_a_text_of_brackets_is_refused_and_overflows_no_stack():
    with failing(InvalidError, "malformed_json", "nesting"):
        verify("[" * 200_000)


def test_a_proxy_signs_only_where_and_while_it_may(relay, key):
    bot = Key.generate()
    terms = key.delegate(bot.public_key, topics=["t"], expires_at=TOMORROW)
    record = bot.sign(comment("t", "Hi"), delegation=terms)
    relay.client.publish(record)
    assert ids(relay.client.records(topic="t", author=key.author)) == ids([record])
    for signer, other in [
        (bot, comment("u", "Hi")),
        (bot, comment("t", "Hi", authored_at=TOMORROW)),
        (Key.generate(), comment("t", "Hi")),
    ]:
        with failing(InvalidError, "delegation_invalid"):
            signer.sign(other, delegation=terms)
    anywhere = key.delegate(bot.author, topics="*", expires_at=TOMORROW)
    assert relay.client.publish(bot.sign(comment("u", "Hi"), delegation=anywhere)).is_new


def test_the_commands_delegations_and_certificates_work(start_relay, key, tmp_path):
    key.save(pem := tmp_path / "key.pem")
    other, issue = Key.generate(), ["--key", pem, "--valid-for=1d"]
    terms = agora("key", "delegate", *issue, "--proxy", other.author, "--topic=t")
    certificate = agora("key", "certify", *issue, "--nym", other.author)
    relay = start_relay(f'[nym]\ntrusted_councils = ["council:{key.did}"]\nkinds = ["comment"]')
    relay.client.publish(other.sign(comment("t", "Hi"), delegation=terms))
    relay.client.publish(other.sign(comment("t", "Hi"), certificate=certificate))
    authors = [it["author/participant-id"] for it in relay.client.records(topic="t")]
    assert authors == [key.author, f"nym:{other.did}"]


@pytest.mark.parametrize("error", [RefusedError("a", "b", status=429), CallFailedError("why")])
def test_an_error_can_cross_to_another_process(error):
    assert vars(pickle.loads(pickle.dumps(error))) == vars(error)
