"""Checks an apply file, and turns it into commands in an order that works."""

from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from ...events import cron, intake
from ...events.fields import ID
from ...events.mistakes import Mistake, nearest
from ...infra.errors import OntickError
from ..client.writer import encode
from .documents import Document, read_documents
from .syntax import Steps

MAX_MISTAKES_SHOWN = 50
# In the order of sending: a query can name an agent, and a job can name both.
SECTIONS = {"settings": "settings", "agents": "agent", "queries": "query", "jobs": "job"}


@dataclass(slots=True)
class Item:
    """An org's settings, or one agent, query or job, and where it stands in the file."""

    document: Document
    path: Steps
    org: str
    noun: str
    body: Any
    legacy: Any = False
    # The jobs that it comes after, each with the field that says so.
    needs: tuple[tuple[str, str], ...] = ()

    @property
    def id(self) -> str:
        return self.org if self.noun == "settings" else str(self.body["id"])

    @property
    def command(self) -> dict[str, Any]:
        kind = "org.put" if self.noun == "settings" else f"{self.noun}.put"
        legacy = {} if self.legacy is False else {"legacy": self.legacy}
        return {"type": kind, "org": self.org, self.noun: self.body, **legacy}

    def mistake(self, path: Steps, reason: str) -> "Found":
        """`path` is within the item. The item goes by its id, which is easier to find."""
        name = self.body.get("id") if isinstance(self.body, dict) else None
        known = self.noun != "settings" and isinstance(name, str) and ID.fullmatch(name)
        label = f"{self.noun} {name}" if known else ".".join(map(str, self.path))
        line = self.document.line((*self.path, *path))
        return line, f"{self.document.file}:{line}: {label}: {Mistake(path, reason).message}"


# A mistake's line and its whole message.
Found = tuple[int, str]


@dataclass(frozen=True)
class Manifest:
    # In the order to send them.
    items: list[Item]
    # For each org, the nouns of the sections that the file has, even empty ones.
    sections: dict[str, set[str]]


def load(path: str | Path, *, org: str = "default") -> list[dict[str, Any]]:
    """The commands that apply the file. `org` is for documents that name none."""
    return [item.command for item in read_manifest(path, org=org).items]


def read_manifest(path: str | Path, *, org: str) -> Manifest:
    """Raises OntickError with every mistake."""
    documents = read_documents(path)
    if not documents:
        raise OntickError(f"{path}: the file is empty")
    found: list[Found] = []
    sections: dict[str, set[str]] = {}
    items: dict[tuple[str, str, str], Item] = {}
    for document in documents:
        for root, value in _org_documents(document):
            name = _org_of(document, root, value, org, found)
            if name is None:
                continue
            sections.setdefault(name, set()).update(
                SECTIONS[key] for key in SECTIONS.keys() & value
            )
            for item in _items(document, root, value, name, found):
                found += _check(item)
                found += _enter(item, items)
    ordered = [item for noun in SECTIONS.values() for item in items.values() if item.noun == noun]
    jobs = _dependencies_first([item for item in ordered if item.noun == "job"], found)
    refuse(found)
    return Manifest([item for item in ordered if item.noun != "job"] + jobs, sections)


def refuse(found: list[Found]) -> None:
    """Raises OntickError if there are mistakes."""
    lines = [message for _, message in sorted(dict.fromkeys(found), key=lambda each: each[0])]
    if len(lines) > MAX_MISTAKES_SHOWN:
        lines[MAX_MISTAKES_SHOWN:] = [f"… and {len(lines) - MAX_MISTAKES_SHOWN:,} more"]
    if lines:
        raise OntickError("\n".join(lines))


def _at(document: Document, path: Steps, reason: str) -> Found:
    return document.line(path), document.describe(Mistake(path, reason))


def _org_documents(document: Document) -> list[tuple[Steps, Any]]:
    """JSON has no `---`, so there a list holds the documents."""
    if isinstance(document.value, list) and document.value:
        return [((index,), value) for index, value in enumerate(document.value)]
    return [((), document.value)]


def _org_of(
    document: Document, root: Steps, value: Any, default: str, found: list[Found]
) -> str | None:
    if not isinstance(value, dict):
        reason = f"expected an object with any of org, {', '.join(SECTIONS)}"
        found.append(_at(document, root, reason))
        return None
    if "kind" in value and "id" in value:
        found.append(_at(document, root, "this looks like a job: list it under `jobs`"))
        return None
    for key in value:
        # Keys that start with x- are the user's own: a home for YAML anchors.
        if key not in ("org", "$schema", *SECTIONS) and not key.startswith("x-"):
            hint = nearest(key, ["org", *SECTIONS])
            found.append(_at(document, (*root, key), f"unknown field; {hint}"))
    org = value.get("org", default)
    if isinstance(org, str) and ID.fullmatch(org):
        return org
    reason = f"must be text of 1 to 128 of A-Z a-z 0-9 _ . -, and is {org!r:.60}"
    found.append(_at(document, (*root, "org"), reason))
    return default


def _items(
    document: Document, root: Steps, value: dict[str, Any], org: str, found: list[Found]
) -> Iterator[Item]:
    for section, noun in SECTIONS.items():
        content, path = value.get(section), (*root, section)
        if content is None:
            continue
        if noun == "settings":
            yield Item(document, path, org, noun, content)
        elif not isinstance(content, list):
            found.append(_at(document, path, f"must be a list, with an id in each {noun}"))
        else:
            for index, body in enumerate(content):
                item = Item(document, (*path, index), org, noun, body)
                if noun == "job" and isinstance(body, dict) and "legacy" in body:
                    item.body = dict(body)
                    item.legacy = item.body.pop("legacy")
                yield item


def _check(item: Item) -> Iterator[Found]:
    body = item.command
    try:
        # With room for the longest actor, since the size limit counts it.
        record = encode(body | {"v": 1, "command_id": "0" * 24, "actor": "a" * 256})
    except intake.Rejection as rejection:
        yield item.mistake((), rejection.message)
        return
    if b"\\u0000" in record.replace(b"\\\\", b""):
        yield item.mistake((), "cannot hold the NUL character (\\u0000)")
    command = intake.validate(body)
    if isinstance(command, list):
        for path, reason in command:
            yield item.mistake(path[1:] if path[:1] == (item.noun,) else path, reason)
    if item.noun == "job" and isinstance(item.body, dict):
        item.needs = _needs(item.body)
        if not getattr(command, "legacy", item.legacy):
            yield from _check_crons(item)


def _check_crons(item: Item) -> Iterator[Found]:
    for field in ("cron", "full_cron"):
        text = item.body.get(field)
        if isinstance(text, str) and text.strip():
            try:
                cron.parse(text.strip())
            except cron.CronError as error:
                yield item.mistake((field,), str(error))


def _needs(job: dict[str, Any]) -> tuple[tuple[str, str], ...]:
    after = job.get("after_any")
    needs = [(each, "after_any") for each in (after if isinstance(after, list) else [after])]
    needs.append((job.get("built_on"), "built_on"))
    return tuple((name, field) for name, field in needs if isinstance(name, str))


def _enter(item: Item, items: dict[tuple[str, str, str], Item]) -> Iterator[Found]:
    named = item.noun != "settings"
    if named and not (isinstance(item.body, dict) and isinstance(item.body.get("id"), str)):
        return
    first = items.setdefault((item.org, item.noun, item.id), item)
    if first is not item:
        path = ("id",) if named else ()
        line = first.document.line((*first.path, *path))
        yield item.mistake(path, f"duplicate in org {item.org}; the first is on line {line}")


def _dependencies_first(jobs: list[Item], found: list[Found]) -> list[Item]:
    """Each job's old dependencies are then gone before anything is put after it.

    So turning a dependency round never makes a cycle on the way.
    """
    linked = {(job.org, job.id): job for job in jobs if job.needs}
    graph = {
        key: [(job.org, name) for name, _ in job.needs if (job.org, name) in linked]
        for key, job in linked.items()
    }
    while len(found) <= MAX_MISTAKES_SHOWN:
        try:
            order = [*TopologicalSorter(graph).static_order()]
            return [job for job in jobs if not job.needs] + [linked[key] for key in order]
        except CycleError as error:
            cycle = error.args[1][::-1]
            job, names = linked[cycle[0]], [name for _, name in cycle]
            names[10:-1] = ["…"] if names[10:-1] else []
            field = dict(job.needs)[cycle[1][1]]
            found.append(job.mistake((field,), f"makes a cycle: {' after '.join(names)}"))
            graph[cycle[0]].remove(cycle[1])
    return jobs
