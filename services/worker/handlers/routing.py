"""Decides whose log gets each piece of a handler process's output."""

from ..attempt_log import AttemptLog
from ..log_writer import print_output
from ..secret_values import Secrets
from .programs import has_programs
from .task_run import TaskRun


class OutputRouter:
    """What is not surely one run's goes to the worker's own log, and never to another run's."""

    def __init__(self, runs: dict[int, TaskRun]) -> None:
        """`runs` is kept up to date with the runs in the process, by token."""
        self._runs = runs
        self._secrets: dict[str, Secrets] = {}
        self._last_org: str | None = None
        self._has_another_orgs_program = False
        self._stray = AttemptLog()

    def expect(self, run: TaskRun, pid: int | None) -> None:
        org = run.call.org
        if self._last_org not in (None, org) and pid and has_programs(pid):
            self._has_another_orgs_program = True
        self._last_org, self._secrets[org] = org, run.secrets

    def route(self, token: int | None, data: bytes) -> None:
        if token is None and len(self._runs) == 1 and not self._has_another_orgs_program:
            (token,) = self._runs
        if token is not None and token in self._runs:
            self._runs[token].log.write(data)
            return
        hidden = {form for secrets in self._secrets.values() for form in secrets.hidden}
        self._stray.secrets = Secrets(hidden=tuple(hidden))
        self._stray.write(data)
        for _, text in self._stray.take()[0]:
            print_output(text)
