"""An HTTP endpoint, which gets the report as the body of a signed POST."""

from pathlib import Path

from ....infra.delivery_settings import Destination
from ....infra.undelivered import tls_context
from ....infra.webhooks import post, signed_headers
from .base import Message, MessageDestination


class Webhook(MessageDestination):
    for_people = False

    def __init__(self, destination: Destination, base_dir: Path) -> None:
        self._destination = destination
        self._tls = tls_context(base_dir, destination.ca_file)

    async def send(self, message: Message, content: bytes) -> None:
        headers = {
            "Content-Type": message.file.media_type,
            "Content-Disposition": f'attachment; filename="{message.file.final}"',
            **message.facts,
            **signed_headers(message.id, content, self._destination.secret),
        }
        await post(
            self._destination.url.get_secret_value(),
            content,
            headers,
            peer="the webhook",
            tls=self._tls,
            timeout_seconds=self._destination.timeout_seconds,
        )
