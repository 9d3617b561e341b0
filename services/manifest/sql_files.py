"""SQL in files of its own: a job's `sql_file`, and folders in which each file is a model."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...events.mistakes import did_you_mean
from ...infra.errors import OntickError
from .documents import ParsedDocument, read_text
from .folders import ProjectFiles, files_under, is_sql
from .items import Diagnostic, Item
from .variables import Variables

# For each field that names a file, the field that gets the file's text.
FILE_FIELDS = {"sql_file": "sql", "nodes_sql_file": "nodes_sql", "edges_sql_file": "edges_sql"}
_NOT_SHARED = ("id", "sql", "sql_file", "table")


class SqlFiles:
    def __init__(self, variables: Variables, mistakes: list[Diagnostic]) -> None:
        self._variables, self._mistakes = variables, mistakes
        # The real paths of the files that a job or a query names.
        self._named: set[Path] = set()

    def read_into(self, item: Item) -> bool:
        """Replaces `sql_file` with `sql`. False if that failed, and the mistake was noted."""
        before = len(self._mistakes)
        for file_field in [each for each in FILE_FIELDS if each in item.body]:
            field, item.body = FILE_FIELDS[file_field], dict(item.body)
            try:
                if field in item.body:
                    raise OntickError(f"give either {field} or {file_field}")
                file = _beside(item, item.body.pop(file_field))
                self._named.add(file.resolve())
                self._read(item, field, file)
            except OntickError as error:
                self._mistakes.append(item.diagnostic((file_field,), str(error)))
        return len(self._mistakes) == before

    def models(self, files: ProjectFiles, entries: list[Item], orgs: list[str]) -> Iterator[Item]:
        """A model for each file that no job names. `entries` are those of the `models` lists."""
        shared: dict[tuple[str, Path], tuple[Path, list[Item]]] = {}
        folders = [(folder, entry) for entry in entries if (folder := self._folder(entry))]
        # An inner folder's fields go on top of those of the folders around it.
        for folder, entry in sorted(folders, key=lambda pair: len(pair[0].resolve().parts)):
            for file in filter(is_sql, files_under(folder)):
                shared.setdefault((entry.org, file.resolve()), (file, []))[1].append(entry)
        listed = {real for _, real in shared} | self._named
        for real, (file, is_model) in files.sql.items():
            if real in listed:
                continue
            if not is_model:
                message = f"{file}: left out, because no sql_file or folder of models names it"
                files.warnings.append(Diagnostic(str(file), 0, message))
            elif len(orgs) > 1:
                message = f"{file}: the files have several orgs; list its folder under one's models"
                self._mistakes.append(Diagnostic(str(file), 0, message))
            else:
                shared[orgs[0], real] = file, []
        for (org, real), (file, its_entries) in shared.items():
            if real not in self._named:
                try:
                    yield self._model(org, file, its_entries)
                except OntickError as error:
                    self._mistakes.append(Diagnostic(str(file), 0, str(error)))

    def _folder(self, entry: Item) -> Path | None:
        field, body = "folder", entry.body
        try:
            if not (isinstance(body, dict) and "folder" in body):
                raise OntickError("is required, as in `models: [{folder: marts}]`")
            if not (folder := _beside(entry, body["folder"])).is_dir():
                raise OntickError(f"{folder} is not a folder")
            if not any(map(is_sql, files_under(folder))):
                raise OntickError(f"{folder} has no .sql file")
            for field in body:
                if field in _NOT_SHARED:
                    raise OntickError("is each model's own; to set it, write a job with sql_file")
                if field == "schema" and not (isinstance(body[field], str) and body[field].strip()):
                    raise OntickError("must be a schema's name")
        except OntickError as error:
            self._mistakes.append(entry.diagnostic((field,), str(error)))
            return None
        return folder

    def _model(self, org: str, file: Path, entries: list[Item]) -> Item:
        body: dict[str, Any] = {"id": file.stem, "kind": "model"}
        item = Item(ParsedDocument(str(file), None), (), org, "job", body)
        for entry in entries:
            body |= entry.body
            item.elsewhere |= {key: (entry.document, (*entry.path, key)) for key in entry.body}
        body.pop("folder", None)
        if schema := body.pop("schema", None):
            body["table"] = f"{schema}.{file.stem.replace('.', '_').replace('-', '_')}"
        if body["kind"] == "model":
            body.setdefault("published", True)
        self._read(item, "sql", file)
        return item

    def _read(self, item: Item, field: str, file: Path) -> None:
        if not file.exists() and file.parent.is_dir():
            hint = did_you_mean(file.name, os.listdir(file.parent))
            raise OntickError(f"there is no file {file}{hint}")
        text = read_text(file)
        item.elsewhere[field] = ParsedDocument(str(file), None), ()
        item.body[field] = self._variables.fill(
            text, lambda _, above, reason: item.diagnostic((field,), reason, line=above + 1)
        )


def _beside(item: Item, name: Any) -> Path:
    """The path that an item gives, which starts from the folder of the item's own file."""
    if not (isinstance(name, str) and name.strip()) or "\0" in name or len(name) > 1000:
        raise OntickError("must be a path")
    # A path typed on Windows has backslashes.
    return Path(item.document.file).parent / name.replace("\\", "/")
