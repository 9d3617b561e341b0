"""Holding a local stack in the foreground, until a signal comes."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from ..errors import OntickError
from ..paths import ENV_FILE
from .folder import end_leftovers, locked
from .stack import LocalStack, Plan
from .supervisor import trimming_logs

SUPERVISE_SECONDS = 0.25


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, SIGTERM or a closed terminal."""


class _Signals:
    """A signal raises Interrupted. Once the stack is stopping, one only makes it hurry."""

    def __init__(self) -> None:
        self.stopping = self.hurried = False
        self._ignore_until = 0.0
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._handle)
        # nohup has SIGHUP ignored, so that the stack outlives the terminal.
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            signal.signal(signal.SIGHUP, self._handle)

    def _handle(self, *_: object) -> None:
        # One Ctrl-C can arrive twice, when a wrapper passes on what the terminal sent to both.
        if time.monotonic() < self._ignore_until:
            return
        self._ignore_until = time.monotonic() + 0.2
        self.hurried = self.stopping
        if not self.stopping:
            raise Interrupted


@contextmanager
def _exiting_on_signal() -> Iterator[None]:
    try:
        yield
    except Interrupted:
        raise SystemExit(0) from None


def say(text: str = "") -> None:
    # The terminal or the pipe may be gone, and the stack must still be stopped in order.
    with suppress(OSError):
        print(text, flush=True)


@contextmanager
def foreground(plan: Plan, prepare: Callable[[Path], None] | None = None) -> Iterator[LocalStack]:
    """A stack with its servers up. A signal exits with status 0, and nothing outlives the block.

    `prepare` is called on the folder once it is ours alone.
    """
    with locked(plan.folder), _exiting_on_signal():
        signals = _Signals()
        end_leftovers(plan.folder)
        if prepare:
            prepare(plan.folder)
        stack = LocalStack(plan, say)
        with trimming_logs(stack.processes):
            try:
                say(f"Starting Kafka and PostgreSQL in {plan.folder}")
                try:
                    stack.start_servers()
                except OSError as error:
                    raise OntickError(f"cannot start the servers: {error}") from None
                yield stack
            finally:
                signals.stopping = True
                (plan.folder / ENV_FILE).unlink(missing_ok=True)
                say("Stopping")
                stack.stop(lambda: signals.hurried)


def keep_running(stack: LocalStack) -> NoReturn:
    """Shows what the services log from now on."""
    stack.new_lines()
    while True:
        if lines := stack.new_lines():
            say("\n".join(lines))
        stack.supervise()
        time.sleep(SUPERVISE_SECONDS)
