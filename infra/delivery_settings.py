"""The operator's settings for report destinations and for notifications."""

from pydantic import SecretStr

from ..events.fields import Id, Model


class Destination(Model):
    url: SecretStr
    orgs: tuple[Id, ...] = ("default",)


class Smtp(Model):
    url: SecretStr


class NotificationChannels(Model):
    """Where one org's notifications are posted, besides email."""
