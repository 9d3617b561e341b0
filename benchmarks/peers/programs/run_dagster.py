"""Dagster: one job of empty ops, run in one process. Prints its seconds, and those of a hop.

Tuning, all in its favour:
- `execute_in_process`. By default each step has a process of its own, which takes seconds.
- Its history is in `memory`, unless `disk` asks for its default, SQLite. The ops pass no values.
- Nothing is written to the console below errors, and there is no telemetry.
- A small job runs first, so that no import is timed. Nor is defining the job.
"""

import os
import sys
import tempfile
import time

os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"

import dagster
import shapes

NO_TELEMETRY = {"telemetry": {"enabled": False}}
QUIET = {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}


def run(shape: str, n: int, instance: dagster.DagsterInstance) -> tuple[float, float]:
    stamps = []

    @dagster.op(ins={"after": dagster.In(dagster.Nothing)}, out=dagster.Out(dagster.Nothing))
    def stamp() -> None:
        stamps.append(time.monotonic())

    @dagster.job
    def steps() -> None:
        made = {}
        for name, needs in getattr(shapes, shape)([f"step_{each}" for each in range(n)]).items():
            step = stamp.alias(name)
            made[name] = step(after=[made[each] for each in needs]) if needs else step()

    began = time.monotonic()
    result = steps.execute_in_process(run_config=QUIET, instance=instance)
    seconds = time.monotonic() - began
    assert result.success and len(stamps) == n
    return seconds, (stamps[-1] - stamps[0]) / (n - 1)


if __name__ == "__main__":
    # Dagster walks a chain by recursion.
    sys.setrecursionlimit(100_000)
    shape, n, history = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        if history == "disk":
            instance = dagster.DagsterInstance.local_temp(folder, overrides=NO_TELEMETRY)
        else:
            instance = dagster.DagsterInstance.ephemeral(settings=NO_TELEMETRY)
        run("deep", 3, instance)
        print(*run(shape, int(n), instance))
