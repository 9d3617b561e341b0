"""A TCP proxy in front of one of the harness's brokers, which can hold up a commit."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field

from ontick.infra.local.ports import HOST, claim_port

END_TXN = (26).to_bytes(2)


@dataclass
class Trap:
    """Set for the next EndTxn request. With `answer`, the commit lands and its answer is held."""

    seconds: float
    answer: bool
    sprung: asyncio.Event = field(default_factory=asyncio.Event)


class Proxy:
    def __init__(self, traps):
        """`traps` is a list that all the proxies share."""
        self.port = claim_port()
        self.broker_port = claim_port()
        self._traps = traps
        self._links = set()

    async def start(self):
        self._server = await asyncio.start_server(self._link, HOST, self.port)

    async def close(self):
        self._server.close()
        for link in self._links:
            link.cancel()
        await asyncio.gather(*self._links, return_exceptions=True)

    async def _link(self, from_client, to_client):
        link, answers, to_broker = asyncio.current_task(), None, None
        self._links.add(link)
        try:
            with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
                from_broker, to_broker = await asyncio.open_connection(HOST, self.broker_port)
                gate = asyncio.Lock()
                answers = asyncio.create_task(_pass_answers(from_broker, to_client, gate))
                await self._pass_requests(from_client, to_broker, gate)
        finally:
            self._links.discard(link)
            to_client.close()
            if to_broker:
                answers.cancel()
                to_broker.close()

    async def _pass_requests(self, reader, writer, gate):
        while True:
            size = await reader.readexactly(4)
            request = await reader.readexactly(int.from_bytes(size))
            if not (self._traps and request.startswith(END_TXN)):
                writer.write(size + request)
                await writer.drain()
                continue
            trap = self._traps.pop()
            trap.sprung.set()
            if trap.answer:
                async with gate:
                    writer.write(size + request)
                    await asyncio.sleep(trap.seconds)
            else:
                # It goes out even if its sender has long given up, and so has a successor.
                await asyncio.sleep(trap.seconds)
                writer.write(size + request)
                await asyncio.sleep(1)


async def _pass_answers(reader, writer, gate):
    with suppress(OSError):
        while data := await reader.read(1 << 18):
            async with gate:
                writer.write(data)
            await writer.drain()
    writer.close()
