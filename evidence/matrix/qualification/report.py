"""Running the cases, and holding a report to its observations."""

import json
import shutil
import subprocess
import time
from hashlib import file_digest
from importlib.metadata import version
from pathlib import Path

import httpx

from . import delivery, mending, sizes, trouble
from .bench import Bench, Case
from .support import AGORA, ROOT, WORK, Json, UnmetError
from .synapse import homeservers

# `sizes` counts on each record being in one event, which the repairs undo.
CASES = {
    case.name: case for case in [*delivery.CASES, *trouble.CASES, *sizes.CASES, *mending.CASES]
}
OBSERVATIONS = WORK / "observations"
LATEST = WORK / "report.json"
SAVED = ROOT / "evidence" / "matrix" / "report.json"


def qualify(names: list[str]) -> Json:
    """Runs the named cases, and leaves their observations and the servers' logs under target/."""
    directory = WORK / "run"
    shutil.rmtree(directory, ignore_errors=True)
    OBSERVATIONS.mkdir(parents=True, exist_ok=True)
    results = {}
    with homeservers(directory, "a", "b") as (a, b):
        bench = Bench(directory, a, b)
        for name in names:
            began = time.monotonic()
            results[name] = assess(CASES[name], keep(observe(CASES[name], bench)))
            outcome = results[name].get("failure", "passed")
            print(f"{name}: {outcome} ({time.monotonic() - began:.0f} s)", flush=True)
    return {
        "commit": output_of("git", "describe", "--always", "--dirty", "--abbrev=12") or None,
        "agora": output_of(AGORA, "--version"),
        "agora_sha256": digest(AGORA),
        "homeserver": f"Synapse {version('matrix-synapse')}, unmodified, on SQLite",
        "cases": results,
    }


def observe(case: Case, bench: Bench) -> Json:
    try:
        bench.a.start()
        bench.b.start()
        return case.observe(bench)
    except (UnmetError, httpx.HTTPError) as error:
        return {"aborted": str(error)}
    finally:
        bench.stop_relays()


def keep(observed: Json) -> Path:
    """Files observations under their digest, so that a later run overwrites none."""
    fresh = OBSERVATIONS / "fresh"
    fresh.write_text(json.dumps(observed))
    return fresh.rename(OBSERVATIONS / f"{digest(fresh)}.json")


def assess(case: Case, observations: Path) -> Json:
    observed = json.loads(observations.read_text())
    try:
        if "aborted" in observed:
            raise UnmetError(observed["aborted"])
        verdict = {"passed": True, "observed": case.judge(observed)}
    except UnmetError as error:
        verdict = {"passed": False, "failure": str(error)}
    return verdict | {"observations_sha256": digest(observations)}


def recheck(report: Json) -> list[str]:
    """What is wrong with `report`: each case that needs no other binary must be there, have
    passed, and follow from the observations that it names."""
    faults = [f"{name}: no such case" for name in report["cases"] if name not in CASES]
    for name, case in CASES.items():
        claimed = report["cases"].get(name)
        if claimed is None:
            faults += [] if case.needs_old_release else [f"{name}: was not run"]
        elif not (kept := OBSERVATIONS / f"{claimed['observations_sha256']}.json").exists():
            faults.append(f"{name}: its observations are not in {OBSERVATIONS}; run `qualify`")
        elif (found := assess(case, kept)) != claimed:
            faults.append(f"{name}: the report says {claimed}, the observations give {found}")
        elif not found["passed"]:
            faults.append(f"{name}: {found['failure']}")
    return faults


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def output_of(*command: str | Path) -> str:
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    return done.stdout.strip()
