"""Places, waiting, and child processes."""

import atexit
import os
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import httpx

Json = dict[str, Any]
T = TypeVar("T")

ROOT = Path(__file__).parents[3]
WORK = ROOT / "target" / "matrix-qualification"
AGORA = Path(os.environ.get("AGORA_BIN", ROOT / "target" / "release" / "agora")).resolve()
OLD_AGORA = Path(old).resolve() if (old := os.environ.get("AGORA_OLD_BIN")) else None
LOOPBACK = "127.0.0.1"
PATIENCE_S = 300
# The caller's proxies and Agora settings must not reach the servers.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if "proxy" not in name.lower() and not name.startswith("AGORA_")
}


class UnmetError(Exception):
    """Something that a case requires did not come about."""


def require(condition: object, what: str) -> None:
    if not condition:
        raise UnmetError(what)


def wait_for(what: str, probe: Callable[[], T | None], interval: float = 0.1) -> T:
    """The first true value that `probe` gives."""
    deadline = time.monotonic() + PATIENCE_S
    while not (value := probe()):
        require(time.monotonic() < deadline, f"waited {PATIENCE_S} s for {what}")
        time.sleep(interval)
    return value


def reserved_port() -> int:
    """A port that stays ours while its server is down. Linux gives a bound port to no other
    connection, and lets a server listen on it as long as this socket does not."""
    holder = socket.socket()
    atexit.register(holder.close)
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind((LOOPBACK, 0))
    port: int = holder.getsockname()[1]
    return port


def http_client(url: str, token: str | None = None) -> httpx.Client:
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx.Client(base_url=url, headers=headers, timeout=PATIENCE_S, trust_env=False)


class Server:
    """A process that serves HTTP from `directory`, and can be started again."""

    def __init__(self, directory: Path, command: Sequence[str | Path], health_url: str) -> None:
        directory.mkdir(parents=True)
        self.directory = directory
        self._command = command
        self._health_url = health_url
        self.process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        if self.process:
            return
        with (self.directory / "log").open("ab") as log:
            self.process = subprocess.Popen(
                self._command, cwd=self.directory, env=ENVIRONMENT, stdout=log, stderr=log
            )
        with http_client("") as client:
            wait_for(f"{self.directory.name} to start", lambda: self._answers(client))

    def _answers(self, client: httpx.Client) -> bool:
        require(self.process and self.process.poll() is None, f"see {self.directory / 'log'}")
        try:
            return client.get(self._health_url).is_success
        except httpx.TransportError:
            return False

    @property
    def pid(self) -> int:
        assert self.process, "the server is not running"
        return self.process.pid

    def stop(self, *, crash: bool = False) -> None:
        if self.process:
            (self.process.kill if crash else self.process.terminate)()
            self.process.wait()
            self.process = None
