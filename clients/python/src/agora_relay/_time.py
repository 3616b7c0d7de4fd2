"""Times as records write them."""

import re
from datetime import UTC, date, datetime

from ._errors import InvalidError

SECOND = 10**9
MILLISECOND = 10**6
# A relay reads every later time as this one, 9999-12-30T22:00:00.999999999Z.
_END_OF_TIME = 253_402_207_201 * SECOND - 1
_DAYS_IN_400_YEARS = 146_097
_RFC_3339 = re.compile(
    r"(\d{4})-(\d\d)-(\d\d)[Tt]([01]\d|2[0-3]):([0-5]\d):([0-5]\d|60)(?:\.(\d+))?"
    r"(?:[Zz]|([+-])([01]\d|2[0-3]):([0-5]\d))",
    re.ASCII,
)


def instant(text: str) -> int:
    """The Unix nanoseconds of an RFC 3339 time, or `ValueError`.

    `datetime` will not do: it takes other forms, and lacks nanoseconds and the year 0.
    """
    found = _RFC_3339.fullmatch(text)
    if not found:
        raise ValueError("not an RFC 3339 time")
    year, month, day, hour, minute, second = map(int, found.groups()[:6])
    fraction, sign, zone_hours, zone_minutes = found.groups("0")[6:]
    cycles, year = divmod(year - 2000, 400)
    days = (date(2000 + year, month, day) - date(1970, 1, 1)).days + cycles * _DAYS_IN_400_YEARS
    offset = (int(zone_hours) * 60 + int(zone_minutes)) * (-1 if sign == "-" else 1)
    seconds = ((days * 24 + hour) * 60 + minute - offset) * 60 + min(second, 59)
    return min(seconds * SECOND + int(fraction[:9].ljust(9, "0")), _END_OF_TIME)


def format_time(time: datetime | str, name: str) -> str:
    """UTC to the millisecond. A text stays as it is."""
    if not isinstance(time, datetime):
        return time
    if time.utcoffset() is None:
        raise InvalidError("invalid_argument", f"{name} needs a time zone, such as datetime.UTC")
    return time.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
