"""A project with a pipeline, from its files to its runs."""

import io
import json
import re
from pathlib import Path

import pytest

from support.cli import task

JOBS = """
vars: {middle: count}
jobs:
  - {id: first, kind: task, handler: count}
  - {id: left, kind: task, handler: "${vars.middle}", params: {text: no rows}, needs: first}
  - {id: right, kind: task, handler: count, needs: first}
  - {id: last, kind: task, handler: count, needs: [left, right]}
  - {id: nightly, kind: pipeline, time_slice: {days: 1}, steps: [+last]}
"""


@pytest.fixture
def broken(ontick):
    """A diamond whose left side fails."""
    Path("jobs.yaml").write_text(JOBS)
    ontick("apply", ".", "--var", "middle=fail")
    return ontick


def records(done):
    return [json.loads(line) for line in done.lines]


def test_a_failed_pipeline_is_shown_explained_and_finished(broken):
    ontick = broken
    done = ontick("run", "nightly", "--run-date", "2024-05-06", "--wait", status=1)
    assert dict(re.findall(r"Step (\w+) (\w+)", done.out)) == {
        "first": "succeeded", "left": "failed", "right": "succeeded", "last": "skipped",
    }  # fmt: skip
    advice = done.err.splitlines()[-1].partition(": ontick ")[2].split()
    run, *steps = ontick.json("runs", advice[1])
    assert [step["job_id"] for step in steps] == ["first", "left", "right", "last"]
    assert re.search(r"left +failed .* no rows", ontick("runs", "nightly").out)
    assert "left" in ontick("why", steps[3]["run_id"]).out
    assert "is a step" in ontick("rerun", steps[1]["run_id"], "--failed", status=1).err

    assert ontick("apply", ".").lines[0] == "updated job left: handler"
    *steps, again = records(ontick(*advice, "--wait", "--json"))
    assert [step["job_id"] for step in steps] == ["left", "last"]
    assert (again["rerun_of"], again["historical"]) == (run["run_id"], True)
    assert {each["run_date"] for each in (*steps, again)} == {"2024-05-06T00:00:00Z"}
    assert "nothing in run" in ontick("rerun", again["run_id"], "--failed", status=1).err

    part = records(ontick("run", "nightly", "--steps", "last,first", "--wait", "--json"))
    assert [each["job_id"] for each in part] == ["first", "last", "nightly"]
    assert "names no step" in ontick("run", "nightly", "--steps", "", status=1).err


def test_a_backfill_says_what_it_covers_and_how_it_went(broken):
    words = ["backfill", "nightly", "--from=2024-03-01", "--to=2024-03-03", "--parallel=2"]
    covered = "The slices cover 2024-02-29 up to, but not including, 2024-03-03."
    said = broken(*words, "--wait", status=1).err.splitlines()
    assert said[:2] == ["Created 3 runs of nightly.", covered]
    assert [line[:5] for line in said if line.startswith("[")] == ["[1/3]", "[2/3]", "[3/3]"]
    assert said[-4] == "The backfill made 3 runs: 3 failed."
    assert re.fullmatch(r"  2024-02-29 failed: ontick rerun \S+ --failed", said[-3])
    assert broken(*words).lines[1] == covered


def test_a_rerun_starts_followers_as_the_original_did(ontick):
    ontick.apply(task("job"), task("follower", after_any="job"))
    for flags, followers in (([], 2), (["--run-date", "2024-05-06"], 2)):
        run = ontick.json("run", "job", *flags, "--wait")
        ontick("rerun", run["run_id"], "--wait")
        assert len(ontick.json("runs", "follower")) == followers


def test_inferred_needs_can_be_reversed_and_reach_saved_jobs(ontick):
    def model(job_id, table):
        return {"id": job_id, "kind": "model", "published": True, "sql": f"select * from {table}"}

    everything = {"id": "p", "kind": "pipeline", "steps": ["+c"]}
    ontick.apply(model("a", "raw"), model("b", "a"), model("c", "b"), everything)
    turned = everything | {"steps": ["+a"]}
    ontick.apply(turned, model("a", "b"), model("b", "c"), model("c", "raw"))
    stored = ontick.definitions()
    assert [job.get("needs") or job.get("steps") for job in stored] == [
        ["b"], ["c"], None, ["c", "b", "a"],
    ]  # fmt: skip
    assert ontick.apply(turned, model("a", "b")).lines == ["2 unchanged."]


def test_a_dry_run_and_an_apply_warn_of_the_same_things(ontick):
    jobs = [
        {"id": "typo", "kind": "query", "sql": "selct * frm x", "connection": "nowhere"},
        {"id": "draft", "kind": "model", "sql": "select 1", "cron": "0 0 29 2 *"},
        {"id": "p", "kind": "pipeline", "steps": ["draft", "absent"]},
    ]
    warnings = ontick.apply(*jobs, flags=["--dry-run"]).err
    assert ontick.apply(*jobs).err == warnings
    for words in ("'selct'", "'nowhere'", "on its schedule", "run of p", "no job 'absent'"):
        assert words in warnings


def test_an_org_is_deleted_only_by_its_name_given_twice(ontick, monkeypatch):
    ontick.apply(task("job"))
    monkeypatch.setattr("sys.stdin", io.StringIO(ontick.org))
    assert "add --confirm" in ontick("delete-org", ontick.org, status=1).err
    assert "Nothing was deleted" in ontick("delete-org", ontick.org, "--confirm=y", status=1).err
    assert ontick.definitions() == [task("job")]
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    assert ontick("delete-org", ontick.org).out.startswith(f"Deleted org {ontick.org}.")
    assert ontick.definitions() == []
