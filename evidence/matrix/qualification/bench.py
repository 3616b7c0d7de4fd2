"""What the cases work with, and what a case is."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .records import author_bytes, canonical
from .relay import Relay, matrix_settings
from .support import AGORA, Json, require
from .synapse import Account, Synapse


@dataclass
class Bench:
    """Homeservers `a` and `b`, and every relay that was run against them."""

    directory: Path
    a: Synapse
    b: Synapse
    relays: list[tuple[Relay, Account]] = field(default_factory=list)

    def prepare(
        self, account: Account, *topics: str, binary: Path = AGORA, **settings: Any
    ) -> Relay:
        """A relay that is not started yet. All of them share the rooms of `a`."""
        settings = matrix_settings(account, *topics) | {"relay_domain": self.a.name} | settings
        relay = Relay(self.directory / f"relay-{len(self.relays)}", binary, **settings)
        (relay.directory / "matrix.token").write_text(account.token)
        self.relays.append((relay, account))
        return relay

    def relay(self, server: Synapse, *topics: str, **settings: Any) -> Relay:
        relay = self.prepare(server.account(), *topics, **settings)
        relay.start()
        return relay

    def account_of(self, relay: Relay) -> Account:
        return next(account for known, account in self.relays if known is relay)

    def stop_relays(self) -> None:
        for relay, _ in self.relays:
            relay.stop()


@dataclass(frozen=True)
class Case:
    """`observe` only collects. `judge` sees nothing but what was collected, so that it can be run
    again later; it returns the figures for the report, or raises `UnmetError`."""

    name: str
    observe: Callable[[Bench], Json]
    judge: Callable[[Json], Json]
    needs_old_release: bool = False


def require_same(sent: list[Json], served: list[Json]) -> None:
    """Each record is served once, with the bytes that its author signed, and no other is."""
    same = sorted(map(canonical, sent)) == sorted(map(author_bytes, served))
    require(sent and same, f"the {len(served)} records served are not the {len(sent)} sent")
