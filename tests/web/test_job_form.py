from pathlib import Path
from typing import Literal

import pytest

from ontick.events.fields import Name, Seconds
from ontick.events.jobs import JOB, Names, TaskJob
from ontick.services.manifest import load
from ontick.services.web.console.edits import edited, texts_of
from ontick.services.web.console.job_fields import KINDS, MODELS, controls_of

DEMO = Path(__file__).parents[2] / "services/demo/jobs.yaml"
JOBS = [command["job"] for command in load(DEMO) if command["type"] == "job.put"]
JOBS += [
    {"id": "whole", "kind": "pipeline", "steps": ["a", "b"], "time_slice": {"days": 1}},
    {"id": "tidy", "kind": "query", "sql": "vacuum", "transaction": False, "needs": ["a"]},
    {"id": "last", "kind": "model", "sql": "select 1", "after_all": ["a", "b"], "back_runs": 2},
    {"id": "d", "kind": "dbt", "project": "shop", "verb": "run", "select": ["tag:a,tag:b", "+c"]},
    {"id": "m", "kind": "dataset", "sql": "select 1", "refresh": "merge", "key": ["a, b", "c"]},
    {"id": "g", "kind": "datagroup", "files": "inbox", "pattern": "*.csv"},
    {"id": "l", "kind": "load", "files": "inbox", "delimiter": " ", "decimal": ",", "format": "tsv"}
    | {"pattern": "*", "columns": {"zip": "text"}, "params": {"b": 1e20, "a": None}},
    {"id": "r", "kind": "report", "sql": "select 1", "destination": "mail", "send_if": "no_rows"}
    | {"attach": False, "body_rows": 5, "to": ['"Lee, Ana" <ana@example.com>', "bo@example.com"]},
    {"id": "c", "kind": "task", "handler": "noop", "cron": "0 9 * * *", "timezone": "Asia/Tokyo"}
    | {"business_days": "last", "holidays": "JP", "except_dates": ["2027-01-04", "2027-01-05"]}
    | {"starts_at": "2027-01-01", "ends_at": "2027-12-31 09:00", "jitter_seconds": 30},
]


def save(opened, current=None, **typed):
    """Opens the form on one definition, and sends it, as a browser would, over another."""
    controls = controls_of(opened["kind"])
    sent = {name: text.replace("\n", "\r\n") for name, text in texts_of(controls, opened).items()}
    return edited(controls, current or opened, sent | typed)


def test_every_kind_is_offered_and_tried():
    assert {job["kind"] for job in JOBS} == KINDS.keys() == MODELS.keys()


def test_every_field_of_every_kind_is_in_the_form():
    for kind, model in MODELS.items():
        assert {"kind", *(each.name for each in controls_of(kind))} == model.model_fields.keys()


def test_a_new_field_needs_no_code_in_the_form(monkeypatch):
    class Later(TaskJob):
        loud: bool = False
        mood: Literal["calm", "keen"] | None = None
        nap_seconds: Seconds = 0
        friends: Names = ()
        home: Name | None = None
        shapes: dict[str, int] | None = None

    monkeypatch.setitem(MODELS, "later", Later)
    new = [each for each in controls_of("later") if each.name not in TaskJob.model_fields]
    assert [(each.input.label, each.widget) for each in new] == [
        ("Loud", "toggle"),
        ("Mood", "choice"),
        ("Nap seconds", "number"),
        ("Friends", "list"),
        ("Home", "text"),
        ("Shapes", "json"),
    ]


@pytest.mark.parametrize("job", JOBS, ids=lambda job: job["id"])
def test_a_form_spells_the_same_job_again(job):
    assert save(job)[:3] == (job, {}, set())
    typed = save(job, {"kind": job["kind"]}, seen="")
    assert (JOB.validate_python(typed.definition), typed.mistakes) == (JOB.validate_python(job), {})


def test_only_what_was_changed_is_written():
    opened = {"id": "a", "kind": "report", "to": ["Lee, Ana"], "limit": None, "subject": "Old"}
    meanwhile = opened | {"retries": 3, "from_a_later_release": True}
    edit = save(opened, meanwhile, name=" New ", subject="")
    del meanwhile["subject"]
    assert (edit.definition, edit.mistakes) == (meanwhile | {"name": "New"}, {})


def test_a_field_that_two_people_changed_is_written_only_after_a_warning():
    opened = {"id": "a", "kind": "query", "sql": "select 1"}
    meanwhile = opened | {"sql": "select 2", "retries": 3}
    first = save(opened, meanwhile, sql="select 3", retries="3")
    assert first.mistakes.keys() == {"sql"} and "select 2" in first.mistakes["sql"]
    second = edited(controls_of("query"), meanwhile, first.texts)
    assert (second.definition, second.mistakes) == (meanwhile | {"sql": "select 3"}, {})


@pytest.mark.parametrize(
    ("field", "text", "value"),
    [
        ("time_slice", "1 Day", {"days": 1}),
        ("time_slice", "6h", {"hours": 6}),
        ("notify", "a@example.com; b@example.com,", ["a@example.com", "b@example.com"]),
        ("after_any", '"a", "b"\r\nc', ["a", "b", "c"]),
        ("to", 'a"b, c', ['a"b', "c"]),
        ("limit", "None", None),
        ("metered", "no", False),
        ("priority", " -5", -5),
    ],
)
def test_text_is_read_as_people_type_it(field, text, value):
    job = {"id": "a", "kind": "report"}
    assert save(job, **{field: text})[:2] == (job | {field: value}, {})


def test_text_that_is_unclear_is_a_mistake():
    typed = {"limit": "1,000", "time_slice": "2", "chart": "{type: bar}"}
    assert save({"id": "a", "kind": "report"}, **typed).mistakes.keys() == typed.keys()
