"""Finding a record's revisions, and signing only what will have effect on them.

Nothing signs a relay's list of revisions. So it only says where to look: otherwise a relay could
have any of an author's records replaced or withdrawn.
"""

from collections import defaultdict
from collections.abc import Callable

from ._drafts import withdrawal
from ._errors import BadAnswerError, InvalidError, RefusedError
from ._json import Object
from ._record import Record

Fetch = Callable[[str], Record]

_MOST_WITHDRAWN = 256


def current(record: Record, current_id: str, fetch: Fetch) -> Record:
    if current_id == record["record/id"]:
        return record
    found = fetch(current_id)
    ancestors = {it["record/id"] for it in family(record, [], fetch)}
    if not any(it["record/id"] in ancestors for it in family(found, [], fetch)):
        message = f"the relay gave {current_id}, which is no revision of {record['record/id']}"
        raise BadAnswerError("record_id_mismatch", message)
    return found


def family(record: Record, candidates: list[str], fetch: Fetch) -> list[Record]:
    """The records that signed links join to `record`, and then that record."""
    held: dict[str, Record] = {}
    links = defaultdict[str, list[str]](list)
    wanted = [*candidates, record["record/id"]]
    while wanted:
        if (id := wanted.pop()) in held:
            continue
        found = record if id == record["record/id"] else _fetch_if_held(id, fetch)
        if found and _home(found) == _home(record):
            held[id] = found
            if earlier := found.get("record/supersedes"):
                links[id].append(earlier)
                links[earlier].append(id)
                wanted.append(earlier)
    joined = [held.pop(record["record/id"])]
    for member in joined:
        joined.extend(held.pop(id) for id in links[member["record/id"]] if id in held)
    # Farthest first, so that a withdrawal that fails halfway can be repeated.
    return joined[::-1]


def withdrawals(
    records: list[Record], reason: str | None, sign: Callable[[Object], Record]
) -> list[Record]:
    signed = []
    for start in range(0, len(records), _MOST_WITHDRAWN):
        some = records[start : start + _MOST_WITHDRAWN]
        ids = [record["record/id"] for record in some]
        signed.append(sign(withdrawal(some[0]["topic/key"], ids, reason)))
        for record in some:
            check_author(signed[-1], record)
            if _delegation_id(signed[-1]) not in (None, _delegation_id(record)):
                message = f"{record['record/id']} was not signed under this delegation"
                raise InvalidError("delegation_invalid", message)
    return signed


def check_changeable(record: Record) -> None:
    if (record["record/kind"], record["content/schema"]) == ("withdrawal", "record-withdrawal.v1"):
        message = f"{record['record/id']} is a withdrawal, which is for good"
        raise InvalidError("invalid_argument", message)


def check_author(successor: Record, record: Record) -> None:
    if _home(successor) != _home(record):
        message = f"only {record['author/participant-id']} can change {record['record/id']}"
        raise InvalidError("author_signature_binding_failed", message)


def _fetch_if_held(id: str, fetch: Fetch) -> Record | None:
    try:
        return fetch(id)
    except InvalidError:
        # The envelope admits pointers that are no digest.
        return None
    except RefusedError as error:
        if error.code in ("record_unknown", "record_gone"):
            return None
        raise


def _home(record: Record) -> tuple[str, str]:
    return record["topic/key"], record["author/participant-id"]


def _delegation_id(record: Record) -> object:
    return record["signature"].get("key/delegation", {}).get("delegation_id")
