"""What applying a file would change, given what is stored."""

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, Literal

from ...events.commands import AgentDefinition, QueryDefinition, SettingsChange
from ...events.records import Result
from ...infra.postgres import Connection
from ...projections import reads
from .manifest import MAX_MISTAKES_SHOWN, Found, Item, Manifest, refuse

# By org, noun and id: a row of the noun's view.
Stored = dict[tuple[str, str, str], dict[str, Any]]
# "save" is a put of which it is not known what it changes.
Action = Literal["create", "update", "unchanged", "save", "delete"]

_JOBS = "SELECT job_id, kind, active, published, definition FROM ontick.jobs WHERE org = $1"
# The fields that name something else, and what they name.
_REFERENCES = {
    "job": {"agent": "agent", "query": "query"},
    "query": {"default_agent": "agent"},
}
# A put that leaves these out leaves them as they were.
_STICKY = ("active", "published")


@dataclass(slots=True)
class Change:
    org: str
    noun: str
    id: str
    action: Action
    # Those that an update changes.
    fields: tuple[str, ...] = ()
    item: Item | None = None
    result: Result | None = None

    @property
    def command(self) -> dict[str, Any]:
        if self.item:
            return self.item.command
        return {"type": f"{self.noun}.delete", "org": self.org, f"{self.noun}_id": self.id}


async def read_stored(connection: Connection, orgs: list[str]) -> Stored:
    stored: Stored = {}
    for org in orgs:
        settings = await reads.org(connection, org)
        stored[org, "settings", org] = settings or SettingsChange().model_dump()
        stored[org, "agent", "default"] = AgentDefinition(id="default").model_dump()
        for noun, rows in (
            ("agent", await reads.agents(connection, org)),
            ("query", await reads.saved_queries(connection, org)),
            ("job", await reads.fetch(connection, _JOBS, org)),
        ):
            stored |= {(org, noun, row[f"{noun}_id"]): row for row in rows}
    return stored


def plan(manifest: Manifest, stored: Stored | None, *, prune: bool) -> list[Change]:
    """The puts and then the deletions, in an order that works.

    Raises OntickError for the mistakes that only show against what is stored.
    """
    if stored is None:
        return [Change(item.org, item.noun, item.id, "save", item=item) for item in manifest.items]
    listed = {(item.org, item.noun, item.id) for item in manifest.items}
    pruned = [
        key
        for noun in ("job", "query", "agent")
        for key in sorted(stored.keys() - listed if prune else ())
        if key[1] == noun and noun in manifest.sections[key[0]] and key[1:] != ("agent", "default")
    ]
    refuse([*_conflicts(manifest.items, stored, (listed | stored.keys()).difference(pruned))])
    puts = [_put(item, stored.get((item.org, item.noun, item.id))) for item in manifest.items]
    return puts + [Change(*key, "delete") for key in pruned]


def dangling(changes: list[Change], stored: Stored) -> Iterator[Found]:
    """Jobs that come after one that does not exist. That is allowed, but is mostly a typo."""
    jobs = {(org, name): True for org, noun, name in stored if noun == "job"}
    jobs |= {(each.org, each.id): bool(each.item) for each in changes if each.noun == "job"}
    for item in (change.item for change in changes if change.item):
        for name, field in item.needs:
            if field == "after_any" and not jobs.get((item.org, name)):
                yield item.mistake((field,), f"there is no job {name!r} to come after")


def _conflicts(
    items: list[Item], stored: Stored, kept: set[tuple[str, str, str]]
) -> Iterator[Found]:
    hints_left = MAX_MISTAKES_SHOWN
    for item in items:
        was = stored.get((item.org, item.noun, item.id))
        if item.noun == "job" and was and was["kind"] != item.body["kind"]:
            reason = f"is {was['kind']}, and cannot change: delete the job, or use another id"
            yield item.mistake(("kind",), reason)
        for field, noun in _REFERENCES.get(item.noun, {}).items():
            name = item.body.get(field)
            if name is None or (item.org, noun, name) in kept:
                continue
            reason = f"there is no {noun} {name!r} in org {item.org}"
            if (item.org, noun, name) in stored:
                reason = f"--prune would delete the {noun} {name!r}, which the file leaves out"
            elif hints_left:
                hints_left -= 1
                known = [key[2] for key in kept if key[:2] == (item.org, noun)]
                if close := get_close_matches(name, known, n=1):
                    reason += f"; did you mean {close[0]!r}?"
            yield item.mistake((field,), reason)


def _put(item: Item, was: dict[str, Any] | None) -> Change:
    if was is None:
        return Change(item.org, item.noun, item.id, "create", item=item)
    if item.noun == "job":
        new = item.body
        old = {key: value for key, value in was["definition"].items() if key not in _STICKY}
        old |= {key: None if new[key] is None else was[key] for key in _STICKY if key in new}
        names = [*(new | old)]
    else:
        new, old = _spelt_out(item), was
        names = [name for name in new if name != "id"]
    absent = object()
    fields = tuple(name for name in names if new.get(name, absent) != old.get(name, absent))
    return Change(item.org, item.noun, item.id, "update" if fields else "unchanged", fields, item)


def _spelt_out(item: Item) -> dict[str, Any]:
    """The item as its view would show it."""
    if item.noun == "settings":
        return SettingsChange.model_validate(item.body).model_dump(exclude_unset=True)
    model = AgentDefinition if item.noun == "agent" else QueryDefinition
    return model.model_validate(item.body).model_dump(mode="json")
