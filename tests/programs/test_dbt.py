"""dbt jobs. dbt is slow to start, so outside `make soak` only test_on_the_stack.py starts it."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from pydantic import ValidationError

from ontick.events.dbt import DbtResult
from ontick.events.jobs import JOB
from ontick.services.worker.execution import RunFailed, Stopped
from ontick.services.worker.kinds import dbt
from ontick.services.worker.programs.dbt_results import MAX_RESULTS_BYTES, DbtReport
from support.dbt import write_project
from support.warehouse import execute, wait_until

DBT = {"kind": "dbt", "project": "shop"}


@pytest.fixture
def settings(tmp_path):
    return {"dbt": {"shop": write_project(tmp_path / "shop")}}


def failure(run):
    with pytest.raises(RunFailed) as raised:
        execute(run)
    return raised.value


@pytest.mark.parametrize(
    ("org", "params", "reason"),
    [
        ("other", {}, "no dbt project 'shop' for the org 'other'"),
        ("default", {"k": "{{ 1 + 1 }}"}, "would run as Jinja"),
        ("default", {"k": [{"{% if 1 %}": 1}]}, "would run as Jinja"),
        ("default", {"run_date": "today"}, "hide the run's own date"),
    ],
)
def test_what_is_refused_before_dbt_starts(prepare, org, params, reason):
    run = prepare(DBT, {"dbt": {"shop": {"folder": "."}}}, org, params=params)
    assert reason in str(failure(run))


def test_a_job_gives_dbt_only_selectors_and_vars(prepare, tmp_path):
    with pytest.raises(ValidationError, match="is an option of dbt"):
        JOB.validate_python(DBT | {"id": "a", "exclude": ["orders", "--target=prod"]})
    params = {"big": 1e22, "text": "007", "--target": "prod", "lines": "a\n\nb " * 50}
    run = prepare(
        DBT | {"verb": "test"}, {"dbt": {"shop": {"folder": "."}}}, params=params, full_refresh=True
    )
    *options, given = dbt._options(run, run.settings.dbt["shop"], tmp_path, "target")
    assert yaml.safe_load(given) == params | {"run_date": "2026-03-18T09:30:00Z"}
    assert not {"--target", "--full-refresh"} & {*options}


def test_a_huge_project_keeps_its_failures_and_says_what_it_left_out():
    passed = [DbtResult(f"test.shop.{'t' * 60}{n}", "pass", 0.1) for n in range(10_000)]
    report = DbtReport([*passed, DbtResult("model.shop.last", "error", message="No")], [], [])
    assert report.kept[-1].name == "last"
    assert len(json.dumps([each.unique_id for each in report.kept])) < MAX_RESULTS_BYTES
    assert report.failure == (
        "model last failed: No\nIn all: 10,000 pass, 1 error; "
        f"{10_001 - len(report.kept):,} of these results are only in the log"
    )


@pytest.mark.soak
def test_runs_of_one_project_overlap_and_take_turns_on_the_file(prepare, settings):
    job = DBT | {"connection": "default", "verb": "run", "select": "orders"}
    runs = [prepare(job, settings), prepare(job, settings)]
    in_memory = {"dbt": {"shop": settings["dbt"]["shop"] | {"target": "dev"}}}
    runs.append(prepare(DBT | {"exclude": ["broken+", "shops"]}, in_memory))
    with ThreadPoolExecutor() as threads:
        notes = [outcome.note for outcome in threads.map(execute, runs)]
    assert notes == ["1 success", "1 success", "1 success, 1 pass"]
    count = prepare({"kind": "query", "sql": "select * from orders"}, {})
    assert execute(count).row_count == 6
    execute(prepare(job, settings, full_refresh=True))
    assert execute(count).row_count == 3


@pytest.mark.soak
def test_a_run_that_builds_nothing_fails_and_says_why(prepare, settings, tmp_path):
    assert "'typo' does not match" in str(failure(prepare(DBT | {"select": "typo"}, settings)))
    (tmp_path / "shop/models/lost.sql").write_text("select * from {{ ref('nowhere') }}")
    reason = str(failure(prepare(DBT, settings)))
    assert reason.startswith("dbt stopped: Compilation Error")
    assert "'nowhere' which was not found" in reason


@pytest.mark.soak
def test_a_stop_lets_dbt_cancel_its_queries(prepare, settings, tmp_path):
    (tmp_path / "shop/models/endless.sql").write_text(
        "{{ config(materialized='table') }} select sum(hash(n)) from range(10000000000000) t(n)"
    )
    run = prepare(DBT | {"select": "endless"}, settings)
    with ThreadPoolExecutor() as threads:
        running = threads.submit(execute, run)
        wait_until(lambda: "START" in run.log.last_lines() or running.done(), 300)
        run.stop.request()
        assert isinstance(running.exception(), Stopped)
    assert any("CANCEL" in text for _, text in run.log.take()[0])
