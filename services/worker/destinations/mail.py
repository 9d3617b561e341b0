"""Email, with the report attached or its first rows in the body."""

import re
from collections.abc import Sequence
from urllib.parse import unquote

from ....infra import mail
from ....infra.delivery_settings import Destination, split_url
from ....infra.settings import Settings
from ....infra.undelivered import Undelivered
from .base import Message, MessageDestination


class Mail(MessageDestination):
    def __init__(self, destination: Destination, settings: Settings, to: Sequence[str]) -> None:
        if settings.smtp is None:
            raise Undelivered("email needs an [smtp] section in the worker's settings", "setup")
        self._smtp, self._base_dir = settings.smtp, settings.base_dir
        url = split_url(destination.url)
        listed = ",".join(to) or unquote(url.netloc + url.path)
        self._to = list(
            dict.fromkeys(mail.mailbox(each) for each in re.split("[,;]", listed) if each.strip())
        )
        if not self._to:
            raise Undelivered("there is no recipient: give the job a `to`", "setup")
        if destination.domains:
            _check_domains(self._to, destination.domains)
        self._waiting = self._to
        self._failures: dict[str, Undelivered] = {}

    async def send(self, message: Message, content: bytes) -> None:
        email = mail.compose(
            self._smtp,
            message_id=message.id,
            to=self._to,
            subject=message.subject,
            text=message.text,
            at=message.at,
        )
        if message.html:
            email.add_alternative(message.html, subtype="html", cte="quoted-printable")
        if message.attach:
            media_type, _, charset = message.file.media_type.partition("; charset=")
            maintype, subtype = media_type.split("/")
            email.add_attachment(
                content,
                maintype=maintype,
                subtype=subtype,
                filename=message.file.final,
                params={"charset": charset} if charset else {},
            )
        failures = await mail.send(self._smtp, self._base_dir, email, self._waiting)
        earlier = {to: why for to, why in self._failures.items() if to not in self._waiting}
        self._failures = earlier | failures
        self._waiting = [to for to, why in failures.items() if why.cause == "transient"]
        if self._failures:
            reasons = [str(why) for why in self._failures.values()]
            if reached := [to for to in self._to if to not in self._failures]:
                reasons.append(f"it was sent to {', '.join(reached)}")
            raise Undelivered("; ".join(reasons), "transient" if self._waiting else "refused")


def _check_domains(addresses: Sequence[str], domains: Sequence[str]) -> None:
    allowed = {mail.mailbox(f"anyone@{domain}").partition("@")[2] for domain in domains}
    for address in addresses:
        local, _, domain = address.partition("@")
        # Some servers pass `user%elsewhere@here` and `elsewhere!user@here` on to elsewhere.
        if domain not in allowed or "%" in local or "!" in local:
            raise Undelivered(
                f"{address} is outside the domains that it serves ({', '.join(domains)})", "refused"
            )
