from datetime import timedelta

import pytest

from ontick.events.jobs import QualityJob
from ontick.events.mistakes import mistakes
from ontick.events.times import parse_time
from support.warehouse import NOW

pytestmark = pytest.mark.usefixtures("kept_open")
ORDERS = """select * from (values
    (1, 'paid', 10.50, date '2026-03-01', true), (2, 'it''s', 0.25, date '2026-03-02', false),
    (2, 'paid', -3.00, date '2026-03-03', true), (null, null, null, null, null),
    (null, 'paid', 99.00, date '2026-03-05', true)) t(id, "The %s", total, day, ok); -- five"""


def check(*rules, sql=ORDERS):
    return {"kind": "quality", "sql": sql, "rules": rules}


def test_the_profile(db):
    outcome = db.run(check())
    assert outcome.row_count == outcome.quality.row_count == 5
    assert [
        (c.name, c.nulls, c.distinct, c.minimum, c.maximum) for c in outcome.quality.columns
    ] == [
        ("id", 2, 2, "1", "2"),
        ("The %s", 1, 2, "it's", "paid"),
        ("total", 1, 4, "-3.00", "99.00"),
        ("day", 1, 4, "2026-03-01", "2026-03-05"),
        ("ok", 1, 2, "false", "true"),
    ]


def test_any_result_can_be_profiled(db):
    sql = "select '{}'::json as a, array[1] as a, gen_random_uuid(), 'x'::bytea, repeat('x', 999)"
    columns = db.run(check(sql=sql)).quality.columns
    assert [(column.nulls, column.distinct) for column in columns] == [(0, 1)] * 5
    assert [column.name for column in columns[:2]] == ["a", "a_1"]
    assert len(columns[-1].maximum) == 100
    [empty] = db.run(check(sql="select 1 as a where false")).quality.columns
    assert (empty.nulls, empty.distinct, empty.minimum) == (0, 0, None)


def test_each_rule_counts_what_breaks_it(db):
    expected = [
        ({"type": "row_count", "min": 5, "max": 5}, True, 5),
        ({"type": "row_count", "max": 0}, False, 5),
        ({"type": "row_count", "min": 6}, False, 5),
        ({"type": "not_null", "column": "ID"}, False, 2),
        ({"type": "unique", "column": "id"}, False, 1),
        ({"type": "unique", "columns": ["id", "The %s"]}, True, 0),
        ({"type": "range", "column": "total", "min": 0, "max": 10.5}, False, 2),
        ({"type": "range", "column": "id", "min": 1.2}, False, 1),
        ({"type": "range", "column": "total", "min": -3}, True, 0),
        ({"type": "range", "column": "day", "max": "2026-03-02"}, False, 2),
        ({"type": "accepted_values", "column": "The %s", "values": ["it's", 5]}, False, 3),
        ({"type": "accepted_values", "column": "id", "values": [1, 2]}, True, 0),
        ({"type": "accepted_values", "column": "ok", "values": [True]}, False, 1),
        ({"type": "predicate", "sql": "total > 0 or id = 1; -- ?", "name": "sane"}, False, 1),
        ({"type": "predicate", "sql": "day < '${rd}'"}, True, 0),
    ]
    failure = db.failure(check(*(rule for rule, *_ in expected)))
    results = failure.quality.rules
    assert [(r.passed, r.count) for r in results] == [tuple(rest) for _, *rest in expected]
    assert len({result.rule for result in results}) == len(expected)
    assert "not_null(ID): 2 rows with NULL" in str(failure)
    assert "sane: 1 row" in str(failure)
    assert len(failure.quality.columns) == 5


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        ({"type": "not_null", "column": "totl"}, "did you mean 'total'?"),
        ({"type": "predicate", "sql": "nope > 1"}, "nope"),
        ({"type": "predicate", "sql": '"The %s"::int > 1'}, "paid"),
        ({"type": "range", "column": "The %s", "min": 1}, "cast it"),
    ],
)
def test_a_rule_that_cannot_be_checked_costs_nothing_else(db, rule, reason):
    report = db.failure(check(rule, {"type": "unique", "column": "day"})).quality
    assert [result.passed for result in report.rules] == [False, True]
    assert reason in report.rules[0].message
    assert report.row_count == 5


@pytest.mark.parametrize(
    ("earlier", "runs", "passes"),
    [([], 1, True), ([100, 4], 1, True), ([3], 1, False), ([7, 3], 2, True), ([0], 1, False)],
)
def test_change_against_earlier_run_dates(duck, earlier, runs, passes):
    job = check({"type": "change", "max_percent": 25, "runs": runs})
    counts = tuple((NOW - timedelta(days=9 - day), rows) for day, rows in enumerate(earlier))
    report = (duck.run if passes else duck.failure)(job, earlier_row_counts=counts).quality
    assert report.rules[0].passed is passes


def test_it_runs_for_the_runs_dates_and_writes_nothing(postgres):
    postgres.do(f"create table orders as {ORDERS}")
    replica = type(postgres)(f"{postgres.url}?options=-cdefault_transaction_read_only%3Don")
    job = check(sql="select * from orders where day >= '${rd}' and day < ${rdEnd}")
    dates = {"run_date": parse_time("2026-03-02"), "run_date_end": parse_time("2026-03-05")}
    assert replica.run(job, **dates).row_count == 2


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"type": "notnull"}, "rules.0.type: 'notnull' is unknown; did you mean 'not_null'?"),
        (
            {"type": "not_null", "colum": "a"},
            "rules.0.colum: unknown field; did you mean 'column'?",
        ),
        ({"type": "row_count"}, "rules.0: give min, max or both"),
        ({"type": "row_count", "min": 2, "max": 1}, "rules.0.max: must not be less than min"),
        ({"type": "unique"}, "rules.0.column: give either column or columns"),
        ({"type": "accepted_values", "column": "a", "values": []}, "rules.0.values: must not be"),
        ({"type": "range", "column": "a", "min": [1]}, "rules.0.min: must be a number"),
    ],
)
def test_mistakes_in_rules_are_explained(rule, message):
    with pytest.raises(ValueError) as raised:
        QualityJob.model_validate({"id": "q"} | check(rule))
    assert mistakes(raised.value, QualityJob)[0].message.startswith(message)


def verdicts(db, value, *rules, **assignment):
    rules = [{"column": "a", "severity": "warn"} | rule for rule in rules]
    report = db.run(check(*rules, sql=f"select {value} as a"), **assignment).quality
    assert not any("could not" in result.message for result in report.rules), report.rules
    return [result.passed for result in report.rules]


@pytest.mark.parametrize(
    ("value", "inside", "outside"),
    [
        ("time '17:30'", {"min": "08:00", "max": "17:30"}, {"max": "9:00"}),
        ("0.3::real", {"min": 0.3, "max": 0.3}, {"max": 0.29}),
        ("'NaN'::float8", None, {"min": 0}),
        ("5", {"min": "4.6"}, {"max": "4.6"}),
        ("1.5::decimal(3, 1)", {"max": 1e30}, {"max": "1.49999999999999999999"}),
        ("date '2026-01-02'", {"max": "2026-01-02 10:00"}, {"min": "2026-01-02 10:00"}),
        (
            "timestamp '2026-01-01 10:00'",
            {"min": "2026-01-01T11:00:00+05:00"},
            {"min": "2027-01-01"},
        ),
        ("interval '10 days'", {"min": "9 days"}, {"max": "9 days"}),
    ],
)
def test_a_range_is_compared_in_the_columns_type(db, value, inside, outside):
    rules = [{"type": "range"} | bounds for bounds in (inside, outside) if bounds]
    assert verdicts(db, value, *rules) == [True, False][-len(rules) :]


def test_money_is_not_compared_as_text(postgres):
    rules = [{"type": "range", "max": limit} for limit in (1000, 5000, 10000.5)]
    assert verdicts(postgres, "5000::money", *rules) == [False, True, True]
    sql = "select unnest(array[5, 1000]::money[]) as a"
    assert postgres.run(check(sql=sql)).quality.columns[0].minimum == "$5.00"


def test_freshness_is_as_of_now_or_of_a_historical_runs_end(db):
    rules = [{"type": "freshness", "max_age_seconds": hours * 3600} for hours in (1, 3)]
    assert verdicts(db, "now() - interval '2 hours'", *rules) == [False, True]
    assert verdicts(db, "null::date", *rules) == [False, False]
    past = {"run_date": parse_time("2020-01-01"), "historical": True}
    assert verdicts(db, "timestamp '2020-01-01 22:00'", *rules, **past) == [False, True]


def test_a_warning_is_shown_and_fails_nothing(duck):
    warning = {"type": "not_null", "column": "id", "severity": "warn"}
    outcome = duck.run(check(warning))
    assert outcome.note == "1 of 1 quality rules warned. not_null(id): 2 rows with NULL"
    assert [(rule.passed, rule.severity) for rule in outcome.quality.rules] == [(False, "warn")]
    error = str(duck.failure(check(warning, {"type": "row_count", "max": 0})))
    assert error.startswith("1 of 2 quality rules failed. row_count") and "warned" in error
