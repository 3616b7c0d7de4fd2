"""Two federating Synapse servers on loopback, and a plain client for them."""

import hmac
import json
import secrets
import sqlite3
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from hashlib import sha256
from ipaddress import IPv4Network
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx

from .support import LOOPBACK, Json, Server, http_client, reserved_port, wait_for

PASSWORD = "qualification"
CLIENT_API = "/_matrix/client/v3"
SQLITE = {"name": "sqlite3", "args": {"database": "homeserver.db"}}


class Synapse(Server):
    """A homeserver with its default limits on what an account may send."""

    def __init__(self, directory: Path, certificate: Path) -> None:
        self.certificate = certificate
        self._plain_port, self._tls_port = reserved_port(), reserved_port()
        self.name = f"{LOOPBACK}:{self._tls_port}"
        self.url = f"http://{LOOPBACK}:{self._plain_port}"
        self._secret = secrets.token_hex()
        self._admin: Account | None = None
        command = [sys.executable, "-m", "synapse.app.homeserver", "-c", "homeserver.yaml"]
        super().__init__(directory, command, f"{self.url}/health")

    def configure(self, federation: list[str], database: Json) -> None:
        def listener(port: int, tls: bool) -> Json:
            served = [{"names": ["client", "federation"]}]
            place = {"port": port, "bind_addresses": [LOOPBACK]}
            return place | {"type": "http", "tls": tls, "resources": served}

        off, ample = {"enabled": False}, {"per_second": 1000, "burst_count": 1000}
        outside = IPv4Network("0.0.0.0/0").address_exclude(IPv4Network(LOOPBACK))
        settings = {
            "server_name": self.name,
            "listeners": [listener(self._plain_port, False), listener(self._tls_port, True)],
            "tls_certificate_path": str(self.certificate),
            "tls_private_key_path": str(self.certificate.with_suffix(".key")),
            "database": database,
            "signing_key": f"ed25519 a {secrets.token_hex(22)[:42]}A",
            "macaroon_secret_key": secrets.token_hex(),
            "registration_shared_secret": self._secret,
            "log_config": "log.yaml",
            # It talks to its peer and to nobody else.
            "report_stats": False,
            "trusted_key_servers": [],
            "federation_domain_whitelist": federation,
            "federation_custom_ca_list": [str(self.certificate)],
            "ip_range_blacklist": ["::/0", *map(str, outside)],
            # By default it shuns a peer for ten minutes after an outage.
            "federation": {
                "destination_min_retry_interval": "1s",
                "destination_max_retry_interval": "1s",
                "max_long_retries": 0,
                "max_short_retries": 0,
            },
            "rc_federation": {"sleep_limit": 1000, "reject_limit": 1000},
            "rc_joins_per_room": ample,
            "refreshable_access_token_lifetime": "3s",
            # Work that no relay can observe.
            **dict.fromkeys(["presence", "push", "stats", "user_directory"], off),
            **dict.fromkeys(["enable_media_repo", "enable_search"], False),
            "background_updates": {"sleep_enabled": False},
            "bcrypt_rounds": 4,
            "gc_thresholds": [100_000, 50, 50],
        }
        quiet = {
            "version": 1,
            "disable_existing_loggers": False,
            "handlers": {"stderr": {"class": "logging.StreamHandler"}},
            "root": {"level": "WARNING", "handlers": ["stderr"]},
        }
        (self.directory / "homeserver.yaml").write_text(json.dumps(settings))
        (self.directory / "log.yaml").write_text(json.dumps(quiet))

    def account(self, *, rate_limited: bool = False) -> "Account":
        account = self._register(admin=False)
        if not rate_limited:
            self.lift_rate_limit(account)
        return account

    def lift_rate_limit(self, account: "Account") -> None:
        unlimited = {"messages_per_second": 0, "burst_count": 0}
        self.administer("POST", f"users/{account.user_id}/override_ratelimit", unlimited)

    def administer(self, method: str, path: str, body: Json) -> None:
        self._admin = self._admin or self._register(admin=True)
        self._admin.http.request(method, f"/_synapse/admin/v1/{path}", json=body).raise_for_status()

    def _register(self, *, admin: bool) -> "Account":
        path, name = "/_synapse/admin/v1/register", f"u{secrets.token_hex(4)}"
        with http_client(self.url) as client:
            nonce = client.get(path).json()["nonce"]
            claim = "\0".join([nonce, name, PASSWORD, "admin" if admin else "notadmin"])
            proof = hmac.digest(self._secret.encode(), claim.encode(), "sha1").hex()
            user = {"username": name, "password": PASSWORD, "admin": admin}
            made = client.post(path, json=user | {"nonce": nonce, "mac": proof}).json()
        return Account(self, made["user_id"], made["access_token"])

    def pdus(self) -> list[Json]:
        """Every event as the server stores it: with hashes, signatures and references."""
        database = f"{(self.directory / 'homeserver.db').as_uri()}?mode=ro"
        with closing(sqlite3.connect(database, uri=True)) as connection:
            return [
                json.loads(text) for (text,) in connection.execute("SELECT json FROM event_json")
            ]


def localpart(topic: str) -> str:
    return f"agora.{sha256(topic.encode()).hexdigest()}"


class Account:
    def __init__(self, server: Synapse, user_id: str, token: str) -> None:
        self.server, self.user_id, self.token = server, user_id, token
        self.http = http_client(server.url, token)

    def request(self, method: str, path: str, body: Json | None = None) -> httpx.Response:
        return self.http.request(method, CLIENT_API + path, json=body)

    def call(self, method: str, path: str, body: Json | None = None) -> Any:
        return self.request(method, path, body).raise_for_status().json()

    def create_room(self, topic: str, **options: Any) -> str:
        public = {"room_version": "10", "preset": "public_chat"}
        body = public | {"room_alias_name": localpart(topic)} | options
        return str(self.call("POST", "/createRoom", body)["room_id"])

    def join(self, topic: str, home: Synapse) -> str:
        path = f"/join/{quote(f'#{localpart(topic)}:{home.name}')}"
        return str(wait_for("a room", lambda: self.request("POST", path, {}).json().get("room_id")))

    def send(self, room: str, kind: str, content: Json) -> httpx.Response:
        return self.request("PUT", f"/rooms/{room}/send/{kind}/{secrets.token_hex(8)}", content)


@contextmanager
def homeservers(
    directory: Path, *names: str, database: Callable[[str], Json] = lambda _: SQLITE
) -> Iterator[list[Synapse]]:
    directory.mkdir(parents=True, exist_ok=True)
    certificate = directory / "loopback.crt"
    openssl = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=loopback "
        f"-addext subjectAltName=IP:{LOOPBACK} -addext basicConstraints=CA:FALSE "
        "-keyout loopback.key -out loopback.crt"
    )
    subprocess.run(openssl.split(), cwd=directory, check=True, capture_output=True)
    servers = [Synapse(directory / name, certificate) for name in names]
    with ExitStack() as running:
        for server in servers:
            server.configure([peer.name for peer in servers], database(server.directory.name))
            running.callback(server.stop)
            server.start()
        yield servers
