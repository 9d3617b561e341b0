"""The manual's pages on the views and on `why`, against what there is."""

import re
from pathlib import Path
from typing import get_args

from ontick.events.records import WaitReason
from ontick.projections.why import Cause
from support import bulk

DOCS = Path(__file__).parents[2] / "docs"


def names_on(*pages):
    return {name for page in pages for name in re.findall(r"`(\w+)`", (DOCS / page).read_text())}


async def test_every_view_and_column_is_in_the_manual(db):
    columns = await db.reader.fetch(
        "select table_name, column_name from information_schema.columns "
        "where table_schema = 'ontick'"
    )
    assert {view for view, _ in columns} <= names_on("reference/database.md")
    assert {column for _, column in columns} <= names_on(
        "reference/database.md", "reference/commands.md"
    )


async def test_the_example_queries_find_rows(db):
    await bulk.seed(db)
    (block,) = re.findall(
        r"```sql\n(.*?);\n```", (DOCS / "reference/database.md").read_text(), re.DOTALL
    )
    failing, waiting = [await db.reader.fetch(query) for query in block.split(";")]
    assert [row["error"] for row in failing] == [bulk.ERROR]
    assert [row["wait_message"] for row in waiting] == ["License inactive"]


def test_every_cause_and_wait_is_in_the_manual():
    assert {*get_args(Cause), *get_args(WaitReason)} <= names_on("guides/why.md")
