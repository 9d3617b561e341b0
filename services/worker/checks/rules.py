"""What each quality rule measures, and what its reading means."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from statistics import fmean
from typing import NamedTuple

from ....events.jobs import QualityJob
from ....events.mistakes import nearest
from ....events.quality import (
    AcceptedValuesRule,
    ChangeRule,
    FreshnessRule,
    NotNullRule,
    PredicateRule,
    RangeRule,
    RowCountRule,
    Rule,
    Scalar,
    UniqueRule,
)
from ....events.work import Assignment
from ....events.zones import rules_of
from ..databases import Column, find_column
from ..execution import Execution, RunFailed
from ..tables.windows import run_slice
from .measuring import RESULT, CheckedResult, Measure, Reading

MeasuredRule = (
    NotNullRule | UniqueRule | RangeRule | AcceptedValuesRule | PredicateRule | FreshnessRule
)


class Verdict(NamedTuple):
    passed: bool
    number: int
    message: str


class RuleTest(NamedTuple):
    """What the database is to measure for a rule, and how to judge the reading."""

    measure: Measure
    judge: Callable[[Reading], Verdict]


def rule_names(rules: Sequence[Rule]) -> list[str]:
    """No two are alike, so that results can be told apart."""
    names: list[str] = []
    for rule in rules:
        name = rule.name or _usual_name(rule)
        names.append(f"{name} #{len(names) + 1}" if name in names else name)
    return names


def rule_test(
    rule: MeasuredRule, result: CheckedResult, execution: Execution[QualityJob]
) -> RuleTest:
    if isinstance(rule, PredicateRule):
        condition = result.database.enclosed(rule.sql, execution)
        return _no_rows(_where(f"NOT {condition}"), "for which it is false")
    if isinstance(rule, UniqueRule):
        return _unique([_column(result.columns, name) for name in _columns_named(rule)], result)
    column = _column(result.columns, rule.column)
    if isinstance(rule, NotNullRule):
        return _no_rows(_where(f"{column.sql} IS NULL"), "with NULL")
    if isinstance(rule, AcceptedValuesRule):
        return _accepted_values(rule, column, result)
    if isinstance(rule, RangeRule):
        return _range(rule, column, result)
    return _freshness(rule, column, result, execution.assignment)


def judge_count(rule: RowCountRule | ChangeRule, count: int, assignment: Assignment) -> Verdict:
    if isinstance(rule, RowCountRule):
        passed = (rule.min or 0) <= count and (rule.max is None or count <= rule.max)
        return Verdict(passed, count, f"{_rows(count)}, expected {_bounds(rule)}")
    earlier = [rows for _, rows in assignment.earlier_row_counts[-rule.runs :]]
    if not earlier:
        return Verdict(True, count, f"{_rows(count)}, and no earlier run date to compare")
    usual = fmean(earlier)
    passed = abs(count - usual) * 100 <= rule.max_percent * usual
    change = f" ({(count - usual) / usual:+.1%})" if usual else ""
    return Verdict(
        passed,
        count,
        f"{_rows(count)} against {usual:,.10g} before{change}, {rule.max_percent:g}% allowed",
    )


def _unique(columns: list[Column], result: CheckedResult) -> RuleTest:
    values = [result.comparable(column) for column in columns]
    texts = [result.database.as_text(column.sql) for column in columns]
    groups = (
        f"(SELECT count(*) AS n, min(concat_ws(', ', {', '.join(texts)})) AS example FROM {RESULT}"
        f" WHERE {' AND '.join(f'NOT ({value} IS NULL)' for value in values)}"
        f" GROUP BY {', '.join(values)} HAVING count(*) > 1) AS repeated"
    )
    measure = Measure("coalesce(sum(n - 1), 0)", value="min(example)", rows=groups)
    return _no_rows(measure, "repeating another's value")


def _accepted_values(rule: AcceptedValuesRule, column: Column, result: CheckedResult) -> RuleTest:
    database, texts = result.database, map(_text, rule.values)
    # An enum is compared as text, so that a value which it does not have yet can be listed.
    if result.can_compare(column) and column.family != "enum":
        value = database.exact(column)
        accepted = [database.constant(text, column) for text in texts]
    else:
        value = database.exact(column._replace(sql=database.as_text(column.sql), family="text"))
        accepted = list(map(database.literal, texts))
    measure = _where(f"{value} NOT IN ({', '.join(accepted)})", database.as_text(column.sql))
    return _no_rows(measure, "with another value")


def _range(rule: RangeRule, column: Column, result: CheckedResult) -> RuleTest:
    database = result.database
    limits = [(sign, at) for sign, at in (("<", rule.min), (">", rule.max)) if at is not None]
    if column.family == "text" and not all(isinstance(at, str) for _, at in limits):
        raise RunFailed(f"{column.name} is text, in which 10 comes before 9: cast it to a number")
    if column.family == "json" or not result.can_compare(column):
        raise RunFailed(f"{column.name} is {column.type}, which has no order: cast it")
    value = database.exact(column)
    outside = [f"{value} {sign} {database.constant(_text(at), column)}" for sign, at in limits]
    # The databases put NaN above every number, so it would pass a rule with only a minimum.
    condition = " OR ".join([*outside, database.is_nan(column)])
    measure = _where(condition, database.as_text(column.sql))
    return _no_rows(measure, f"outside the range ({_bounds(rule)})")


def _freshness(
    rule: FreshnessRule, column: Column, result: CheckedResult, assignment: Assignment
) -> RuleTest:
    if column.family != "time":
        raise RunFailed(f"{column.name} is {column.type}, not a date or a timestamp")
    now = datetime.now(UTC).replace(microsecond=0)
    if assignment.historical:
        now = min(now, run_slice(assignment)[1])
    oldest = now - timedelta(seconds=rule.max_age_seconds)
    zone = rules_of(assignment.run_timezone)

    def judge(reading: Reading) -> Verdict:
        found = "it has no value" if reading.value is None else f"the newest is {reading.value}"
        expected = f"{oldest.astimezone(zone):%Y-%m-%d %H:%M:%S %Z} or later"
        return Verdict(reading.number > 0, reading.number, f"{found}, expected {expected}")

    bound = result.database.timestamp(oldest, assignment)
    fresh = f"count(CASE WHEN {column.sql} >= {bound} THEN 1 END)"
    return RuleTest(Measure(fresh, value=f"max({column.sql})"), judge)


def _no_rows(measure: Measure, fault: str) -> RuleTest:
    """A rule that holds if the measure counts no rows. `fault` completes "3 rows …"."""

    def judge(reading: Reading) -> Verdict:
        count = reading.number
        example = "" if reading.value is None else f", such as {reading.value!r}"
        return Verdict(count == 0, count, f"{_rows(count)} {fault}{example}")

    return RuleTest(measure, judge)


def _where(condition: str, example: str | None = None) -> Measure:
    shown = f"min({example})" if example else "NULL"
    return Measure("count(*)", value=shown, rows=f"{RESULT} WHERE {condition}")


def _column(columns: Sequence[Column], name: str) -> Column:
    column = find_column(columns, name)
    if column is None:
        choices = nearest(name, [column.name for column in columns])
        raise RunFailed(f"the result has no column {name!r}; {choices}")
    return column


def _text(value: Scalar) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _usual_name(rule: Rule) -> str:
    if isinstance(rule, RowCountRule | ChangeRule):
        return rule.type
    if isinstance(rule, PredicateRule):
        return f"predicate({' '.join(rule.sql.split())[:100]})"
    names = _columns_named(rule) if isinstance(rule, UniqueRule) else (rule.column,)
    return f"{rule.type}({', '.join(names)[:200]})"


def _columns_named(rule: UniqueRule) -> tuple[str, ...]:
    return (rule.column,) if rule.column else rule.columns


def _bounds(rule: RangeRule | RowCountRule) -> str:
    if rule.max is None:
        return f"at least {rule.min}"
    return f"at most {rule.max}" if rule.min is None else f"{rule.min} to {rule.max}"


def _rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"
