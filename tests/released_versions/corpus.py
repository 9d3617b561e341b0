"""One release's folder of recordings, and what both recording and checking it need of a stack."""

import subprocess
import sys
from pathlib import Path

from msgspec import json

from ontick.infra.local.ports import claim_port
from support import log
from support.stack import until

# What these views and columns show depends on the time at which they are read.
_CHANGING_VIEWS = ("capacity", "projection_status")
_CHANGING_COLUMNS = "{next_run_at,next_full_run_at,next_run_text,next_full_run_text}"
# Stands for the stack's topic prefix in the dump.
PREFIX = "recorded-prefix"


class Corpus:
    def __init__(self, folder):
        self.folder = Path(folder).absolute()

    def lines(self, name):
        return (self.folder / f"{name}.jsonl").read_bytes().splitlines()

    def records(self, name):
        return [json.decode(line) for line in self.lines(name)]

    def document(self, name):
        return json.decode((self.folder / f"{name}.json").read_bytes())

    async def run_program(self, stack, token):
        """Starts the rest of the stack, and returns the public names that the program found."""
        port = claim_port()
        server = stack.serve("scheduler", "web", "--port", port)
        stack.worker("--import", "program", env={"PYTHONPATH": str(self.folder)})
        await until(lambda: "serving the console" in server.log)
        ran = subprocess.run(
            [sys.executable, self.folder / "program.py", "names.txt"],
            cwd=stack.dir,
            env=stack.env | {"ONTICK_URL": f"http://127.0.0.1:{port}", "ONTICK_TOKEN": token},
            capture_output=True,
            text=True,
            timeout=240,
        )
        assert ran.returncode == 0, ran.stderr
        return (stack.dir / "names.txt").read_text().splitlines()


async def publish_events(stack, lines):
    """Returns the offset after the last of them."""
    return await log.publish(stack, await log.home(stack, "events"), *lines) + 1


async def projected(stack, offset):
    query = "select 1 from ontick.projection_status where next_offset = $1"
    await until(lambda: stack.sql(query, offset))


async def view_rows(stack):
    names = await stack.sql("select viewname from pg_views where schemaname = 'ontick' order by 1")
    views = {}
    for (name,) in names:
        if name not in _CHANGING_VIEWS:
            row = f"(to_jsonb(v) - '{_CHANGING_COLUMNS}'::text[])::text"
            rows = await stack.sql(f"select {row} from ontick.{name} v order by 1")
            views[name] = [json.decode(text) for (text,) in rows]
    return views
