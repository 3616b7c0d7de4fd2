"""Cases in which records must arrive: across servers, through races, crashes and outages."""

import time
from concurrent.futures import ThreadPoolExecutor

from .bench import Bench, Case, require_same
from .records import V1, V2, b64, canonical, carried_ids, carrier, new_topic, record, records
from .support import OLD_AGORA, Json, require, wait_for

HISTORY = 640
BACKLOG = 2000
PUBLISHING_BUDGET = 36 * 1024


def observe_federation(bench: Bench) -> Json:
    topic = new_topic()
    here = bench.relay(bench.a, topic)
    sent = here.publish([record(topic), record(topic, size=PUBLISHING_BUDGET)])
    there = bench.relay(bench.b, topic, matrix_carrier_write_version="v1")
    there.await_records(topic, len(sent))
    sent += there.publish([record(topic, confidence=1, size=PUBLISHING_BUDGET)])

    plain = bench.a.account()
    room = plain.join(topic, bench.a)
    respelled = canonical(sent[0]).replace(b":0.5,", b": 0.50,")
    plain.send(room, V2, carrier(respelled)).raise_for_status()

    def sources() -> list[Json] | None:
        found = there.get("/operator/matrix/carriers", record=sent[0]["record/id"])["carriers"]
        return found if len(found) > 1 else None

    def restated() -> list[Json]:
        members = plain.call("GET", f"/rooms/{room}/members")["chunk"]
        return [event for event in members if "org.orbiplex.agora.after" in event["content"]]

    return {
        "sent": sent,
        "served": [relay.await_records(topic, len(sent)) for relay in (here, there)],
        "senders": [bench.account_of(here).user_id, plain.user_id],
        "respelled": b64(respelled),
        "sources": wait_for("a second source", sources),
        "restated": wait_for("the writer to name the late join", restated),
        "types": [pdu["type"] for pdu in bench.a.pdus() if pdu.get("room_id") == room],
    }


def judge_federation(seen: Json) -> Json:
    for served in seen["served"]:
        require_same(seen["sent"], served)
    events = {"v2_events": seen["types"].count(V2), "v1_events": seen["types"].count(V1)}
    require(events == {"v2_events": 3, "v1_events": 1}, f"the room holds {events}")
    sources = [(s["sender"], s["envelope/bytes"], s["reason"]) for s in seen["sources"]]
    first = (seen["senders"][0], b64(canonical(seen["sent"][0])), None)
    second = (seen["senders"][1], seen["respelled"], "alternate-envelope-bytes")
    require(sources == [first, second], "each source keeps its sender and its exact bytes")
    restaters = [event["sender"] for event in seen["restated"]]
    require(restaters == seen["senders"][:1], "only the recent writer restates its membership")
    return events


def observe_race(bench: Bench) -> Json:
    topics = [new_topic() for _ in range(6)]
    rivals = [bench.relay(bench.a), bench.relay(bench.a)]
    batches = [[record(topic) for topic in topics] for _ in rivals]
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda relay, batch: relay.publish(batch), rivals, batches))
    rooms = [
        [relay.await_room(topic, "complete")["room_id"] for topic in topics] for relay in rivals
    ]

    room = rooms[0][0]
    creation = next(
        pdu for pdu in bench.a.pdus() if pdu.get("room_id") == room and pdu["depth"] == 1
    )
    (creator,) = [account for _, account in bench.relays if account.user_id == creation["sender"]]
    (other,) = {bench.account_of(relay).user_id for relay in rivals} - {creator.user_id}
    own = creator.call("GET", f"/rooms/{room}/messages?dir=b&limit=50")["chunk"]
    target = next(e["event_id"] for e in own if (e["type"], e["sender"]) == (V2, creator.user_id))
    abuses: dict[str, tuple[str, str, Json]] = {
        "redact": ("PUT", f"redact/{target}/1", {}),
        "encrypt": ("PUT", "state/m.room.encryption", {"algorithm": "m.megolm.v1.aes-sha2"}),
        "empower": ("PUT", "state/m.room.power_levels", {"users": {creator.user_id: 100}}),
        "kick": ("POST", "kick", {"user_id": other}),
        "chat": ("PUT", "send/m.room.message/1", {"msgtype": "m.text", "body": "hello"}),
    }
    return {
        "sent": batches[0] + batches[1],
        "served": [[r for t in topics for r in relay.await_records(t, 2)] for relay in rivals],
        "rooms": rooms,
        "creation": creation,
        "abuses": {
            name: creator.request(method, f"/rooms/{room}/{path}", body).status_code
            for name, (method, path, body) in abuses.items()
        },
    }


def judge_race(seen: Json) -> Json:
    for served in seen["served"]:
        require_same(seen["sent"], served)
    require(seen["rooms"][0] == seen["rooms"][1], "both relays use the same rooms")
    require(seen["creation"]["content"]["room_version"] == "10", "the room version is 10")
    require(set(seen["abuses"].values()) == {403}, f"the creator got {seen['abuses']}")
    return {"rooms": len(seen["rooms"][0]), "forbidden_to_the_creator": sorted(seen["abuses"])}


def observe_long_history(bench: Bench) -> Json:
    topic, lively = new_topic(), new_topic()
    # An origin reads nothing back, which spares the homeserver a sync for each record.
    writer = bench.relay(bench.a, role="origin")
    writer.publish([record(lively)])
    sent = writer.submit(records(topic, HISTORY, size=2048))
    # In stages, so that no single wait has to cover it all on a slow machine.
    for stage in [*sent[::64], sent[-1]]:
        writer.await_publication(stage, "forwarded")

    reader = bench.relay(bench.b, topic, lively)
    reader.await_room(lively, "complete")
    wait_for("a first page", lambda: reader.count(topic) >= 64)
    writer.submit([record(lively)])
    reader.await_records(lively, 2)
    at_live_delivery = reader.count(topic)
    before_crash = wait_for("more pages", lambda: (n := reader.count(topic)) >= 192 and n)
    reader.stop(crash=True)
    # With no homeserver to ask, the relay can show only what it had committed.
    bench.b.stop()
    reader.start()
    after_crash = reader.count(topic)
    interrupted = reader.await_room(topic, "recovering")
    bench.b.start()
    served = reader.await_records(topic, HISTORY)
    finished = reader.await_room(topic, "complete")
    return {
        "sent": sent,
        "served": served,
        "counts": [at_live_delivery, before_crash, after_crash],
        "rooms": [interrupted, finished],
        "replay": reader.admin("replay", str(finished["room"]), "--json"),
    }


def judge_long_history(seen: Json) -> Json:
    require_same(seen["sent"], seen["served"])
    at_live_delivery, before_crash, after_crash = seen["counts"]
    require(len(seen["sent"]) == HISTORY, f"the history has {HISTORY} records")
    require(at_live_delivery < HISTORY, "live delivery in another room waited for the history")
    require(before_crash <= after_crash < HISTORY, "the crash came midway and undid nothing")
    require([room["missing_events"] > 0 for room in seen["rooms"]] == [True, False], "gap shown")
    require(f'"verified":{HISTORY},' in seen["replay"]["output"], "a replay verifies every source")
    return {
        "records": HISTORY,
        "recovered_when_a_live_record_arrived": at_live_delivery,
        "durable_at_the_crash": after_crash,
    }


def observe_fork(bench: Bench) -> Json:
    topic, aside = new_topic(), new_topic()
    here = bench.relay(bench.a, topic)
    there = bench.relay(bench.b, topic)
    there.await_room(topic, "complete")
    sent = there.publish([record(topic)])
    here.await_records(topic, 1)
    talkers = [bench.a.account(), bench.b.account()]
    small_talk = talkers[0].create_room(aside)
    talkers[1].join(aside, bench.a)

    # A server that restarts forgets its queue, and later offers only a room's newest events.
    bench.b.stop()
    sent += here.publish(records(topic, 40))
    stranded = there.submit(records(topic, 25))
    there.stop(crash=True)
    there.start()
    waiting = [there.publication(each)["state"] for each in stranded]
    bench.a.stop()
    bench.b.start()
    there.await_publication(stranded[-1], "forwarded")
    apart = [relay.count(topic) for relay in (here, there)]
    bench.b.stop()
    bench.a.start()
    bench.b.start()
    sent += stranded

    def converged() -> bool:
        # Synapse takes a minute to try a peer again, unless it has news in some room.
        for talker in talkers:
            talker.send(small_talk, "m.room.message", {"msgtype": "m.text", "body": "hello"})
        return all(relay.count(topic) >= len(sent) for relay in (here, there))

    began = time.monotonic()
    wait_for("both sides to converge", converged, interval=1)
    seconds = time.monotonic() - began
    there.await_room(topic, "complete")
    room = here.await_room(topic, "complete")["room_id"]
    return {
        "sent": sent,
        "served": [relay.await_records(topic, len(sent)) for relay in (here, there)],
        "waiting": waiting,
        "apart": apart,
        "seconds": seconds,
        "parents": [pdu["prev_events"] for pdu in bench.a.pdus() if pdu.get("room_id") == room],
    }


def judge_fork(seen: Json) -> Json:
    for served in seen["served"]:
        require_same(seen["sent"], served)
    require(set(seen["waiting"]) == {"pending"}, "records wait while the homeserver is down")
    require(seen["apart"] == [41, 26], f"the sides were not apart: {seen['apart']}")
    parents = [parent for event in seen["parents"] for parent in event]
    require(len(set(parents)) < len(parents), "the room's graph forked")
    return {"records": len(seen["sent"]), "converged_after_s": round(seen["seconds"], 1)}


def observe_bundles(bench: Bench) -> Json:
    topic = new_topic()
    writer = bench.relay(bench.a, topic, matrix_carrier_write_version="v2-bundle")
    sent = writer.publish([record(topic)])
    reader = bench.relay(bench.b, topic)
    reader.await_records(topic, 1)
    sent += writer.queue(records(topic, BACKLOG, size=700))
    room = reader.await_room(topic, "complete")["room_id"]

    def loads() -> list[list[str]]:
        events = [pdu for pdu in bench.a.pdus() if pdu.get("room_id") == room]
        return [ids for pdu in events if (ids := carried_ids(pdu))]

    # Killed as soon as the homeserver has stored a bundle, it may not have had the answer.
    writer.start()
    wait_for("two bundles", lambda: len(loads()) > 2, interval=0.01)
    writer.stop(crash=True)
    at_the_crash = sum(map(len, loads()))
    writer.start()
    sent += writer.publish([record(topic)])
    served = reader.await_records(topic, len(sent))
    return {
        "sent": sent,
        "served": served,
        "at_the_crash": at_the_crash,
        "loads": loads(),
        "sources": reader.get("/operator/matrix/carriers", record=sent[2]["record/id"])["carriers"],
    }


def judge_bundles(seen: Json) -> Json:
    require_same(seen["sent"], seen["served"])
    carried = [id_ for load in seen["loads"] for id_ in load]
    require(carried == [each["record/id"] for each in seen["sent"]], "each once, and in order")
    require(1 < seen["at_the_crash"] < BACKLOG, "the crash came midway")
    require(len(seen["loads"]) < BACKLOG / 50, f"the backlog took {len(seen['loads'])} events")
    require([source["line"] for source in seen["sources"]] == [1], "a source names its line")
    return {
        "records": len(carried),
        "events": len(seen["loads"]),
        "in_the_room_at_the_crash": seen["at_the_crash"],
    }


def observe_mixed_versions(bench: Bench) -> Json:
    """Each makes one room and joins the other's. Neither has a setting that the other lacks."""
    topics = [new_topic(), new_topic()]
    old, new = bench.relay(bench.a, binary=OLD_AGORA), bench.relay(bench.a)
    sent = old.publish(records(topics[0], 3)) + new.publish(records(topics[1], 3))
    sent += new.publish(records(topics[0], 20)) + old.publish(records(topics[1], 20))
    served = [
        [r for topic in topics for r in relay.await_records(topic, 23)] for relay in (old, new)
    ]
    bench.a.account().join("local/matrix-directory", bench.a)
    # Long enough for the new one to have visited both rooms.
    time.sleep(25)
    return {
        "sent": sent,
        "served": served,
        "statuses": [relay.get("/operator/matrix") for relay in (old, new)],
    }


def judge_mixed_versions(seen: Json) -> Json:
    for served in seen["served"]:
        require_same(seen["sent"], served)
    for status in seen["statuses"]:
        found = (status["attention"], status["rooms"], status["rejected_carriers"])
        require(found == ([], {"complete": 2}, 0), f"a relay says {status}")
    require("missing" not in seen["statuses"][0], "AGORA_OLD_BIN is not of the first release")
    return {"records": len(seen["sent"])}


CASES = [
    Case("federation", observe_federation, judge_federation),
    Case("creation-race", observe_race, judge_race),
    Case("long-history-with-a-crash", observe_long_history, judge_long_history),
    Case("fork-in-an-outage", observe_fork, judge_fork),
    Case("bundles-with-a-crash", observe_bundles, judge_bundles),
    Case("mixed-versions", observe_mixed_versions, judge_mixed_versions, needs_old_release=True),
]
