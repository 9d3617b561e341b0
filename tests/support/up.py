"""`ontick up` and `ontick demo` as a user runs them, in a home of their own."""

import subprocess
from contextlib import suppress
from pathlib import Path

import psutil

from ontick.infra.local.child import Child
from ontick.infra.local.folder import end_leftovers
from ontick.infra.local.programs import cache_dir
from support.stack import ONTICK, clean_environment, read_env

ROOT = Path(__file__).parents[2]


class Home:
    """A 0700 home, with a project folder in it. `account` holds Popen's user and group."""

    def __init__(self, folder, program=ONTICK, account=None):
        self.folder = folder
        self.project = folder / "my project"
        self.project.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o700)
        self.data = folder / ".local/share/ontick"
        self.env = clean_environment() | {"HOME": str(folder), "ONTICK_CACHE": str(cache_dir())}
        self.env.pop("XDG_DATA_HOME", None)
        self._program, self._account = program, account or {}
        self._started = []

    def start(self, *args):
        process = Child(f"{args[0]}-{len(self._started)}", self.folder / "terminal")
        process.spawn([*self._program, *args], cwd=self.project, env=self.env, **self._account)
        self._started.append(process)
        return process

    def up(self, *args):
        process = self.start("up", *args)
        process.wait_until(lambda: "ontick is ready" in process.log)
        return process

    def cli(self, *args, expect=0):
        done = subprocess.run(
            [*self._program, *args],
            cwd=self.project,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
            **self._account,
        )
        assert done.returncode == expect, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done.stdout + done.stderr

    def addresses(self):
        return read_env(self.data / "ontick.env")

    def pid(self, name):
        """Of kafka, postgres or a service; None between two of its lives."""
        with suppress(FileNotFoundError, StopIteration, ValueError):
            return int(next(self.data.glob(f"*/{name}.pid")).read_text())

    def close(self, *, show_logs=True):
        for process in self._started:
            process.stop(60)
            if show_logs:
                print(f"--- {process.name} ---\n{process.log}")
        for folder in (self.data, self.data / "demo"):
            if folder.is_dir():
                end_leftovers(folder)
            for log in folder.glob("logs/*.log") if show_logs else ():
                print(f"--- {log.name} ---\n{log.read_text()[-3000:]}")


def family(process):
    return psutil.Process(process.pid).children(recursive=True)


def living(processes):
    found = []
    for process in processes:
        with suppress(psutil.Error):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found
