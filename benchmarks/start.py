"""How long the local stack takes to start warm, and the offline commands to answer."""

import statistics
import tempfile
from pathlib import Path

from support.up import Home

from .rig import Row, stopwatch


def _seconds(action, *args):
    with stopwatch() as elapsed:
        action(*args)
        return elapsed()


def measure():
    with tempfile.TemporaryDirectory(prefix="ontick-bench-") as folder:
        home = Home(Path(folder))
        try:
            for args in (["--help"], ["cron", "0 2 * * *"]):
                seconds = statistics.median(_seconds(home.cli, *args) for _ in range(9))
                yield Row(f"ontick {args[0]}", f"{seconds:.2f} s", "under 0.5 s", seconds < 0.5)
            home.up().stop(60)
            seconds = _seconds(home.up)
            yield Row("ontick up, warm", f"{seconds:.1f} s", "under 20 s", seconds < 20)
        finally:
            home.close(show_logs=False)
