"""Inclusion proofs, from a real relay and its real witness."""

import json
import re

import pytest

from agora_relay import BadAnswerError, Client, InvalidError, RefusedError, comment, verify_proof
from support import failing
from support.programs import agora, eventually
from support.proxy import replacing_in_path


def test_every_entry_of_every_small_tree_is_proven(relay, key):
    records = []
    for size in range(1, 10):
        records += relay.publish(key, str(size))
        proofs = map(relay.client.proof, records)
        assert [(it.index, it.size) for it in proofs] == [(n, size) for n in range(size)]


def test_a_record_is_named_by_its_id_or_its_text(relay, key):
    _, record = relay.publish(key, *"ab")
    for given in (record["record/id"], json.dumps(record)):
        assert relay.client.proof(given) == relay.client.proof(record)


def test_a_saved_proof_holds_offline_and_for_the_command(relay, key, tmp_path):
    _, record, _ = relay.publish(key, *"abc")
    inclusion, relay_key = relay.client.proof(record), relay.client.relay_key()
    relay.kill()
    as_saved = "\ufeff" + inclusion.proof.replace("\n", " \r\n") + "\r\n"
    assert verify_proof(as_saved.encode(), json.dumps(record), relay_key) == inclusion
    (tmp_path / "proof").write_bytes(inclusion.proof.encode())
    (tmp_path / "record").write_text(json.dumps(record))
    agora("verify", "record", "--proof=proof", f"--relay-key={relay_key}", cwd=tmp_path)


def test_a_proof_holds_for_nothing_else(relay, key):
    record, neighbour, _, elsewhere = relay.publish(key, *"abc", comment("u", "d"))
    proof, relay_key = relay.client.proof(record).proof, relay.client.relay_key()
    first_hash = proof.split("\n")[2]
    for text, subject, signer, cause in [
        (proof, neighbour, relay_key, "do not lead"),
        (proof, elsewhere, relay_key, "not this relay's log"),
        (proof, record, key.public_key, "not this relay's log"),
        (proof.replace("index 0", "index 1"), record, relay_key, "do not lead"),
        (proof.replace("index 0", "index 4"), record, relay_key, "do not lead"),
        (proof.replace(f"{first_hash}\n", ""), record, relay_key, "do not lead"),
        (proof.replace("\n3\n", "\n4\n"), record, relay_key, "did not sign"),
        (re.sub("— .*", "— another AAAAAAAA", proof), record, relay_key, "did not sign"),
        (proof[:100], record, relay_key, "not a c2sp"),
    ]:
        with failing(InvalidError, "proof_invalid", cause):
            verify_proof(text, subject, signer)


def test_a_relay_that_sends_anothers_proof_is_at_fault(relay, proxy, key):
    record, other = relay.publish(key, *"ab")
    proxy.inject("proof", replacing_in_path(record["record/id"], other["record/id"]))
    with failing(BadAnswerError, "proof_invalid"):
        Client(proxy.url).proof(record)
    with failing(RefusedError, "record_unknown"):
        relay.client.proof(key.sign(comment("t", "never sent")))


def test_each_named_witness_must_have_cosigned(relay, start_relay, key):
    witness = start_relay(f'witness_for = ["{relay.client.relay_key()}"]')
    vkey, absent = (it.client.status()["witness_vkey"] for it in (witness, relay))
    relay.kill()
    config = f'[[witnesses]]\nurl = "{witness.url}/v1/agora/witness"\nvkey = "{vkey}"'
    (relay.folder / "agora.toml").write_text(config)
    relay.start()
    [record] = relay.publish(key, "a")
    eventually(lambda: "witnessed" in relay.client.request("log", query={"topic": "t"}))
    assert relay.client.proof(record, witnesses=vkey).size == 1
    with failing(BadAnswerError, "proof_invalid", "did not cosign"):
        relay.client.proof(record, witnesses=[vkey, absent])
    with pytest.raises(InvalidError, match="not a witness's"):
        relay.client.proof(record, witnesses=vkey[:-4])
