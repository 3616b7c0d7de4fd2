"""Rates and memory, each beside its baseline from the same run."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from math import ceil
from operator import truediv
from pathlib import Path
from statistics import mean, median

from .postgres import postgres
from .records import V2, canonical, carried_ids, carrier, new_topic, records
from .relay import Relay, matrix_settings
from .support import Json, Server, require, wait_for
from .synapse import Synapse, homeservers

RECORD_BYTES = 1024
ROUNDS = 10

Work = Callable[[], object]


@dataclass
class Side:
    """One way of doing the work, and the server whose processor time it is charged."""

    name: str
    server: Server
    rates: list[float] = field(default_factory=list)
    cpu_us: list[float] = field(default_factory=list)

    def time(self, count: int, work: Work) -> None:
        began, used = time.monotonic(), cpu_seconds(self.server)
        work()
        self.rates.append(count / (time.monotonic() - began))
        self.cpu_us.append((cpu_seconds(self.server) - used) * 1e6 / count)

    def __str__(self) -> str:
        cost = f"{mean(self.cpu_us):.0f} µs of server CPU a record"
        return f"  {self.name}: {median(self.rates):.1f} records/s, {cost}"


@dataclass
class Comparison:
    """Two sides, timed in turns so that other load meets both alike."""

    subject: Side
    baseline: Side

    def round(self, count: int, subject: Work, baseline: Work) -> None:
        turns = [(self.subject, subject), (self.baseline, baseline)]
        for side, work in reversed(turns) if len(self.subject.rates) % 2 else turns:
            side.time(count, work)

    def __str__(self) -> str:
        ratios = sorted(map(truediv, self.subject.rates, self.baseline.rates))
        spread = f"{ratios[0]:.2f} to {ratios[-1]:.2f} in {len(ratios)} rounds"
        return f"{self.subject}\n{self.baseline}\n  ratio of rates: {median(ratios):.2f} ({spread})"


@contextmanager
def running(relay: Relay) -> Iterator[Relay]:
    try:
        relay.start()
        yield relay
    finally:
        relay.stop()


def relay_on(server: Synapse, directory: Path, *topics: str) -> Relay:
    account = server.account()
    relay = Relay(directory, **matrix_settings(account, *topics))
    relay.configure(matrix_homeserver_url=server.url)
    (directory / "matrix.token").write_text(account.token)
    return relay


def forwarding(directory: Path, scale: float) -> None:
    """Records a second into one room: by a relay, and by a client that sends one at a time.

    An origin does just the client's job. A canonical relay also reads each event back.
    """
    count = ceil(20 * scale)
    with homeservers(directory, "a") as (server,):
        plain = server.account()
        room = plain.create_room(new_topic())

        def send(envelopes: list[bytes]) -> None:
            for envelope in envelopes:
                plain.send(room, V2, carrier(envelope)).raise_for_status()

        for role in ("origin", "canonical"):
            topic, relay = new_topic(), relay_on(server, directory / role)
            relay.configure(role=role)
            comparison = Comparison(Side(f"relay ({role})", server), Side("plain client", server))
            with running(relay):
                relay.publish(records(topic, 10))
                for _ in range(ROUNDS):
                    batch = records(topic, count, size=RECORD_BYTES)
                    by_client = partial(send, list(map(canonical, batch)))
                    comparison.round(count, partial(relay.publish, batch), by_client)
            print(f"forwarding, with Synapse's CPU:\n{comparison}", flush=True)


def backlog(directory: Path, scale: float) -> None:
    """Ingest after the homeserver has stopped, beside `local-sqlite`."""
    batches, size, singles = 2, 50 * ceil(50 * scale), 50 * ceil(2 * scale)
    topics = [new_topic() for _ in range(50)]

    def lines(count: int) -> list[bytes]:
        made = [records(topic, count // len(topics), size=RECORD_BYTES) for topic in topics]
        return [canonical(record) for row in zip(*made, strict=True) for record in row]

    def post(relay: Relay, bodies: list[bytes]) -> None:
        for body in bodies:
            reply = relay.http.post("/records", content=body).content
            require(reply.count(b'"status":201') == body.count(b"\n") + 1, "a record was refused")

    with (
        homeservers(directory, "a") as (server,),
        running(relay_on(server, directory / "matrix")) as cut_off,
        running(Relay(directory / "local", backend="local-sqlite")) as local,
    ):
        cut_off.publish(records(topics[0], 1))
        server.stop()
        wait_for("the outage to show", lambda: not cut_off.get("/operator/matrix")["connected"])
        batched, alone = (
            Comparison(Side("homeserver down", cut_off), Side("local-sqlite", local))
            for _ in range(2)
        )
        for _ in range(ROUNDS):
            bodies, lone = [b"\n".join(lines(size)) for _ in range(batches)], lines(singles)
            batched.round(batches * size, *(partial(post, r, bodies) for r in (cut_off, local)))
            alone.round(singles, *(partial(post, r, lone) for r in (cut_off, local)))
            pending = cut_off.get("/operator/matrix")["outbox"]["pending"]
            memory = f"{heap_mib(cut_off):.0f} MiB of heap; local-sqlite {heap_mib(local):.0f}"
            print(f"{pending} pending: {memory}", flush=True)
    print(f"ingest in batches:\n{batched}\ningest one by one:\n{alone}")


def bundles(directory: Path, scale: float) -> None:
    """From a relay on one homeserver to a relay on another, with and without bundles."""
    backlogs = {"v2": ceil(200 * scale), "v2-bundle": ceil(20_000 * scale)}
    topics = {version: new_topic() for version in backlogs}
    with ExitStack() as stack:
        cluster = stack.enter_context(postgres())
        a, b = stack.enter_context(homeservers(directory, "a", "b", database=cluster.database))
        writers = {}
        for version, topic in topics.items():
            writers[version] = relay_on(a, directory / version)
            writers[version].configure(matrix_carrier_write_version=version)
            stack.enter_context(running(writers[version])).publish(records(topic, 3))
        reader = relay_on(b, directory / "reader", *topics.values())
        reader.configure(relay_domain=a.name)
        stack.enter_context(running(reader))
        for topic in topics.values():
            reader.await_records(topic, 3)

        def cross(version: str, sent: list[Json], send: Work) -> float:
            """The seconds from `send` until the reader has all that was `sent`."""
            total, began = reader.count(topics[version]) + len(sent), time.monotonic()
            send()
            interval = 0.005 if len(sent) == 1 else 0.1
            wait_for("the records", lambda: reader.count(topics[version]) >= total, interval)
            return time.monotonic() - began

        delays: dict[str, list[float]] = {version: [] for version in backlogs}
        for _ in range(ceil(40 * scale)):
            for version, writer in writers.items():
                lone = records(topics[version], 1, size=700)
                delays[version].append(cross(version, lone, partial(writer.submit, lone)))
                time.sleep(0.2)

        rates = {}
        for version, count in backlogs.items():
            waiting = writers[version].queue(records(topics[version], count, size=700))
            before = [cluster.size(name) for name in "ab"]
            rates[version] = count / cross(version, waiting, writers[version].start)
            grown = [
                (cluster.size(name) - size) / count for name, size in zip("ab", before, strict=True)
            ]
            print(
                f"{version}: {count} records at {rates[version]:.1f}/s; PostgreSQL grew by "
                f"{grown[0]:.0f} bytes a record at the sender and {grown[1]:.0f} at the receiver; "
                f"a lone record takes {median(delays[version]) * 1000:.0f} ms",
                flush=True,
            )
        middle = waiting[len(waiting) // 2]["record/id"]
        (source,) = reader.get("/operator/matrix/carriers", record=middle)["carriers"]
        observer = b.account()
        room = observer.join(topics["v2-bundle"], a)
        event = observer.call("GET", f"/rooms/{room}/event/{source['event_id']}")
    load = len(carried_ids(event))
    delay = median(delays["v2-bundle"]) / median(delays["v2"])
    print(
        f"bundles: {rates['v2-bundle'] / rates['v2']:.0f} times the rate, with {load} records an "
        f"event, which is the limit of that ratio; {delay:.2f} times a lone record's delay"
    )


def rooms(directory: Path, scale: float) -> None:
    """What a room costs Synapse on PostgreSQL. From 25 idle rooms on, checking costs no more."""
    count, idle_s = max(25, ceil(100 * scale)), min(60, max(20, 60 * scale))
    with (
        postgres() as cluster,
        homeservers(directory, "a", database=cluster.database) as (server,),
        running(relay_on(server, directory / "relay")) as relay,
    ):
        relay.configure(matrix_new_rooms_per_hour=count + 1)
        relay.stop()
        relay.start()
        relay.publish(records(new_topic(), 1))
        size, used = cluster.size("a"), cpu_seconds(server)
        firsts = [records(new_topic(), 1, size=700)[0] for _ in range(count)]
        for start in range(0, count, 100):
            relay.publish(firsts[start : start + 100])
        wait_for(
            "the rooms", lambda: relay.get("/operator/matrix")["rooms"] == {"complete": count + 1}
        )
        grown, used = cluster.size("a") - size, cpu_seconds(server) - used
        print(
            f"each of {count} new rooms with one record: {grown / count / 1024:.0f} KiB in "
            f"PostgreSQL, {used / count * 1000:.0f} ms of Synapse's CPU",
            flush=True,
        )
        time.sleep(35)  # for the announcements

        def idle_share() -> float:
            before = cpu_seconds(server)
            time.sleep(idle_s)
            return (cpu_seconds(server) - before) / idle_s

        checked = idle_share()
        relay.stop()
        print(f"idle, Synapse takes {checked:.1%} of a core; without the relay {idle_share():.1%}")


def cpu_seconds(server: Server) -> float:
    after_name = Path(f"/proc/{server.pid}/stat").read_text().rpartition(")")[2].split()
    user, system = map(int, after_name[11:13])
    return (user + system) / os.sysconf("SC_CLK_TCK")


def heap_mib(relay: Relay) -> float:
    status = Path(f"/proc/{relay.pid}/status").read_text()
    return int(re.findall(r"RssAnon:\s*(\d+)", status)[0]) / 1024


MEASUREMENTS = {"forwarding": forwarding, "backlog": backlog, "bundles": bundles, "rooms": rooms}
