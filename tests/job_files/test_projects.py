"""Folders, SQL files, inferred needs, selectors, `check` and `graph`."""

import json
import re
import shlex
from pathlib import Path

import pytest

from ontick.infra.errors import OntickError
from ontick.services.manifest.sql_reads import tables_read

ROOT = Path(__file__).parents[2]
FINANCE = '[destinations.finance]\nurl = "file:out"'


def listed(*jobs, **sections):
    """Job n is on line n + 1 of the file, counting from 1."""
    rest = "".join(f"{key}: {json.dumps(value)}\n" for key, value in sections.items())
    return "jobs:\n" + "".join(f"- {json.dumps(job)}\n" for job in jobs) + rest


def model(job_id, sql="select 1", **fields):
    return {"id": job_id, "kind": "model", "published": True, "sql": sql, **fields}


def pipeline(job_id, *steps, **fields):
    return {"id": job_id, "kind": "pipeline", "steps": steps, **fields}


def needs(jobs):
    return {job_id: job["needs"] for job_id, job in jobs.items() if "needs" in job}


def test_the_guides_project_prints_what_the_guide_shows(folder):
    page = (ROOT / "docs/guides/projects.md").read_text()
    folder.write(dict(re.findall(r"```\w+\n(?:#|--) (shop/\S+)\n(.*?)```", page, re.DOTALL)))
    session = re.search(r"```console\n(.*?)```", page, re.DOTALL)[1]
    for command, shown in re.findall(r"\$ ontick (.*)\n([^$]*)", session):
        done = folder.ontick(*shlex.split(command))
        assert (done.out, done.err) == (shown, [])
    jobs = folder.jobs("shop", variables={"schema": "prod"})
    assert jobs["nightly"]["steps"] == ["stg_orders", "orders-check", "revenue", "mail"]
    assert jobs["revenue"]["table"] == "prod.revenue"
    assert jobs["orders-check"]["run_on_create"] is False


@pytest.mark.parametrize("project", ["examples", "services/demo/jobs.yaml"])
def test_the_sample_projects_are_clean(folder, project):
    assert folder.ontick("check", str(ROOT / project)).err == []


@pytest.mark.parametrize(
    ("sql", "tables"),
    [
        ('select * from A join "b" using (x), main.c, raw.d', {"a", "b", "c", "raw.d"}),
        ("with a as (select 1) select * from a, raw.a", {"raw.a"}),
        ("with a as (select * from a) select * from a", {"a"}),
        ("with a as (select * from b), b as (select * from a) select * from b", {"b"}),
        ("with recursive a as (select 1 union select * from a) select * from a", set()),
        ("select * from (with a as (select 1) select * from a) s, b", {"b"}),
        ("select * from (with a as (select 1) select * from a) s, a", {"a"}),
        ("with A as (select 1) select * from a union select * from (select * from a)", set()),
        (
            "select (select 1 from a) from range(3) where x in (select x from b) -- from c",
            {"a", "b"},
        ),
        ("from a select 'from b' where at >= ${rd} and at < '${rdEnd}'", {"a"}),
        ("vacuum; checkpoint; delete from a using b where a.id = b.id", {"a", "b"}),
        ("table a", {"a"}),
    ],
)
def test_the_tables_that_sql_reads(sql, tables):
    assert {".".join(filter(None, table)) for table in tables_read(sql)} == tables


def test_needs_are_inferred_on_the_same_connection(folder):
    folder.write({"f.yaml": listed(
        model("my-orders"),
        model("remote", connection="pg", table="mart.Totals"),
        {"id": "net", "kind": "graph", "nodes_sql": "from my_orders", "edges_sql": "select 1, 2"},
        model("local", "select * from mart.totals, net_edges, local"),
        model("told", "select * from my_orders", after_any="my-orders"),
        {"id": "saved", "kind": "query", "query": "q", "needs": "local"},
        {"id": "moved", "kind": "query", "query": "q", "connection": "default"},
        {"id": "copied", "kind": "load", "source": "pg", "source_table": "mart.totals"},
        {"id": "picked", "kind": "load", "source": "pg", "sql": "from mart.totals, my_orders"},
        model("staged", "select * from copied"),
        queries=[{"id": "q", "sql": "select * from mart.totals, my_orders", "connection": "pg"}],
    )})  # fmt: skip
    assert needs(folder.jobs()) == {
        "net": ["my-orders"],
        "local": ["net"],
        "saved": ["local", "remote"],
        "moved": ["my-orders"],
        "copied": ["remote"],
        "picked": ["remote"],
        "staged": ["copied"],
    }


def test_an_inferred_edge_that_would_close_a_cycle_is_dropped(folder):
    folder.write({"f.yaml": listed(
        model("a", "select * from b"),
        model("b", "select * from a"),
        model("after", after_any="p"),
        model("step", "select * from after"),
        pipeline("p", "+step"),
    )})  # fmt: skip
    jobs = folder.jobs()
    assert (needs(jobs), jobs["p"]["steps"]) == ({"a": ["b"]}, ["step"])
    assert [line.partition(", because")[0] for line in folder.ontick("check").err] == [
        "warning: f.yaml:3: job b: sql: a is not added to needs",
        "warning: f.yaml:5: job step: sql: after is not added to needs",
    ]


def test_selectors_become_plain_steps(folder):
    folder.write({"f.yaml": listed(
        pipeline("stg_all", "stg_*"),
        pipeline("p", "other", "+mart_*", "stg_b"),
        model("mart_x", "select * from stg_b", after_all=["stg_all"]),
        model("stg_b", "select * from stg_a"),
        model("stg_a"),
        model("other"),
    )})  # fmt: skip
    jobs = folder.jobs()
    assert jobs["stg_all"]["steps"] == ["stg_a", "stg_b"]
    assert jobs["p"]["steps"] == ["other", "stg_a", "stg_b", "mart_x"]


def test_the_most_steps_fit_in_a_command_and_more_are_refused(folder):
    names = [f"{n:x>128}" for n in range(5001)]
    tasks = [
        {"id": name, "kind": "task", "handler": "noop", "needs": names[max(n - 1, 0) : n]}
        for n, name in enumerate(names)
    ]
    pipelines = [pipeline("fits", f"+{names[-2]}"), pipeline("over", f"+{names[-1]}")]
    folder.write({"f.json": json.dumps({"jobs": [*pipelines, *tasks]})})
    with pytest.raises(OntickError, match=r"^f.json:1: job over: steps: .*5,000 steps.*5,001$"):
        folder.jobs()


def test_which_files_of_a_folder_count(folder):
    folder.write({
        "jobs.yml": "models: [{folder: marts, retries: 1}, {folder: marts/eu, schema: eu}]",
        "more/own.yaml": r"jobs: [{id: mine, kind: dataset, sql_file: '..\models\own.sql'}]",
        "models/own.sql": "\ufeffselect 1\r\n".encode("utf-16-le"),
        "models/deep/plain.SQL": "select 2",
        "marts/eu/top-10.sql": "select 3",
        "scratch/orders.sql": "select 4",
        "compose.yaml": "services: {}",
        "empty.yaml": "# nothing yet",
        ".github/ci.yaml": "jobs: {test: {}}",
        "_old/jobs.yaml": "jobs: 1",
    })  # fmt: skip
    assert folder.jobs() == {
        "mine": {"id": "mine", "kind": "dataset", "sql": "select 1\n"},
        "plain": model("plain", "select 2"),
        "top-10": model("top-10", "select 3", retries=1, table="eu.top_10"),
    }
    left_out = [line.partition(": left out")[0] for line in folder.ontick("check").err]
    assert left_out == ["warning: compose.yaml", "warning: scratch/orders.sql"]
    assert [*folder.jobs("scratch")] == [*folder.jobs("scratch/orders.sql")] == ["orders"]
    assert folder.jobs("jobs.yml", ".").keys() == folder.jobs().keys()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"f.yaml": listed(model("a", needs="b"))}, "f.yaml:2: job a: needs: there is no job 'b'"),
        ({"f.yaml": listed(pipeline("p", "x"))}, "f.yaml:2: job p: steps: there is no job 'x'"),
        ({"f.yaml": listed(pipeline("p", "+x"))}, "f.yaml:2: job p: steps.0: there is no job 'x'"),
        ({"f.yaml": listed(pipeline("p", "x*"))}, "job p: steps.0: no job's id matches 'x*'"),
        ({"f.yaml": listed(pipeline("p", "x+"))}, "job p: steps.0: 'x+' is not an id"),
        ({"f.yaml": listed(model("a"), pipeline("p", "a"), pipeline("q", "p"))}, "p is a pipeline"),
        ({"f.yaml": listed(model("a", needs="p"), pipeline("p", "+a"))}, "makes a cycle"),
        ({"f.yaml": listed(model("a", connection="pg"))}, "2: job a: connection: there is no con"),
        (
            {
                "f.yaml": listed(model("a"), {"id": "r", "kind": "report", "sql": "from a"})[:-2]
                + ', "destination": "financ"}',
                "ontick.toml": FINANCE,
            },
            "ontick.toml; did you mean 'finance'?",
        ),
        ({"models/a.sql": "selct * frm x"}, "models/a.sql:1: job a: sql: is not a query"),
        ({"models/a.sql": ""}, "models/a.sql:1: job a: sql: is empty"),
        ({"models/a b.sql": "select 1"}, "models/a b.sql:1: job: id: 'a b' is not an id"),
        ({"models/a.sql": "select 1", "models/x/a.sql": "select 2"}, "first is at models/a.sql:1"),
        (
            {"f.yaml": "#\nmodels: [{folder: m, retrys: 1}]", "m/a.sql": "select 1"},
            "f.yaml:2: job a",
        ),
        ({"f.yaml": "models: [{folder: m}]"}, "f.yaml:1: models.0: folder: m is not a folder"),
        ({"f.yaml": listed(model("a", sql_file="a.sql"))}, "give either sql or sql_file"),
        (
            {"f.yaml": "queries: [{id: q, sql_file: oders.sql}]", "orders.sql": "select 1"},
            "f.yaml:1: query q: sql_file: there is no file oders.sql; did you mean 'orders.sql'?",
        ),
        ({"f.yaml": "job: []"}, "f.yaml:1: job: unknown field; did you mean 'jobs'?"),
        ({"f.yaml": "org: a\n---\norg: b", "models/m.sql": "select 1"}, "have several orgs"),
        ({"notes.txt": ""}, "there is no job file and no .sql file here"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "",
)
def test_check_fails_with_the_file_and_the_line(folder, files, message):
    (line,) = folder.write(files).ontick("check", status=1).err
    assert message in line


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"models/a.sql": "select 1,\nfrom where"}, "a.sql:2: job a: sql: cannot be parsed near"),
        ({"models/a.sql": "select * from {{ ref('b') }}"}, "there are no {{ }} templates"),
        ({"f.yaml": "queries: [{id: q, sql: selct * frm x}]"}, "no statement begins with 'selct'"),
        ({"f.yaml": listed(model("a", published=None, cron="@daily"))}, "a draft does not fire"),
        ({"f.yaml": listed(model("a", published=False), pipeline("p", "a"))}, "a is a draft, so"),
        ({"f.yaml": listed(model("a", active=False), pipeline("p", "a"))}, "a is paused, so"),
        ({"f.yaml": listed(model("a", agent="big"))}, "there is no agent 'big'"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "",
)
def test_check_warns_and_passes(folder, files, message):
    (line,) = folder.write(files).ontick("check").err
    assert line.startswith("warning: ")
    assert message in line


def test_graph_as_mermaid_and_json(folder):
    folder.write({"f.yaml": listed(model("a"), model("end", "from a"), pipeline("p", "+end"))})
    assert folder.ontick("graph", "--mermaid").out.split("\n  ") == [
        "flowchart LR", 'n1["a"]', 'n2["end"]', 'n3[["p"]]', "n1 --> n2", "n2 -.-> n3\n",
    ]  # fmt: skip
    rows = json.loads(folder.ontick("graph", "--json", "--job", "end").out)
    assert [(row["stage"], row["job_id"], row["after"]) for row in rows] == [
        (1, "a", []),
        (2, "end", ["a"]),
    ]
