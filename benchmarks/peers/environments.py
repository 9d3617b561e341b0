"""Installs each peer apart from ontick, whose own pins it would conflict with."""

import shutil
import subprocess
import sys
import venv
from collections.abc import Callable
from importlib.metadata import distributions
from pathlib import Path

_HERE = Path(__file__).resolve().parent
RELEASE_1 = "bee9160"


def pins(name: str) -> Path:
    return _HERE / "requirements" / f"{name}.txt"


def version(name: str) -> str:
    return dict(line.split("==") for line in pins(name).read_text().split())[name]


def python_of(name: str) -> Path:
    return _environment(name, pins(name).read_text(), lambda _: ["-r", pins(name)])


def python_of_release(commit: str) -> Path:
    """An earlier ontick, with this environment's versions of the libraries that both use."""

    def check_out(folder: Path) -> list[str | Path]:
        archive, constraints = folder / "source.tar", folder / "constraints.txt"
        subprocess.run(["git", "archive", "-o", archive, commit], cwd=_HERE.parents[1], check=True)
        shutil.unpack_archive(archive, folder / "source")
        ours = {each.name: each.version for each in distributions() if each.name != "ontick"}
        constraints.write_text("".join(f"{name}=={pin}\n" for name, pin in ours.items()))
        return [folder / "source", "-c", constraints]

    return _environment(f"ontick-{commit}", commit, check_out)


def _environment(name: str, contents: str, prepare: Callable[[Path], list[str | Path]]) -> Path:
    """Makes it on first use, and again when its contents or the interpreter change.

    `prepare` is given the new environment's folder, and returns the arguments of `pip install`.
    """
    folder = _HERE.parent / ".peers" / name
    python, stamp = folder / "bin" / "python", folder / "installed.txt"
    wanted = f"{sys.version}\n{contents}"
    if not (python.exists() and stamp.exists() and stamp.read_text() == wanted):
        print(f"Installing {name} into {folder}", file=sys.stderr)
        venv.create(folder, clear=True, symlinks=True, with_pip=True)
        install = ["pip", "install", "--quiet", "--disable-pip-version-check", *prepare(folder)]
        subprocess.run([python, "-m", *install], check=True)
        stamp.write_text(wanted)
    return python
