"""Runs job kinds directly, on real DuckDB files and PostgreSQL databases."""

import importlib
import secrets
import time
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest

from ontick.events.jobs import JOB
from ontick.events.work import Assignment
from ontick.infra.settings import Settings
from ontick.services.worker.databases import open_database
from ontick.services.worker.execution import Execution, RunFailed

# A Wednesday.
NOW = datetime(2026, 3, 18, 9, 30, tzinfo=UTC)
DIALECTS = {"duckdb": "duckdb", "postgresql": "postgres", "mariadb": "mysql"}
ENDLESS = {
    "duckdb": "select count(*) as n from range(10000000000000) t(i) where hash(i) = 1",
    "postgres": "select 1 as n from pg_sleep(600)",
    "mysql": "select sleep(600) as n",
}


def execution(settings, job, org="default", **assignment):
    given = {"run_id": secrets.token_hex(4), "attempt": 1, "created_at": NOW, "run_date": NOW}
    job = JOB.validate_python({"id": "out"} | job)
    return Execution(org, job, Assignment(job_id=job.id, job=b"{}", **given | assignment), settings)


def execute(run):
    return importlib.import_module(f"ontick.services.worker.kinds.{run.job.kind}").execute(run)


def settings_for(**urls):
    return Settings(connections={name: {"url": url} for name, url in urls.items()})


def wait_until(probe, timeout=60):
    deadline = time.monotonic() + timeout
    while not (value := probe()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return value


class Warehouse:
    """One database, which is the `default` connection of the jobs that it runs."""

    def __init__(self, url, **others):
        self.url = url
        self.dialect = DIALECTS[url.partition(":")[0]]
        self.settings = settings_for(default=url, **others)

    @contextmanager
    def session(self):
        with open_database(self.execution({"kind": "query", "sql": "-"}), "default") as database:
            yield database

    def do(self, script):
        with self.session() as database:
            return database.run_script(script)

    def rows(self, sql):
        with self.session() as database:
            return database.rows(sql)

    def value(self, sql):
        return self.rows(sql)[0][0]

    def column(self, sql):
        return [row[0] for row in self.rows(sql)]

    def tables(self):
        return self.column(
            "select table_name from information_schema.tables"
            " where table_schema not in ('pg_catalog', 'information_schema')"
            " and table_type = 'BASE TABLE' order by 1"
        )

    def execution(self, job, **assignment):
        return execution(self.settings, job, **assignment)

    def run(self, job, **assignment):
        return execute(self.execution(job, **assignment))

    def failure(self, job, **assignment):
        with pytest.raises(RunFailed) as raised:
            self.run(job, **assignment)
        return raised.value
