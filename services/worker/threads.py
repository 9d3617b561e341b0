"""Runs every kind of job except tasks: its blocking `execute` on a thread, then any delivery."""

import asyncio
import logging
import threading
import traceback
from collections.abc import Callable
from importlib import import_module
from typing import Any

from msgspec import json, structs
from pydantic import ValidationError

from ...events.calendar_fields import CALENDAR_FIELDS
from ...events.jobs import JOB, Job
from ...events.work import Assignment, Update, clip
from ...infra.errors import OntickError
from ...infra.settings import Settings
from .attempt_log import AttemptLog
from .execution import Execution, NoFile, Outcome, PendingDelivery, RunFailed, StopSignal
from .last_update import finished, masked
from .thread_pool import on_thread

log = logging.getLogger(__name__)

MAX_UPDATE_BYTES = 1024 * 1024
_INTERRUPT_EVERY_SECONDS = 0.25
# These fields of a job say when it runs. A kind sees only their defaults.
_SCHEDULING_FIELDS = frozenset(
    {"cron", "full_cron", "active", "agent", "missed", "overlap", "metered", "priority", "notify"}
    | {"retries", "retry_delay_seconds", "late_after_seconds", "after_any", "after_all", "needs"}
    | {"back_runs", "run_date", "run_date_end", "run_on_create", *CALENDAR_FIELDS}
)
# Kinds share modules. Two threads that import them at once can see a partly initialised module.
_IMPORTING = threading.Lock()


class ThreadRun:
    def __init__(
        self,
        settings: Settings,
        org: str,
        work: Assignment,
        attempt_log: AttemptLog,
        delivery_slots: asyncio.Semaphore,
        report: Callable[[Update], None],
    ) -> None:
        self._settings = settings
        self._org = org
        self._work = work
        self._log = attempt_log
        self._secrets = attempt_log.secrets
        self._delivery_slots = delivery_slots
        self._report = report
        self._signal = StopSignal()
        self._awaits_slot = False
        self._stopper: asyncio.Task[None] | None = None
        self._task = asyncio.create_task(self._run())

    def stop(self) -> None:
        if self._stopper is None:
            self._stopper = asyncio.create_task(self._interrupt())
            if self._awaits_slot:
                self._task.cancel()

    async def _interrupt(self) -> None:
        while not self._task.done():
            try:
                await on_thread(self._signal.request)
            except Exception as error:
                log.warning("could not interrupt the run: %r", error, extra=self._details)
            await asyncio.wait([self._task], timeout=_INTERRUPT_EVERY_SECONDS)

    async def _run(self) -> None:
        try:
            self._raise_if_stopped()
            outcome = await on_thread(self._execute)
            if outcome.delivery is not None:
                await self._deliver(outcome, outcome.delivery)
            update = self._update("succeeded", **_findings(outcome))
        except (Exception, asyncio.CancelledError) as error:
            update = self._failure(error)
        self._report(_sendable(finished(update, self._secrets, self._log)))

    def _execute(self) -> Outcome:
        job = _read_job(self._work)
        with _IMPORTING:
            kind = import_module(f".kinds.{job.kind}", __package__)
        self._signal.check()
        outcome: Outcome = kind.execute(
            Execution(
                self._org, job, self._work, self._settings, self._signal, self._secrets, self._log
            )
        )
        return outcome

    async def _deliver(self, outcome: Outcome, delivery: PendingDelivery) -> None:
        try:
            self._raise_if_stopped()
            findings = {"row_count": outcome.row_count, "note": masked(outcome.note, self._secrets)}
            self._report(_sendable(self._update("delivery_queued", **findings)))
            self._awaits_slot = True
            await self._delivery_slots.acquire()
            self._awaits_slot = False
            # The slot is freed after the run's final update. Otherwise the next delivery would be
            # recorded first, and the history would show more deliveries at once than slots.
            self._task.add_done_callback(lambda _: self._delivery_slots.release())
            self._report(self._update("delivering"))
            await on_thread(delivery.deliver)
        finally:
            try:
                await on_thread(delivery.discard)
            except Exception:
                log.exception("could not discard the report's file", extra=self._details)

    def _raise_if_stopped(self) -> None:
        if self._stopper is not None:
            raise asyncio.CancelledError

    def _failure(self, error: BaseException) -> Update:
        if self._stopper is not None:
            return self._update("stopped", in_doubt=getattr(error, "in_doubt", False))
        if isinstance(error, NoFile):
            return self._update("no_file", note=clip(str(error)))
        if isinstance(error, OntickError):
            error = RunFailed(str(error))
        if not isinstance(error, RunFailed):
            trace = self._secrets.mask("".join(traceback.format_exception(error)).rstrip())
            log.error("the run broke unexpectedly\n%s", trace, extra=self._details)
            # Its message may hold a secret that is not masked, such as a webhook's address, so the
            # run gets only its type.
            reason = f"Unexpected {type(error).__name__}; the worker's log has the details"
            error = RunFailed(reason, in_doubt=True)
        return self._update(
            "failed",
            error=str(error),
            error_code=error.code,
            quality=error.quality,
            dbt_results=error.dbt_results,
            in_doubt=error.in_doubt,
        )

    def _update(self, status: Any, **fields: Any) -> Update:
        return Update(self._work.run_id, self._work.attempt, status, **fields)

    @property
    def _details(self) -> dict[str, str]:
        return {"org": self._org, "job_id": self._work.job_id, "run_id": self._work.run_id}


def _read_job(work: Assignment) -> Job:
    """The job was accepted when it was put, perhaps by another release with other rules.

    So fields that this worker does not know, or has no use for, cannot fail the run.
    """
    stored = json.decode(work.job)
    used = {name: value for name, value in stored.items() if name not in _SCHEDULING_FIELDS}
    try:
        return JOB.validate_python(used, extra="ignore")
    except ValidationError as error:
        first = error.errors()[0]
        # The first part of a location is the job's kind.
        field = ".".join(map(str, first["loc"][1:])) or "definition"
        reason = f"This worker cannot read the job's {field}; is the worker older? {first['msg']}"
        raise RunFailed(reason) from None


def _findings(outcome: Outcome) -> dict[str, Any]:
    return {
        "row_count": outcome.row_count,
        "note": outcome.note,
        "value": outcome.value,
        "quality": outcome.quality,
        "output": outcome.output,
        "dbt_results": outcome.dbt_results,
        "fingerprint": outcome.fingerprint,
    }


def _sendable(update: Update) -> Update:
    """Drops a result that is too large or malformed, and fails the run in place of its success.

    Kafka or the scheduler would refuse the whole report, with the other runs' updates in it.
    """
    try:
        encoded = json.encode(update)
        if len(encoded) > MAX_UPDATE_BYTES:
            raise ValueError("it is larger than 1 MiB")
        return json.decode(encoded, type=Update)
    except Exception as error:
        bare = structs.replace(
            update, row_count=None, note=None, value=None, quality=None, dbt_results=()
        )
        if update.status == "succeeded":
            bare.status, bare.error = "failed", clip(f"The result cannot be recorded: {error}")
        return bare
