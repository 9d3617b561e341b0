"""The CPU time of `ontick simulate` over a month of 100 hourly jobs. The target is 30 s."""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from datetime import date, timedelta


def scenario(jobs, days):
    start = date(2027, 3, 1)
    job = {"kind": "dataset", "sql": "select 1", "cron": "0 * * * *"}
    puts = [{"type": "job.put", "job": job | {"id": f"job-{number}"}} for number in range(jobs)]
    return {
        "start": f"{start}T00:30:00Z",
        "end": f"{start + timedelta(days)}T00:30:00Z",
        "steps": [{"command": command} for command in puts],
    }


def measure(*, as_json, jobs=100, days=31):
    """CPU seconds for the whole command, start-up and printing included."""
    command = [sys.executable, "-m", "ontick", "simulate", "-", *(["--json"] if as_json else [])]
    before = _children_seconds()
    with tempfile.TemporaryFile() as output:
        given = json.dumps(scenario(jobs, days)).encode()
        subprocess.run(command, input=given, stdout=output, check=True)
        spent = _children_seconds() - before
        output.seek(0)
        success = b'"status":"succeeded"' if as_json else b" succeeded\n"
        found = sum(success in line for line in output)
    # In JSON each is there twice: as a run, and as its last status.
    if found != jobs * days * 24 * (2 if as_json else 1):
        raise RuntimeError(f"the output tells of {found:,} successes")
    return spent


def _children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.simulate", description=__doc__)
    parser.add_argument("--jobs", type=int, default=100)
    parser.add_argument("--days", type=int, default=31)
    args = parser.parse_args()
    for as_json in (False, True):
        seconds = measure(as_json=as_json, jobs=args.jobs, days=args.days)
        runs = args.jobs * args.days * 24
        print(f"{runs:,} runs, {'--json' if as_json else 'timeline'}: {seconds:.1f} s of CPU")
