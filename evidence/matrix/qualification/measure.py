"""Rates and memory, each beside its baseline from the same run."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from operator import truediv
from pathlib import Path
from statistics import mean, median

from .records import V2, canonical, carrier, new_topic, records
from .relay import Relay, matrix_settings
from .support import Server, require, wait_for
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


def relay_on(server: Synapse, directory: Path) -> Relay:
    account = server.account()
    relay = Relay(directory, **matrix_settings(account) | {"matrix_homeserver_url": server.url})
    (directory / "matrix.token").write_text(account.token)
    return relay


def forwarding(directory: Path) -> None:
    """Records a second into one room: by a relay, and by a client that sends one at a time.

    An origin does just the client's job. A canonical relay also reads each event back.
    """
    count = 20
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


def backlog(directory: Path) -> None:
    """Ingest after the homeserver has stopped, beside `local-sqlite`."""
    batches, size, singles = 2, 2500, 100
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


def cpu_seconds(server: Server) -> float:
    after_name = Path(f"/proc/{server.pid}/stat").read_text().rpartition(")")[2].split()
    user, system = map(int, after_name[11:13])
    return (user + system) / os.sysconf("SC_CLK_TCK")


def heap_mib(relay: Relay) -> float:
    status = Path(f"/proc/{relay.pid}/status").read_text()
    return int(re.findall(r"RssAnon:\s*(\d+)", status)[0]) / 1024


MEASUREMENTS = {"forwarding": forwarding, "backlog": backlog}
