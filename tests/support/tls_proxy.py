"""A reverse proxy that ends TLS, and that passes on neither the host's name nor the scheme."""

import asyncio
import re
import ssl
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

import trustme

from ontick.infra.local.ports import HOST, claim_port


@asynccontextmanager
async def tls_proxy(upstream):
    """Gives its own URL."""
    behind = urlsplit(upstream)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert(HOST).configure_cert(context)

    async def copy(reader, writer):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                writer.write(data)
        writer.close()

    async def serve(reader, writer):
        with suppress(OSError, asyncio.IncompleteReadError):
            head = await reader.readuntil(b"\r\n\r\n")
            head = re.sub(rb"(?im)^(host|connection): .*\r\n", b"", head)[:-2]
            answers, requests = await asyncio.open_connection(behind.hostname, behind.port)
            requests.write(head + f"Host: {behind.netloc}\r\nConnection: close\r\n\r\n".encode())
            await asyncio.gather(copy(reader, requests), copy(answers, writer))
        writer.close()

    port = claim_port()
    async with await asyncio.start_server(serve, HOST, port, ssl=context):
        yield f"https://{HOST}:{port}"
