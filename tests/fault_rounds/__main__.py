"""A long round of faults: `PYTHONPATH=tests python -m fault_rounds --seed 1 --faults 200`."""

import asyncio
import shutil
import signal
import sys
import tempfile
from argparse import ArgumentParser
from collections import Counter
from pathlib import Path

from fault_rounds.checker import check
from fault_rounds.harness import play


def main():
    parser = ArgumentParser("python -m fault_rounds", description="Injects faults, then checks.")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, help="how many (default: one of each kind)")
    parser.add_argument("--brokers", type=int, choices=(1, 3), default=3)
    parser.add_argument("--only", action="append", metavar="KIND", help="repeatable")
    parser.add_argument("--gap", type=float, default=5, help="mean seconds between two faults")
    parser.add_argument("--keep", action="store_true", help="keep the logs of a clean round too")
    args = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    folder = Path(tempfile.mkdtemp(prefix=f"ontick-faults-{args.seed}-"))
    print(f"seed {args.seed}; logs and data are in {folder}")
    options = {name: getattr(args, name) for name in ("seed", "faults", "only", "brokers")}
    played = asyncio.run(play(folder, gap_seconds=args.gap, **options))
    violations = played.violations + check(played.evidence)
    report(played)
    for violation in violations[:100]:
        print(violation)
    print(f"seed {args.seed}: {played.faults.total()} faults, {len(violations)} violations")
    if not (violations or args.keep):
        shutil.rmtree(folder)
    return 1 if violations else 0


def report(played):
    runs = played.evidence.live["runs"]
    load = {
        "records sent": played.evidence.sent.total(),
        "runs": len(runs),
        "scheduled runs": sum(run["trigger"] == "schedule" for run in runs),
        "executions": len(played.evidence.marks),
    }
    ends = Counter(run["error_code"] or run["status"] for run in runs)
    tables = {"faults": played.faults, "recoveries": played.recoveries, "load": load, "ends": ends}
    for title, counts in tables.items():
        print(f"{title}:", *(f"{n:8,}  {name}" for name, n in sorted(counts.items())), sep="\n")


if __name__ == "__main__":
    sys.exit(main())
