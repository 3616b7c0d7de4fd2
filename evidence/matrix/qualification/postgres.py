"""A throwaway PostgreSQL cluster on loopback, from Debian's package."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from .support import LOOPBACK, Json, UnmetError, reserved_port

# PostgreSQL refuses to run as root.
USER = "postgres" if os.geteuid() == 0 else None


class Postgres:
    def __init__(self, directory: Path) -> None:
        installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        if not installed:
            raise UnmetError("this needs Debian's package postgresql")
        self.programs, self.directory = installed[-1].parent, directory
        self.port = reserved_port()

    def run(self, program: str, *arguments: str) -> str:
        command = [str(self.programs / program), *arguments]
        done = subprocess.run(
            command, cwd=self.directory, user=USER, check=True, stdout=subprocess.PIPE, text=True
        )
        return done.stdout.strip()

    def query(self, sql: str) -> str:
        place = [f"--host={LOOPBACK}", f"--port={self.port}", "--username=synapse", "postgres"]
        return self.run("psql", "--no-psqlrc", "-At", "--command", sql, *place)

    def database(self, name: str) -> Json:
        """A new one, as Synapse's `database` setting."""
        self.query(f"CREATE DATABASE {name}")
        place = {"host": LOOPBACK, "port": self.port, "user": "synapse", "dbname": name}
        return {"name": "psycopg2", "args": place}

    def size(self, name: str) -> int:
        """The bytes of its tables and indexes."""
        return int(self.query(f"SELECT pg_database_size('{name}')"))


@contextmanager
def postgres() -> Iterator[Postgres]:
    with TemporaryDirectory() as directory:
        if USER:
            shutil.chown(directory, USER)
        cluster = Postgres(Path(directory))
        cluster.run("initdb", "--username=synapse", "--auth=trust", "-EUTF8", "--locale=C", "data")
        options = f"-h {LOOPBACK} -p {cluster.port} -k {directory}"
        cluster.run("pg_ctl", "start", "--pgdata=data", "--log=log", "--options", options)
        try:
            yield cluster
        finally:
            cluster.run("pg_ctl", "stop", "--pgdata=data", "--mode=fast")
