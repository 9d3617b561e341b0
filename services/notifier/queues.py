"""The messages that one partition still owes, in a queue for each org and recipient."""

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
from .progress import QueueKey, SendingProgress
from .receipts import Outcome, Receipt, ReceiptWriter
from .recipients import Recipient, recipients_of, send
from .smtp_limits import SmtpLimits

log = logging.getLogger(__name__)

# Less than the 30 days that the topic keeps a notification, so that giving up is always recorded.
GIVE_UP_AFTER = timedelta(days=25)
MAX_BACKOFF_SECONDS = 60
MAX_RETRY_AFTER_SECONDS = 3600

TRIES = Counter("ontick_notifier_tries", "Tries at sending a notification", ["channel", "outcome"])


@dataclass
class _MessageQueue:
    # Each notification with its offset, oldest first.
    waiting: deque[tuple[int, Notification]] = field(default_factory=deque)
    # True from the start of a try until it has failed or its receipt is written.
    in_flight: bool = False
    sender: asyncio.Task[None] | None = None


class MessageQueues:
    """Begins at `start.next_offset`. A queue that was behind that waits for `add_backlog`."""

    def __init__(
        self, settings: Settings, start: SendingProgress, receipts: ReceiptWriter, smtp: SmtpLimits
    ) -> None:
        self.next_offset = start.next_offset
        self._settings, self._start, self._receipts, self._smtp = settings, start, receipts, smtp
        self._queues: dict[QueueKey, _MessageQueue] = {}
        self._awaiting_backlog = start.behind()
        self._closing = False

    def add(self, offset: int, notification: Notification) -> None:
        for key in self._queues_owing(offset, notification):
            self._queues.setdefault(key, _MessageQueue()).waiting.append((offset, notification))
            self._start_sending(key)

    def is_owed(self, offset: int, notification: Notification) -> bool:
        return bool(self._queues_owing(offset, notification))

    def add_backlog(self, backlog: list[tuple[int, Notification]]) -> None:
        """Takes all that is owed from before the start, oldest first, and sends it first."""
        for offset, notification in reversed(backlog):
            for key in self._queues_owing(offset, notification):
                queue = self._queues.setdefault(key, _MessageQueue())
                queue.waiting.appendleft((offset, notification))
        self._awaiting_backlog = {}
        for key in self._queues:
            self._start_sending(key)

    def progress(self) -> SendingProgress:
        ahead = {key: at for key, at in self._start.offsets.items() if at > self.next_offset}
        heads = {key: each.waiting[0][0] for key, each in self._queues.items() if each.waiting}
        return SendingProgress(self.next_offset, ahead | heads | self._awaiting_backlog)

    def oldest_time(self) -> datetime | None:
        heads = (each.waiting[0][1].at for each in self._queues.values() if each.waiting)
        return min(heads, default=None)

    def owed(self) -> int:
        return sum(len(each.waiting) for each in self._queues.values())

    async def close(self, grace_seconds: float) -> None:
        """Lets what is in flight get its receipt, so that the next owner does not send it again."""
        self._closing = True
        senders = {each.sender: each.in_flight for each in self._queues.values() if each.sender}
        try:
            for sender, in_flight in senders.items():
                if not in_flight:
                    sender.cancel()
            if senders:
                await asyncio.wait(senders, timeout=grace_seconds)
        finally:
            for sender in senders:
                sender.cancel()

    def _queues_owing(self, offset: int, notification: Notification) -> list[QueueKey]:
        keys = ((notification.org, each) for each in recipients_of(self._settings, notification))
        return [key for key in keys if offset >= self._start.offset_of(key)]

    def _start_sending(self, key: QueueKey) -> None:
        queue = self._queues[key]
        if queue.sender is None and key not in self._awaiting_backlog:
            queue.sender = asyncio.create_task(self._send_in_order(key))

    async def _send_in_order(self, key: QueueKey) -> None:
        queue, recipient, failures, logged = self._queues[key], key[1], 0, ""
        while queue.waiting and not self._closing:
            offset, notification = queue.waiting[0]
            async with self._slot(key, retry=failures > 0):
                queue.in_flight = True
                failure = await self._try(notification, recipient)
            outcome = _outcome(notification, failure)
            TRIES.labels(recipient.channel, outcome or "deferred").inc()
            if outcome:
                await self._record(offset, notification, recipient, outcome, failure)
                queue.waiting.popleft()
                failures, logged = 0, ""
            queue.in_flight = False
            if failure and not outcome and not self._closing:
                if logged != str(failure):
                    logged = str(failure)
                    details = _details(notification, recipient) | {"reason": logged}
                    log.warning("a notification is waiting to be sent", extra=details)
                failures += 1
                await asyncio.sleep(_pause(failures, failure))
        if not queue.waiting:
            del self._queues[key]

    def _slot(self, key: QueueKey, *, retry: bool) -> AbstractAsyncContextManager[None]:
        org, recipient = key
        return self._smtp.slot(org, retry=retry) if recipient.channel == "email" else nullcontext()

    async def _try(self, notification: Notification, recipient: Recipient) -> Undelivered | None:
        try:
            await send(self._settings, notification, recipient)
        except Undelivered as failure:
            return failure
        except Exception as error:
            # Even a bug must not stop this queue or lose its message, so it counts as a failed try.
            log.exception("sending raised", extra=_details(notification, recipient))
            return Undelivered(type(error).__name__, "setup")
        return None

    async def _record(
        self,
        offset: int,
        notification: Notification,
        recipient: Recipient,
        outcome: Outcome,
        failure: Undelivered | None,
    ) -> None:
        details = _details(notification, recipient)
        if failure:
            log.error("gave up on a notification", extra=details | {"reason": str(failure)})
        else:
            log.info("sent a notification", extra=details)
        receipt = Receipt(
            org=notification.org,
            notification_id=notification.notification_id,
            offset=offset,
            channel=recipient.channel,
            address=recipient.address,
            outcome=outcome,
            reason=clip(str(failure)) if failure else None,
            at=datetime.now(UTC),
        )
        await self._receipts.write_receipt(receipt)


def _outcome(notification: Notification, failure: Undelivered | None) -> Outcome | None:
    """None while the message is worth another try."""
    if failure is None:
        return "sent"
    if failure.cause == "refused":
        return "refused"
    return "expired" if datetime.now(UTC) - notification.at > GIVE_UP_AFTER else None


def _pause(failures: int, failure: Undelivered) -> float:
    backoff = min(2.0 ** min(failures - 1, 10), MAX_BACKOFF_SECONDS) * random.uniform(0.5, 1)
    return max(backoff, min(failure.retry_after_seconds, MAX_RETRY_AFTER_SECONDS))


def _details(notification: Notification, recipient: Recipient) -> dict[str, str]:
    return {
        "org": notification.org,
        "notification_id": notification.notification_id,
        "to": recipient.address or recipient.channel,
    }
