"""`ontick apply`: checks a file, compares it with what is stored, sends it and reports."""

from argparse import Namespace
from collections import Counter
from contextlib import suppress
from itertools import islice

from ...infra import postgres
from ...infra.errors import OntickError
from ...infra.settings import Settings
from ...projections import reads
from ..client import Client
from ..manifest.manifest import Manifest, read_manifest, refuse
from ..manifest.plan import Action, Change, Stored, dangling, plan, read_stored
from .options import settings_of
from .output import counted, print_json, say, warn
from .reading import catch_up

_MOST_LINES = 100
_PAST: dict[Action, str] = {
    "create": "created",
    "update": "updated",
    "save": "saved",
    "delete": "deleted",
    "unchanged": "unchanged",
}
_INVALID = """
    SELECT org, job_id, validation_error FROM ontick.jobs
    WHERE org = ANY ($1) AND validation_error IS NOT NULL
"""


def read(args: Namespace) -> tuple[Settings, Manifest]:
    settings = settings_of(args)
    try:
        manifest = read_manifest(args.file, org=settings.org)
    except OntickError as error:
        raise OntickError(f"{error}\nNothing was sent.") from None
    if args.org and args.org not in manifest.sections:
        raise OntickError(
            f"--org is {args.org}, but {args.file} names its own: {', '.join(manifest.sections)}"
        )
    return settings, manifest


async def apply(args: Namespace, settings: Settings, manifest: Manifest) -> int:
    try:
        stored = await _stored(args, settings, [*manifest.sections])
        changes = plan(manifest, stored, prune=args.prune)
    except OntickError as error:
        raise OntickError(f"{error}\nNothing was sent.") from None
    for _, message in islice(dangling(changes, stored) if stored else (), _MOST_LINES):
        warn(f"warning: {message}")
    if not args.dry_run:
        async with Client(settings) as client:
            await _send(client, changes, args.timeout)
    if args.json:
        print_json([_as_json(change) for change in changes])
    else:
        _show(changes, dry_run=args.dry_run, many_orgs=len(manifest.sections) > 1)
    if stored is not None and not args.dry_run:
        await _warn_of_invalid_jobs(settings, manifest)
    _raise_rejections(changes)
    return 0


async def _stored(args: Namespace, settings: Settings, orgs: list[str]) -> Stored | None:
    """Saving needs only Kafka, so without a current database it goes ahead unchecked."""
    try:
        async with postgres.connect(settings) as connection:
            if doubt := await catch_up(connection, settings, orgs):
                raise OntickError(doubt)
            return await read_stored(connection, orgs)
    except OntickError as error:
        if args.prune:
            raise OntickError(f"--prune must know what is stored: {error}") from None
        if args.dry_run:
            warn(f"warning: the file was not compared with what is stored: {error}")
        return None


async def _send(client: Client, changes: list[Change], timeout: float) -> None:
    async def send(some: list[Change]) -> None:
        results = await client.send_all((change.command for change in some), timeout=timeout)
        for change, result in zip(some, results, strict=True):
            change.result = result

    # Unchanged items are sent too: the database may not have seen someone else's latest put.
    puts = [change for change in changes if change.item]
    await send(puts)
    # A job must not be pruned while what replaces it has been turned down.
    if all(_in_a_cycle(change) for change in puts if _rejected(change)):
        await send([change for change in changes if not change.item])
    # A cycle through a job outside the file may have been broken by a later put or deletion.
    tried = len(changes) + 1
    while 0 < len(again := [*filter(_in_a_cycle, puts)]) < tried:
        tried = len(again)
        await send(again)


def _rejected(change: Change) -> bool:
    return change.result is not None and not change.result.ok


def _in_a_cycle(change: Change) -> bool:
    return change.result is not None and change.result.field in ("job.after_any", "job.built_on")


def _as_json(change: Change) -> dict[str, object]:
    return {
        "org": change.org,
        "type": change.noun,
        "id": change.id,
        "action": change.action,
        "fields": change.fields,
        "result": change.result,
    }


def _show(changes: list[Change], *, dry_run: bool, many_orgs: bool) -> None:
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


async def _warn_of_invalid_jobs(settings: Settings, manifest: Manifest) -> None:
    """The scheduler saves these, but they will never run, and the user should hear so now."""
    builds = {
        (item.org, item.id): item
        for item in manifest.items
        if item.noun == "job" and item.body["kind"] in ("dataset", "model", "graph")
    }
    if not builds:
        return
    orgs = [*manifest.sections]
    with suppress(OntickError):
        async with postgres.connect(settings) as connection:
            if await catch_up(connection, settings, orgs):
                return
            for row in await reads.fetch(connection, _INVALID, orgs):
                if item := builds.get((row["org"], row["job_id"])):
                    _, message = item.mistake((), f"will not run: {row['validation_error']}")
                    warn(f"warning: {message}")


def _raise_rejections(changes: list[Change]) -> None:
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
            found.append(change.item.mistake(path, reason))
        else:
            found.append((0, f"{change.noun} {change.id} was not deleted: {reason}"))
    spared = sum(not change.item and not change.result for change in changes)
    if found and spared:
        found.append((0, f"{counted(spared, 'deletion')} skipped, because a put was rejected."))
    refuse(found)
