"""A quality job's rules, and what a run found."""

import math
from datetime import date
from typing import Annotated, Any, Literal, Self

from msgspec import Struct
from pydantic import BeforeValidator, Field, model_validator

from .fields import FieldError, Model, Name, OneOrMany, PositiveSeconds, Sql, Whole

# How many earlier run dates a `change` rule can look at.
MAX_EARLIER_RUNS = 30


def _scalar(value: Any) -> Any:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise ValueError("must be a number, a text, a date, or true or false")


Scalar = Annotated[bool | int | float | str, BeforeValidator(_scalar)]
Severity = Literal["error", "warn"]
Count = Annotated[Whole, Field(ge=0)]


def _check_bounds(least: Scalar | None, most: Scalar | None) -> None:
    if least is None and most is None:
        raise ValueError("give min, max or both")
    if isinstance(least, int | float) and isinstance(most, int | float) and most < least:
        raise FieldError("max", "must not be less than min")


class BaseRule(Model):
    # What the results call the rule. By default its type and its column.
    name: Name | None = None
    # A broken rule of severity "warn" is shown, and does not fail the run.
    severity: Severity = "error"


class RowCountRule(BaseRule):
    type: Literal["row_count"]
    min: Count | None = None
    max: Count | None = None

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        _check_bounds(self.min, self.max)
        return self


class NotNullRule(BaseRule):
    type: Literal["not_null"]
    column: Name


class UniqueRule(BaseRule):
    type: Literal["unique"]
    column: Name | None = None
    columns: Annotated[tuple[Name, ...], OneOrMany] = ()

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if bool(self.column) == bool(self.columns):
            raise FieldError("column", "give either column or columns")
        return self


class RangeRule(BaseRule):
    type: Literal["range"]
    column: Name
    min: Scalar | None = None
    max: Scalar | None = None

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        _check_bounds(self.min, self.max)
        return self


class AcceptedValuesRule(BaseRule):
    type: Literal["accepted_values"]
    column: Name
    values: Annotated[tuple[Scalar, ...], OneOrMany, Field(max_length=10_000)]

    @model_validator(mode="after")
    def _some(self) -> Self:
        if not self.values:
            raise FieldError("values", "must not be empty")
        return self


class PredicateRule(BaseRule):
    """A condition that no row may make false."""

    type: Literal["predicate"]
    sql: Sql


class ChangeRule(BaseRule):
    """How far the row count may be from its mean over the nearest earlier run dates."""

    type: Literal["change"]
    max_percent: Annotated[float, Field(ge=0)]
    runs: Annotated[Whole, Field(ge=1, le=MAX_EARLIER_RUNS)] = 1


class FreshnessRule(BaseRule):
    """How old the newest value of a date or time column may be."""

    type: Literal["freshness"]
    column: Name
    max_age_seconds: PositiveSeconds


Rule = Annotated[
    RowCountRule
    | NotNullRule
    | UniqueRule
    | RangeRule
    | AcceptedValuesRule
    | PredicateRule
    | ChangeRule
    | FreshnessRule,
    Field(discriminator="type"),
]


class ColumnProfile(Struct, frozen=True):
    name: str
    type: str
    nulls: int
    distinct: int | None
    minimum: str | None
    maximum: str | None


class RuleResult(Struct, frozen=True):
    rule: str
    passed: bool
    count: int
    message: str
    severity: Severity = "error"


class QualityReport(Struct, frozen=True):
    row_count: int
    columns: tuple[ColumnProfile, ...]
    rules: tuple[RuleResult, ...]
