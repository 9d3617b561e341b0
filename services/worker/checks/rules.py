"""What each quality rule measures, and what its reading means."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from ....events.mistakes import nearest
from ....events.quality import (
    AcceptedValuesRule,
    ChangeRule,
    NotNullRule,
    PredicateRule,
    RangeRule,
    RowCountRule,
    Rule,
    RuleResult,
    Scalar,
    UniqueRule,
)
from ....events.work import Assignment
from ..databases import Column, bind_dates
from ..databases.base import find_column
from ..databases.quoting import literal
from ..databases.user_sql import enclosed
from ..execution import RunFailed
from .measuring import RESULT, Measure, Reading, comparable

RowRule = NotNullRule | UniqueRule | RangeRule | AcceptedValuesRule | PredicateRule


class Test(NamedTuple):
    """Counts the rows that break a rule."""

    measure: Measure
    # Completes "3 rows …".
    fault: str

    def result(self, name: str, reading: Reading) -> RuleResult:
        count = reading.number
        example = "" if reading.value is None else f", such as {reading.value!r}"
        return RuleResult(name, count == 0, count, f"{_rows(count)} {self.fault}{example}")


def rule_names(rules: Sequence[Rule]) -> list[str]:
    """No two are alike, so that results can be told apart."""
    names: list[str] = []
    for rule in rules:
        name = rule.name or _usual_name(rule)
        names.append(f"{name} #{len(names) + 1}" if name in names else name)
    return names


def row_test(rule: RowRule, columns: Sequence[Column], assignment: Assignment) -> Test:
    if isinstance(rule, PredicateRule):
        condition = enclosed(bind_dates(rule.sql, assignment))
        return Test(_breaking(f"NOT {condition}"), "for which it is false")
    if isinstance(rule, UniqueRule):
        return _unique([_column(columns, name) for name in _columns_named(rule)])
    column = _column(columns, rule.column)
    value = comparable(column)
    if isinstance(rule, NotNullRule):
        return Test(_breaking(f"{value} IS NULL"), "with NULL")
    if isinstance(rule, AcceptedValuesRule):
        accepted = ", ".join(_constant(choice, column) for choice in rule.values)
        return Test(_breaking(f"{value} NOT IN ({accepted})", value), "with another value")
    limits = [(sign, at) for sign, at in (("<", rule.min), (">", rule.max)) if at is not None]
    if column.family == "text" and not all(isinstance(at, str) for _, at in limits):
        raise RunFailed(f"{column.name} is text, in which 10 comes before 9: cast it to a number")
    outside = " OR ".join(f"{value} {sign} {_constant(at, column)}" for sign, at in limits)
    return Test(_breaking(outside, value), f"outside the range ({_bounds(rule)})")


def judge_count(
    rule: RowCountRule | ChangeRule, name: str, count: int, assignment: Assignment
) -> RuleResult:
    if isinstance(rule, RowCountRule):
        passed = (rule.min or 0) <= count and (rule.max is None or count <= rule.max)
        return RuleResult(name, passed, count, f"{_rows(count)}, expected {_bounds(rule)}")
    earlier = [rows for _, rows in assignment.earlier_row_counts[-rule.runs :]]
    if not earlier:
        return RuleResult(name, True, count, f"{_rows(count)}, and no earlier run date to compare")
    usual = fmean(earlier)
    passed = abs(count - usual) * 100 <= rule.max_percent * usual
    change = f" ({(count - usual) / usual:+.1%})" if usual else ""
    return RuleResult(
        name,
        passed,
        count,
        f"{_rows(count)} against {usual:,.10g} before{change}, {rule.max_percent:g}% allowed",
    )


def _unique(columns: list[Column]) -> Test:
    values = [comparable(column) for column in columns]
    groups = (
        f"(SELECT count(*) AS n, concat_ws(', ', {', '.join(values)}) AS example FROM {RESULT}"
        f" WHERE {' AND '.join(f'{value} IS NOT NULL' for value in values)}"
        f" GROUP BY {', '.join(values)} HAVING count(*) > 1) AS repeated"
    )
    measure = Measure("coalesce(sum(n - 1), 0)", value="min(example)", rows=groups)
    return Test(measure, "repeating another's value")


def _breaking(condition: str, example: str | None = None) -> Measure:
    shown = f"min({example})" if example else "NULL"
    return Measure("count(*)", value=shown, rows=f"{RESULT} WHERE {condition}")


def _column(columns: Sequence[Column], name: str) -> Column:
    column = find_column(columns, name)
    if column is None:
        choices = nearest(name, [column.name for column in columns])
        raise RunFailed(f"the result has no column {name!r}; {choices}")
    return column


def _constant(value: Scalar, column: Column) -> str:
    """A quoted constant takes the column's type, which would round 0.5 for a whole number."""
    if isinstance(value, bool):
        return f"'{str(value).lower()}'"
    if isinstance(value, str) or column.family != "number":
        return literal(str(value))
    return f"({value!r})"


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
