import pytest

from ontick.infra.errors import OntickError

HEAD = "jobs:\n  - id: j\n    kind: query\n"
FIRST, SECOND = "delete from logs -- the old ones", "where at < '2021-01-01'"


@pytest.mark.parametrize(
    ("sql", "line"),
    [
        (f">\n      {FIRST}\n      {SECOND}", 6),
        (f">- # why -- not\n      select 1;\n\n      {FIRST}\n      {SECOND}", 8),
        (f"{FIRST}\n      {SECOND}", 5),
        (f'"{FIRST}\n      {SECOND}"', 5),
        (f'"{FIRST} \\\n      {SECOND}"', 5),
        (f"'{FIRST}\n      where true'", 5),
        (f">\n      {FIRST}\n      -- and more\n      {SECOND}", 7),
        (">\n      do $$ begin delete from logs --\n      where old; end $$", 6),
    ],
)
def test_a_comment_that_folding_would_stretch_is_refused(folder, sql, line):
    folder.write({"f.yaml": f"# é😀\n{HEAD}    sql: {sql}\n"})
    with pytest.raises(OntickError, match=rf"^f.yaml:{line}: job j: sql: YAML joins .* \| block"):
        folder.jobs()


@pytest.mark.parametrize(
    ("sql", "meant"),
    [
        (f"|\n      {FIRST}\n      {SECOND}", f"{FIRST}\n{SECOND}\n"),
        (f">\n      {FIRST}\n\n      {SECOND}", f"{FIRST}\n{SECOND}\n"),
        (f">\n      {FIRST}\n        {SECOND}", f"{FIRST}\n  {SECOND}\n"),
        (">\n      select 1\n      -- one\n      -- two", "select 1 -- one -- two\n"),
        (">\n      select '--', /* -- */\n      2", "select '--', /* -- */ 2\n"),
        (f'"{FIRST}\\n\n      {SECOND}"', f"{FIRST}\n {SECOND}"),
    ],
)
def test_comments_that_hide_nothing_are_kept(folder, sql, meant):
    assert folder.write({"f.yaml": f"{HEAD}    sql: {sql}\n"}).jobs()["j"]["sql"] == meant


def test_folding_is_refused_wherever_sql_stands(folder):
    folder.write({"f.yaml": """
        x-sql: &sql >
          select 1 -- one
          where false
        x-job: &job {kind: graph, nodes_sql: *sql, edges_sql: select 1}
        vars: {part: *sql}
        queries: [{id: q, sql: *sql}]
        jobs:
          - {<<: *job, id: g}
          - {id: c, kind: quality, sql: select 1, rules: [{type: predicate, sql: *sql}]}
          - {id: t, kind: task, handler: noop, name: *sql}
    """})  # fmt: skip
    found = [line.partition(": YAML joins")[0] for line in folder.ontick("check", status=1).err]
    assert found == [
        "f.yaml:2: query q: sql",
        "f.yaml:2: job g: nodes_sql",
        "f.yaml:2: job c: rules.0.sql",
        "f.yaml:5: vars.part",
    ]


def test_a_rules_values_reach_the_job_as_they_were_typed(folder):
    folder.write({"f.yaml": """
        jobs:
          - id: j
            kind: quality
            sql: select 1
            rules:
              - {type: accepted_values, column: c, values: [0.30, 007, 1e3, True, 08:00, 7, true]}
              - {type: range, column: c, min: 08:00, max: 17:30}
              - {type: range, column: c, min: 0.30, max: 0.12345678901234567891e1}
    """})  # fmt: skip
    values, times, numbers = folder.jobs()["j"]["rules"]
    assert values["values"] == ["0.30", "007", "1e3", "True", "08:00", 7, True]
    assert (times["min"], times["max"]) == ("08:00", "17:30")
    assert (numbers["min"], numbers["max"]) == (0.3, "0.12345678901234567891e1")


def test_so_they_do_from_json(folder):
    rule = '{"type": "accepted_values", "column": "c", "values": [0.30, 2]}'
    job = f'{{"id": "j", "kind": "quality", "sql": "select 1", "rules": [{rule}]}}'
    jobs = folder.write({"f.json": f'{{"jobs": [{job}]}}'}).jobs()
    assert jobs["j"]["rules"][0]["values"] == ["0.30", 2]


def test_parameters_keep_their_zeros_and_check_warns_of_a_missing_one(folder):
    folder.write(
        {
            "jobs.yaml": """
            jobs:
              - {id: orders, kind: model, published: true, sql: select 1}
              - {id: all, kind: pipeline, steps: [orders, some], params: {day: 2026-01-02}}
              - id: some
                kind: query
                params: {zip: 00123, zips: [01, 2], rate: 0.10}
                sql: |
                  select '${params.zip}' from orders -- ${params.unused}
                  where a in ${params.zips} and b > date ${params.day} limit ${params.most}
            """
        }
    )
    job = folder.jobs()["some"]
    assert job["params"] == {"zip": "00123", "zips": ["01", 2], "rate": 0.1}
    assert job["needs"] == ["orders"]
    [warning] = folder.ontick("check", ".").err
    assert "no parameter 'most', so a run fails without --param most=VALUE" in warning
