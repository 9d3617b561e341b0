"""The demo's one task, which its worker imports."""

from pathlib import Path

from ..worker.tasks import RunContext, task


@task("count-files")
def count_files(run: RunContext) -> int:
    return sum(1 for _ in Path(run.params["folder"]).glob("[!.]*"))
