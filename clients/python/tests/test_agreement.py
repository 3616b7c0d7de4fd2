"""The client and the relay give one verdict on every record. SEED and ROUNDS widen the search."""

import json
import os
from collections import Counter

import httpx
import unicodedata2

from agora_relay import Key, Published, draft
from support.chance import Chance
from support.programs import PATIENCE, agora, ids
from support.vectors import verdict_on

SEED = int(os.environ.get("SEED", "1"))
ROUNDS = int(os.environ.get("ROUNDS", "2000"))
KEY = Key.from_seed(bytes([1] * 32))
# The relay names the first fault of a text, and the client any fault of syntax first.
UNREADABLE = {"malformed_json", "number_not_interoperable"}


def test_random_records_get_the_same_verdict_and_the_good_ones_come_back(relay):
    chance, tally, good = Chance(SEED), Counter(), []
    # The relay compares topics right after verifying, so no policy of its own blurs the verdict.
    url = f"{relay.url}/v1/agora/topics/no-record-has-this-topic/records"
    with httpx.Client(trust_env=False, timeout=PATIENCE) as http:
        for round in range(ROUNDS):
            text, is_damaged = chance.record(), round % 4 == 0
            text = chance.damaged(text) if is_damaged else text
            ours = "verified" if ":" in (verdict := verdict_on(text)) else verdict
            theirs = http.post(url, content=text).json()["error"]
            theirs = "verified" if theirs == "topic_mismatch" else theirs
            if not (is_damaged and {ours, theirs} == UNREADABLE):
                assert ours == theirs, f"SEED={SEED}, round {round}: {text!r}"
            tally[ours] += 1
            good += [text] if ours == "verified" else []
    print(tally)
    assert tally["verified"] > ROUNDS / 10
    assert len(tally) >= 8

    outcomes = relay.operator.publish_all(good)
    stored = {it.id for it in outcomes if isinstance(it, Published)}
    # Admission asks more: a trusted council, a delegation that has not ended, and valid content.
    refusals = {it.code for it in outcomes if not isinstance(it, Published)}
    assert refusals <= {"nym_proof_invalid", "delegation_invalid", "content_schema_violation"}
    assert len(stored) > ROUNDS / 100
    assert set(ids(relay.operator.records(prefix="", include_flagged=True))) == stored


def sign_both_ways(values, spell, tmp_path):
    drafts = [
        draft("t", "sample", "sample.v1", {"n": n, "v": value}, authored_at="2026-01-01T00:00:00Z")
        for n, value in enumerate(values)
    ]
    texts = [spell(it) for it in drafts]
    KEY.save(tmp_path / "key.pem")
    lines = agora("sign", "--key=key.pem", cwd=tmp_path, input="\n".join(texts)).split("\n")
    theirs = [json.loads(line) for line in lines]
    assert [KEY.sign(text) for text in texts] == theirs
    assert [KEY.sign(it) for it in drafts] == theirs
    return drafts


def test_random_drafts_are_signed_as_agora_sign_does_and_come_back_whole(relay, tmp_path):
    chance = Chance(SEED)
    values = [chance.value() for _ in range(ROUNDS // 5)]
    drafts = sign_both_ways(values, lambda it: chance.spell(it, " \t"), tmp_path)
    records = relay.publish(KEY, *drafts)
    served = relay.client.records(topic="t")
    assert [it["content"] for it in served] == [it["content"] for it in records]


def test_every_character_that_nfc_can_touch_is_normalized_alike(tmp_path):
    samples = [
        f"{char} {unicodedata2.normalize('NFD', char)} a\u0315{char}\u0323"
        for char in map(chr, range(0x30000))
        if unicodedata2.combining(char) or unicodedata2.decomposition(char)[:1] not in ("", "<")
    ]
    assert len(samples) > 3000
    values = [samples[start : start + 500] for start in range(0, len(samples), 500)]
    sign_both_ways(values, json.dumps, tmp_path)
