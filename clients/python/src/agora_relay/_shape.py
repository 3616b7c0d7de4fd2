"""Declared shapes of JSON values. A shape is a function that raises `ShapeError`."""

import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ._ed25519 import read_key
from ._encoding import from_b64
from ._errors import BadAnswerError, InvalidError, garbled, quoted
from ._json import EXACT_INTEGERS, dump
from ._time import instant

Shape = Callable[[Any], None]

UNBOUNDED = sys.maxsize


class ShapeError(ValueError):
    """What is wrong, and where: `record/about.0.resource/id is missing`."""

    def __init__(self, problem: str, *path: object) -> None:
        super().__init__(problem)
        self.problem = problem
        self.path = path

    def __str__(self) -> str:
        return f"{'.'.join(map(str, self.path)) or 'the value'} {self.problem}"

    def under(self, *steps: object) -> "ShapeError":
        return ShapeError(self.problem, *steps, *self.path)


def ensure(holds: object, member: str, problem: str) -> None:
    if not holds:
        raise ShapeError(problem, member)


@contextmanager
def refusing(code: str, *path: str) -> Iterator[None]:
    """Makes a violation in the value at `path` an `InvalidError`."""
    try:
        yield
    except ShapeError as violation:
        raise InvalidError(code, str(violation.under(*path))) from None


@contextmanager
def judging_answer() -> Iterator[None]:
    """Blames the server for whatever is invalid."""
    try:
        yield
    except InvalidError as error:
        if error.code == "malformed_json":
            raise garbled(error.message) from None
        raise BadAnswerError(error.code, f"the answer does not verify: {error.message}") from None
    except ValueError as error:
        raise garbled(str(error)) from None


def rule(description: str, holds: Callable[[Any], object]) -> Shape:
    def check(value: Any) -> None:
        if not holds(value):
            raise ShapeError(f"must be {description}")

    return check


def readable(description: str, read: Callable[[str], object]) -> Shape:
    """A string for which `read` raises no `ValueError`."""

    def holds(value: Any) -> bool:
        try:
            return isinstance(value, str) and read(value) is not None
        except ValueError:
            return False

    return rule(description, holds)


def text(least: int = 1, most: int = UNBOUNDED, pattern: str = ".*", meaning: str = "") -> Shape:
    matches = re.compile(pattern, re.ASCII | re.DOTALL).fullmatch
    return rule(
        f"a string of {_extent(least, most)} characters{meaning and ': '}{meaning}",
        lambda value: isinstance(value, str) and least <= len(value) <= most and matches(value),
    )


def one_of(*choices: str) -> Shape:
    return rule(" or ".join(map(repr, choices)), choices.__contains__)


def integer(least: int, most: int = EXACT_INTEGERS) -> Shape:
    # `type`, since a bool is an instance of int.
    return rule(
        f"an integer from {least} to {most}",
        lambda value: type(value) is int and least <= value <= most,
    )


def key(prefix: str = "") -> Shape:
    return readable(f"an Ed25519 key ({prefix}z6Mk…)", lambda value: read_key(value, prefix))


def base64url(length: int, prefix: str = "") -> Shape:
    return readable(
        f"{prefix}{prefix and ' and '}{length} bytes in unpadded base64url",
        lambda value: from_b64(value[len(prefix) :], length) if value.startswith(prefix) else None,
    )


def array(item: Shape, least: int = 0, most: int = UNBOUNDED, *, unique: bool = False) -> Shape:
    def check(value: Any) -> None:
        if not (isinstance(value, list) and least <= len(value) <= most):
            raise ShapeError(f"must be an array of {_extent(least, most)} items")
        seen = set()
        for index, found in enumerate(value):
            _check_under(index, item, found)
            if unique:
                # By their text, since Python takes 1 and True for equal.
                seen.add(dump(found))
                ensure(len(seen) > index, str(index), "repeats an earlier item")

    return check


def members(
    required: Mapping[str, Shape],
    optional: Mapping[str, Shape] | None = None,
    *,
    closed: bool = False,
) -> Shape:
    known = {**required, **(optional or {})}

    def check(value: Any) -> None:
        if not isinstance(value, dict):
            raise ShapeError("must be an object")
        for name, shape in known.items():
            if name in value:
                _check_under(name, shape, value[name])
            elif name in required:
                raise ShapeError("is missing", name)
        if closed and (others := value.keys() - known):
            raise ShapeError(f"may not have a member {quoted(min(others))}")

    return check


def _check_under(step: object, shape: Shape, value: Any) -> None:
    try:
        shape(value)
    except ShapeError as violation:
        raise violation.under(step) from None


def _extent(least: int, most: int) -> str:
    return f"{least} or more" if most == UNBOUNDED else f"{least} to {most}"


ANY = rule("any value", lambda _: True)
BOOLEAN = rule("true or false", lambda value: isinstance(value, bool))
OBJECT = members({})
TEXT = text()
TIME = readable("an RFC 3339 time such as 2026-04-11T09:00:00Z", instant)
DIGEST = base64url(32, "sha256:")
SIGNATURE = base64url(64)
# White space as ECMAScript counts it, for a character class. Python counts other characters.
SPACE = r"\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
