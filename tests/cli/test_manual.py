"""Runs the examples on the manual's pages about the command line, Python and the contract."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest

from ontick.events import commands, jobs, records
from support.cli import workers_joined

DOCS = Path(__file__).parents[2] / "docs"
PAGES = ("reference/cli.md", "reference/python.md", "reference/commands.md")


def blocks(page):
    """Each fenced block's language and text, and the file that its first line names, if any."""
    for language, text in re.findall(r"```(\w+)\n(.*?)```", (DOCS / page).read_text(), re.DOTALL):
        named = re.match(r"# (\w+\.\w+)\n", text)
        yield language, text, named and named[1]


async def test_the_examples_run(stack):
    examples = [block for page in PAGES for block in blocks(page)]
    for _, text, file in examples:
        if file:
            (stack.dir / file).write_text(text)
    stack.serve("scheduler", "projector")
    stack.worker("--import", "exports")
    await workers_joined(stack, 1)

    for language, text, _ in examples:
        if language == "sh":
            for line in text.splitlines():
                done = stack.cli(*shlex.split(line)[1:])
                assert done.returncode == 0, line + done.stderr
        elif language == "python":
            python = [sys.executable, "-c", text]
            subprocess.run(python, cwd=stack.dir, env=stack.env, timeout=120, check=True)
        elif language == "json":
            async with stack.client() as client:
                assert (await client.send(json.loads(text))).ok
    ran = await stack.sql("select distinct job_id from ontick.runs where status = 'succeeded'")
    assert {row["job_id"] for row in ran} >= {"nightly", "export", "sales"}


MODELS = [
    *commands.COMMAND_TYPES.values(),
    *(commands.SettingsChange, commands.AgentDefinition, commands.QueryDefinition),
    *get_args(get_args(jobs.Job)[0]),
]
RECORDS = (records.RunStatus, records.Result, records.Notification, records.Skip)
ENUMS = (records.Status, records.WaitReason, records.ErrorCode, records.RejectionCode)


@pytest.mark.parametrize(
    "names",
    [
        {*commands.COMMAND_TYPES},
        {each.alias or name for model in MODELS for name, each in model.model_fields.items()},
        {name for record in (*RECORDS, records.DeadLetter) for name in record.__struct_fields__},
        {value for enum in ENUMS for value in get_args(enum)},
    ],
    ids=["commands", "their fields", "records' fields", "values"],
)
def test_the_contract_page_leaves_nothing_out(names):
    assert names <= set(re.findall(r"[\w.]*\w", (DOCS / "reference/commands.md").read_text()))
