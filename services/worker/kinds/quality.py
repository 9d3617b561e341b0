"""Profiles a query's result for the run's dates, and holds it to the job's rules."""

from ....events.jobs import QualityJob
from ....events.quality import ChangeRule, QualityReport, RowCountRule, RuleResult
from ....events.work import clip
from ..checks.measuring import Measure, Subject, profile, profile_measure
from ..checks.rules import Test, judge_count, row_test, rule_names
from ..databases import bind_dates, open_database
from ..databases.user_sql import enclosed
from ..execution import Execution, Outcome, RunFailed

_MAX_MESSAGE_BYTES = 500


def execute(execution: Execution[QualityJob]) -> Outcome:
    query = enclosed(bind_dates(execution.job.sql, execution.assignment))
    with open_database(execution, execution.job.connection) as database:
        report = _examine(Subject(database, query), execution)
    broken = [f"{result.rule}: {result.message}" for result in report.rules if not result.passed]
    if broken:
        heading = f"{len(broken)} of {len(report.rules)} quality rules failed"
        raise RunFailed(f"{heading}. {'; '.join(broken)}", quality=report)
    return Outcome(row_count=report.row_count, quality=report)


def _examine(subject: Subject, execution: Execution[QualityJob]) -> QualityReport:
    assignment = execution.assignment
    rules = dict(zip(rule_names(execution.job.rules), execution.job.rules, strict=True))
    tests: dict[str, Test] = {}
    results: dict[str, RuleResult] = {}
    for name, rule in rules.items():
        if isinstance(rule, RowCountRule | ChangeRule):
            continue
        # A rule that cannot be checked is broken, and costs neither the profile nor the others.
        try:
            test = row_test(rule, subject.columns, assignment)
            subject.try_out(test.measure)
            tests[name] = test
        except RunFailed as error:
            results[name] = _unchecked(name, error)

    basics = [Measure("count(*)"), *map(profile_measure, subject.columns)]
    try:
        readings = subject.read([*basics, *(test.measure for test in tests.values())])
        for (name, test), reading in zip(tests.items(), readings[len(basics) :], strict=True):
            results[name] = test.result(name, reading)
    except RunFailed:
        if not tests:
            raise
        # Some row made the query or a rule fail. Taking them one by one finds which.
        readings = subject.read(basics)
        results |= {name: _alone(subject, name, test) for name, test in tests.items()}

    count = readings[0].number
    return QualityReport(
        count,
        tuple(map(profile, subject.columns, readings[1:])),
        tuple(
            judge_count(rule, name, count, assignment)
            if isinstance(rule, RowCountRule | ChangeRule)
            else results[name]
            for name, rule in rules.items()
        ),
    )


def _alone(subject: Subject, name: str, test: Test) -> RuleResult:
    try:
        return test.result(name, subject.read([test.measure])[0])
    except RunFailed as error:
        return _unchecked(name, error)


def _unchecked(name: str, error: RunFailed) -> RuleResult:
    reason = str(error).partition("\n")[0]
    return RuleResult(name, False, 0, clip(f"could not be checked: {reason}", _MAX_MESSAGE_BYTES))
