"""Slack, through its external upload: ask for an address, send the bytes, share the file."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from ....infra.delivery_settings import Destination
from ....infra.undelivered import Undelivered, tls_context
from ....infra.webhooks import post, slack_text
from .base import Message, MessageDestination

_TRANSIENT_ERRORS = {
    "ratelimited",
    "internal_error",
    "fatal_error",
    "request_timeout",
    "service_unavailable",
}
_ADVICE = {
    "not_in_channel": "invite the app to the channel",
    "channel_not_found": "check the channel's id, and invite the app to it",
    "missing_scope": "the token needs the files:write scope",
}


class Slack(MessageDestination):
    def __init__(self, destination: Destination, base_dir: Path, to: Sequence[str]) -> None:
        self._destination, self._base_dir = destination, base_dir
        listed = ",".join(to) or destination.url.get_secret_value().strip()[len("slack:") :]
        self._channels = [each.strip("/ ") for each in listed.split(",") if each.strip("/ ")]
        if not self._channels:
            raise Undelivered("there is no channel: give the job a `to`", "setup")
        for channel in self._channels:
            if not re.fullmatch("[A-Z][A-Z0-9]+", channel):
                source = repr(channel[:80]) if to else "the url"
                raise Undelivered(
                    f"Slack takes a channel's id, such as C0123456789, and {source} is not one",
                    "setup",
                )

    async def send(self, message: Message, content: bytes) -> None:
        ticket = await self._call(
            "files.getUploadURLExternal", filename=message.file.final, length=str(len(content))
        )
        await self._post(
            ticket["upload_url"], content, {"Content-Type": "application/octet-stream"}
        )
        await self._call(
            "files.completeUploadExternal",
            files=json.dumps([{"id": ticket["file_id"], "title": slack_text(message.subject)}]),
            initial_comment=slack_text(message.text),
            **{"channels" if len(self._channels) > 1 else "channel_id": ",".join(self._channels)},
        )

    async def _call(self, method: str, **arguments: str) -> Any:
        assert self._destination.token
        body = await self._post(
            f"{self._destination.api_url.get_secret_value().strip().rstrip('/')}/{method}",
            urlencode(arguments).encode(),
            {
                "Authorization": f"Bearer {self._destination.token.get_secret_value().strip()}",
                "Content-Type": "application/x-www-form-urlencoded",
            },
        )
        try:
            reply = json.loads(body)
            if reply["ok"]:
                return reply
            error = str(reply["error"])
        except (ValueError, LookupError, TypeError):
            raise Undelivered("the reply is not Slack's: check api_url", "setup") from None
        advice = f": {_ADVICE[error]}" if error in _ADVICE else ""
        raise Undelivered(
            f"Slack answered {error}{advice}",
            "transient" if error in _TRANSIENT_ERRORS else "setup",
        )

    async def _post(self, url: str, body: bytes, headers: dict[str, str]) -> bytes:
        return await post(
            url,
            body,
            headers,
            peer="Slack",
            tls=tls_context(self._base_dir, None),
            timeout_seconds=self._destination.timeout_seconds,
        )
