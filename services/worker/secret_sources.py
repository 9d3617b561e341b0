"""Reads an org's secrets from the variables and files that the worker's settings name."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, quote_plus, unquote

from pydantic import SecretStr

from ...infra.settings import SecretSource, Settings
from .secret_values import Secrets

MAX_SECRET_BYTES = 64 * 1024
_PASSWORDS_IN_URL = (
    re.compile(r"://[^:/@]*:([^@]+)@"),
    # A password with a bare @ in it.
    re.compile(r"://[^:/@]*:([^?]+)@"),
    re.compile(r"[?&]\w*password=([^&]+)"),
)
# The variables from which the worker, or a driver that it uses, takes a credential.
_PASSWORD_VARIABLES = (
    "ONTICK_KAFKA_PASSWORD",
    "PGPASSWORD",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
)
_URL_VARIABLES = ("ONTICK_DATABASE_URL", "ONTICK_SMTP_URL")


def read_secrets(settings: Settings, org: str) -> Secrets:
    values, problems = {}, {}
    for name, source in settings.secret_sources(org).items():
        try:
            values[name] = _read(source, settings.base_dir)
        except ValueError as error:
            problems[name] = str(error)
    secrets = [*values.values(), *_inherited(settings), *_passwords(settings, org)]
    hidden = {form for secret in secrets for form in _forms(secret)}
    return Secrets(org, values, problems, tuple(hidden))


def _read(source: SecretSource, base_dir: Path) -> str:
    """Raises ValueError, with words that quote nothing of the secret."""
    if source.file is None:
        place, data = f"the variable {source.env}", os.fsencode(os.getenv(source.env or "", ""))
    else:
        path = base_dir / source.file.expanduser()
        place = f"the file {path}"
        try:
            if not path.is_file():
                raise ValueError(f"there is no file {path}")
            with path.open("rb") as file:
                data = file.read(MAX_SECRET_BYTES + 1)
        except OSError as error:
            raise ValueError(f"{place}: {error.strerror}") from None
    if len(data) > MAX_SECRET_BYTES:
        raise ValueError(f"{place} is over 64 KiB")
    value = "\0"
    with suppress(UnicodeDecodeError):
        value = data.decode("utf-8-sig")
    if "\0" in value:
        raise ValueError(f"{place} is not UTF-8 text")
    # Editors, `echo` and pasting leave white space at the end of a file. It is no part of a secret.
    value = value.rstrip() if source.file else value
    if not value:
        raise ValueError(f"{place} is {'empty' if source.file else 'not set for the worker'}")
    return value


def _inherited(settings: Settings) -> Iterator[str]:
    """Every org's handlers inherit the worker's environment, and may print it."""
    for sources in (settings.secrets, *(section.secrets for section in settings.orgs.values())):
        yield from (os.getenv(source.env, "") for source in sources.values() if source.env)
    yield from (os.getenv(name, "") for name in _PASSWORD_VARIABLES)
    # A URL is masked whole, because its password alone may be a word that runs have a use for.
    for url in (os.getenv(name, "") for name in _URL_VARIABLES):
        if any(pattern.search(url) for pattern in _PASSWORDS_IN_URL):
            yield url


def _passwords(settings: Settings, org: str) -> Iterator[str]:
    """Those of the org's connections and destinations."""
    for entry in settings.connections_and_destinations(org):
        for field, value in entry:
            if not isinstance(value, SecretStr):
                continue
            if not field.endswith("url"):
                yield value.get_secret_value()
                continue
            for pattern in _PASSWORDS_IN_URL:
                for password in pattern.findall(value.get_secret_value().strip()):
                    yield from (password, unquote(password))


def _forms(secret: str) -> Iterator[str]:
    """Each line of a secret as it is, in a URL, in JSON, and as Python quotes it."""
    lines = [line.strip() for line in secret.encode(errors="replace").decode().splitlines()]
    for line in lines:
        # A line of a key file that is only a bracket gives nothing away.
        if line and (len(lines) == 1 or any(map(str.isalnum, line))):
            yield from (line, quote(line), quote(line, safe=""), quote_plus(line))
            yield from (json.dumps(line)[1:-1], json.dumps(line, ensure_ascii=False)[1:-1])
            yield from (repr(line)[1:-1], repr(line.encode())[2:-1])
