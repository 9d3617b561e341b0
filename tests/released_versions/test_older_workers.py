"""A worker of the first release is given only orders that it can read and carry out."""

from pathlib import Path

import pytest
from jsonschema import validate
from msgspec import json
from released_versions.corpus import Corpus

from ontick.events.times import FOREVER
from ontick.events.work import PROTOCOL, Join
from support.sim import Sim

SCHEMAS = Corpus(Path(__file__).parent / "bee9160").document("schemas")
KINDS = ("task", "query", "dataset", "model", "graph", "archive", "report", "quality")


def join(sim, worker, **declared):
    sim.send(
        Join(org="default", worker=worker, agent="default", slots=50, render_slots=5, **declared)
    )
    sim.core.set_last_heartbeat("default", worker, FOREVER)


def assigned(sim, worker):
    ours = (each for each in sim.orders if each.worker == worker)
    return {assignment.job_id for orders in ours for assignment in orders.assign}


def test_its_orders_fit_the_schemas_of_its_release():
    sim = Sim(workers=())
    join(sim, "old")
    sim.put("up")
    for kind in KINDS:
        new = {"needs": ["up"], "after_all": ["up"], "time_slice": {"days": 1}}
        sim.put(kind, kind, run_on_create=False, **new)
    sim.do("job.put", job={"id": "all", "kind": "pipeline", "steps": KINDS})
    sim.run("all")
    assert assigned(sim, "old") == set(KINDS)
    for orders in json.decode(json.encode(sim.orders)):
        validate(orders, SCHEMAS["records/orders.json"])
        for assignment in orders["assign"]:
            # That release checks this in code, so its schema does not say it.
            takes_dates = assignment["job"]["kind"] in ("quality", "report", "task")
            assert ("time_slice" in assignment["job"]) == takes_dates
            validate(
                {"type": "job.put", "job": assignment["job"]}, SCHEMAS["commands/job.put.json"]
            )


@pytest.mark.parametrize(
    ("kind", "fields", "run"),
    [
        ("query", {"transaction": False}, {}),
        ("query", {"sql": "select ${rd}"}, {}),
        ("model", {"refresh": "incremental", "time_column": "at"}, {"run_date": "2026-01-01"}),
        ("quality", {"rules": [{"type": "not_null", "column": "n", "severity": "warn"}]}, {}),
        ("quality", {"rules": [{"type": "freshness", "column": "at", "max_age_seconds": 60}]}, {}),
    ],
)
def test_a_run_that_needs_more_waits_for_a_newer_worker(kind, fields, run):
    sim = Sim(workers=())
    join(sim, "old")
    sim.put("job", kind, run_on_create=False, **fields)
    sim.run("job", **run)
    assert sim.runs("wait_reason") == ["worker_outdated"]
    join(sim, "new", protocol=PROTOCOL)
    assert (assigned(sim, "old"), assigned(sim, "new")) == (set(), {"job"})
