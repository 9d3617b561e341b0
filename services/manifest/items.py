"""The things that a project defines, and messages that point at the lines that define them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...events.commands import QueryDefinition
from ...events.fields import ID
from ...events.jobs import Job
from ...events.mistakes import Mistake
from ...infra.errors import OntickError
from .documents import ParsedDocument
from .syntax import Steps

MAX_DIAGNOSTICS_SHOWN = 50
# In the order of sending: a query can name an agent, and a job can name both.
SECTIONS = {"settings": "settings", "agents": "agent", "queries": "query", "jobs": "job"}

# An item's org, noun and id.
Key = tuple[str, str, str]
# What the scheduler has saved: for each item, a row of its noun's view.
Stored = dict[Key, dict[str, Any]]


class Diagnostic(NamedTuple):
    """A mistake or a warning. `message` begins with the file and the line, if it has them."""

    file: str
    line: int
    message: str

    @classmethod
    def at(cls, document: ParsedDocument, path: Steps, reason: str) -> "Diagnostic":
        return cls(document.file, document.line(path), document.describe(Mistake(path, reason)))


@dataclass(slots=True)
class Item:
    """An org's settings, or one agent, query or job, and where it stands in its file."""

    document: ParsedDocument
    path: Steps
    org: str
    noun: str
    body: Any
    legacy: Any = False
    # Where the fields stand that come from another file, as the SQL of a `sql_file` does.
    elsewhere: dict[str, tuple[ParsedDocument, Steps]] = field(default_factory=dict)
    # The body of a job or a query, once it is known to be valid.
    job: Job | None = None
    query: QueryDefinition | None = None

    @property
    def id(self) -> str:
        return self.org if self.noun == "settings" else str(self.body["id"])

    @property
    def key(self) -> Key:
        return self.org, self.noun, self.id

    @property
    def command(self) -> dict[str, Any]:
        kind = "org.put" if self.noun == "settings" else f"{self.noun}.put"
        legacy = {} if self.legacy is False else {"legacy": self.legacy}
        return {"type": kind, "org": self.org, self.noun: self.body, **legacy}

    def diagnostic(self, path: Steps, reason: str, *, line: int | None = None) -> Diagnostic:
        """`path` is within the item. The message names the item by its id, if it has one."""
        name = self.body.get("id") if isinstance(self.body, dict) else None
        known = self.noun != "settings" and isinstance(name, str) and ID.fullmatch(name)
        label = f"{self.noun} {name}" if known else ".".join(map(str, self.path)) or self.noun
        document, whole_path = self.document, (*self.path, *path)
        if path and path[0] in self.elsewhere:
            document, start = self.elsewhere[str(path[0])]
            whole_path = (*start, *path[1:])
        line = line or document.line(whole_path)
        message = f"{document.file}:{line}: {label}: {Mistake(path, reason).message}"
        return Diagnostic(document.file, line, message)


def messages(diagnostics: Iterable[Diagnostic]) -> list[str]:
    """In the order of files and lines, and cut short if there is a flood of them."""
    ordered = sorted(dict.fromkeys(diagnostics), key=lambda each: (each.file, each.line))
    lines = [each.message for each in ordered[:MAX_DIAGNOSTICS_SHOWN]]
    if hidden := len(ordered) - len(lines):
        lines.append(f"… and {hidden:,} more")
    return lines


def refuse(mistakes: Iterable[Diagnostic]) -> None:
    """Raises OntickError if there are any."""
    if lines := messages(mistakes):
        raise OntickError("\n".join(lines))
