"""Rates and memory, each beside its baseline from the same run."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

from .records import V2, canonical, carrier, new_topic, records
from .relay import Relay, matrix_settings
from .support import require, wait_for
from .synapse import Synapse, homeservers

RECORD_BYTES = 1024
ROUNDS = 10

Work = Callable[[], object]


class Comparison:
    """Two ways of doing the same work, timed in turns so that other load meets both alike."""

    def __init__(self, subject: str, baseline: str) -> None:
        self._names = subject, baseline
        self._rounds: list[tuple[float, float]] = []

    def round(self, count: int, subject: Work, baseline: Work) -> None:
        rates = {}
        for work in (baseline, subject) if len(self._rounds) % 2 else (subject, baseline):
            began = time.monotonic()
            work()
            rates[work] = count / (time.monotonic() - began)
        self._rounds.append((rates[subject], rates[baseline]))

    def __str__(self) -> str:
        ours, theirs = (median(column) for column in zip(*self._rounds, strict=True))
        ratios = sorted(one / other for one, other in self._rounds)
        return (
            f"{self._names[0]} {ours:.0f}/s, {self._names[1]} {theirs:.0f}/s; ratio "
            f"{median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f} in {len(ratios)} rounds)"
        )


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
    count = 50
    with homeservers(directory, "a") as (server,):
        plain = server.account()
        room = plain.create_room(new_topic())

        def send(envelopes: list[bytes]) -> None:
            for envelope in envelopes:
                plain.send(room, V2, carrier(envelope)).raise_for_status()

        for role in ("origin", "canonical"):
            topic, relay = new_topic(), relay_on(server, directory / role)
            relay.configure(role=role)
            comparison = Comparison(f"relay ({role})", "plain client")
            with running(relay):
                relay.publish(records(topic, 10))
                for _ in range(ROUNDS):
                    batch = records(topic, count, size=RECORD_BYTES)
                    by_client = partial(send, list(map(canonical, batch)))
                    comparison.round(count, partial(relay.publish, batch), by_client)
            print(f"forwarding: {comparison}", flush=True)


def backlog(directory: Path) -> None:
    """Ingest after the homeserver has stopped, beside `local-sqlite`."""
    batches, size, singles = 4, 5000, 1000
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
        batched, alone = (Comparison("homeserver down", "local-sqlite") for _ in range(2))
        for _ in range(ROUNDS):
            bodies, lone = [b"\n".join(lines(size)) for _ in range(batches)], lines(singles)
            batched.round(batches * size, *(partial(post, r, bodies) for r in (cut_off, local)))
            alone.round(singles, *(partial(post, r, lone) for r in (cut_off, local)))
            pending = cut_off.get("/operator/matrix")["outbox"]["pending"]
            memory = f"{heap_mib(cut_off):.0f} MiB of heap; local-sqlite {heap_mib(local):.0f}"
            print(f"{pending} pending: {memory}", flush=True)
    print(f"ingest in batches: {batched}\ningest one by one: {alone}")


def heap_mib(relay: Relay) -> float:
    status = Path(f"/proc/{relay.pid}/status").read_text()
    return int(re.findall(r"RssAnon:\s*(\d+)", status)[0]) / 1024


MEASUREMENTS = {"forwarding": forwarding, "backlog": backlog}
