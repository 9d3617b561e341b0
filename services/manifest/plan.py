"""What applying a project would change, given what is stored."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from msgspec import json

from ...events.commands import AgentDefinition, QueryDefinition, SettingsChange
from ...events.mistakes import did_you_mean
from ...events.records import Result
from ...infra.postgres import Connection
from ...projections import reads
from .items import MAX_DIAGNOSTICS_SHOWN, Diagnostic, Item, Key, Stored
from .project import Project
from .schedules import forbidden_zones, legacy_changes, never_firing

# "save" is a put that could not be compared with what is stored.
Action = Literal["create", "update", "unchanged", "save", "delete"]

_JOBS = (
    "SELECT job_id, kind, active, published, definition, exact_definition, cron, full_cron,"
    " calendar FROM ontick.jobs WHERE org = $1"
)
# For each noun that can be named, the field in which a job or a query names it.
_REFERENCES = {"query": {"job": "query"}, "agent": {"job": "agent", "query": "default_agent"}}
# A put that leaves these out leaves them as they were.
_KEPT_IF_ABSENT = ("active", "published")


@dataclass(slots=True)
class PlannedChange:
    org: str
    noun: str
    id: str
    action: Action
    # The fields that an update changes.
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


def pruned_keys(project: Project, stored: Stored) -> list[Key]:
    """What `--prune` deletes, with each item before those that it may name."""
    listed = {item.key for item in project.items}
    return [
        key
        for noun in ("job", "query", "agent")
        for key in sorted(stored.keys() - listed)
        if key[1] == noun and noun in project.sections[key[0]] and key[1:] != ("agent", "default")
    ]


def plan(items: list[Item], stored: Stored | None, pruned: list[Key]) -> list[PlannedChange]:
    """The puts and then the deletions."""
    if stored is None:
        return [PlannedChange(*item.key, "save", item=item) for item in items]
    puts = [_put(item, stored.get(item.key)) for item in items]
    return puts + [PlannedChange(*key, "delete") for key in pruned]


def conflicts(items: list[Item], stored: Stored, pruned: list[Key]) -> Iterator[Diagnostic]:
    """The puts that the scheduler would reject, given what is stored."""
    for item in items:
        was = stored.get(item.key)
        if item.noun == "job" and was and was["kind"] != item.body["kind"]:
            reason = f"is {was['kind']}, and cannot change: delete the job, or use another id"
            yield item.diagnostic(("kind",), reason)
        yield from never_firing(item, was)
    yield from forbidden_zones(items, stored)
    for noun in _REFERENCES:
        yield from unknown_names(items, noun, stored, pruned)


def unknown_names(
    items: list[Item], noun: str, stored: Stored, pruned: list[Key]
) -> Iterator[Diagnostic]:
    """Each use of an agent, or of a query, that would not exist after the apply."""
    kept = {key for key in (*(item.key for item in items), *stored) if key[1] == noun}
    kept.difference_update(pruned)
    hints_left = MAX_DIAGNOSTICS_SHOWN
    for item in items:
        field = _REFERENCES[noun].get(item.noun)
        name = field and item.body.get(field)
        if not (field and name) or (item.org, noun, name) in kept:
            continue
        if (noun, name) == ("agent", "default"):
            continue
        reason = f"there is no {noun} {name!r} in org {item.org}"
        if (item.org, noun, name) in stored:
            reason = f"--prune would delete the {noun} {name!r}, which the files leave out"
        elif hints_left:
            hints_left -= 1
            reason += did_you_mean(name, sorted(key[2] for key in kept if key[0] == item.org))
        yield item.diagnostic((field,), reason)


def _put(item: Item, was: dict[str, Any] | None) -> PlannedChange:
    if was is None:
        return PlannedChange(item.org, item.noun, item.id, "create", item=item)
    if item.noun == "job":
        new = item.body
        old = {key: value for key, value in was["definition"].items() if key not in _KEPT_IF_ABSENT}
        old |= {
            key: None if new[key] is None else was[key] for key in _KEPT_IF_ABSENT if key in new
        }
        names = [*(new | old)]
    else:
        new, old = _as_its_view_shows_it(item), was
        names = [name for name in new if name != "id"]
    fields = tuple(name for name in names if _differs(name, new, old))
    if item.job and legacy_changes(item, was):
        fields += ("legacy",)
    return PlannedChange(
        item.org, item.noun, item.id, "update" if fields else "unchanged", fields, item
    )


def _differs(name: str, new: dict[str, Any], old: dict[str, Any]) -> bool:
    if name not in new or name not in old:
        return True
    # A run can tell the order of its parameters, and 1 from 1.0 and from true. Python's == cannot.
    if name == "params":
        return json.encode(new[name]) != json.encode(old[name])
    return bool(new[name] != old[name])


def _as_its_view_shows_it(item: Item) -> dict[str, Any]:
    if item.noun == "settings":
        return SettingsChange.model_validate(item.body).model_dump(exclude_unset=True)
    model = AgentDefinition if item.noun == "agent" else QueryDefinition
    return model.model_validate(item.body).model_dump(mode="json")
