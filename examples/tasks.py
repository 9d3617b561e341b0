"""Python tasks. A worker knows them when it is started with `--import tasks`."""

import ontick


@ontick.task("greet")
def greet(run: ontick.RunContext) -> int:
    print(f"Hello, {run.params['name']}, from run {run.run_id}")
    return 1  # Shown as the run's row count.
