from pathlib import Path

import pytest

from ontick.events.jobs import JOB
from ontick.services.manifest import load
from ontick.services.web.console import job_form
from ontick.services.web.console.job_fields import KINDS, MODELS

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
]


def submitted(definition, **typed):
    """The form as a browser sends it back."""
    texts = job_form.texts_of(definition["kind"], definition)
    sent = {name: text.replace("\n", "\r\n") for name, text in texts.items() if text}
    return sent | {"seen": job_form.fingerprint(texts)} | typed


def test_every_kind_is_offered_and_tried():
    assert {job["kind"] for job in JOBS} == KINDS.keys() == MODELS.keys()


def test_every_field_of_every_kind_is_in_the_form():
    for kind, model in MODELS.items():
        assert {each.name for each in job_form.controls(kind)} == model.model_fields.keys() - {
            "kind"
        }


@pytest.mark.parametrize("job", JOBS, ids=lambda job: job["id"])
def test_a_form_spells_the_same_job_again(job):
    kind = job["kind"]
    assert job_form.edited(kind, job, submitted(job)) == (job, {})
    blank = job_form.fingerprint(job_form.texts_of(kind, {}))
    typed, mistakes = job_form.edited(kind, {}, submitted(job, seen=blank))
    assert (JOB.validate_python(typed), mistakes) == (JOB.validate_python(job), {})


def test_only_what_was_changed_is_written():
    opened = {"id": "a", "kind": "report", "to": ["Lee, Ana"], "limit": None, "subject": "Old"}
    meanwhile = opened | {"retries": 3, "from_a_later_release": True}
    edited, _ = job_form.edited("report", meanwhile, submitted(opened, name=" New ", subject=""))
    del meanwhile["subject"]
    assert edited == meanwhile | {"name": "New"}


@pytest.mark.parametrize(
    ("field", "text", "value"),
    [
        ("time_slice", "1 Day", {"days": 1}),
        ("time_slice", "6h", {"hours": 6}),
        ("notify", "a@example.com; b@example.com,", ["a@example.com", "b@example.com"]),
        ("limit", "None", None),
        ("metered", "no", False),
        ("priority", " -5", -5),
    ],
)
def test_text_is_read_as_people_type_it(field, text, value):
    job = {"id": "a", "kind": "report"}
    assert job_form.edited("report", job, submitted(job, **{field: text})) == (
        job | {field: value},
        {},
    )


def test_text_that_is_unclear_is_a_mistake():
    job = {"id": "a", "kind": "report"}
    typed = {"limit": "1,000", "time_slice": "2", "chart": "{type: bar}"}
    assert job_form.edited("report", job, submitted(job, **typed))[1].keys() == typed.keys()
