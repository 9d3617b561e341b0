"""TCP proxies in front of the brokers, which can hold up a commit or split the network."""

import asyncio
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache

import psutil

from ontick.infra.local.ports import HOST, claim_port

END_TXN = (26).to_bytes(2)


@dataclass(eq=False)
class Trap:
    """Set for the next EndTxn request. With `answer`, the commit lands and its answer is held."""

    seconds: float
    answer: bool
    # Called with the broker that the request is for, at the moment when it is caught.
    on_catch: Callable = lambda node: None
    sprung: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass(frozen=True)
class Link:
    """One connection through a proxy."""

    proxy: "Proxy"
    client_port: int

    def comes_from(self, pid):
        with suppress(psutil.Error):
            ports = {each.laddr.port for each in psutil.Process(pid).net_connections("tcp4")}
            return self.client_port in ports
        return False


class _Split:
    def __init__(self, cuts):
        self.cuts = cache(cuts)
        self.healed = asyncio.Event()


class Network:
    """What all the proxies share."""

    def __init__(self):
        self.traps = []
        self._splits = []

    @contextmanager
    def split(self, cuts):
        """No byte passes on a link for which `cuts` is true, and neither end is told.

        What was sent meanwhile arrives when the block ends, as TCP's retries would bring it.
        """
        split = _Split(cuts)
        self._splits.append(split)
        try:
            yield
        finally:
            self._splits.remove(split)
            split.healed.set()

    async def passable(self, link):
        while split := next((each for each in self._splits if each.cuts(link)), None):
            await split.healed.wait()


class Proxy:
    """For one listener of a broker. `internal` ones carry the brokers' own traffic."""

    def __init__(self, network, node, *, internal=False):
        self.node, self.internal = node, internal
        self.port, self.broker_port = claim_port(), claim_port()
        self._network = network
        self._tasks = set()

    async def start(self):
        self._server = await asyncio.start_server(self._serve, HOST, self.port)

    async def close(self):
        self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _serve(self, from_client, to_client):
        task, answers, to_broker = asyncio.current_task(), None, None
        link = Link(self, to_client.get_extra_info("peername")[1])
        self._tasks.add(task)
        try:
            with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
                await self._network.passable(link)
                from_broker, to_broker = await asyncio.open_connection(HOST, self.broker_port)
                gate = asyncio.Lock()
                answers = asyncio.create_task(
                    self._pass_answers(link, from_broker, to_client, gate)
                )
                await self._pass_requests(link, from_client, to_broker, gate)
        finally:
            self._tasks.discard(task)
            to_client.close()
            if to_broker:
                answers.cancel()
                to_broker.close()

    async def _pass_requests(self, link, reader, writer, gate):
        traps = self._network.traps
        while True:
            size = await reader.readexactly(4)
            request = await reader.readexactly(int.from_bytes(size))
            await self._network.passable(link)
            if not (traps and request.startswith(END_TXN)):
                writer.write(size + request)
                await writer.drain()
                continue
            trap = traps.pop()
            trap.sprung.set()
            if trap.answer:
                async with gate:
                    writer.write(size + request)
                    trap.on_catch(self.node)
                    await asyncio.sleep(trap.seconds)
            else:
                trap.on_catch(self.node)
                # It goes out even if its sender has long given up and has been replaced.
                await asyncio.sleep(trap.seconds)
                writer.write(size + request)
                await asyncio.sleep(1)

    async def _pass_answers(self, link, reader, writer, gate):
        with suppress(OSError):
            while data := await reader.read(1 << 18):
                await self._network.passable(link)
                async with gate:
                    writer.write(data)
                await writer.drain()
        writer.close()
