"""Seeded records that lie close to the rules, on either side.

They start from the valid vectors. One member changes, and then some or all of the signatures are
made again, so that the rule about that member decides and not a broken signature.
"""

import base64
import contextlib
import copy
import hashlib
import json
import math
import random
import struct

import unicodedata2

from agora_relay import InvalidError, Key, canonical, parse_json

from .vectors import VECTORS

_CHARACTERS = (
    'aZ09 -_/*.:"\\\0\t\n\r\x1c\x7f\x85\xa0\u2028\u3000\ufeff\uffff'
    "\xe9\u0301\u0323\u0307\u212b\u0958\u1112\u1161\u11ab\ufb33\u017c\u0663\xb2"
    "\U0001f600\U0010ffff\U0001d15e"
    # These compose or reorder only in versions of Unicode that are newer than Python 3.11's.
    "\U000105d2\U00011382\U000113c9\U0001e08f"
)
_NUMBERS = [0, -0.0, 1, 1.0, -1, 0.1, 3600, 2**53, 2**53 + 2, 1e20, 1e21, 1e-7, 5e-324]
_SPLICES = [
    *'{}[]",:\\-+.eE0_ \n\f',
    "\\u",
    "\\ud83d",
    "NaN",
    "1e999",
    "9007199254740993",
    "\u0663",
]
_TIME_PARTS = [
    ["2026-01-01", "2026-01-01", "2025-12-31", "2024-02-29", "2100-02-29", "0000-02-29"],
    "TTTTt ",
    ["00:00", "00:00", "00:59", "01:00", "23:59", "24:00"],
    [":00", ":00", ":00", ":59", ":60", ""],
    ["", "", "", ".0", ".000000001", ".0000000001", ".999999999", ",5"],
    ["Z", "Z", "Z", "z", "-00:00", "+01:00", "-01:00", "+23:59", "+24:00", "+0100", ""],
]
_PROOF, _CERTIFICATE = "author/nym-proof", "nym/certificate"
_REQUEST, _PRESENTATION = "scoped-claim/request", "scoped-claim/presentation"
_KEYS = {key.public_key: key for key in (Key.from_seed(bytes([n] * 32)) for n in range(16))}


class Chance(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        sound = [parse_json(vector["record"]) for vector in VECTORS["valid"]]
        self._families = [
            sound,
            [record for record in sound if "key/delegation" in record["signature"]],
            [record for record in sound if _PROOF in record],
            [record for record in sound if _PRESENTATION in record.get(_PROOF, {})],
        ]

    def record(self):
        record = copy.deepcopy(self.choice(self.choice(self._families)))
        self._change(record)
        for sign in _SIGNINGS[self.choice([0, 0, 0, 0, 1, 2, 3, 4]) :]:
            with contextlib.suppress(LookupError, TypeError, AttributeError, InvalidError):
                sign(record)
        return self.spell(record).encode()

    def damaged(self, text):
        at = self.randrange(len(text))
        splice = self.choice(_SPLICES).encode() if self.randrange(8) else self.randbytes(1)
        return text[:at] + splice + text[at + self.randrange(3) :]

    def value(self, depth=0):
        items = range(self.randrange(5) if depth < 3 else 0)
        match self.randrange(6):
            case 0:
                return self.choice([None, True, False])
            case 1:
                return self.choice(_NUMBERS)
            case 2:
                [double] = struct.unpack("d", self.randbytes(8))
                return double if math.isfinite(double) else 0
            case 3:
                return self._string()
            case 4:
                return [self.value(depth + 1) for _ in items]
        return {unicodedata2.normalize("NFC", self._string()): self.value(depth + 1) for _ in items}

    def spell(self, value, blanks=" \t\r\n"):
        """One of the many JSON texts of `value`."""

        def inner(item):
            return self.spell(item, blanks) + ("" if self.randrange(8) else self.choice(blanks))

        if isinstance(value, str):
            text = unicodedata2.normalize(self.choice(["NFC", "NFD"]), value)
            return json.dumps(text, ensure_ascii=not self.randrange(3))
        if isinstance(value, list):
            return f"[{','.join(map(inner, value))}]"
        if isinstance(value, dict):
            members = self.sample(list(value.items()), len(value))
            return f"{{{','.join(f'{inner(name)}:{inner(item)}' for name, item in members)}}}"
        if type(value) in (int, float) and self.randrange(2):
            return f"{value:.20E}"
        return json.dumps(value)

    def _change(self, record):
        holder, step = self.choice(list(_places(record)))
        old, way = holder[step], self.randrange(8)
        if way == 0:
            del holder[step]
        elif way == 1 and isinstance(holder, list):
            holder.append(old)
        elif way == 1:
            holder[self._string()] = self.value()
        elif way == 2 or not isinstance(old, str):
            holder[step] = self.value()
        elif way == 3:
            other, place = self.choice(list(_places(record)))
            holder[step] = copy.deepcopy(other[place])
        elif old[:4].isdigit():
            holder[step] = "".join(map(self.choice, _TIME_PARTS))
        else:
            at = self.choice([0, len(old), self.randint(0, len(old))])
            holder[step] = old[:at] + self.choice(_CHARACTERS) + old[at + self.randrange(2) :]

    def _string(self):
        return "".join(self.choices(_CHARACTERS, k=self.randrange(6)))


def _places(holder, depth=0):
    for step, item in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, step
        if isinstance(item, dict | list) and depth < 5:
            yield from _places(item, depth + 1)


def _b64(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def _without(members, *names):
    return {name: value for name, value in members.items() if name not in names}


def _digest(value):
    return f"sha256:{_b64(hashlib.sha256(canonical(value)).digest())}"


def _signature(signer, value):
    return _b64(_KEYS[signer.split(":")[-1]].sign_bytes(canonical(value)))


def _unsigned(record, *names):
    return _without(record, "signature", "relay/received-at", "relay/id", "relay/hops", *names)


def _sign_certificate(record):
    certificate = record[_PROOF][_CERTIFICATE]
    value = _signature(certificate["issuer/id"], _without(certificate, "signature"))
    certificate["signature"]["value"] = value


def _sign_delegation(record):
    terms = record["signature"]["key/delegation"]
    signed = _without(terms, "principal_signature")
    terms["principal_signature"] = _signature(terms["principal_key"], signed)


def _sign_claim(record):
    proof = record[_PROOF]
    request, answer = proof[_REQUEST], proof[_PRESENTATION]
    candidate = _unsigned(record, "record/id") | {_PROOF: _without(proof, _REQUEST, _PRESENTATION)}
    request["context/domain"] = answer["context/domain"] = f"agora-record:{_digest(candidate)}"
    answer["request/digest"] = _digest(request)
    material = answer["proof/material"]
    material["certificate/digest"] = _digest(proof[_CERTIFICATE])
    signed = answer | {"proof/material": _without(material, "signature")}
    material["signature"] = _signature(record["author/participant-id"], signed)


def _sign_record(record):
    record["record/id"] = _digest(_unsigned(record, "record/id"))
    signer = record["signature"].get("key/public", record.get("author/participant-id"))
    record["signature"]["value"] = _signature(signer, _unsigned(record))


_SIGNINGS = [_sign_certificate, _sign_delegation, _sign_claim, _sign_record]
