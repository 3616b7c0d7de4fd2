"""The README's examples, each run as a program of its own, outside the checkout."""

import json
import re
import sys

import pytest

from agora_relay import draft
from support.programs import PACKAGE, PATIENCE, Process, eventually, ids

README = (PACKAGE / "README.md").read_text()
OPENING, SENSOR, NOTEBOOK, FOLLOWER, EDITOR, BOB, ALICE = re.findall(
    r"```python\n(.*?)```", README, re.DOTALL
)


@pytest.fixture
def start(tmp_path, cleanup):
    def start(example, relay=None, env=None):
        if relay:
            example = example.replace("http://127.0.0.1:47991", relay.url)
        assert "47991" not in example
        process = Process([sys.executable, "-Werror", "-c", example], tmp_path, env or {})
        cleanup.callback(process.end)
        return process

    return start


def output_of(process):
    assert process.child.wait(PATIENCE) == 0, process.output()
    return process.output()


def test_the_ten_opening_lines(relay, start):
    assert README.split("\n")[2] == "```python"
    assert len(OPENING.splitlines()) == 10
    assert re.fullmatch(r"\S+Z Rain until noon\n", output_of(start(OPENING, relay)))


def test_the_sensor_outlasts_an_outage_and_its_own_crash(relay, start, tmp_path):
    def stored():
        return ids(relay.client.records(topic="sensors/roof"))

    sensor = start(SENSOR, relay)
    eventually(stored)
    relay.kill()
    sensor.line_with("2 readings wait")
    sensor.end()
    files = sorted((tmp_path / "spool").iterdir())
    waiting = ids(json.loads(text) for file in files if (text := file.read_bytes()))
    (tmp_path / "spool/0.json").write_text('{"cut short by the crash')
    start(SENSOR, relay).line_with("readings wait")
    relay.start()
    eventually(lambda: (tmp_path / "spool/0.refused").exists())
    assert [id for id in stored() if id in waiting] == waiting
    assert len(waiting) >= 2


def test_the_notebook(relay, start, key):
    readings = {"00:10:00Z": 1, "01:20:00.5+01:00": 2.5, "01:00:00.000Z": 7}
    for time, celsius in readings.items():
        reading = draft("sensors/roof", "reading", "reading.v1", {"celsius": celsius})
        relay.publish(key, reading | {"authored/at": f"2025-01-01T{time}"})
    rows = re.findall(r"(\d\d):00:00\+00:00 +(\S+)", output_of(start(NOTEBOOK, relay)))
    assert rows == [("00", "1.75"), ("01", "7.00")]


def test_the_follower(relay, start, key):
    relay.publish(key, draft("weather/oslo", "note", "note.v1", {"n": 1}))
    follower = start(FOLLOWER, relay)
    follower.line_with("{'n': 1}")
    relay.publish(key, draft("weather/oslo", "note", "note.v1", {"n": 2}))
    follower.line_with("{'n': 2}")
    assert follower.output() == "{'n': 1}\n{'n': 2}\n"


def test_the_editor(relay, start):
    assert output_of(start(EDITOR, relay)) == "[{'body': 'Rain'}]\nentry 1\n"
    assert list(relay.client.records(topic="weather/bergen", current=True)) == []


def test_the_two_agents(router, start):
    start(BOB, env=router.env).line_with("registered")
    output = output_of(start(ALICE, env=router.env))
    assert output == "Hello, alice. You said: Hi\nalice: Lunch?\n"
