import pytest

from ontick.services.manifest import load

PROJECT = {
    "jobs.yaml": """
        vars: {schema: dev, to: [ana@example.com], tries: 1, version: 1.10}
        jobs:
          - id: j
            kind: query
            notify: ${vars.to}
            retries: ${vars.tries}
            name: v${vars.version}, ${vars.tries}
            sql_file: j.sql
    """,
    "j.sql": "select ${rd}, '${rdEnd}', ${params.k}\nfrom ${vars.schema}.t",
}


def test_a_flag_wins_over_a_file_and_a_file_over_the_defaults(folder):
    folder.write(PROJECT | {"vars/prod.yaml": "schema: prod\ntries: 3"})
    job = folder.jobs()["j"]
    assert (job["notify"], job["retries"], job["name"]) == (["ana@example.com"], 1, "v1.10, 1")
    assert job["sql"] == "select ${rd}, '${rdEnd}', ${params.k}\nfrom dev.t"
    job = folder.jobs(var_files=["vars/prod.yaml"], variables={"schema": "${vars.tries}"})["j"]
    assert (job["retries"], job["sql"].split()[-1]) == (3, "${vars.tries}.t")


def test_a_lone_file_without_variables_keeps_its_text(folder):
    job = "{id: j, kind: task, handler: noop, params: {text: '${vars.x} ${HOME} $${y}'}}"
    folder.write({"f.yaml": f"jobs: [{job}]"})
    assert load("f.yaml")[0]["job"]["params"] == {"text": "${vars.x} ${HOME} $${y}"}
    assert "is left as it is" in folder.ontick("check", "f.yaml").err[0]
    assert "there is no variable 'x'" in folder.ontick("check", ".", status=1).err[0]


@pytest.mark.parametrize(
    ("files", "flags", "message"),
    [
        ({"j.sql": "select 1\nfrom ${vars.shema}.t"}, [], "j.sql:2: job j: sql: there is no var"),
        ({"j.sql": "select ${vars.to}"}, [], "to is a list or an object"),
        ({}, ["--var", "shema=prod"], "--var shema: no file has this variable; did you mean"),
        ({"vars/p.yaml": "shema: prod"}, ["--var-file", "vars/p.yaml"], "p.yaml:1: shema: no file"),
        ({"vars/p.yaml": "schema:"}, ["--var-file", "vars/p.yaml"], "schema has no value"),
        ({"vars/p.yaml": ""}, ["--var-file", "vars/p.yaml"], "p.yaml: the file is empty"),
        ({"p.env": "schema=prod"}, ["--var-file", "p.env"], "p.env:1: expected names and values"),
        ({"more.yaml": "vars: {schema: b}"}, [], "duplicate; the first is at jobs.yaml:1"),
        ({"more.yaml": "jobs: [{id: ${vars.x}}]"}, [], "holds ${ } must be in quotes"),
    ],
)
def test_a_mistake_with_a_variable_is_named(folder, files, flags, message):
    (line,) = folder.write(PROJECT | files).ontick("check", *flags, status=1).err
    assert message in line
