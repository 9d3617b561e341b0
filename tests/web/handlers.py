"""Tasks for the console's tests."""

import time
from pathlib import Path

import ontick


@ontick.task("say")
def say(run):
    """Prints `lines`, waits for the file `gate`, and fails unless the file `needs` is there."""
    for line in run.params.get("lines", ()):
        print(line)
    while "gate" in run.params and not Path(run.params["gate"]).exists():
        time.sleep(0.05)
    print(f"attempt {run.attempt} was given {dict(run.inputs)}")
    if "needs" in run.params:
        Path(run.params["needs"]).read_text()
    return {"from": run.job_id}
