"""Posting over HTTP, and signing as the Standard Webhooks specification describes."""

import asyncio
import base64
import binascii
import hmac
import re
import ssl
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

import httpx
from pydantic import SecretStr

from .undelivered import Cause, Undelivered, unreachable

_MAX_REPLY_BYTES = 1 << 20
_SLOWEST_BYTES_PER_SECOND = 50_000


async def post(
    url: str,
    body: bytes,
    headers: Mapping[str, str],
    *,
    peer: str,
    tls: ssl.SSLContext,
    timeout_seconds: float,
) -> bytes:
    """Returns the body of a 2xx reply. A redirect is a failure: it would send data elsewhere."""
    reply = b""
    try:
        async with (
            # httpx's time-outs apply to each read, so a slow trickle would never reach them.
            asyncio.timeout(timeout_seconds + len(body) / _SLOWEST_BYTES_PER_SECOND),
            httpx.AsyncClient(verify=tls, timeout=None) as client,
            client.stream(
                "POST", url.strip(), content=body, headers={"User-Agent": "ontick", **headers}
            ) as response,
        ):
            async for chunk in response.aiter_bytes():
                reply += chunk
                if len(reply) > _MAX_REPLY_BYTES:
                    break
    except (httpx.InvalidURL, httpx.UnsupportedProtocol, httpx.LocalProtocolError, UnicodeError):
        # Their messages quote the URL or the header, either of which may be a secret.
        raise Undelivered(f"the URL or the token for {peer} is malformed", "setup") from None
    except (httpx.HTTPError, OSError) as error:
        raise unreachable(peer, error) from None
    if response.is_success:
        return reply
    # An error page can repeat the secret URL, so we quote only a bare code such as `no_service`.
    code = f" ({reply.decode()})" if re.fullmatch(rb"[a-z_]{1,40}", reply) else ""
    status = response.status_code
    raise Undelivered(
        f"{peer} answered {status} {httpx.codes.get_reason_phrase(status)}{code}",
        cause_of(status),
        retry_after_seconds=retry_after(response.headers.get("Retry-After", "")),
    )


def cause_of(status: int) -> Cause:
    if status in (408, 425, 429) or status >= 500:
        return "transient"
    return "refused" if status in (400, 410, 413, 422) else "setup"


def retry_after(header: str) -> float:
    if re.fullmatch(r"[0-9]{1,9}", header):
        return int(header)
    try:
        return max(0, parsedate_to_datetime(header).timestamp() - time.time())
    except (ValueError, OverflowError):
        return 0


def signed_headers(message_id: str, body: bytes, secret: SecretStr | None) -> dict[str, str]:
    timestamp = str(int(time.time()))
    headers = {"webhook-id": message_id, "webhook-timestamp": timestamp}
    if secret:
        signature = hmac.new(_key(secret), f"{message_id}.{timestamp}.".encode(), "sha256")
        signature.update(body)
        headers["webhook-signature"] = f"v1,{base64.b64encode(signature.digest()).decode()}"
    return headers


def _key(secret: SecretStr) -> bytes:
    text = secret.get_secret_value()
    if not text.startswith("whsec_"):
        return text.encode()
    try:
        return base64.b64decode(text.removeprefix("whsec_") + "==")
    except binascii.Error:
        raise Undelivered(
            "a secret that starts with whsec_ must go on in base64", "setup"
        ) from None


def slack_text(text: str) -> str:
    """Keeps `<!channel>` and `<url|label>` in a user's text from becoming a mention or a link."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
