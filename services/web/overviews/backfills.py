"""The runs that a backfill would make, by the scheduler's own rules."""

from datetime import UTC, datetime
from typing import Any

from msgspec import Struct

from ....events.commands import BackfillJob, PutJob
from ....events.intake import Rejection, validate
from ....events.times import FOREVER, format_time
from ....projections.reads import Row
from ...scheduler.core import dates
from ...scheduler.core.policy import policy_of
from ..problems import Problem


class BackfillDate(Struct):
    scheduled_for: datetime
    run_date: datetime
    run_date_end: datetime | None


class BackfillDates(Struct):
    # Oldest first.
    dates: list[BackfillDate]


def backfill_dates(job: Row, span: dict[str, Any]) -> BackfillDates:
    """`span` has the command's `from` and `to`. With no `to`, it ends now."""
    end = (span.get("to") or "").strip() or format_time(FOREVER)
    asked = {"type": "job.backfill", "job_id": job["job_id"], "from": span["from"], "to": end}
    backfill, put = _valid(asked), _valid({"type": "job.put", "job": job["definition"]})
    assert isinstance(backfill, BackfillJob) and isinstance(put, PutJob)
    # A schedule that the scheduler holds to be invalid must not be read afresh as valid.
    policy = policy_of(
        put.job, job["agent"], legacy=not (job["calendar"] or {}).get("extended_cron")
    )
    try:
        anchors = dates.backfill_anchors(policy, backfill, datetime.now(UTC))
    except Rejection as refusal:
        raise Problem(refusal.code, str(refusal), refusal.field) from None
    return BackfillDates([BackfillDate(at, *dates.at_occurrence(policy, at)) for at in anchors])


def _valid(command: dict[str, Any]) -> object:
    checked = validate(command)
    if isinstance(checked, list):
        raise Problem("invalid", checked[0].message, checked[0].field)
    return checked
