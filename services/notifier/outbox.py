"""What one partition still owes. Each target has a line of its own, sent in order."""

import asyncio
import logging
import random
from collections import deque
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from prometheus_client import Counter

from ...events.records import Notification
from ...events.work import clip
from ...infra.settings import Settings
from ...infra.undelivered import Undelivered
from .receipts import Outcome, Receipt, Receipts
from .targets import Target, send, targets_of

log = logging.getLogger(__name__)

# Short of the topic's 30 days, so that giving up is always recorded.
PATIENCE = timedelta(days=25)
MAX_BACKOFF_SECONDS = 60
MAX_RETRY_AFTER_SECONDS = 3600

TRIES = Counter("ontick_notifier_tries", "Tries at sending a notification", ["channel", "outcome"])


@dataclass
class SmtpConnections:
    """Bounded, and apart, so that addresses which hang cannot crowd out those that work."""

    first_tries: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(8))
    retries: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(4))


@dataclass
class _Line:
    target: Target
    waiting: deque[tuple[int, Notification]] = field(default_factory=deque)
    # From the start of a try until it has failed or has its receipt.
    in_flight: bool = False
    task: asyncio.Task[None] = field(init=False)


class Outbox:
    def __init__(
        self,
        settings: Settings,
        partition: int,
        receipts: Receipts,
        settled: set[tuple[str, Target]],
        smtp: SmtpConnections,
    ) -> None:
        self._settings, self._partition, self._receipts = settings, partition, receipts
        self._settled, self._smtp = settled, smtp
        self._lines: dict[tuple[str, Target], _Line] = {}
        self._closing = False

    def add(self, offset: int, notification: Notification) -> None:
        for target in targets_of(self._settings, notification):
            if (done := (notification.notification_id, target)) in self._settled:
                self._settled.remove(done)
                continue
            key = (notification.org, target)
            if key not in self._lines:
                line = self._lines[key] = _Line(target)
                line.task = asyncio.create_task(self._work(key))
            self._lines[key].waiting.append((offset, notification))

    def oldest(self) -> tuple[int, Notification] | None:
        heads = (line.waiting[0] for line in self._lines.values())
        return min(heads, key=lambda head: head[0], default=None)

    def owed(self) -> int:
        return sum(len(line.waiting) for line in self._lines.values())

    async def close(self, grace_seconds: float) -> None:
        """Lets what is in flight get its receipt, so that the next owner does not send it again."""
        self._closing = True
        lines = list(self._lines.values())
        try:
            for line in lines:
                if not line.in_flight:
                    line.task.cancel()
            if lines:
                await asyncio.wait([line.task for line in lines], timeout=grace_seconds)
        finally:
            for line in lines:
                line.task.cancel()

    async def _work(self, key: tuple[str, Target]) -> None:
        line, failures, told = self._lines[key], 0, ""
        while line.waiting and not self._closing:
            offset, notification = line.waiting[0]
            async with self._turn(line.target, failures):
                line.in_flight = True
                failure = await self._try(notification, line.target)
            outcome = _outcome(notification, failure)
            TRIES.labels(line.target.channel, outcome or "deferred").inc()
            if outcome:
                await self._settle(offset, notification, line.target, outcome, failure)
                line.waiting.popleft()
                failures, told = 0, ""
            line.in_flight = False
            if failure and not outcome and not self._closing:
                if told != str(failure):
                    told = str(failure)
                    details = _details(notification, line.target) | {"reason": told}
                    log.warning("a notification is waiting to be sent", extra=details)
                failures += 1
                await asyncio.sleep(_pause(failures, failure))
        if not line.waiting:
            del self._lines[key]

    def _turn(self, target: Target, failures: int) -> AbstractAsyncContextManager[object]:
        if target.channel != "email":
            return nullcontext()
        return self._smtp.retries if failures else self._smtp.first_tries

    async def _try(self, notification: Notification, target: Target) -> Undelivered | None:
        try:
            await send(self._settings, notification, target)
        except Undelivered as failure:
            return failure
        except Exception as error:
            # One line's trouble, even a bug, must neither end the others nor lose its message.
            log.exception("sending raised", extra=_details(notification, target))
            return Undelivered(type(error).__name__, "setup")
        return None

    async def _settle(
        self,
        offset: int,
        notification: Notification,
        target: Target,
        outcome: Outcome,
        failure: Undelivered | None,
    ) -> None:
        details = _details(notification, target)
        if failure:
            log.error("gave up on a notification", extra=details | {"reason": str(failure)})
        else:
            log.info("sent a notification", extra=details)
        receipt = Receipt(
            org=notification.org,
            notification_id=notification.notification_id,
            offset=offset,
            channel=target.channel,
            address=target.address,
            outcome=outcome,
            reason=clip(str(failure)) if failure else None,
            at=datetime.now(UTC),
        )
        await self._receipts.write(self._partition, receipt)


def _outcome(notification: Notification, failure: Undelivered | None) -> Outcome | None:
    """None while it is worth another try."""
    if failure is None:
        return "sent"
    if failure.cause == "refused":
        return "refused"
    return "expired" if datetime.now(UTC) - notification.at > PATIENCE else None


def _pause(failures: int, failure: Undelivered) -> float:
    backoff = min(2.0 ** min(failures - 1, 10), MAX_BACKOFF_SECONDS) * random.uniform(0.5, 1)
    return max(backoff, min(failure.retry_after_seconds, MAX_RETRY_AFTER_SECONDS))


def _details(notification: Notification, target: Target) -> dict[str, str]:
    return {
        "org": notification.org,
        "notification_id": notification.notification_id,
        "to": target.address or target.channel,
    }
