"""The demo's folder, which is made afresh for each demo."""

import shutil
from pathlib import Path

import duckdb

from ...infra.errors import OntickError

_SAMPLES = Path(__file__).parent
_MARK = ".ontick-demo"


def check_folder(folder: Path) -> None:
    """Refuses a folder that no demo made, because `reset` will delete what is in it."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (folder / _MARK).exists() and any(folder.iterdir()):
            raise OntickError(
                f"{folder} holds files that are not the demo's. "
                "Move it, or name another folder with --data."
            )
        (folder / _MARK).touch()
    except OSError as error:
        raise OntickError(f"cannot keep the demo in {folder}: {error.strerror}") from None


def reset(folder: Path) -> None:
    """Removes the last demo, and writes the settings, the jobs and the sample data."""
    for name in ("kafka", "postgres", "logs", "shop"):
        if (folder / name).exists():
            shutil.rmtree(folder / name)
    shop = folder / "shop"
    shop.mkdir()
    for name in ("ontick.toml", "jobs.yaml"):
        shutil.copyfile(_SAMPLES / name, shop / name)
    shutil.copytree(_SAMPLES / "models", shop / "models")
    for name in ("warehouse", "storefront"):
        with duckdb.connect(shop / f"{name}.duckdb") as database:
            database.execute("set timezone = 'UTC'")
            database.execute((_SAMPLES / f"{name}.sql").read_text("utf-8"))
