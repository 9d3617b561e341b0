"""After a restore, the views and `why` say what they said before."""

from pathlib import Path

from msgspec import json

from ontick.events.log import Position, read_entry
from ontick.infra.postgres import connect
from ontick.projections.rebuild import rebuild
from ontick.projections.why import explain
from ontick.services.scheduler.restore import read_org
from support import log
from support.backups import ORGS, backup, publish_entries, restore, stories
from support.projections import at, dump

FIRST_RELEASE = Path(__file__).parents[1] / "released_versions" / "bee9160"


async def views(stack):
    """Without the columns that say where in the log a row came from."""
    await rebuild(stack.settings)
    async with connect(stack.settings) as connection:
        found = await dump(connection)
    del found["projection_status"]
    return {
        view: sorted(
            json.encode(json.decode(row) | {"ordinal": None, "partition": None}) for row in rows
        )
        for view, rows in found.items()
    }


async def answers(stack):
    async with connect(stack.settings) as connection:
        return {
            (org, hour): await explain(
                connection, org, "hourly", at(f"0{hour}:00"), now=at("07:30")
            )
            for org in ORGS
            for hour in (1, 2, 3)
        }


async def test_two_increments_restore_to_another_number_of_partitions(stack, new, folder):
    logs = [story.journal.entries for story in stories(2)]
    cuts = [1 + [type(entry) for entry in entries].index(Position) for entries in logs]
    for number, entries in enumerate(logs):
        await publish_entries(stack, number, entries[: cuts[number]])
    assert (await backup(stack, folder)).new_records == sum(cuts)
    first_files = {path: path.stat().st_mtime_ns for path in folder.glob("events-*")}
    for number, entries in enumerate(logs):
        await publish_entries(stack, number, entries[cuts[number] :])
    assert (await backup(stack, folder)).new_records == sum(map(len, logs)) - sum(cuts)
    assert (await backup(stack, folder)).new_records == 0
    assert {path: path.stat().st_mtime_ns for path in first_files} == first_files
    assert len(list(folder.iterdir())) == 2 * 2 + 4

    assert (await restore(new, folder, partitions=3)).partitions == 3
    before = await views(stack)
    assert (len(before["outages"]), len(before["runs"])) == (6, 6 * 6)
    assert await views(new) == before
    why = await answers(stack)
    assert sum("the scheduler was down" in str(answer) for answer in why.values()) == 6
    assert await answers(new) == why


async def test_the_first_releases_log_is_restored_in_its_own_format(stack, new, folder):
    lines = (FIRST_RELEASE / "events.jsonl").read_bytes().splitlines()
    await log.publish(stack, await log.home(stack, "events"), *lines)
    await backup(stack, folder)
    assert (await restore(new, folder)).partitions == 2
    copied = [record.value for record in await log.records(new, "events")]
    assert copied[:-1] == [line for line in lines if not isinstance(read_entry(line), Position)]
    assert read_entry(copied[-1]).v == 1
    assert await views(new) == await views(stack)
    old, restored = [(await read_org(each.settings, "default")) for each in (stack, new)]
    assert restored.orgs["default"].jobs == old.orgs["default"].jobs != {}
    assert (restored.now, restored.last_tick_at) == (old.now, old.last_tick_at)
