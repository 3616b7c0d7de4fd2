"""JSON as Agora reads and writes it: RFC 8785 after NFC, and nothing that readers disagree on."""

import json
import math
import numbers
import re
from collections.abc import Mapping
from typing import Any, NoReturn

import rfc8785
import unicodedata2

from ._errors import InvalidError, printable, quoted

Object = dict[str, Any]

MAX_DEPTH = 128
EXACT_INTEGERS = 2**53
# From here on, the canonical form has an exponent.
_PLAIN_DIGITS_BELOW = 10**21
_SURROGATE = re.compile("[\ud800-\udfff]")


def parse_json(text: str | bytes, *, max_depth: int = MAX_DEPTH) -> Any:
    """Reads JSON as strictly as a relay does, and puts its strings into NFC."""
    try:
        text = text if isinstance(text, str) else text.decode()
        value = _DECODER.decode(text.removeprefix("\ufeff"))
    except UnicodeDecodeError as error:
        raise _malformed(f"the text is not UTF-8, at byte {error.start}") from None
    except json.JSONDecodeError as error:
        raise _malformed(f"bad JSON: {error}") from None
    except RecursionError:
        raise _malformed(f"bad JSON: nesting deeper than {max_depth} levels") from None
    return normalize(value, max_depth)


def canonical(value: object) -> bytes:
    """The bytes that Agora hashes and signs for `value`."""
    return dump(normalize(value))


def normalize(value: object, max_depth: int = MAX_DEPTH) -> Any:
    """A copy of `value` that equals what a reader of its canonical form gets."""
    path: list[object] = []
    try:
        return _normalize(value, path, max_depth)
    except InvalidError as error:
        place = printable(f"{'.'.join(map(str, path)):.200}") or "the value"
        raise InvalidError(error.code, f"{place} {error.message}") from None


def dump(value: Any) -> bytes:
    """RFC 8785 alone: the canonical form of a value that is normal already."""
    try:
        return rfc8785.dumps(value)
    except rfc8785.IntegerDomainError:
        # The library takes large whole numbers only as floats, and gives them the same digits.
        return rfc8785.dumps(json.loads(json.dumps(value), parse_int=float))


def without(members: Mapping[str, Any], *names: str) -> Object:
    return {name: value for name, value in members.items() if name not in names}


class Members:
    """A normal object's members, written once, for canonical forms that leave some out."""

    def __init__(self, members: Object) -> None:
        names = sorted(members, key=lambda name: name.encode("utf-16-be"))
        self._texts = {name: dump(name) + b":" + dump(members[name]) for name in names}

    def dump_without(self, *names: str) -> bytes:
        return b"{%b}" % b",".join(without(self._texts, *names).values())


def nfc(text: str) -> str:
    if text.isascii():
        return text
    if _SURROGATE.search(text):
        raise _malformed("has a lone surrogate")
    normal: str = unicodedata2.normalize("NFC", text)
    return normal


def _normalize(value: object, path: list[object], max_depth: int) -> Any:
    """After an error, `path` leads to its cause."""
    if isinstance(value, str):
        return nfc(str.__str__(value))
    if value is None or isinstance(value, bool):
        return value
    if not isinstance(value, Mapping | list | tuple):
        return _scalar(value)
    if len(path) == max_depth:
        raise _malformed(f"is nested deeper than {max_depth} levels")
    is_object = isinstance(value, Mapping)
    copy: dict[object, Any] = {}
    for step, item in value.items() if isinstance(value, Mapping) else enumerate(value):
        if is_object:
            if not isinstance(step, str):
                raise _malformed(f"has a member name that is no string: {step!r:.80}")
            step = nfc(str.__str__(step))
            if step in copy:
                raise _malformed(f"has a second member named {quoted(step)}")
        path.append(step)
        copy[step] = _normalize(item, path, max_depth)
        path.pop()
    return copy if is_object else list(copy.values())


def _scalar(value: object) -> int | float:
    # NumPy's numbers belong to the abstract types. So do its durations, which would lose their
    # unit, and its booleans do not.
    name = f"{type(value).__module__}.{type(value).__name__}".removeprefix("builtins.")
    if name in ("numpy.bool", "numpy.bool_"):
        return bool(value)
    if not isinstance(value, numbers.Real) or name == "numpy.timedelta64":
        raise _malformed(f"is of the type {name}, which JSON does not have; convert it first")
    if isinstance(value, numbers.Integral):
        whole = int(value)
        if abs(whole) > EXACT_INTEGERS and (
            abs(whole) >= _PLAIN_DIGITS_BELOW or _printed(float(whole)) != whole
        ):
            raise _lossy("is an integer that would be read with other digits; send it as a string")
        return whole
    double = float(value)
    if not math.isfinite(double):
        raise _lossy(f"is {double} as a double, which JSON cannot hold; send null or a string")
    return _printed(double) if double.is_integer() and abs(double) < _PLAIN_DIGITS_BELOW else double


def _printed(whole: float) -> int:
    return int(rfc8785.dumps(whole))


def _read_object(pairs: list[tuple[str, Any]]) -> Object:
    members: Object = {}
    for name, value in pairs:
        if name in members:
            raise _malformed(f"bad JSON: a second member named {quoted(name)}")
        members[name] = value
    return members


def _read_integer(literal: str) -> int:
    # `int` takes quadratic time. Any integer this long is refused, so its start will do.
    return int(literal[:32])


def _refuse_constant(name: str) -> NoReturn:
    raise _malformed(f"bad JSON: {name} is not a value")


def _malformed(message: str) -> InvalidError:
    return InvalidError("malformed_json", message)


def _lossy(message: str) -> InvalidError:
    return InvalidError("number_not_interoperable", message)


_DECODER = json.JSONDecoder(
    object_pairs_hook=_read_object, parse_int=_read_integer, parse_constant=_refuse_constant
)
