"""Connecting to the projection database: URLs, TLS, poolers, and sessions that are ended."""

import asyncio
import re
import ssl
from contextlib import asynccontextmanager, closing, suppress
from datetime import UTC, datetime
from urllib.parse import urlsplit

import pytest
import trustme

from ontick.infra.errors import OntickError, Unreachable
from ontick.infra.postgres import connect, pool, require_own_session
from ontick.infra.settings import Settings
from ontick.projections.rebuild import rebuild
from support.pgbouncer import pgbouncer
from support.projections import Projection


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


async def failure(url):
    with pytest.raises(OntickError) as raised:
        async with connect(Settings(database_url=url)):
            pass
    assert urlsplit(url).password not in str(raised.value)
    return str(raised.value)


async def test_the_options_in_providers_urls_work_or_are_named(database_url):
    working = (
        "connect_timeout=10&keepalives=1&keepalives_idle=30&channel_binding=prefer"
        "&gssencmode=disable&target_session_attrs=read-write&options=-c%20work_mem%3D9MB"
    )
    async with connect(Settings(database_url=f"{database_url}?{working}")) as connection:
        assert await connection.fetchval("show work_mem") == "9MB"
    for option, words in {
        "channel_binding=require": "channel_binding=require is not supported; remove it",
        "pgbouncer=true": "the option pgbouncer; remove it",
        "connect_timeout=soon": "connect_timeout must be a whole number",
        "sslmode=verify": "`sslmode` parameter must be one of",
        "sslmode=verify-full&sslrootcert=absent.pem": "sslrootcert: there is no file absent.pem",
        "sslmode=require&sslrootcert=system": "needs sslmode=verify-full",
    }.items():
        assert words in await failure(f"{database_url}?{option}")


async def test_a_certificates_fault_is_named(database_url, tmp_path, monkeypatch):
    """The shared server has no TLS, so a relay answers the request for it, as a pooler would."""
    url, authority = urlsplit(database_url), trustme.CA()
    authority.cert_pem.write_to_path(ours := tmp_path / "ours.pem")
    trustme.CA().cert_pem.write_to_path(other := tmp_path / "other.pem")
    monkeypatch.setenv("HOME", str(tmp_path))

    def certified(name, **options):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert(name, **options).configure_cert(context)
        return relayed(url, tls=context)

    async with certified("127.0.0.1") as place:
        verified = f"{place}?sslmode=verify-full"
        assert "add sslrootcert=FILE" in await failure(verified)
        assert "local issuer" in await failure(f"{verified}&sslrootcert={other}")
        assert "local issuer" in await failure(f"{verified}&sslrootcert=system")
        monkeypatch.setenv("SSL_CERT_FILE", str(ours))
        for roots in (ours, "system"):
            async with connect(Settings(database_url=f"{verified}&sslrootcert={roots}")) as session:
                assert await session.fetchval("select 1") == 1
    async with certified("db.example.com") as place:
        assert "address mismatch" in await failure(f"{place}?sslrootcert=system")
    async with certified("127.0.0.1", not_after=datetime(2020, 1, 1, tzinfo=UTC)) as place:
        assert "has expired" in await failure(f"{place}?sslmode=verify-full&sslrootcert={ours}")


async def test_an_old_server_is_refused_by_its_version(database_url):
    def as_13(data):
        return re.sub(rb"server_version\0\d\d", b"server_version\x0013", data)

    async with relayed(urlsplit(database_url), alter=as_13) as place:
        assert "PostgreSQL 13, and ontick needs 15 or later" in await failure(place)


@asynccontextmanager
async def relayed(url, tls=None, alter=lambda data: data):
    async def pipe(reader, writer, alter):
        with closing(writer), suppress(OSError):
            while data := await reader.read(65536):
                writer.write(alter(data))

    async def relay(from_client, to_client):
        with closing(to_client), suppress(OSError):
            if tls:
                await from_client.readexactly(8)
                to_client.write(b"S")
                await to_client.start_tls(tls)
            from_server, to_server = await asyncio.open_connection(url.hostname, url.port)
            await asyncio.gather(
                pipe(from_client, to_server, bytes), pipe(from_server, to_client, alter)
            )

    with closing(await asyncio.start_server(relay, "127.0.0.1", 0)) as server:
        yield url.geturl().replace(f":{url.port}/", f":{server.sockets[0].getsockname()[1]}/")


async def test_pgbouncer_works_in_session_mode_and_transaction_mode_is_named(
    servers, database_url, story
):
    story.put(cron="@hourly")
    story.until("01:30")
    with pgbouncer(database_url, "session") as url:
        settings = Settings(database_url=url)
        async with connect(settings) as writer, pool(settings, size=1) as readers:
            await require_own_session(settings, writer)
            await readers.execute("select")
            async with readers.acquire() as reader:
                assert await reader.fetchval("show plan_cache_mode") == "force_custom_plan"
                db = Projection(writer, reader)
                await db.start()
                assert (await db.why(story)).cause == "succeeded"
        assert "the option pgbouncer; remove it" in await failure(f"{url}?pgbouncer=true")
    with (
        pgbouncer(database_url, "transaction") as url,
        pytest.raises(OntickError, match="pool_mode = session"),
    ):
        await rebuild(Settings(database_url=url, kafka=servers.kafka))
