"""Installs each peer apart from ontick, whose own pins it would conflict with."""

import subprocess
import sys
import venv
from pathlib import Path

_HERE = Path(__file__).resolve().parent


def pins(name: str) -> Path:
    return _HERE / "requirements" / f"{name}.txt"


def version(name: str) -> str:
    return dict(line.split("==") for line in pins(name).read_text().split())[name]


def python_of(name: str) -> Path:
    """Makes the environment on first use, and again when its pins or the interpreter change."""
    folder = _HERE.parent / ".peers" / name
    python, stamp = folder / "bin" / "python", folder / "installed.txt"
    wanted = f"{sys.version}\n{pins(name).read_text()}"
    if not (python.exists() and stamp.exists() and stamp.read_text() == wanted):
        print(f"Installing {name} into {folder}", file=sys.stderr)
        venv.create(folder, clear=True, symlinks=True, with_pip=True)
        install = ["pip", "install", "--quiet", "--disable-pip-version-check", "-r", pins(name)]
        subprocess.run([python, "-m", *install], check=True)
        stamp.write_text(wanted)
    return python
