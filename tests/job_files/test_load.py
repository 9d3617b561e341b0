import json
import random
from textwrap import dedent

import pytest

from ontick.infra.errors import OntickError
from ontick.services.manifest import load


@pytest.fixture
def loaded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def loaded(content, **options):
        name = "f.yaml" if isinstance(content, str) else "f.json"
        text = (
            dedent(content).lstrip() if isinstance(content, str) else json.dumps(content, indent=1)
        )
        (tmp_path / name).write_text(text)
        return load(name, **options)

    return loaded


@pytest.fixture
def mistakes(loaded):
    def mistakes(content):
        with pytest.raises(OntickError) as refused:
            loaded(content)
        return str(refused.value).splitlines()

    return mistakes


def task(job_id, **fields):
    return {"id": job_id, "kind": "task", "handler": "noop", **fields}


def test_what_is_referred_to_is_sent_first(loaded):
    commands = loaded("""
        jobs:
          - {id: report, kind: query, query: q, after_any: sales}
          - {id: sales, kind: dataset, sql: select 1, built_on: orders}
          - {id: orders, kind: model, sql: select 1}
        queries: [{id: q, sql: select 1, default_agent: big}]
        agents: [{id: big}]
        settings: {build_window: {start: 22:00, end: 06:00}}
        org: acme
    """)
    assert [each["type"] for each in commands[:3]] == ["org.put", "agent.put", "query.put"]
    assert [each["job"]["id"] for each in commands[3:]] == ["orders", "sales", "report"]
    assert commands[0]["settings"] == {"build_window": {"start": "22:00", "end": "06:00"}}
    assert {each["org"] for each in commands} == {"acme"}


def test_a_long_chain_in_any_order(loaded):
    jobs = [task(f"j{n}", after_any=[f"j{n - 1}"] if n else []) for n in range(3000)]
    commands = loaded({"jobs": random.Random(1).sample(jobs, len(jobs))})
    assert [each["job"] for each in commands] == jobs


def test_orgs_are_kept_apart(loaded):
    commands = loaded([{"org": "a", "jobs": [task("x")]}, {"jobs": [task("x")]}], org="mine")
    assert [each["org"] for each in commands] == ["a", "mine"]


def test_defaults_can_be_shared_through_an_anchor(loaded):
    commands = loaded("""
        x-task: &task {kind: task, handler: noop, legacy: true}
        jobs:
          - {<<: *task, id: old, cron: 0 0 L * *}
    """)
    job = task("old", cron="0 0 L * *")
    assert commands == [{"type": "job.put", "org": "default", "job": job, "legacy": True}]


def test_every_mistake_is_named_in_the_order_of_the_file(mistakes):
    found = mistakes("""
        settings:
          timezone: Mars/Olympus
        querys: []
        jobs:
          - id: a
            kind: task
            handler: noop
            cron: 0 0 30 2 *
            retrys: 2
            notify:
              - ana@example.com
              - bob
          - id: a
            kind: query
            sql: select 1
            timezone: Paris
          - kind: task
            handler: noop
          - just text
    """)
    starts = [
        "f.yaml:2: settings: timezone: 'Mars/Olympus' is not a time zone",
        "f.yaml:3: querys: unknown field; did you mean 'queries'?",
        "f.yaml:8: job a: cron: it matches no date",
        "f.yaml:9: job a: retrys: unknown field; did you mean 'retries'?",
        "f.yaml:12: job a: notify.1: 'bob' is not an email address",
        "f.yaml:13: job a: id: duplicate in org default; the first is on line 5",
        "f.yaml:16: job a: timezone: 'Paris' is not a time zone",
        "f.yaml:17: jobs.2: id: is required",
        "f.yaml:19: jobs.3: must be an object",
    ]
    assert [line[: len(start)] for line, start in zip(found, starts, strict=True)] == starts


def test_a_mistake_in_json_has_its_line_too(mistakes):
    assert mistakes({"jobs": [task("a"), task("b", cron="61 * * * *")]}) == [
        "f.json:12: job b: cron: minute: '61' is not in 0-59"
    ]


def test_each_cycle_is_spelt_out(mistakes):
    assert mistakes("""
        jobs:
          - {id: d, kind: dataset, sql: select 1, built_on: m}
          - {id: m, kind: model, sql: select 1, after_any: [elsewhere, t]}
          - {id: t, kind: task, handler: noop, after_any: d}
          - {id: me, kind: task, handler: noop, after_any: me}
    """) == [
        "f.yaml:2: job d: built_on: makes a cycle: d after m after t after d",
        "f.yaml:5: job me: after_any: makes a cycle: me after me",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("# nothing yet", "the file is empty"),
        ("hello", "1: expected an object"),
        ([task("a")], "list it under `jobs`"),
        ("jobs: {a: {kind: task}}", "jobs: must be a list"),
        ("org: my org", "org: must be text"),
        ("jobs: [{id: 2027, kind: task, handler: noop}]", "id: must be text"),
        ("settings: {}\n---\nsettings: {}", "3: settings: duplicate"),
        ({"jobs": [task("a", legacy="maybe")]}, "job a: legacy: must be"),
        ({"jobs": [task("a", params={"x": "y" * 300_000})]}, "limited to 256 KiB"),
        ({"jobs": [task("a", params={"x": json.loads("[" * 40 + "]" * 40)})]}, "32 levels"),
        ({"jobs": [task("a", name="\0")]}, "NUL"),
        ({"jobs": [task("a", name="\ud83d")]}, "cannot be written as JSON"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_one_mistake_gives_one_message(mistakes, content, message):
    (line,) = mistakes(content)
    assert message in line


def test_a_flood_of_mistakes_is_cut_short(mistakes):
    found = mistakes({"jobs": [task(f"j{n}", cron="x") for n in range(200)]})
    assert (len(found), found[-1]) == (51, "… and 150 more")
