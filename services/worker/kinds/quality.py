"""Profiles a query's result for the run's dates, and holds it to the job's rules."""

from ....events.jobs import QualityJob
from ....events.quality import ChangeRule, QualityReport, RowCountRule, RuleResult, Severity
from ....events.work import clip
from ..checks.measuring import CheckedResult, Measure, profile
from ..checks.rules import RuleTest, Verdict, judge_count, rule_names, rule_test
from ..databases import open_database
from ..execution import Execution, Outcome, RunFailed

_MAX_MESSAGE_BYTES = 500


def execute(execution: Execution[QualityJob]) -> Outcome:
    with open_database(execution, execution.job.connection) as database:
        query = database.enclosed(execution.job.sql, execution)
        report = _examine(CheckedResult(database, query), execution)
    errors, warnings = _broken(report, "error", "failed"), _broken(report, "warn", "warned")
    if errors:
        raise RunFailed(". ".join(filter(None, [errors, warnings])), quality=report)
    return Outcome(row_count=report.row_count, note=warnings, quality=report)


def _broken(report: QualityReport, severity: Severity, verb: str) -> str | None:
    broken = [
        f"{result.rule}: {result.message}"
        for result in report.rules
        if not result.passed and result.severity == severity
    ]
    heading = f"{len(broken)} of {len(report.rules)} quality rules {verb}"
    return f"{heading}. {'; '.join(broken)}" if broken else None


def _examine(result: CheckedResult, execution: Execution[QualityJob]) -> QualityReport:
    assignment = execution.assignment
    rules = dict(zip(rule_names(execution.job.rules), execution.job.rules, strict=True))
    tests: dict[str, RuleTest] = {}
    verdicts: dict[str, Verdict] = {}
    for name, rule in rules.items():
        if isinstance(rule, RowCountRule | ChangeRule):
            continue
        # A rule that cannot be checked is broken, but the profile and the others still count.
        try:
            test = rule_test(rule, result, execution)
            result.try_out(test.measure)
            tests[name] = test
        except RunFailed as error:
            verdicts[name] = _unchecked(error)

    basics = [Measure("count(*)"), *map(result.profile_measure, result.columns)]
    try:
        readings = result.read([*basics, *(test.measure for test in tests.values())])
        for (name, test), reading in zip(tests.items(), readings[len(basics) :], strict=True):
            verdicts[name] = test.judge(reading)
    except RunFailed:
        if not tests:
            raise
        # Some row made the query or a rule fail. Taking them one by one finds which.
        readings = result.read(basics)
        verdicts |= {name: _alone(result, test) for name, test in tests.items()}

    count = readings[0].number
    for name, rule in rules.items():
        if isinstance(rule, RowCountRule | ChangeRule):
            verdicts[name] = judge_count(rule, count, assignment)
    return QualityReport(
        count,
        tuple(map(profile, result.columns, readings[1:])),
        tuple(RuleResult(name, *verdicts[name], rule.severity) for name, rule in rules.items()),
    )


def _alone(result: CheckedResult, test: RuleTest) -> Verdict:
    try:
        return test.judge(result.read([test.measure])[0])
    except RunFailed as error:
        return _unchecked(error)


def _unchecked(error: RunFailed) -> Verdict:
    reason = str(error).partition("\n")[0]
    return Verdict(False, 0, clip(f"could not be checked: {reason}", _MAX_MESSAGE_BYTES))
