"""`${params.NAME}` is a value wherever it stands."""

import random

import pytest

from support.reports import execution_of, finish

pytestmark = pytest.mark.usefixtures("kept_open")
PIECES = [*"'\"`\\$%?#;\n é", "--", "/*", "*/", "$$", "$q$", "${rd}", "${params.k}"]


def select(db, sql, **params):
    run = db.execution({"kind": "query", "sql": sql}, params=params)
    with db.session() as database:
        return database.rows(database.bound(sql, run))[0]


def test_text_arrives_unchanged_however_it_is_quoted(source):
    own_quotes = {"mysql": ['"a${params.k}\\""', "'a${params.k}\\\"'"]}.get(
        source.dialect, ["E'a${params.k}\\\"'", '$q$a${params.k}"$q$']
    )
    sql = (
        "select ${params.k}, '${params.k}', '<${ params.k }''${rd}', /* ${params.none} */"
        f" {', '.join(own_quotes)} -- it's ${{params.none}}"
    )
    choices = random.Random(1).choices
    for text in ["", *PIECES, *("".join(choices(PIECES, k=6)) for _ in range(20))]:
        longer, own = f"<{text}'2026-03-18 09:30:00", f'a{text}"'
        assert select(source, sql, k=text) == (text, text, longer, own, own)


def test_numbers_booleans_null_and_typed_constants(source):
    sql = """select 1-${params.n}, ${params.x} * 2, '${params.n}', not ${params.yes},
        ${params.nothing}, '${params.nothing}', extract(day from date ${params.day}),
        ${params.object} limit ${params.one}"""
    params = {"n": -5, "x": 0.25, "yes": True, "nothing": None, "day": "2026-03-04", "one": 1}
    assert select(source, sql, **params, object={"a": "'"}) == (
        *(6, 0.5, "-5", False, None, None, 4),
        '{"a":"\'"}',
    )


def test_a_list_follows_in_and_may_be_empty(source):
    sql = """select 2 in ${params.ids}, 2 in (${params.ids}), 2 not in ('${params.ids}'),
        not 2 in ${params.ids}, 'it''s' in (${params.names})"""
    assert select(source, sql, ids=[1, 2], names=["a", "it's"]) == (True, True, False, False, True)
    assert select(source, sql, ids=[], names="a") == (False, False, True, True, False)


def test_elsewhere_a_list_is_an_array(db):
    sql = "select ${params.ids}, 2 = any(${params.ids}), 2 = any(${params.none})"
    assert select(db, sql, ids=[-1, 2], none=[]) == ([-1, 2], True, False)


def test_a_body_in_dollar_quotes_is_sql_with_values_of_its_own(postgres):
    text = "$$'); drop table t; --\\"
    script = """create table t(a text); do $$ begin insert into t values (${params.k}); end $$;
        create function f() returns text as $$ select '<${params.k}' $$ language sql"""
    postgres.run({"kind": "query", "sql": script}, params={"k": text})
    assert postgres.rows("select a, f() from t") == [(text, f"<{text}")]


def test_what_would_not_be_a_value_is_refused_by_name(duck):
    duck.do("create table t as select 1 as a")
    for sql, message in [
        ("select ${params.regoin}", "no parameter 'regoin'; did you mean 'region'"),
        ("select ${params.day}", "--param day=VALUE"),
        ('select "${params.region}" from t', "${params.region} stands in a name"),
        ("select * from sales_${params.region}", "stands in a name"),
        ("select * from ${params.region}.t", "stands in a name"),
        ("select * from ${params.region}", "syntax error"),
        ("select 'a${params.nothing}'", "${params.nothing} is null"),
        ("select E'\\${params.region}'", "backslash"),
        ("select E'a'\n'${params.region}'", "follows another"),
        ("do $$ begin execute 'select ${params.region}'; end $$", "after EXECUTE"),
        ("do $$ print('${params.region}') $$ language plpython3u", "after DO"),
    ]:
        job = {"kind": "query", "sql": sql, "params": {"region": "t", "nothing": None}}
        assert message in str(duck.failure(job))


def test_every_kind_has_the_runs_parameters_over_the_jobs(duck, tmp_path):
    def run(**job):
        return duck.run(job | {"params": {"n": 9, "least": 0}}, params={"n": 2})

    rows = "select range as id from range(${params.least}, ${params.n})"
    assert run(kind="model", sql=rows).row_count == 2
    assert run(kind="graph", nodes_sql=rows, edges_sql="select ${params.least}, 1").row_count == 3
    assert run(kind="datagroup", sql="select ${params.n}").value == "2"
    rules = [{"type": "predicate", "sql": "id < ${params.n}"}]
    assert run(kind="quality", sql=rows, rules=rules).row_count == 2
    given = {"params": {"n": 2, "least": 0, "who": ["a\r\nBcc: b", "${rd}"]}}
    outcome = finish(execution_of(tmp_path, sql=rows, subject="For ${params.who}", run=given))
    assert (outcome.row_count, outcome.delivery.message.subject) == (2, "For a Bcc: b, ${rd}")
