"""Runs a report as a worker does, without one."""

import time
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from ontick.events.jobs import JOB
from ontick.events.work import Assignment
from ontick.infra.settings import Settings
from ontick.services.worker.execution import Execution
from ontick.services.worker.kinds.report import execute

RUN_DATE = datetime(2026, 11, 2, tzinfo=UTC)
SQL = "select 1 as id, 'Zoë' as name"
CSV = "id,name\r\n1,Zoë\r\n".encode()
NAME = "sales_2026-11-02_r-1.csv"


def execution_of(folder, destination=None, *, smtp=None, database=None, run=None, **job):
    """By default it reads an empty DuckDB database, and writes to `folder`/out."""
    job = {"id": "sales", "kind": "report", "destination": "out", "sql": SQL} | job
    settings = Settings.model_validate(
        {
            "config": Path(folder) / "ontick.toml",
            "connections": {"default": {"url": database or "duckdb:///:memory:"}},
            "destinations": {"out": {"retry_seconds": 0} | (destination or {"url": "file:out"})},
            "smtp": smtp,
        }
    )
    fields = {"run_id": "r-1", "attempt": 1, "created_at": RUN_DATE, "run_date": RUN_DATE}
    assignment = Assignment(
        job_id=job["id"], job=msgspec.Raw(msgspec.json.encode(job)), **fields | (run or {})
    )
    return Execution("default", JOB.validate_python(job), assignment, settings)


def finish(execution):
    outcome = execute(execution)
    if outcome.delivery:
        try:
            outcome.delivery.deliver()
        finally:
            outcome.delivery.discard()
    return outcome


def report(folder, destination=None, **options):
    return finish(execution_of(folder, destination, **options))


def written(folder, **options):
    """The outcome of a report to a folder, and its one file."""
    outcome = report(folder, **options)
    [path] = (folder / "out").iterdir()
    return outcome, path


def wait_for(probe, timeout=60):
    deadline = time.monotonic() + timeout
    while not (value := probe()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value
