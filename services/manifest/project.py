"""Reads a project's files into checked items, and turns those into commands."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...events.fields import ID
from ...events.mistakes import nearest
from .as_typed import folded_comments, with_rule_values_as_typed, with_zeros_in_params
from .dependencies import link
from .documents import ParsedDocument
from .folders import TOP_LEVEL_KEYS, ProjectFiles, find_files
from .items import SECTIONS, Diagnostic, Item, Key, refuse
from .sql_files import FILE_FIELDS, SqlFiles
from .syntax import Steps
from .validation import validate
from .variables import Variables

# A document that holds one org's definitions: where it is, and its keys.
_Root = tuple[ParsedDocument, Steps, dict[str, Any]]


@dataclass(frozen=True)
class Project:
    """Each item is valid by itself. `dependencies.link` then relates them to one another."""

    items: list[Item]
    # For each org, the nouns of the sections that the files have, even empty ones.
    sections: dict[str, set[str]]
    warnings: list[Diagnostic]


def load(path: str | Path, *, org: str = "default") -> list[dict[str, Any]]:
    """The commands that apply a file or a folder. `org` is for documents that name none."""
    linked = link(read_project([path], org=org).items, {})
    refuse(linked.mistakes)
    return [item.command for item in linked.items]


def read_project(
    paths: Sequence[str | Path],
    *,
    org: str,
    var_files: Sequence[str | Path] = (),
    variables: Mapping[str, str] | None = None,
) -> Project:
    """Raises OntickError with every mistake."""
    files = find_files(paths, var_files)
    reader = _ProjectReader(files, org)
    reader.variables.required = len(paths) > 1 or bool(files.sql) or os.path.isdir(paths[0])
    items = reader.read(var_files, variables or {})
    if reader.mistakes:
        # Cycles are shown with the other mistakes, so that one round of edits mends them all.
        refuse([*reader.mistakes, *link(items, {}).cycles])
    return Project(items, reader.sections, files.warnings)


class _ProjectReader:
    def __init__(self, files: ProjectFiles, default_org: str) -> None:
        self._files, self._default_org = files, default_org
        self.mistakes: list[Diagnostic] = []
        self.sections: dict[str, set[str]] = {}
        self.variables = Variables(self.mistakes, files.warnings)

    def read(self, var_files: Sequence[str | Path], flags: Mapping[str, str]) -> list[Item]:
        roots = [root for document in self._files.documents for root in self._roots(document)]
        for document, path, value in roots:
            if "vars" in value:
                self.variables.declare(document, (*path, "vars"), value["vars"])
        self.variables.override(var_files, flags)
        listed = [item for root in roots for item in self._items(*root)]
        self.variables.required |= any(map(_has_sql_files, listed))
        sql_files = SqlFiles(self.variables, self.mistakes)
        items: dict[Key, Item] = {}
        for item in listed:
            self._interpret(item)
            if item.noun != "folder":
                complete = not _has_sql_files(item) or sql_files.read_into(item)
                self._add(item, items, check=complete)
        folders = [item for item in listed if item.noun == "folder"]
        for item in sql_files.models(self._files, folders, [*self.sections] or [self._default_org]):
            self.sections.setdefault(item.org, set()).add("job")
            self._add(item, items, check=True)
        if not self.mistakes:
            # A file that could not be read may be the one that uses a variable.
            self.variables.report_unused()
        return [*items.values()]

    def _roots(self, document: ParsedDocument) -> Iterator[_Root]:
        values: list[tuple[Steps, Any]] = [((), document.value)]
        # JSON has no `---`, so there a list holds the documents.
        if isinstance(document.value, list) and document.value:
            values = [((index,), value) for index, value in enumerate(document.value)]
        for path, value in values:
            if not isinstance(value, dict):
                keys = ", ".join(TOP_LEVEL_KEYS)
                self._note(document, path, f"expected an object with any of {keys}")
            elif "kind" in value and "id" in value:
                self._note(document, path, "this looks like a job: list it under `jobs`")
            else:
                for key in value:
                    # Keys that start with x- are the user's own: a home for YAML anchors.
                    if key not in ("$schema", *TOP_LEVEL_KEYS) and not key.startswith("x-"):
                        hint = nearest(key, [*TOP_LEVEL_KEYS])
                        self._note(document, (*path, key), f"unknown field; {hint}")
                yield document, path, value

    def _org(self, document: ParsedDocument, root: Steps, value: dict[str, Any]) -> str:
        path = (*root, "org")
        org = self.variables.fill(
            value.get("org", self._default_org),
            lambda _path, _above, reason: Diagnostic.at(document, path, reason),
        )
        if isinstance(org, str) and ID.fullmatch(org):
            return org
        reason = f"must be text of 1 to 128 of A-Z a-z 0-9 _ . -, and is {org!r:.60}"
        self._note(document, path, reason)
        return self._default_org

    def _items(
        self, document: ParsedDocument, root: Steps, value: dict[str, Any]
    ) -> Iterator[Item]:
        # A file that holds only variables says nothing of any org.
        if [*value] == ["vars"]:
            return
        org = self._org(document, root, value)
        nouns = self.sections.setdefault(org, set())
        nouns.update(SECTIONS[key] for key in SECTIONS.keys() & value)
        for section, noun in (SECTIONS | {"models": "folder"}).items():
            content, path = value.get(section), (*root, section)
            if content is None:
                continue
            if noun == "settings":
                yield Item(document, path, org, noun, content)
            elif isinstance(content, list):
                for index, body in enumerate(content):
                    yield Item(document, (*path, index), org, noun, body)
            else:
                each = "a folder in each entry" if noun == "folder" else f"an id in each {noun}"
                self._note(document, path, f"must be a list, with {each}")

    def _interpret(self, item: Item) -> None:
        """Turns the body as it was parsed into the body that was meant."""
        if not isinstance(item.body, dict):
            return
        self.mistakes += folded_comments(item)
        item.body = with_rule_values_as_typed(item)
        item.body = with_zeros_in_params(item)
        if item.document.may_have_variables:
            item.body = self.variables.fill(
                item.body, lambda path, _above, reason: item.diagnostic(path, reason)
            )
        if item.noun == "job" and "legacy" in item.body:
            item.body = dict(item.body)
            item.legacy = item.body.pop("legacy")

    def _add(self, item: Item, items: dict[Key, Item], *, check: bool) -> None:
        if check:
            self.mistakes += validate(item)
        named = item.noun != "settings"
        if named and not (isinstance(item.body, dict) and isinstance(item.body.get("id"), str)):
            return
        first = items.setdefault(item.key, item)
        if first is not item:
            path = ("id",) if named else ()
            file, line, _ = first.diagnostic(path, "")
            where = f"on line {line}" if file == item.document.file else f"at {file}:{line}"
            reason = f"duplicate in org {item.org}; the first is {where}"
            self.mistakes.append(item.diagnostic(path, reason))

    def _note(self, document: ParsedDocument, path: Steps, reason: str) -> None:
        self.mistakes.append(Diagnostic.at(document, path, reason))


def _has_sql_files(item: Item) -> bool:
    if item.noun == "folder":
        return True
    is_definition = item.noun in ("job", "query") and isinstance(item.body, dict)
    return is_definition and not FILE_FIELDS.keys().isdisjoint(item.body)
