"""A pipeline of a command, real dbt and SQL, from its files to the views, the CLI and the API."""

import json

import pytest
import tomli_w

from support.dbt import write_project
from support.web import Site, people

JOBS = """
jobs:
  - {id: greet, kind: command, command: greet}
  - id: marts
    kind: dbt
    project: shop
    select: [orders+, shops, typo]
    connection: default
    needs: greet
  - {id: all, kind: pipeline, steps: [+marts]}
  - id: built
    kind: query
    sql: "select * from orders where day = '2026-03-18' and region = 'no: 😀'"
"""


@pytest.mark.slow(30)
async def test_a_pipeline_shows_each_dbt_result_and_names_what_failed(stack):
    project = write_project(stack.dir / "shop")
    project["env"]["TOKEN"] = {"secret": "token"}
    settings = {
        "commands": {"greet": {"argv": ["echo", "Hello,", "${params.region}"]}},
        "dbt": {"shop": project},
        "secrets": {"token": {"env": "SHOP_TOKEN"}},
    }
    (stack.dir / "ontick.toml").write_text(tomli_w.dumps(settings))
    (stack.dir / "jobs.yaml").write_text(JOBS)
    stack.serve("scheduler", "projector")
    stack.worker(env={"SHOP_TOKEN": "hunter22"})
    site = Site(stack)
    assert stack.cli("apply", "jobs.yaml").returncode == 0

    given = ("--run-date=2026-03-18", "--param=region=no: 😀", "--full-refresh")
    done = stack.cli("run", "all", *given, "--wait", "--json", timeout=500)

    greet, marts, _ = map(json.loads, done.stdout.splitlines())
    assert (greet["status"], marts["status"]) == ("succeeded", "failed"), done.stdout
    for words in (
        "model broken failed: Runtime Error in model broken (models/broken.sql) Binder Error: "
        'Referenced column "***" not found',
        "test unique_shops_id failed: Got 1 result",
        "'typo' does not match",
    ):
        assert words in marts["error"]
    shown = stack.cli("runs", marts["run_id"]).stdout
    site.wait_ready()
    async with people(site) as person:
        path = f"runs/{marts['run_id']}/dbt-results"
        ours, theirs = await person("viewer", "default"), await person()
        first = await ours.read(path, limit=4)
        rows = first["items"] + (await ours.read(path, cursor=first["next"]))["items"]
        assert (await theirs.get(path)).status_code == 404
    results = {(row["resource_type"], row["name"], row["status"], row["failures"]) for row in rows}
    assert results == {
        ("model", "orders", "success", None),
        ("test", "unique_orders_id", "pass", 0),
        ("model", "broken", "error", None),
        ("model", "after_broken", "skipped", None),
        ("model", "shops", "success", None),
        ("test", "unique_shops_id", "fail", 1),
    }
    assert all(row["seconds"] > 0 for row in rows if row["status"] != "skipped")
    assert {each[:3] for each in results} <= {(*line.split()[:3],) for line in shown.splitlines()}
    log = stack.cli("logs", "all").stdout
    assert "Hello, no: 😀" in log
    assert "Done. PASS=3" in log
    assert "hunter22" not in f"{rows}{log}"
    assert not {"target", "logs"} & {each.name for each in (stack.dir / "shop").iterdir()}
    assert "3 rows" in stack.cli("run", "built", "--wait").stdout
