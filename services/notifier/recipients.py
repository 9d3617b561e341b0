"""Whom a notification goes to, and one try at getting it there."""

import hashlib
from typing import Literal, NamedTuple

import msgspec

from ...events.records import Notification
from ...infra import mail
from ...infra.settings import Settings
from ...infra.undelivered import tls_context
from ...infra.webhooks import post, signed_headers, slack_text
from . import wording

Channel = Literal["email", "webhook", "slack"]


class Recipient(NamedTuple):
    channel: Channel
    # Blank except for email: an org has one webhook and one Slack channel, whose URLs are secrets.
    address: str = ""


def recipients_of(settings: Settings, notification: Notification) -> list[Recipient]:
    recipients = []
    if settings.smtp:
        addresses = {address.lower(): address for address in reversed(notification.emails)}
        recipients += [Recipient("email", address) for address in addresses.values()]
    if (org := settings.orgs.get(notification.org)) and org.notifications:
        if org.notifications.webhook_url:
            recipients.append(Recipient("webhook"))
        if org.notifications.slack_url:
            recipients.append(Recipient("slack"))
    return recipients


async def send(settings: Settings, notification: Notification, recipient: Recipient) -> None:
    """Raises Undelivered."""
    if recipient.channel == "email":
        await _email(settings, notification, mail.mailbox(recipient.address))
        return
    channels = settings.orgs[notification.org].notifications
    assert channels
    if recipient.channel == "webhook":
        url, body = channels.webhook_url, msgspec.json.encode(notification)
        headers = signed_headers(notification.notification_id, body, channels.webhook_secret)
    else:
        details = wording.details(notification, settings.console_url)
        text = f"{wording.headline(notification)}\n{details}"
        url, body = (
            channels.slack_url,
            msgspec.json.encode({"text": slack_text(text), "mrkdwn": False}),
        )
        headers = {}
    assert url
    await post(
        url.get_secret_value(),
        body,
        {"Content-Type": "application/json", **headers},
        peer="the webhook" if recipient.channel == "webhook" else "Slack",
        tls=tls_context(settings.base_dir, channels.ca_file),
        timeout_seconds=channels.timeout_seconds,
    )


async def _email(settings: Settings, notification: Notification, address: str) -> None:
    assert settings.smtp
    # Each address gets a message of its own, so each needs a Message-ID of its own.
    suffix = hashlib.sha256(address.lower().encode()).hexdigest()[:12]
    message = mail.compose(
        settings.smtp,
        message_id=f"{notification.notification_id}.{suffix}",
        to=[address],
        subject=wording.headline(notification),
        text=wording.email_body(notification, settings.console_url),
        at=notification.at,
    )
    for failure in (await mail.send(settings.smtp, settings.base_dir, message, [address])).values():
        raise failure
