"""`ontick apply`: checks a project, compares it with what is stored, sends it and reports."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from ...infra import postgres
from ...infra.errors import OntickError
from ...infra.settings import Settings
from ..client import Client
from ..manifest.dependencies import link
from ..manifest.items import Diagnostic, Stored, messages, refuse
from ..manifest.plan import Action, PlannedChange, conflicts, plan, pruned_keys, read_stored
from ..manifest.project import Project
from ..manifest.review import review
from .options import settings_of
from .output import counted, print_json, say, warn
from .project_options import project_of, worker_settings
from .reading import catch_up

_MOST_LINES = 100
_PAST: dict[Action, str] = {
    "create": "created",
    "update": "updated",
    "save": "saved",
    "delete": "deleted",
    "unchanged": "unchanged",
}
_LINK_FIELDS = ("job.after_any", "job.after_all", "job.needs", "job.built_on", "job.steps")


def read(args: Namespace) -> tuple[Settings, Project]:
    settings = settings_of(args)
    with _sending_nothing():
        return settings, project_of(args, settings)


async def apply(args: Namespace, settings: Settings, project: Project) -> int:
    with _sending_nothing():
        stored = await stored_if_known(settings, project, required=args.prune)
        pruned = pruned_keys(project, stored) if stored and args.prune else []
        deleted = set(pruned)
        kept = {key: row for key, row in (stored or {}).items() if key not in deleted}
        linked = link(project.items, kept)
        refuse([*linked.mistakes, *(conflicts(linked.items, stored, pruned) if stored else ())])
    try:
        configured = worker_settings(args, settings)
    except OntickError as error:
        # The file is the workers', and saving does not need it.
        warn(f"warning: {error}")
        configured = settings
    found = review(project, linked, stored and kept, configured)
    for message in messages([*found.faults, *found.warnings]):
        warn(f"warning: {message}")
    changes = plan(linked.items, stored, pruned)
    if not args.dry_run:
        async with Client(settings) as client:
            await _send(client, changes, args.timeout)
    if args.json:
        print_json([_as_json(change) for change in changes])
    else:
        _show(changes, dry_run=args.dry_run, many_orgs=len(project.sections) > 1)
    _raise_rejections(changes)
    return 0


@contextmanager
def _sending_nothing() -> Iterator[None]:
    try:
        yield
    except OntickError as error:
        raise OntickError(f"{error}\nNothing was sent.") from None


async def stored_if_known(
    settings: Settings, project: Project, *, required: bool = False
) -> Stored | None:
    """Saving needs only Kafka, so without a current database it goes ahead unchecked."""
    orgs = [*project.sections]
    try:
        async with postgres.connect(settings) as connection:
            if doubt := await catch_up(connection, settings, orgs):
                raise OntickError(doubt)
            return await read_stored(connection, orgs)
    except OntickError as error:
        if required:
            raise OntickError(f"--prune must know what is stored: {error}") from None
        warn(f"warning: the files were not compared with what is stored: {error}")
        return None


async def _send(client: Client, changes: list[PlannedChange], timeout: float) -> None:
    async def send(some: list[PlannedChange]) -> None:
        results = await client.send_all((change.command for change in some), timeout=timeout)
        for change, result in zip(some, results, strict=True):
            change.result = result

    # Unchanged items are sent too: the database may not have seen someone else's latest put.
    puts = [change for change in changes if change.item]
    await send(puts)
    # A job must not be pruned while what replaces it has been turned down.
    if all(_in_a_cycle(change) for change in puts if _rejected(change)):
        await send([change for change in changes if not change.item])
    # A put that closed a cycle through a job outside the files is tried again, because a later put
    # or deletion may have removed another edge of that cycle.
    tried = len(changes) + 1
    while 0 < len(again := [*filter(_in_a_cycle, puts)]) < tried:
        tried = len(again)
        await send(again)


def _rejected(change: PlannedChange) -> bool:
    return change.result is not None and not change.result.ok


def _in_a_cycle(change: PlannedChange) -> bool:
    result = change.result
    return result is not None and result.field in _LINK_FIELDS and "cycle" in (result.message or "")


def _as_json(change: PlannedChange) -> dict[str, object]:
    return {
        "org": change.org,
        "type": change.noun,
        "id": change.id,
        "action": change.action,
        "fields": change.fields,
        "result": change.result,
    }


def _show(changes: list[PlannedChange], *, dry_run: bool, many_orgs: bool) -> None:
    made = [change for change in changes if dry_run or (change.result and change.result.ok)]
    shown = [change for change in made if change.action != "unchanged"]
    most = len(shown) if dry_run else _MOST_LINES
    for number, change in enumerate(shown):
        if number < most or change.action == "delete":
            verb = f"would {change.action}" if dry_run else _PAST[change.action]
            name = f"{change.org}/{change.id}" if many_orgs else change.id
            what = (
                f"settings of {change.org}"
                if change.noun == "settings"
                else f"{change.noun} {name}"
            )
            print(f"{verb} {what}" + (f": {', '.join(change.fields)}" if change.fields else ""))
    if hidden := sum(change.action != "delete" for change in shown[most:]):
        print(f"… and {hidden:,} more; --json lists them all")
    counts = Counter(change.action for change in made)
    parts = [
        f"{counts[action]:,} {f'to {action}' if dry_run and action != 'unchanged' else past}"
        for action, past in _PAST.items()
        if counts[action]
    ]
    if rejected := sum(map(_rejected, changes)):
        parts.append(f"{rejected:,} rejected")
    summary = ", ".join(parts) or "Nothing to save"
    say(f"{summary}. Dry run: nothing was sent." if dry_run else f"{summary}.")


def _raise_rejections(changes: list[PlannedChange]) -> None:
    found = []
    for change in changes:
        if not change.result or change.result.ok:
            continue
        field = change.result.field or ""
        reason = (
            f"{(change.result.message or '').removeprefix(f'{field}: ')} ({change.result.code})"
        )
        if change.item:
            steps = field.removeprefix(f"{change.noun}.").split(".") if field else []
            path = tuple(int(step) if step.isdecimal() else step for step in steps)
            found.append(change.item.diagnostic(path, reason))
        else:
            found.append(Diagnostic("", 0, f"{change.noun} {change.id} was not deleted: {reason}"))
    spared = sum(not change.item and not change.result for change in changes)
    if found and spared:
        skipped = f"{counted(spared, 'deletion')} skipped, because a put was rejected."
        found.append(Diagnostic("", 0, skipped))
    refuse(found)
