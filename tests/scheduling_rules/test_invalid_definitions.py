"""A table job that can be saved and cannot be run."""

import pytest

from support.sim import Sim


@pytest.mark.parametrize(
    ("kind", "fields", "words"),
    [
        ("dataset", {"sql": "select 1; select 2"}, "one query"),
        ("dataset", {"sql": " -- nothing"}, "empty"),
        ("model", {"sql": "delete from t"}, "not a query"),
        ("graph", {"edges_sql": "select (1"}, "edges_sql"),
        ("dataset", {"built_on": "missing"}, "no such model"),
        ("graph", {"built_on": "task"}, "not a model"),
    ],
)
def test_an_invalid_job_is_saved_and_gets_no_run(kind, fields, words):
    sim = Sim()
    sim.put("task")
    sim.put("a", kind, cron="0 * * * *", **fields)
    assert words in sim.job("a")["validation_error"]
    assert sim.ask("job.run", "a").code == "invalid_definition"
    sim.until("02:30")
    assert sim.runs("status") == []
    assert sim.skips("reason") == ["invalid_definition"] * 2
    assert sim.notes("kind at run_id") == [("failure", "01:00", None)]


@pytest.mark.parametrize(
    "sql",
    ["select nothing from nowhere;", "with a as (select ';') select * from a -- ;", "from t"],
)
def test_what_only_the_database_could_refuse_is_valid(sql):
    sim = Sim()
    sim.put("a", "dataset", sql=sql)
    assert sim.job("a")["validation_error"] is None


def test_validity_follows_the_model_and_the_initial_run_waits_for_it():
    sim = Sim()
    sim.put("d", "dataset", built_on="m", run_on_create=True)
    sim.until("00:40")
    sim.put("m", "model")
    assert sim.runs("trigger created_at") == [("initial", "00:40")]
    sim.do("job.delete", "m")
    assert "no such model" in sim.job("d")["validation_error"]


def test_a_waiting_run_fails_on_admission_and_is_not_retried():
    sim = Sim()
    sim.settings(licensed=False)
    sim.put("d", "dataset")
    sim.run("d")
    sim.put("d", "dataset", sql="drop table t", retries=2)
    assert sim.runs("status") == ["pending"]
    sim.settings(licensed=True)
    assert sim.runs("status error_code attempt") == [("failed", "invalid_definition", 1)]
    assert "queued" not in sim.statuses("status")


def test_a_cascade_to_an_invalid_job_is_skipped():
    sim = Sim()
    sim.put("m", "model", cron="0 1 * * *")
    sim.put("d", "dataset", built_on="m", sql="")
    sim.until("01:30")
    assert sim.skips("job_id reason scheduled_for") == [("d", "invalid_definition", None)]
    assert sim.notes("job_id kind") == [("d", "failure")]
