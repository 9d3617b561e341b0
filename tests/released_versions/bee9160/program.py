"""A user's program, written against bee9160. It must keep working, so it is never edited.

It runs on a stack that holds this folder's history, beside `ontick worker --import program`.
It writes every public name that it finds to the file that its argument names.
"""

import asyncio
import contextlib
import inspect
import io
import json
import os
import re
import runpy
import sys
from datetime import UTC, datetime
from pathlib import Path

import httpx
import psycopg

import ontick

COMMANDS = """apply backfill cancel clock-reset cron delete demo forecast jobs pause queue rebuild
    rerun resume run runs serve simulate token transfer up watch why worker""".split()  # noqa: SIM905
JOBS = """
jobs:
  - {id: export, kind: task, handler: count, params: {regions: [eu]}, cron: "0 0 1 1 *"}
  - {id: after, kind: task, handler: noop, after_any: export}
"""


@ontick.task("count")
def count(run: ontick.RunContext) -> int:
    assert run.job_id and run.run_id and run.attempt == 1 and run.run_date.tzinfo
    return len(run.params["regions"])


def cli(*args):
    """Runs `python -m ontick` in this process, which is much quicker than starting one."""
    sys.argv = ["ontick", *args]
    out = io.TextIOWrapper(io.BytesIO(), write_through=True)
    with contextlib.redirect_stdout(out):
        try:
            runpy.run_module("ontick", run_name="__main__")
        except SystemExit as ending:
            assert not ending.code, args
    return out.buffer.getvalue().decode()


async def use_python():
    day = datetime(2026, 11, 2, tzinfo=UTC)
    assert count(ontick.RunContext(run_id="1", job_id="a", run_date=day, params={"regions": [1]}))
    job = {"id": "regions", "kind": "task", "handler": "count", "params": {"regions": ["eu", "us"]}}
    run_it = {"type": "job.run", "job_id": "regions", "command_id": "twice"}
    async with ontick.Client(org="default", actor="ana@example.com") as client:
        assert (await client.send({"type": "job.put", "job": job}, timeout=90)).ok
        async with client.statuses(job_id="regions") as statuses:
            first, repeat = await client.send_all([run_it, run_it])
            async for run in statuses:
                if run.finished_at:
                    break
        assert first.run_ids == repeat.run_ids == (run.run_id,)
        assert (run.status, run.row_count, run.trigger) == ("succeeded", 2, "manual")
        missing = await client.send({"type": "job.run", "job_id": "absent"})
        assert (missing.ok, missing.code) == (False, "not_found")
    assert issubclass(ontick.NoAnswer, ontick.OntickError)
    assert issubclass(ontick.Unreachable, ontick.OntickError)


def use_the_command_line():
    Path("jobs.yaml").write_text(JOBS)
    applied = json.loads(cli("apply", "jobs.yaml", "--json"))
    assert [(each["id"], each["result"]["ok"]) for each in applied] == [
        ("export", True),
        ("after", True),
    ]
    cli("run", "export", "--wait", "--run-date", "2026-01-05")
    (run,) = json.loads(cli("runs", "export", "--status", "succeeded", "--json"))
    assert run["row_count"] == 1 and run["run_date"].startswith("2026-01-05")
    cli("pause", "export")
    jobs = {job["job_id"]: job for job in json.loads(cli("jobs", "--json"))}
    assert not jobs["export"]["active"] and jobs["sales"]["kind"] == "model"
    assert jobs["imported"]["cron"] == "0 0 L * *"
    assert "export" in cli("why", "export")
    assert "2027" in cli("cron", "0 0 1 1 *", "--after", "2026-06-01", "--count", "1")


def use_http(http):
    def get(path, **params):
        return http.get(f"/api/v1/orgs/default{path}", params=params).raise_for_status().json()

    command = {"type": "job.resume", "job_id": "export", "catch_up": False}
    assert http.post("/api/v1/orgs/default/commands", json=command).json()["ok"]
    assert get("")["timezone"] == "Asia/Kolkata"
    assert get("/jobs/sales")["definition"]["sql"] == "select 1"
    (run,) = get("/runs", job_id="sales", status="succeeded", limit=5)["items"]
    assert get(f"/runs/{run['run_id']}")["row_count"] == 12
    steps = get(f"/runs/{run['run_id']}/transitions")["items"]
    assert [step["status"] for step in steps] == ["pending", "queued", "running", "succeeded"]
    assert get("/queries/totals")["sql"] == "select 'नमस्ते'"
    assert "failure" in {each["kind"] for each in get("/notifications")["items"]}
    assert http.get("/api/v1/orgs/other/jobs").json()["code"] == "forbidden"


def use_sql(database):
    query = """SELECT j.owner, h.row_count FROM ontick.jobs j JOIN ontick.run_history h
               USING (org, job_id) WHERE job_id = 'sales' AND h.status = 'succeeded'"""
    assert database.execute(query).fetchall() == [("ana@example.com", 12)]


def public_names(http, database):
    client = ontick.Client
    for function in (client, client.send, client.send_all, client.statuses, ontick.RunContext):
        for name in inspect.signature(function).parameters:
            yield f"python {function.__name__}({name})"
    yield from (f"python {name}" for name in ontick.__all__)
    yield from (f"setting {name}" for name in ontick.Settings.model_fields)
    for command in COMMANDS:
        for option in re.findall(r"^  (?:-\w, )?(--[a-z-]+)", cli(command, "--help"), re.MULTILINE):
            yield f"cli {command} {option}"
    for path, methods in http.get("/openapi.json").json()["paths"].items():
        for method, route in methods.items():
            yield f"http {method} {path}"
            yield from (f"http {method} {path} {p['name']}" for p in route.get("parameters", ()))
    columns = """SELECT table_name, column_name, data_type FROM information_schema.columns
                 WHERE table_schema = 'ontick'"""
    yield from ("sql {}.{} {}".format(*row) for row in database.execute(columns))


if __name__ == "__main__":
    names_file = Path(sys.argv[1])
    asyncio.run(use_python())
    use_the_command_line()
    bearer = {"Authorization": f"Bearer {os.environ['ONTICK_TOKEN']}"}
    with (
        httpx.Client(
            base_url=os.environ["ONTICK_URL"], headers=bearer, timeout=60, trust_env=False
        ) as http,
        psycopg.connect(os.environ["ONTICK_DATABASE_URL"], autocommit=True) as database,
    ):
        use_http(http)
        use_sql(database)
        names_file.write_text("\n".join(sorted(set(public_names(http, database)))) + "\n")
