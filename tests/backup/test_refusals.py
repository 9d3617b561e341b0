"""Damage, interruptions, and the wrong folder or cluster."""

import shutil
from datetime import UTC, datetime

import pytest
from msgspec import json

from ontick.events.log import Position
from ontick.infra.errors import OntickError
from ontick.infra.topics import open_topics
from ontick.services.backup import restore as restoring
from ontick.services.backup.cluster import existing_topics
from ontick.services.backup.folder import BackupFolder, BackupManifest, PartitionCopy
from ontick.services.cli.main import main
from support import log
from support.backups import backup, publish_entries, restore, stories
from support.notifier import ANA, in_process, notification, publish
from support.stack import delete_topics, until

EVENTS = "events-0.000001.jsonl.gz"
POSITION = json.encode(Position(at=datetime(2026, 1, 1, tzinfo=UTC), next_offset=0))


def write_backup(path, *records):
    path.mkdir(parents=True)
    folder = BackupFolder(path)
    with folder.new_file("events-0", 1) as lines:
        for record in records:
            lines.write(record)
    about = {"cluster_id": "c", "prefix": "ontick", "taken_at": datetime.now(UTC)}
    folder.write_manifest(
        BackupManifest(**about, number=1, partitions=[PartitionCopy([lines.file])])
    )


def stop_at(stage):
    def on_progress(line):
        if line.startswith(stage):
            raise OntickError("the power went")

    return on_progress


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        (EVENTS, None, f"{EVENTS} is missing"),
        (EVENTS, lambda data: data[:-9], f"{EVENTS} has "),
        (EVENTS, lambda data: data[::-1], f"{EVENTS} has the wrong checksum"),
        ("manifest.json", None, "has no manifest.json"),
        ("manifest.json", lambda data: b"", "manifest.json is damaged"),
        ("manifest.json", lambda data: data[:-9], "manifest.json is damaged"),
        ("manifest.json", lambda data: b"\xff" + data, "manifest.json is damaged"),
        ("manifest.json", lambda data: data.replace(b"ontick", b"other"), "checksum is wrong"),
        ("manifest.json", lambda data: data.replace(b'"v": 1', b'"v": 2'), "backup format 2"),
    ],
)
def test_damage_is_named(folder, capsys, name, damage, message):
    write_backup(folder, POSITION)
    assert main(["restore", str(folder), "--check"]) == 0
    path = folder / name
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    assert main(["restore", str(folder), "--check"]) == 1
    assert message in capsys.readouterr().err


def test_a_manifest_that_an_editor_saved_again_is_whole(folder):
    write_backup(folder, POSITION)
    path = folder / "manifest.json"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert restoring.check_backup(folder).number == 1


@pytest.mark.parametrize(
    ("record", "message"),
    [(POSITION.replace(b'"v":2', b'"v":99'), "a newer ontick wrote it"), (b"{", "truncated")],
)
async def test_a_record_that_cannot_be_read_stops_a_restore_before_it_writes(
    new, folder, record, message
):
    write_backup(folder, POSITION, record)
    with pytest.raises(OntickError, match=f"{EVENTS}.*{message}"):
        await restore(new, folder)
    assert await existing_topics(new.settings) == {}


async def test_a_backup_is_never_harmed_by_the_next(stack, folder, tmp_path):
    with pytest.raises(OntickError, match="there is no topic"):
        await backup(stack, folder)
    with pytest.raises(OntickError, match="has other files"):
        await backup(stack, tmp_path)
    first, second = (story.journal.entries for story in stories(2))
    await publish_entries(stack, 0, first)
    with pytest.raises(OntickError, match="the power went"):
        await backup(stack, folder, on_progress=stop_at("copying the notifications"))
    with pytest.raises(OntickError, match="is partial"):
        restoring.check_backup(folder)
    good = (await backup(stack, folder)).manifest
    assert {path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())} == {0}

    await publish_entries(stack, 1, second)
    with pytest.raises(OntickError, match="the power went"):
        await backup(stack, folder, on_progress=stop_at("copying the notifications"))
    with BackupFolder(folder).locked(writing=False), pytest.raises(OntickError, match="is using"):
        await backup(stack, folder)
    damaged = shutil.copytree(folder, tmp_path / "damaged")
    (damaged / EVENTS).unlink()
    with pytest.raises(OntickError, match=f"{EVENTS} is missing"):
        await backup(stack, damaged)
    elsewhere = BackupFolder(shutil.copytree(folder, tmp_path / "elsewhere"))
    (manifest := elsewhere.read_manifest()).cluster_id = "another"
    elsewhere.write_manifest(manifest)
    with pytest.raises(OntickError, match=r"another log \(its cluster is another"):
        await backup(stack, elsewhere.path)

    delete_topics(stack.settings.kafka, stack.prefix)
    await until(lambda: is_empty(stack))
    await publish_entries(stack, 0, first[:1] + first)
    with pytest.raises(OntickError, match=r"another log \(partition 0 differs"):
        await backup(stack, folder)
    assert restoring.check_backup(folder) == good


async def is_empty(stack):
    return not await existing_topics(stack.settings)


async def test_an_interrupted_restore_stops_every_role_until_it_is_run_again(
    stack, new, folder, monkeypatch
):
    entries = stories(1)[0].journal.entries
    stack.env["ONTICK_PARTITIONS"] = "1"
    await publish_entries(stack, 0, entries)
    await publish(stack, notification("made-after-the-last-event", ANA))
    await backup(stack, folder)
    with pytest.raises(OntickError, match=r"events at .* already has records"):
        await restore(stack, folder)

    async def fail(*args):
        raise OntickError("the power went")

    with monkeypatch.context() as patch:
        patch.setattr(restoring.cluster, "end_restore", fail)
        with pytest.raises(OntickError, match="the power went"):
            await restore(new, folder, partitions=2)
    with pytest.raises(OntickError, match="run `ontick restore` again"):
        await open_topics(new.settings)
    await restore(new, folder)
    assert await log.entries(new, object) == [*filter(not_position, entries), entries[-1]]
    assert await log.records(new, "notifications") == []


def not_position(entry):
    return not isinstance(entry, Position)


async def test_empty_topics_are_used_if_they_fit_and_no_role_has_started(stack, folder):
    write_backup(folder, POSITION)
    async with in_process(stack) as life:
        await until(lambda: life.health.obstacles() == [])
        with pytest.raises(OntickError, match="a notifier is running"):
            await restore(stack, folder)
    with pytest.raises(OntickError, match="exists with 2 partitions, not 3"):
        await restore(stack, folder, partitions=3)
    assert (await restore(stack, folder)).partitions == 2
