"""The operator's settings for report destinations, file places and notifications."""

from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import SplitResult, urlsplit

from pydantic import AfterValidator, Field, SecretStr, model_validator

from ..events.fields import Address, FieldError, Id, Model, OneOrMany

Timeout = Annotated[float, Field(gt=0, le=3600)]

# Each scheme of a destination's url, with the settings that mean something to it.
_OWN_SETTINGS = {
    "file": (),
    "mailto": ("domains",),
    "slack": ("token", "api_url"),
    "sftp": ("password", "key_file", "key_passphrase", "host_key", "known_hosts"),
    "s3": ("endpoint_url", "region", "access_key_id", "secret_access_key", "ca_file", "part_mib"),
    "https": ("secret", "ca_file"),
    "http": ("secret",),
}


def split_url(url: SecretStr) -> SplitResult:
    return urlsplit(url.get_secret_value().strip())


def _url(*schemes: str) -> AfterValidator:
    """Checks a URL's form. The errors never quote the URL, because it may hold a password."""

    def check(url: SecretStr) -> SecretStr:
        try:
            parts = split_url(url)
            _ = parts.port
        except ValueError:
            raise ValueError(
                "has a bad host or port; in a password, write / ? # [ ] as %2F %3F %23 %5B %5D"
            ) from None
        if parts.scheme not in schemes:
            starts = ", ".join("mailto:" if each == "mailto" else f"{each}://" for each in schemes)
            raise ValueError(f"must start with one of {starts}")
        if parts.scheme not in ("file", "mailto", "slack") and not parts.hostname:
            raise ValueError("names no bucket" if parts.scheme == "s3" else "names no host")
        return url

    return AfterValidator(check)


def _domain(text: str) -> str:
    domain = text.strip().removeprefix("@").lower()
    if not domain or any(mark in domain for mark in "@*,/ "):
        raise ValueError(f"{text[:80]!r} is not a domain: list each in full, as example.com")
    return domain


WebUrl = Annotated[SecretStr, _url("https", "http")]


class Destination(Model):
    url: Annotated[SecretStr, _url(*_OWN_SETTINGS)]
    orgs: Annotated[tuple[Id, ...], OneOrMany] = ("default",)
    # How long the other end may stay silent.
    timeout_seconds: Timeout = 60
    # How many times a delivery is tried, counting the first.
    attempts: Annotated[int, Field(ge=1, le=10)] = 4
    # The pause before the second try. Each later pause is twice the one before.
    retry_seconds: Annotated[float, Field(ge=0, le=300)] = 2

    # mailto: the only domains that may receive reports.
    domains: Annotated[tuple[Annotated[str, AfterValidator(_domain)], ...], OneOrMany] = ()

    token: SecretStr | None = None
    api_url: WebUrl = SecretStr("https://slack.com/api")

    password: SecretStr | None = None
    key_file: Path | None = None
    key_passphrase: SecretStr | None = None
    host_key: Annotated[tuple[str, ...], OneOrMany] = ()
    known_hosts: Path | None = None

    endpoint_url: WebUrl | None = None
    region: str | None = None
    access_key_id: str | None = None
    secret_access_key: SecretStr | None = None
    # The size of the parts of an upload. S3 takes no part under 5 MiB, and 10,000 parts at most.
    part_mib: Annotated[int, Field(ge=5, le=512)] = 8

    # Signs a webhook's requests.
    secret: SecretStr | None = None
    ca_file: Path | None = None

    @property
    def scheme(self) -> str:
        return split_url(self.url).scheme

    @model_validator(mode="after")
    def _settings_match_scheme(self) -> Self:
        for scheme, names in _OWN_SETTINGS.items():
            for name in self.model_fields_set.intersection(names):
                if name not in _OWN_SETTINGS[self.scheme]:
                    raise FieldError(name, f"is for {scheme} destinations, not {self.scheme}")
        if self.scheme == "slack" and not self.token:
            raise FieldError("token", "is required: a bot token with the files:write scope")
        if (self.access_key_id is None) != (self.secret_access_key is None):
            raise FieldError("access_key_id", "give both it and secret_access_key, or neither")
        if self.host_key and self.known_hosts:
            raise FieldError("host_key", "give either it or known_hosts")
        return self


class FilePlace(Destination):
    """Where loads find their files. It is reached as a destination of the same url is."""

    url: Annotated[SecretStr, _url("file", "s3", "sftp")]

    @model_validator(mode="after")
    def _delivers_nothing(self) -> Self:
        for name in self.model_fields_set & {"attempts", "retry_seconds", "part_mib"}:
            raise FieldError(name, "is for destinations, not for a place to read files from")
        return self


class Smtp(Model):
    url: Annotated[SecretStr, _url("smtp", "smtps")]
    sender: Address = "ontick@localhost"
    sender_name: Annotated[str, Field(max_length=200)] = "ontick"
    # These may be given in the url instead.
    username: str | None = None
    password: SecretStr | None = None
    # For smtp://. By default it is required with a password, and otherwise used if offered.
    starttls: Literal["required", "if_offered", "never"] | None = None
    ca_file: Path | None = None
    timeout_seconds: Timeout = 30


class NotificationChannels(Model):
    """Where one org's notifications are posted, besides email."""

    webhook_url: WebUrl | None = None
    webhook_secret: SecretStr | None = None
    # The address of a Slack incoming webhook.
    slack_url: WebUrl | None = None
    ca_file: Path | None = None
    timeout_seconds: Timeout = 10

    @model_validator(mode="after")
    def _secret_has_webhook(self) -> Self:
        if self.webhook_secret and not self.webhook_url:
            raise FieldError("webhook_secret", "needs a webhook_url")
        return self
