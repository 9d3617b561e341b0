"""One attempt of a task, as the worker sees it."""

import logging
from collections.abc import Callable
from typing import Any

from ....events.run_logs import visible
from ....events.work import Update
from ..attempt_log import AttemptLog
from ..last_update import finished
from ..log_writer import LogWriter
from ..secret_values import Secrets
from .wire import Call

log = logging.getLogger(__name__)


class TaskRun:
    def __init__(
        self, call: Call, secrets: Secrets, logs: LogWriter, report: Callable[[Update], None]
    ) -> None:
        self.call = call
        self.secrets = secrets
        # Both are set when a process is given the call.
        self.stop_in_process: Callable[[TaskRun], None] | None = None
        self.started_at = 0.0
        self.stopping = False
        self._logs = logs
        self._log: AttemptLog | None = None
        self._report = report

    @property
    def log(self) -> AttemptLog:
        """It is made when first needed, so that a silent run costs nothing."""
        if self._log is None:
            self._log = self._logs.open(self.secrets, (self.call.run_id, self.call.attempt))
        return self._log

    def stop(self) -> None:
        if self.stopping:
            return
        self.stopping = True
        if self.stop_in_process is None:
            self.fail("")
        else:
            self.stop_in_process(self)

    def succeed(self, row_count: int | None, output: dict[str, Any] | None) -> None:
        call = self.call
        self._end(Update(call.run_id, call.attempt, "succeeded", row_count, output=output))

    def fail(self, reason: str, traceback: str | None = None) -> None:
        call = self.call
        if self.stopping:
            self._end(Update(call.run_id, call.attempt, "stopped"))
            return
        details = {"org": call.org, "job_id": call.job_id, "run_id": call.run_id}
        log.warning("task failed: %s", visible(traceback or reason), extra=details)
        if traceback:
            self.log.end_line()
            self.log.line(traceback)
        self._end(Update(call.run_id, call.attempt, "failed", error=reason))

    def _end(self, update: Update) -> None:
        self._report(finished(update, self.secrets, self._log))
