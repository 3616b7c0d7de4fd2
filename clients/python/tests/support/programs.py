"""The real `agora` program: its commands, and servers in folders of their own."""

import itertools
import json
import os
import re
import shlex
import signal
import subprocess
import time
from pathlib import Path

from agora_relay import Client, Key, Published, comment
from agora_relay.router import Agent

PACKAGE = Path(__file__).resolve().parents[2]
REPOSITORY = PACKAGE.parents[1]
_TARGET = REPOSITORY / os.environ.get("CARGO_TARGET_DIR", "target")
AGORA = REPOSITORY / os.environ.get("AGORA_BIN", _TARGET / "debug/agora")
PATIENCE = 90


def agora(*arguments, cwd=None, input="", env=None):
    """A command's standard output."""
    done = subprocess.run(
        [AGORA, *arguments], cwd=cwd, input=input.encode(), env=env or {}, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().strip()


def eventually(look):
    """What `look` returns, once that is true."""
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def ids(records):
    return [record["record/id"] for record in records]


def bodies(records):
    return [record["content"]["body"] for record in records]


def take(items, count):
    return list(itertools.islice(items, count))


class Process:
    """A program whose output goes to a file."""

    def __init__(self, command, folder, env):
        self._log = folder / f"{time.monotonic_ns()}.log"
        with self._log.open("wb") as log:
            self.child = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)

    def output(self):
        return self._log.read_text(errors="replace")

    def line_with(self, words):
        def look():
            has_ended = self.child.poll() is not None
            found = re.search(f".*{re.escape(words)}.*\n", self.output())
            assert found or not has_ended, self.output()
            return found

        return eventually(look)[0]

    def end(self, by=signal.SIGKILL):
        self.child.send_signal(by)
        self.child.wait()


class Relay:
    def __init__(self, folder, config):
        self.folder, self.url = folder, "http://127.0.0.1:0"
        (folder / "agora.toml").write_text(config)
        self.start()
        self.token = (folder / "agora-data/operator.token").read_text()
        self.client = Client(self.url)
        self.operator = Client(self.url, token=self.token)

    def start(self):
        """Starts the process, on the port that it had before."""
        listen = self.url.removeprefix("http://")
        command = [AGORA, "serve", "--backend=local-sqlite", "--config=agora.toml"]
        env = {"AGORA_LOG_FORMAT": "json", "AGORA_LISTEN": listen}
        self.process = Process(command, self.folder, env)
        self.url = json.loads(self.process.line_with("the relay is ready"))["url"]

    def kill(self):
        self.process.end()

    def publish(self, key, *drafts):
        """Signs and publishes drafts. A text is a comment in the topic `t`."""
        records = [key.sign(comment("t", it) if isinstance(it, str) else it) for it in drafts]
        assert self.client.publish_all(records) == [Published(id, True) for id in ids(records)]
        return records


class Router:
    """A Router and its Registry, as `agora router dev` runs them."""

    def __init__(self, folder):
        self.folder = folder
        command = [AGORA, "router", "dev", "--port=0", "--registry-port=0"]
        self.process = Process(command, folder, {})
        self.process.line_with("In a third")
        words = shlex.split((folder / "router-dev/env").read_text())
        self.env = dict(word.split("=", 1) for word in words if word != "export")

    @property
    def url(self):
        return self.env["SHARNESS_ROUTER_ORIGIN"]

    def restart(self, while_down=lambda: None):
        self.kill()
        while_down()
        registry = self.env["SHARNESS_ROUTER_REGISTRY_ORIGIN"]
        ports = [f"--port={self.url.split(':')[2]}", f"--registry-port={registry.split(':')[2]}"]
        self.process = Process([AGORA, "router", "dev", *ports], self.folder, {})
        self.process.line_with("In a third")

    def kill(self):
        self.process.end()

    def settings(self, **changes):
        return {
            "router": self.url,
            "registry": self.env["SHARNESS_ROUTER_REGISTRY_ORIGIN"],
            "registry_key": self.env["SHARNESS_ROUTER_REGISTRY_SIGNER_PUBLIC_KEY"],
            "timeout": PATIENCE,
            **changes,
        }

    def key(self, name):
        return Key.load(self.folder / f"{name}.pem", create=True)

    def agent(self, name, **changes):
        token = Path(self.env["SHARNESS_ADMISSION_TOKEN_FILE"]).read_text()
        settings = self.settings(**changes)
        return Agent.register(name, self.key(name), admission_token=token, **settings)

    def command(self, *arguments):
        return agora(*arguments, cwd=self.folder, env=self.env)
