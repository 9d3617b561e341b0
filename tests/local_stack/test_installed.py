"""Installed outside the checkout and run by an ordinary user, ontick runs the example project."""

import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

from ontick.infra.local.account import hand_over, reachable, unprivileged
from ontick.infra.local.programs import java, kafka_jars, postgres_programs
from support.up import ROOT, Home

PACKAGE = ("__init__.py", "__main__.py", "py.typed", "events", "infra", "projections", "services")
MOST_USED = [
    *(f"ontick.services.{role}.service" for role in ("scheduler", "web", "worker", "notifier")),
    *(f"ontick.services.cli.commands.{command}" for command in ("up", "apply", "run")),
    *(f"ontick.services.worker.kinds.{kind}" for kind in ("dataset", "report")),
    "ontick.projections.projector",
]


def call(*command):
    done = subprocess.run(command, capture_output=True, text=True, umask=0o022)
    assert done.returncode == 0, done.stdout + done.stderr


def pip(venv, *args):
    call(sys.executable, "-m", "pip", "--python", venv / "bin/python", *args)


@pytest.fixture(scope="module")
def place():
    """Unlike pytest's own temporary folders, this one is open to other accounts."""
    with tempfile.TemporaryDirectory(prefix="ontick-installed-") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder).resolve()


@pytest.fixture(scope="module")
def venv(place):
    """With ontick's own dependencies, and none of the extras."""
    python = sys.executable
    if not reachable(Path(python)):
        python = shutil.which("python3", path=os.defpath)
    call(python, "-m", "venv", "--without-pip", place / "venv")
    return place / "venv"


def built_wheel(place):
    # By way of the source archive, so that what it lacks is noticed too.
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", place / "dist", ROOT)
    return next((place / "dist").glob("*.whl"))


def git_url(place):
    return f"git+{ROOT.as_uri()}"


@pytest.fixture(params=[built_wheel, git_url])
def user(request, place, venv):
    pip(venv, "uninstall", "--yes", "ontick")
    # Compiling every module of every dependency takes longer than the rest of the test. The user
    # cannot write to this folder, so the modules that the services share are compiled by importing.
    pip(venv, "install", "--no-compile", request.param(place))
    call(venv / "bin/python", "-P", "-c", f"import {', '.join(MOST_USED)}")
    home = Home(place / request.param.__name__, [str(venv / "bin/ontick")], unprivileged())
    shutil.copytree(ROOT / "examples", home.project, dirs_exist_ok=True)
    # The programs are lent, so that the test does not download them again.
    home.env["ONTICK_CACHE"] = str(home.folder / "cache")
    shutil.copytree(kafka_jars(), home.folder / "cache" / kafka_jars().name)
    home.env["PATH"] = f"{java().parent}:{postgres_programs()}:{os.defpath}"
    hand_over(home.folder)
    yield home
    home.close()


def test_the_wheel_holds_every_file_of_the_package(place):
    listed = subprocess.check_output(["git", "ls-files", "-z", *PACKAGE], cwd=ROOT, text=True)
    with zipfile.ZipFile(built_wheel(place)) as wheel:
        assert {f"ontick/{name}" for name in listed.split("\0") if name} <= set(wheel.namelist())


@pytest.mark.soak
@pytest.mark.server
def test_up_runs_the_example_project(user):
    up = user.up("--import", "tasks")
    user.cli("apply", ".")
    assert user.cli("run", "hourly", "--wait").count("succeeded") == 7
    report = next((user.project / "reports").glob("*.csv")).read_text("utf-8-sig").splitlines()
    assert (report[0], len(report)) == ("day,visitors,pages", 15)
    assert "Hello, world" in user.cli("logs", "hello")
    assert up.stop(90) == 0
