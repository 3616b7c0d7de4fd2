"""The case in which rooms lose records, and the relay sends or reports them."""

from .bench import Bench, Case, require_same
from .records import new_topic, records
from .support import Json, require, wait_for

MISHAPS = ("deleted", "upgraded", "purged", "redacted")


def observe_mishaps(bench: Bench) -> Json:
    """The rooms are a stranger's. A newcomer that knows only a pattern must get every record."""
    prefix, owner = new_topic(), bench.a.account()
    topics = {name: f"{prefix}/{name}" for name in MISHAPS}
    rooms = {name: owner.create_room(topic) for name, topic in topics.items()}
    relay = bench.relay(bench.a)
    sent = {name: relay.publish(records(topic, 3)) for name, topic in topics.items()}

    def event(name: str, index: int) -> str:
        query = {"record": sent[name][index]["record/id"]}
        found = wait_for(
            "a source", lambda: relay.get("/operator/matrix/carriers", **query)["carriers"]
        )
        return str(found[0]["event_id"])

    def reported() -> list[str]:
        return list(relay.get("/operator/matrix")["missing"])

    status = relay.admin("status")
    purge = {"delete_local_events": True, "purge_up_to_event_id": event("purged", 2)}
    bench.a.administer("POST", f"purge_history/{rooms['purged']}", purge)
    owner.call("PUT", f"/rooms/{rooms['redacted']}/redact/{event('redacted', 1)}/1", {})
    owner.call("POST", f"/rooms/{rooms['upgraded']}/upgrade", {"new_version": "10"})
    bench.a.administer("DELETE", f"rooms/{rooms['deleted']}", {"purge": True})
    wait_for("two reports", lambda: len(reported()) >= 2)
    reports, degraded = reported(), relay.get("/status")
    publish = relay.admin("publish", f"{prefix}/*")
    wait_for("the reports to end", lambda: not reported())
    newcomer = bench.relay(bench.a, f"{prefix}/*")
    return {
        "owner": owner.user_id,
        "status": status["output"],
        "reports": [topic.rpartition("/")[2] for topic in reports],
        "causes": degraded["causes"],
        "publish": publish,
        "sent": [each for some in sent.values() for each in some],
        "served": [each for topic in topics.values() for each in newcomer.await_records(topic, 3)],
    }


def judge_mishaps(seen: Json) -> Json:
    require(seen["status"].count(f"upgrade it: {seen['owner']}") == 4, "status names the owner")
    require(seen["reports"] == ["purged", "redacted"], f"the reports are of {seen['reports']}")
    require("records_missing" in seen["causes"], f"the causes are {seen['causes']}")
    require(seen["publish"]["status"] == 0, "publish succeeds")
    require_same(seen["sent"], seen["served"])
    return {"reported": seen["reports"], "records": len(seen["sent"])}


CASES = [Case("rooms-that-lose-records", observe_mishaps, judge_mishaps)]
