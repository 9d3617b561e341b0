"""Where the local stack keeps its files."""

import os
from pathlib import Path

ENV_FILE = "ontick.env"


def default_data_dir() -> Path:
    if given := os.environ.get("ONTICK_DATA"):
        return Path(given)
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "ontick"
