"""Sends a report to its destination, with retries, until it arrives or the run is stopped."""

import asyncio
import codecs
import logging
import os
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import AbstractContextManager
from functools import partial
from itertools import chain, count
from typing import IO, Any

from prometheus_client import Counter

from ....events.jobs import ReportJob
from ....infra.undelivered import Undelivered
from ..execution import Execution, RunFailed, Stopped
from . import open_destination
from .base import FileDestination, FileName, Message, MessageDestination

log = logging.getLogger(__name__)

# An email, a Slack upload or a webhook's body is built in memory, so its size is limited.
MAX_MESSAGE_BYTES = 100 * 1024 * 1024
# A pause holds a delivery slot. If a server asks for a longer one the run fails, and the job's own
# `retries` can wait without a slot.
MAX_PAUSE_SECONDS = 300
_CHUNK_BYTES = 1024 * 1024

TRIES = Counter(
    "ontick_report_delivery_tries", "Tries at delivering a report", ["scheme", "outcome"]
)


class ReportSender:
    def __init__(self, execution: Execution[ReportJob]) -> None:
        """Raises RunFailed for any mistake in the settings, so that no query is run in vain."""
        job, settings = execution.job, execution.settings
        self._name, self._stop = job.destination, execution.stop
        self._run_id = execution.assignment.run_id
        try:
            self._target = open_destination(settings, execution.org, job.destination, job.to)
        except Undelivered as error:
            raise self._failure(str(error)) from None
        destination = settings.destination(execution.org, job.destination)
        assert destination
        self._destination = destination
        if job.limit is None and not self.stores_files:
            raise self._failure(
                f"a report with no limit is streamed, which {destination.scheme} cannot take: "
                "set a limit, or use a file, sftp or s3 destination"
            )
        if not (job.attach or self.is_email):
            raise self._failure(f"attach: false is only for email, not {destination.scheme}")

    @property
    def is_email(self) -> bool:
        return self._destination.scheme == "mailto"

    @property
    def stores_files(self) -> bool:
        return isinstance(self._target, FileDestination)

    @property
    def has_recipients(self) -> bool:
        return isinstance(self._target, MessageDestination) and self._target.for_people

    def deliver(self, message: Message, file: IO[bytes]) -> None:
        target = self._target
        if isinstance(target, FileDestination):
            self._with_retries(
                lambda: self._run(target.put(message.file, _prefetched(_read(file))))
            )
            return
        if (size := file.seek(0, os.SEEK_END)) > MAX_MESSAGE_BYTES:
            raise self._failure(
                f"the file has {size >> 20} MiB, and a message carries {MAX_MESSAGE_BYTES >> 20} "
                "at most: lower the limit, or use a file, sftp or s3 destination"
            )
        file.seek(0)
        content = file.read()
        # Excel reads a CSV file as UTF-8 only if it starts with a byte order mark. Many programs
        # take the mark for data, so only people get it.
        if target.for_people and message.file.final.endswith(".csv") and not content.isascii():
            content = codecs.BOM_UTF8 + content
        self._with_retries(lambda: self._run(target.send(message, content)))

    def stream(
        self, name: FileName, source: Callable[[], AbstractContextManager[Iterator[bytes]]]
    ) -> None:
        """Sends a file while it is being made. Each try opens `source` again, and so reruns it."""
        target = self._target
        assert isinstance(target, FileDestination)

        def once() -> None:
            with source() as chunks:
                # The first chunk is awaited before connecting, since a query can take long to
                # start and servers drop an idle connection.
                first = next(chunks)
                self._run(target.put(name, _prefetched(chain([first], chunks))))

        self._with_retries(once)

    def _with_retries(self, once: Callable[[], None]) -> None:
        settings = self._destination
        for tries in count(1):
            try:
                once()
            except Undelivered as error:
                TRIES.labels(settings.scheme, error.cause).inc()
                if error.cause != "transient" or tries == settings.attempts:
                    after = f" (tried {tries} times)" if tries > 1 else ""
                    raise self._failure(f"{error}{after}") from None
                if (asked := error.retry_after_seconds) > MAX_PAUSE_SECONDS:
                    raise self._failure(f"{error}, and asked for a wait of {asked:.0f} s") from None
                log.warning(
                    "a delivery failed, and will be tried again",
                    extra={"run_id": self._run_id, "reason": str(error)},
                )
                backoff = min(settings.retry_seconds * 2 ** (tries - 1), MAX_PAUSE_SECONDS)
                self._stop.sleep(max(asked, backoff))
            else:
                TRIES.labels(settings.scheme, "delivered").inc()
                return

    def _run(self, sending: Coroutine[Any, Any, None]) -> None:
        """Runs `sending` on a new event loop, so that a stop order can cancel it at any point."""
        with asyncio.Runner() as runner:
            loop = runner.get_loop()
            task = loop.create_task(sending)

            def cancel() -> None:
                # Stop orders are repeated, and a second cancel would cut the clean-up short.
                if not task.cancelling():
                    task.cancel()

            try:
                with self._stop.interrupting(partial(loop.call_soon_threadsafe, cancel)):
                    loop.run_until_complete(task)
            except asyncio.CancelledError:
                raise Stopped from None

    def _failure(self, reason: str) -> RunFailed:
        return RunFailed(f"Delivery to {self._name} failed: {reason}", code="delivery")


def _read(file: IO[bytes]) -> Iterator[bytes]:
    file.seek(0)
    return iter(partial(file.read, _CHUNK_BYTES), b"")


async def _prefetched(chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
    """Makes the next chunk on a thread while this one is being sent."""
    fetch = partial(asyncio.get_running_loop().run_in_executor, None, next, chunks, None)
    coming = fetch()
    try:
        while (chunk := await coming) is not None:
            coming = fetch()
            yield chunk
    finally:
        coming.cancel()
