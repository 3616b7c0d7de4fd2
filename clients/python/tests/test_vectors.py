"""The client holds to every published vector."""

import pytest

from agora_relay import Key, canonical, verify
from support.vectors import ALL, VECTORS, input_of, verdict_on


def name(vector):
    return vector["name"]


def without(record, *names):
    return {name: value for name, value in record.items() if name not in names}


@pytest.mark.parametrize("vector", ALL, ids=name)
def test_the_verdict(vector):
    assert verdict_on(input_of(vector)) == (vector.get("id") or vector["error"])


@pytest.mark.parametrize("vector", VECTORS["valid"], ids=name)
def test_reading_and_signing_give_the_same_bytes(vector):
    record = without(verify(vector["record"]), "relay/received-at", "relay/id", "relay/hops")
    assert canonical(record).decode() == vector["canonical"]
    assert canonical(without(record, "signature")).decode() == vector["signed"]
    assert canonical(without(record, "signature", "record/id")).decode() == vector["hashed"]

    key = Key.from_seed(bytes.fromhex(vector["signer_seed_hex"]))
    delegation = record["signature"].get("key/delegation")
    for draft in (vector["record"], record):
        assert canonical(key.sign(draft, delegation=delegation)).decode() == vector["canonical"]
