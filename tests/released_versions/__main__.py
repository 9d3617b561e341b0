"""Records what this checkout stores and publishes, for every later release to be tested against.

    PYTHONPATH=tests .venv/bin/python -m released_versions tests/released_versions/NAME

Run it at a release, once NAME/program.py is there: a copy of the last one, with the new features
added. Never change a folder afterwards.
"""

import asyncio
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from msgspec import json

from ontick.events.schemas import documents
from ontick.infra.local.programs import postgres_programs
from support.stack import Stack, delete_topics, new_database, start_servers

from . import story
from .corpus import PREFIX, Corpus, projected, publish_events, view_rows


def record_the_core(folder):
    recorder = story.record()
    for name, lines in recorder.files.items():
        (folder / f"{name}.jsonl").write_bytes(b"\n".join(lines) + b"\n")
    (folder / "snapshot.jsonl").write_bytes(recorder.snapshot)
    (folder / "final-state.jsonl").write_bytes(recorder.state())
    (folder / "manifest.json").write_bytes(json.encode(recorder.manifest) + b"\n")
    schemas = {name: schema for name, schema in documents().items() if "/" in name}
    write_json(folder / "schemas.json", schemas)


async def record_the_stack(corpus, stack):
    """The database is dumped at the snapshot, so that a later projector has to carry on from it."""
    folder, events = corpus.folder, corpus.lines("events")
    halfway = corpus.document("manifest")["anchor"]["offset"] + 1
    stack.serve("projector")
    await projected(stack, await publish_events(stack, events[:halfway]))
    token = stack.cli("token", "create", "--user", "ana@example.com", "--role", "admin").stdout
    (folder / "token.txt").write_text(token)
    (folder / "database.sql").write_text(dump(stack))
    await projected(stack, await publish_events(stack, events[halfway:]))
    write_json(folder / "views.json", await view_rows(stack))
    names = await corpus.run_program(stack, token.strip())
    (folder / "names.txt").write_text("\n".join(names) + "\n")


def dump(stack):
    command = [postgres_programs() / "pg_dump", "--inserts", "--no-owner", stack.database_url]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    # Without psql's own commands, and the settings that only some versions of PostgreSQL know.
    text = re.sub(r"^(--|\\|SET \w+_timeout).*\n", "", text, flags=re.MULTILINE)
    return re.sub(r"\n{2,}", "\n", text).replace(stack.prefix, PREFIX)


def write_json(path, entries):
    """A line for each key."""
    lines = [json.encode(key) + b":" + json.encode(value) for key, value in entries.items()]
    path.write_bytes(b"{\n" + b",\n".join(lines) + b"\n}\n")


def main(corpus):
    record_the_core(corpus.folder)
    with (
        tempfile.TemporaryDirectory() as scratch,
        start_servers(Path(scratch)) as servers,
        new_database(servers.database_url) as url,
    ):
        stack = Stack(servers.kafka, url, Path(scratch) / "stack")
        try:
            asyncio.run(record_the_stack(corpus, stack))
        finally:
            stack.close()
            delete_topics(servers.kafka, stack.prefix)


main(Corpus(sys.argv[1]))
