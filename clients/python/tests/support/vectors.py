"""The published test vectors."""

import json

from agora_relay import InvalidError, verify

from .programs import REPOSITORY

VECTORS = json.loads((REPOSITORY / "docs/test-vectors.json").read_bytes())
ALL = [*VECTORS["valid"], *VECTORS["refused"], *VECTORS["special"]]


def input_of(vector):
    if "record_hex" in vector:
        return bytes.fromhex(vector["record_hex"])
    marker, unit, count = vector.get("pad", ("", "", 0))
    return vector["record"].replace(marker, unit * count)


def verdict_on(text):
    """The record's id, or the code of its refusal."""
    try:
        return verify(text)["record/id"]
    except InvalidError as error:
        return error.code
