"""Limits the connections to the SMTP server, so that addresses which hang delay no other org."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

# For each org. Retries have their own limit, so that they cannot crowd out new messages.
FIRST_TRIES = 8
RETRIES = 4
# For all orgs together. A try that takes longer than SLOW_SECONDS stops counting against it.
SHARED = 16
SLOW_SECONDS = 1


class SmtpLimits:
    def __init__(self) -> None:
        self._first_tries = defaultdict[str, asyncio.Semaphore](
            lambda: asyncio.Semaphore(FIRST_TRIES)
        )
        self._retries = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(RETRIES))
        self._shared = asyncio.Semaphore(SHARED)

    @asynccontextmanager
    async def slot(self, org: str, *, retry: bool) -> AsyncIterator[None]:
        async with (self._retries if retry else self._first_tries)[org]:
            await self._shared.acquire()
            # The shared slot is given back when this task ends: by itself, or with the try.
            timer = asyncio.create_task(asyncio.sleep(SLOW_SECONDS))
            timer.add_done_callback(lambda _: self._shared.release())
            try:
                yield
            finally:
                timer.cancel()
