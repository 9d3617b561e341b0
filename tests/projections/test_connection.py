"""A session that the server has ended counts as an outage, however the news arrives."""

import asyncio
from urllib.parse import urlsplit

import pytest

from ontick.infra.errors import Unreachable
from ontick.infra.postgres import connect
from ontick.infra.settings import Settings


async def test_the_servers_farewell_is_read_before_its_socket_closes(database_url):
    url, ended = urlsplit(database_url), asyncio.Event()

    async def pipe(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)

    async def relay_all_but_the_close(from_client, to_client):
        from_server, to_server = await asyncio.open_connection(url.hostname, url.port)
        sending = asyncio.create_task(pipe(from_client, to_server))
        await pipe(from_server, to_client)
        ended.set()
        await sending
        to_server.close()
        to_client.close()

    relay = await asyncio.start_server(relay_all_but_the_close, "127.0.0.1", 0)
    relayed = database_url.replace(f":{url.port}/", f":{relay.sockets[0].getsockname()[1]}/")
    async with relay, connect(Settings(database_url=database_url)) as other:
        with pytest.raises(Unreachable):
            async with connect(Settings(database_url=relayed)) as connection:
                pid = await connection.fetchval("select pg_backend_pid()")
                await other.execute("select pg_terminate_backend($1)", pid)
                await ended.wait()
                await other.execute("select")
                await connection.execute("select")
