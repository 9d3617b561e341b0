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


class Target(NamedTuple):
    channel: Channel
    # For email. An org has only one of each other channel, and its URL is a secret.
    address: str = ""


def targets_of(settings: Settings, notification: Notification) -> list[Target]:
    targets = []
    if settings.smtp:
        addresses = {address.lower(): address for address in reversed(notification.emails)}
        targets += [Target("email", address) for address in addresses.values()]
    if (org := settings.orgs.get(notification.org)) and org.notifications:
        if org.notifications.webhook_url:
            targets.append(Target("webhook"))
        if org.notifications.slack_url:
            targets.append(Target("slack"))
    return targets


async def send(settings: Settings, notification: Notification, target: Target) -> None:
    """Raises Undelivered."""
    if target.channel == "email":
        await _email(settings, notification, mail.mailbox(target.address))
        return
    channels = settings.orgs[notification.org].notifications
    assert channels
    if target.channel == "webhook":
        url, body = channels.webhook_url, msgspec.json.encode(notification)
        headers = signed_headers(notification.notification_id, body, channels.webhook_secret)
    else:
        text = f"{wording.headline(notification)}\n{wording.details(notification)}"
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
        peer="the webhook" if target.channel == "webhook" else "Slack",
        tls=tls_context(settings.base_dir, channels.ca_file),
        timeout_seconds=channels.timeout_seconds,
    )


async def _email(settings: Settings, notification: Notification, address: str) -> None:
    assert settings.smtp
    # Each address gets a message of its own, so that none waits on another.
    copy = hashlib.sha256(address.lower().encode()).hexdigest()[:12]
    message = mail.compose(
        settings.smtp,
        message_id=f"{notification.notification_id}.{copy}",
        to=[address],
        subject=wording.headline(notification),
        text=wording.letter(notification),
        at=notification.at,
    )
    for failure in (await mail.send(settings.smtp, settings.base_dir, message, [address])).values():
        raise failure
