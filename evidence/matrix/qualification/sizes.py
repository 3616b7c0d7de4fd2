"""Two separate findings on size: that our events fit, and that Synapse enforces the limit."""

from .bench import Bench, Case
from .records import V2, canonical, carried_ids, carrier, new_topic
from .support import Json, require

PDU_LIMIT = 65_536


def observe_our_pdus(bench: Bench) -> Json:
    """Every event that a relay of the earlier cases made, from its own homeserver's database."""
    ours = {account.user_id for _, account in bench.relays}
    pdus = [
        pdu
        for server in (bench.a, bench.b)
        for pdu in server.pdus()
        if pdu["sender"] in ours and pdu["sender"].endswith(f":{server.name}")
    ]
    return {
        "pdus": pdus,
        "forwarded": [id_ for relay, _ in bench.relays for id_ in relay.submitted],
    }


def judge_our_pdus(seen: Json) -> Json:
    pdus = seen["pdus"]
    carried = [id_ for pdu in pdus for id_ in carried_ids(pdu)]
    require(carried and sorted(carried) == sorted(seen["forwarded"]), "one PDU a publication")
    require(all(pdu["hashes"] and pdu["signatures"] for pdu in pdus), "the PDUs are complete")
    largest = max(len(canonical(pdu)) for pdu in pdus)
    require(largest <= PDU_LIMIT, f"a PDU has {largest} bytes")
    return {"pdus": len(pdus), "records": len(carried), "largest_pdu_bytes": largest}


def observe_the_limit(bench: Bench) -> Json:
    """A plain client bisects its way to the largest event that Synapse takes."""
    plain = bench.a.account()
    room = plain.create_room(new_topic())
    fits, too_long, refusals = 48 * 1024, PDU_LIMIT, []
    while too_long - fits > 1:
        length = (fits + too_long) // 2
        content = carrier(b"") | {"envelope/bytes": "A" * length}
        reply = plain.send(room, V2, content)
        if reply.is_success:
            fits = length
        else:
            too_long = length
            refusals.append(
                [len(reply.request.content), reply.status_code, reply.json()["errcode"]]
            )
    pdus = [pdu for pdu in bench.a.pdus() if pdu.get("room_id") == room]
    return {"refusals": refusals, "pdus": pdus}


def judge_the_limit(seen: Json) -> Json:
    answers = {(status, code) for _, status, code in seen["refusals"]}
    require(answers == {(413, "M_TOO_LARGE")}, f"the refusals are {answers}")
    smallest = min(size for size, _, _ in seen["refusals"])
    require(smallest < PDU_LIMIT, "the limit is on the whole event, not on the request")
    largest = max(len(canonical(pdu)) for pdu in seen["pdus"])
    require(PDU_LIMIT - 64 < largest <= PDU_LIMIT, f"the largest PDU has {largest} bytes")
    return {"largest_accepted_pdu_bytes": largest, "smallest_refused_request_bytes": smallest}


CASES = [
    Case("our-pdus-fit", observe_our_pdus, judge_our_pdus),
    Case("synapse-refuses-an-oversized-pdu", observe_the_limit, judge_the_limit),
]
