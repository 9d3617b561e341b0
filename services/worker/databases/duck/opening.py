"""Opens a DuckDB file, with the settings that every run can count on."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import duckdb

# The format of a new file. Every DuckDB from 1.0 on reads it, and a file keeps the format it has.
_STORAGE_VERSION = "v1.0.0"


def open_file(path: Path | None, external: bool) -> duckdb.DuckDBPyConnection:
    if path:
        _clear_spill(path)
    root = connect_bare(path)
    try:
        root.execute("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'")
        if not external:
            root.execute(
                "SET enable_external_access = false;"
                "SET allowed_configs = ['memory_limit', 'threads', 'TimeZone'];"
                "SET lock_configuration = true"
            )
    except duckdb.Error:
        root.close()
        raise
    return root


def open_session(root: duckdb.DuckDBPyConnection, zone: str | None) -> duckdb.DuckDBPyConnection:
    # Also for UTC, because another run's SQL may have changed the zone of the whole file.
    name = (zone or "UTC").replace("'", "''")
    session = root.cursor()
    try:
        session.execute(f"SET SESSION TimeZone = '{name}'")
    except duckdb.Error:
        session.close()
        raise
    return session


def connect_bare(path: Path | None) -> duckdb.DuckDBPyConnection:
    config: dict[str, Any] = {"custom_user_agent": "ontick", "python_enable_replacements": False}
    if path and not path.exists():
        config["storage_compatibility_version"] = _STORAGE_VERSION
    return duckdb.connect(path or ":memory:", config=config)


def _clear_spill(path: Path) -> None:
    """DuckDB never removes what a killed process had moved from memory to disk."""
    folder = Path(f"{path}.tmp")
    if not folder.is_dir():
        return
    # While this holds the file, no other program can be using the folder.
    with connect_bare(path) as holder, suppress(OSError):
        holder.execute("CHECKPOINT")
        for leftover in folder.glob("duckdb_temp_*"):
            leftover.unlink()
        folder.rmdir()
