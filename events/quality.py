"""A quality job's rules, and what a run found."""

from msgspec import Struct

from .fields import Model


class Rule(Model):
    pass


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


class QualityReport(Struct, frozen=True):
    row_count: int
    columns: tuple[ColumnProfile, ...]
    rules: tuple[RuleResult, ...]
