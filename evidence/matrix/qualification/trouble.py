"""Cases in which the operator must be told, and can put things right."""

import json
import os
import signal
from datetime import UTC, datetime

from .bench import Bench, Case, require_same
from .records import V2, author_bytes, canonical, carrier, new_topic, record, records
from .support import LOOPBACK, Json, require, reserved_port, wait_for
from .synapse import PASSWORD


def observe_blocked(bench: Bench) -> Json:
    owner, relay = bench.a.account(), bench.relay(bench.a)
    topics = {name: new_topic() for name in ("version", "encrypted", "muted", "banned")}
    encryption = {"type": "m.room.encryption", "content": {"algorithm": "m.megolm.v1.aes-sha2"}}
    owner.create_room(topics["version"], room_version="11")
    owner.create_room(topics["encrypted"], initial_state=[encryption])
    muted = owner.create_room(topics["muted"], power_level_content_override={"events_default": 50})
    banned = owner.create_room(topics["banned"])
    member = {"user_id": bench.account_of(relay).user_id}
    owner.call("POST", f"/rooms/{banned}/ban", member)

    sent = dict(
        zip(topics, relay.submit([record(topic) for topic in topics.values()]), strict=True)
    )
    blocked = {name: relay.await_publication(each, "blocked") for name, each in sent.items()}
    status = relay.admin("status")

    levels = f"/rooms/{muted}/state/m.room.power_levels"
    owner.call("PUT", levels, owner.call("GET", levels) | {"events_default": 0})
    relay.http.post(f"/records/{sent['muted']['record/id']}/publication/retry").raise_for_status()
    owner.call("POST", f"/rooms/{banned}/unban", member)
    retry = relay.admin("retry", "--topic", topics["banned"])
    for name in ("muted", "banned"):
        relay.await_publication(sent[name], "forwarded")
    after = {name: relay.publication(each)["state"] for name, each in sent.items()}
    relay.submitted = [sent[name]["record/id"] for name in ("muted", "banned")]
    return {"blocked": blocked, "status": status, "retry": retry, "after": after}


def judge_blocked(seen: Json) -> Json:
    reasons = {name: publication["reason"] for name, publication in seen["blocked"].items()}
    expected = {
        "version": "matrix-room-version-unsupported",
        "encrypted": "matrix-room-encrypted",
        "muted": "matrix-forbidden",
        "banned": "matrix-forbidden",
    }
    require(reasons == expected, f"the reasons are {reasons}")
    require("wait for a retry: 4." in seen["status"]["output"], "status tells of them")
    require(seen["retry"]["status"] == 0, "the retry command succeeds")
    forwarded = sorted(name for name, state in seen["after"].items() if state == "forwarded")
    require(forwarded == ["banned", "muted"], f"after the retries: {seen['after']}")
    return {"reasons": reasons}


def observe_hidden_history(bench: Bench) -> Json:
    topic, owner = new_topic(), bench.a.account()
    hiding = {"type": "m.room.history_visibility", "content": {"history_visibility": "joined"}}
    room = owner.create_room(topic, initial_state=[hiding])
    for hidden in records(topic, 3):
        owner.send(room, V2, carrier(canonical(hidden))).raise_for_status()
    relay = bench.relay(bench.a, topic)
    wait_for("a search in vain", lambda: relay.await_room(topic, "recovering")["trouble"])
    live = record(topic)
    owner.send(room, V2, carrier(canonical(live))).raise_for_status()
    served = relay.await_records(topic, 1)
    gap = relay.await_room(topic, "recovering")
    attempts = [
        relay.admin("accept-gap", f"{gap['room']}@{revision}", "--reason", "hidden by its owner")
        for revision in (gap["revision"] - 1, gap["revision"])
    ]
    relay.stop()
    relay.start()
    return {
        "sent": [live],
        "served": served,
        "gap": gap,
        "attempts": attempts,
        "accepted": relay.await_room(topic, "incomplete"),
        "audit": relay.get("/operator/matrix/audit")["entries"],
    }


def judge_hidden_history(seen: Json) -> Json:
    require_same(seen["sent"], seen["served"])
    require(seen["gap"]["reason"] == "matrix-history-gap", "the gap is named")
    stale, current = seen["attempts"]
    require(stale["status"] != 0 and "stale-revision" in stale["output"], "a stale order fails")
    require(current["status"] == 0, "a current order succeeds")
    require(seen["accepted"]["accepted_missing_events"] > 0, "the accepted gap stays on show")
    trail = [(entry["action"], entry["reason"]) for entry in seen["audit"]]
    require(trail == [("accept-gap", "hidden by its owner")], f"the audit trail is {trail}")
    return {"missing_events": seen["gap"]["missing_events"]}


def observe_deferral(bench: Bench) -> Json:
    """A scoped claim reaches a relay whose list of revocations is stale."""
    topic = new_topic()
    writer = bench.prepare(bench.a.account(), topic)

    def run(*arguments: str) -> str:
        done = writer.command(*arguments)
        require(done["status"] == 0, done["output"])
        return str(done["output"]).strip()

    for key in ("council.pem", "nym.pem"):
        run("key", "new", "--out", key)
    nym = run("key", "show", "nym.pem")
    certificate = run("key", "certify", "--key=council.pem", "--nym", nym, "--valid-for=1d")
    (writer.directory / "nym.json").write_text(certificate)
    stale = {
        "nym.trusted_councils": [json.loads(certificate)["issuer/id"]],
        "nym.kinds": ["comment"],
        "scoped_claims.enabled": True,
    }
    fresh = stale | {"scoped_claims.revocations_as_of": datetime.now(UTC).isoformat()}
    writer.configure(**fresh)
    writer.start()
    claim = ["--key=nym.pem", "--certificate=nym.json", "--claim-for=1h"]
    run("publish", topic, "--text=Hello", *claim, "--relay", writer.url)
    (claimed,) = writer.await_records(topic, 1)
    writer.submitted.append(claimed["record/id"])
    behind = writer.publish([record(topic)])

    reader = bench.relay(bench.a, topic, **stale)
    reader.await_room(topic, "complete")
    reader.stop(crash=True)
    reader.start()
    meanwhile = reader.await_records(topic, 1)
    deferred = [reader.get("/operator/matrix/carriers", decision="deferred")["carriers"]]
    reader.configure(**fresh)
    os.kill(reader.pid, signal.SIGHUP)
    served = reader.await_records(topic, 2)
    deferred += [reader.get("/operator/matrix/carriers", decision="deferred")["carriers"]]
    return {
        "claimed": json.loads(author_bytes(claimed)),
        "behind": behind,
        "meanwhile": meanwhile,
        "deferred": deferred,
        "served": served,
    }


def judge_deferral(seen: Json) -> Json:
    require_same(seen["behind"], seen["meanwhile"])
    require_same([seen["claimed"], *seen["behind"]], seen["served"])
    before, after = ([event["reason"] for event in kept] for kept in seen["deferred"])
    require((before, after) == (["revocations_stale"], []), f"deferred: {before}, then {after}")
    return {"deferred_as": before}


def observe_setup(bench: Bench) -> Json:
    """An operator's first steps, with each of the usual mistakes."""
    topic, account = new_topic(), bench.a.account(rate_limited=True)
    relay = bench.prepare(account)
    (relay.directory / "matrix.token").write_text("mistyped")
    (relay.directory / "password").write_text(f"{PASSWORD}\r\n")

    def check() -> Json:
        return relay.command("matrix", "check", "--config=agora.toml")

    seen = {"wrong_token": check()}
    relay.start()
    sent = relay.submit(records(topic, 12))
    login = ["--config=agora.toml", "--user", account.user_id, "--password-file=password"]
    seen["login"] = relay.command("matrix", "login", *login)
    relay.await_publication(sent[-1], "forwarded")
    seen["rate_limit"] = check()
    bench.a.lift_rate_limit(account)
    seen["sound"] = check()
    relay.configure(relay_domain=f"{LOOPBACK}:{reserved_port()}")
    seen["wrong_domain"] = check()
    return seen


def judge_setup(seen: Json) -> Json:
    fixes = {
        "wrong_token": "agora matrix login",
        "rate_limit": "override_ratelimit",
        "wrong_domain": "set relay_domain",
    }
    for mistake, fix in fixes.items():
        told = seen[mistake]["status"] != 0 and fix in seen[mistake]["output"]
        require(told, f"for {mistake}, check said: {seen[mistake]}")
    for step in ("login", "sound"):
        require(seen[step]["status"] == 0, f"{step} failed: {seen[step]}")
    return {"explained": list(fixes)}


def observe_renewal(bench: Bench) -> Json:
    """The homeserver ends a token that has a refresh token after three seconds."""
    topic, account = new_topic(), bench.a.account()
    user = {"type": "m.id.user", "user": account.user_id}
    login = {"type": "m.login.password", "identifier": user, "password": PASSWORD}
    session = account.call("POST", "/login", login | {"refresh_token": True})
    relay = bench.prepare(account)
    refresh = relay.directory / "matrix.token.refresh"
    (relay.directory / "matrix.token").write_text(session["access_token"])
    refresh.write_text(f"\ufeff {session['refresh_token']}\r\n")
    sent, tokens = [], {refresh.read_text()}
    for _ in range(2):
        relay.start()
        known = len(tokens)
        while len(tokens) == known:
            sent += relay.publish([record(topic)])
            tokens.add(refresh.read_text())
            require(len(sent) < 500, "the token is never renewed")
        relay.stop(crash=True)
    log = (relay.directory / "log").read_text()
    return {"refresh_tokens": len(tokens), "was_refused": "refuses the access token" in log}


def judge_renewal(seen: Json) -> Json:
    require(seen["refresh_tokens"] == 3 and not seen["was_refused"], f"it came to {seen}")
    return {"renewals": 2}


CASES = [
    Case("blocked-publications", observe_blocked, judge_blocked),
    Case("hidden-history", observe_hidden_history, judge_hidden_history),
    Case("deferred-claim", observe_deferral, judge_deferral),
    Case("login-and-check", observe_setup, judge_setup),
    Case("token-renewal", observe_renewal, judge_renewal),
]
