"""Finds a project's files among the paths that the user named."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...events.mistakes import likely_meant
from ...infra.errors import OntickError
from .documents import ParsedDocument, read_documents
from .items import SECTIONS, Diagnostic

TOP_LEVEL_KEYS = ("org", "vars", "models", *SECTIONS)
_DEFINITIONS = (".yaml", ".yml", ".json")


@dataclass
class ProjectFiles:
    documents: list[ParsedDocument] = field(default_factory=list)
    # Each `.sql` file by its real path: its name as the user would write it, and whether it is a
    # model even if no YAML mentions it.
    sql: dict[Path, tuple[Path, bool]] = field(default_factory=dict)
    warnings: list[Diagnostic] = field(default_factory=list)


def find_files(paths: Sequence[str | Path], var_files: Sequence[str | Path]) -> ProjectFiles:
    """Raises OntickError with every file that cannot be read."""
    found, errors = ProjectFiles(), []
    seen = {Path(file).resolve() for file in var_files}
    for path in paths:
        is_folder = path != "-" and os.path.isdir(path)
        files = [*files_under(Path(path))] if is_folder else [path]
        for file in files:
            if is_sql(file) or (real := Path(file).resolve()) in seen:
                continue
            seen.add(real)
            try:
                _read(file, found, in_folder=is_folder)
            except OntickError as error:
                errors.append(str(error))
        # A stray `orders.sql` must not become a model, which would replace the table `orders`.
        with_jobs = {Path(each).resolve() for each in {doc.file for doc in found.documents}}
        only_sql = not any(Path(file).resolve() in with_jobs for file in files)
        for sql in map(Path, filter(is_sql, files)):
            folders = (Path(path).resolve().name, *sql.relative_to(path).parts[:-1])
            is_model = not is_folder or only_sql or "models" in folders
            if is_model or sql.resolve() not in found.sql:
                found.sql[sql.resolve()] = sql, is_model
    if not (errors or found.documents or found.sql):
        errors = [f"{path}: there is no job file and no .sql file here" for path in paths]
    if errors:
        raise OntickError("\n".join(errors))
    return found


def files_under(folder: Path) -> Iterator[Path]:
    """In the order of their names, less hidden files, editors' leftovers and `vars` folders."""

    def fail(error: OSError) -> None:
        # With --prune, a folder that was passed over would have its jobs deleted.
        raise OntickError(f"{error.filename}: {error.strerror}")

    visited = set()
    for parent, folders, files in os.walk(folder, onerror=fail, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if name[0] not in "._" and name != "vars")
        for name in sorted(files):
            if name[0] not in ".~#" and name.lower().endswith((".sql", *_DEFINITIONS)):
                yield Path(parent, name)


def is_sql(file: str | Path) -> bool:
    return str(file).lower().endswith(".sql")


def _read(file: str | Path, found: ProjectFiles, *, in_folder: bool) -> None:
    documents = read_documents(file)
    if not (documents or in_folder):
        raise OntickError(f"{file}: the file is empty")
    if not (in_folder and documents) or any(_is_ours(each.value) for each in documents):
        found.documents += documents
    else:
        message = f"{file}: left out, because it has none of {', '.join(TOP_LEVEL_KEYS)}"
        found.warnings.append(Diagnostic(str(file), 0, message))


def _is_ours(value: Any) -> bool:
    """Whether a document was meant for ontick, even if it has mistakes."""
    first = value[0] if isinstance(value, list) and value else value
    if not isinstance(first, dict):
        return False
    return {"id", "kind"} <= first.keys() or any(likely_meant(key, TOP_LEVEL_KEYS) for key in first)
