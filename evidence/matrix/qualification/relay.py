"""The `agora` binary, as an operator runs it."""

import json
import subprocess
from pathlib import Path
from typing import Any
from urllib.parse import quote

from .records import canonical
from .support import (
    AGORA,
    ENVIRONMENT,
    LOOPBACK,
    Json,
    Server,
    http_client,
    require,
    reserved_port,
    wait_for,
)
from .synapse import Account


class Relay(Server):
    def __init__(self, directory: Path, binary: Path = AGORA, **settings: Any) -> None:
        listen = f"{LOOPBACK}:{reserved_port()}"
        self.url = f"http://{listen}"
        super().__init__(directory, [binary, "serve", "--config=agora.toml"], f"{self.url}/healthz")
        self.http = http_client(f"{self.url}/v1/agora")
        self.submitted: list[str] = []
        self._settings = {"listen": listen, "data_dir": "data", "relay_id": directory.name}
        self.configure(**settings)

    def configure(self, **changes: Any) -> None:
        self._settings |= changes
        lines = [f"{name} = {json.dumps(value)}\n" for name, value in self._settings.items()]
        (self.directory / "agora.toml").write_text("".join(lines))

    def start(self) -> None:
        super().start()
        token = (self.directory / "data" / "operator.token").read_text().strip()
        self.http.headers["Authorization"] = f"Bearer {token}"

    def command(self, *arguments: str) -> Json:
        done = subprocess.run(
            [AGORA, *arguments],
            cwd=self.directory,
            env=ENVIRONMENT,
            capture_output=True,
            text=True,
            check=False,
        )
        return {"status": done.returncode, "output": done.stdout + done.stderr}

    def admin(self, *arguments: str) -> Json:
        access = ["--relay", self.url, "--token-file", "data/operator.token"]
        return self.command("admin", "matrix", *arguments, *access)

    def get(self, path: str, **query: Any) -> Any:
        return self.http.get(path, params=query).raise_for_status().json()

    def submit(self, records: list[Json]) -> list[Json]:
        reply = self.http.post("/records", content=b"\n".join(map(canonical, records)))
        refused = [line for line in reply.iter_lines() if json.loads(line).get("status") != 201]
        require(not refused, f"the relay refused: {refused[:1]}")
        self.submitted += [record["record/id"] for record in records]
        return records

    def publish(self, records: list[Json]) -> list[Json]:
        """Submits records, and waits until they are forwarded."""
        self.submit(records)
        for record in reversed(records):
            self.await_publication(record, "forwarded")
        return records

    def queue(self, records: list[Json]) -> list[Json]:
        """Leaves the relay stopped, with `records` waiting in its outbox."""
        homeserver = self._settings["matrix_homeserver_url"]
        self.stop()
        self.configure(matrix_homeserver_url=f"http://{LOOPBACK}:{reserved_port()}")
        self.start()
        for start in range(0, len(records), 1000):
            self.submit(records[start : start + 1000])
        self.stop()
        self.configure(matrix_homeserver_url=homeserver)
        return records

    def publication(self, record: Json) -> Json:
        return dict(self.get(f"/records/{record['record/id']}/publication"))

    def await_publication(self, record: Json, state: str) -> Json:
        wait_for(f"a record to be {state}", lambda: self.publication(record)["state"] == state)
        return self.publication(record)

    def count(self, topic: str) -> int:
        listed = self.get("/topics")["topics"]
        return sum(entry["count"] for entry in listed if entry["topic/key"] == topic)

    def await_records(self, topic: str, count: int) -> list[Json]:
        """What the relay serves in `topic`, once that is `count` records or more."""
        wait_for(f"{count} records on {self.directory.name}", lambda: self.count(topic) >= count)
        served: list[Json] = []
        query: Json = {"limit": 500}
        while True:
            page = self.get(f"/topics/{quote(topic, safe='')}/records", **query)
            served += page["records"]
            if not page.get("next_cursor"):
                return served
            query["since"] = page["next_cursor"]

    def await_room(self, topic: str, state: str) -> Json:
        def matching() -> Json | None:
            rooms = self.get("/operator/matrix/rooms", topic=topic)["rooms"]
            return next((room for room in rooms if room["state"] == state), None)

        return wait_for(f"the room of {topic} to be {state}", matching)


def matrix_settings(account: Account, *topics: str) -> Json:
    """Settings for a relay that reaches the account's homeserver over TLS, under a private CA."""
    server = account.server
    return {
        "canonical_topics": topics,
        "relay_domain": server.name,
        "matrix_homeserver_url": f"https://{server.name}",
        "matrix_ca_file": str(server.certificate),
        "matrix_access_token_file": "matrix.token",
    }
