"""The command line. `evidence/matrix/run` prepares its environment."""

import json
import signal
import sys
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

from .measure import MEASUREMENTS
from .report import CASES, LATEST, SAVED, qualify, recheck
from .support import AGORA, OLD_AGORA, WORK


def main() -> str | None:
    parser = ArgumentParser(prog="evidence/matrix/run")
    commands = parser.add_subparsers(dest="command", required=True)
    running = commands.add_parser("qualify", help="run the cases and write a report")
    running.add_argument("--save", action="store_true", help="also replace the committed report")
    running.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    checking = commands.add_parser("recheck", help="judge a report's observations again")
    checking.add_argument("report", nargs="?", type=Path, default=LATEST)
    measuring = commands.add_parser("measure", help="measure a rate beside its baseline")
    measuring.add_argument("what", choices=MEASUREMENTS)
    measuring.add_argument("--scale", type=float, default=1, help="a factor for its sizes")
    arguments = parser.parse_args()

    if arguments.command == "recheck":
        try:
            report = json.loads(arguments.report.read_bytes())
            faults = recheck(report)
        except (OSError, ValueError, LookupError, TypeError) as error:
            return f"cannot read {arguments.report} as a report: {error!r}"
        if not faults:
            print(f"{len(report['cases'])} of {len(CASES)} cases follow from their observations")
        return "\n".join(faults) or None
    if not AGORA.exists():
        return f"there is no {AGORA}: build it, or name another in AGORA_BIN"
    if arguments.command == "measure":
        with TemporaryDirectory(dir=WORK) as directory:
            MEASUREMENTS[arguments.what](Path(directory), arguments.scale)
        return None
    if unknown := set(arguments.cases) - CASES.keys():
        return f"no such case: {', '.join(unknown)}"
    possible = [name for name, case in CASES.items() if OLD_AGORA or not case.needs_old_release]
    if left_out := set(CASES if arguments.save else arguments.cases) - set(possible):
        return f"{', '.join(left_out)} needs a binary of commit 81a2848 in AGORA_OLD_BIN"
    report = qualify(arguments.cases or possible)
    for path in [LATEST, SAVED] if arguments.save else [LATEST]:
        path.write_text(json.dumps(report, indent=2) + "\n")
    passed = all(case["passed"] for case in report["cases"].values())
    return None if passed else f"not qualified; the logs are under {WORK / 'run'}"


# Unwinding stops the servers.
signal.signal(signal.SIGTERM, signal.default_int_handler)
sys.exit(main())
