"""What one caller may ask of one web process."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from starlette.requests import ClientDisconnect, Request

from .problems import Problem

REQUESTS_PER_SECOND = 50
BURST_REQUESTS = 300
STREAMS_PER_TOKEN = 10
BODY_SECONDS = 30
# A form is percent-encoded, which can triple the size of the command made from it.
MAX_FORM_BYTES = 1024 * 1024
MAX_PAGE_ROWS = 1000


class RateLimit:
    """Limits each token's requests. Only valid tokens are tracked, which bounds the memory."""

    def __init__(self) -> None:
        self._full_at: dict[str, float] = {}

    def spend(self, token_id: str) -> None:
        now = monotonic()
        full_at = max(now, self._full_at.get(token_id, now)) + 1 / REQUESTS_PER_SECOND
        if full_at - now > BURST_REQUESTS / REQUESTS_PER_SECOND:
            raise Problem(
                "rate_limited",
                f"a token is limited to {REQUESTS_PER_SECOND} requests a second, "
                f"in bursts of up to {BURST_REQUESTS}",
            )
        self._full_at[token_id] = full_at


async def read_body(request: Request, limit: int) -> bytes:
    """Stops at the limit, whether or not the body's length was declared."""
    too_large = Problem("too_large", f"this request's body is limited to {limit // 1024} KiB")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise Problem("timeout", f"the body did not arrive within {BODY_SECONDS} s") from None
    return bytes(body)


class StreamLimit:
    """Limits each token's open streams, because each holds a connection to Kafka."""

    def __init__(self) -> None:
        self._open: list[str] = []

    @contextmanager
    def hold(self, token_id: str) -> Iterator[None]:
        if self._open.count(token_id) >= STREAMS_PER_TOKEN:
            raise Problem("rate_limited", f"a token is limited to {STREAMS_PER_TOKEN} open streams")
        self._open.append(token_id)
        try:
            yield
        finally:
            self._open.remove(token_id)
