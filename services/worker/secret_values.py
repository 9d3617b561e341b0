"""The secrets that an org's runs may ask for, and the masking that keeps them in the worker."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from msgspec import Struct
from pydantic import SecretStr

from ...infra.errors import OntickError
from ...infra.settings import SecretSource, Settings

MASK = "***"
MAX_SECRET_BYTES = 64 * 1024
# A shorter value is masked only where it stands as a word, or it would riddle ordinary text.
_MIN_CHARACTERS_WITHIN_A_WORD = 6
_PASSWORDS_IN_URL = (
    re.compile(r"://[^:/@]*:([^@]+)@"),
    # A password with a bare @ in it.
    re.compile(r"://[^:/@]*:([^?]+)@"),
    re.compile(r"[?&]\w*password=([^&]+)"),
)


class Secrets(Struct, frozen=True):
    """One org's secrets, as they were when an attempt started."""

    org: str = "default"
    values: dict[str, str] = {}
    # Why each of the others could not be read.
    problems: dict[str, str] = {}
    # What to mask, longest first. None of it spans lines, so text can be masked a line at a time.
    hidden: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"Secrets({self.org!r})"

    def get(self, name: str) -> str:
        """Raises OntickError, which fails a run with its message."""
        if name in self.values:
            return self.values[name]
        if name in self.problems:
            raise OntickError(f"The secret {name!r} cannot be read: {self.problems[name]}")
        raise OntickError(
            f"This worker has no secret {name!r} for the org {self.org!r}: add it to its "
            f'ontick.toml, under [secrets], with orgs = ["{self.org}"]'
        )

    def mask(self, text: str) -> str:
        """Mask text before cutting it: a part of a secret is not recognised."""
        pieces, done = [], 0
        # All are found before any is replaced, because two secrets may overlap.
        for start, end in self.spans(text):
            if start >= done:
                pieces += [text[done:start], MASK]
            done = max(done, end)
        return "".join([*pieces, text[done:]])

    def spans(self, text: str) -> list[tuple[int, int]]:
        found: list[tuple[int, int]] = []
        for hidden in self.hidden:
            if hidden in text:
                pattern = re.escape(hidden)
                if len(hidden) < _MIN_CHARACTERS_WITHIN_A_WORD:
                    pattern = rf"(?<![^\W_]){pattern}(?![^\W_])"
                found += (match.span() for match in re.finditer(pattern, text))
        return sorted(found)

    def are_in(self, value: Any) -> bool:
        """Whether a secret is anywhere in a JSON value, even in a key or as a number."""
        if isinstance(value, dict):
            value = [*value, *value.values()]
        if isinstance(value, list):
            return any(map(self.are_in, value))
        return bool(self.spans(str(value)))


def read_secrets(settings: Settings, org: str) -> Secrets:
    values, problems = {}, {}
    for name, source in settings.secret_sources(org).items():
        try:
            values[name] = _read(source, settings.base_dir)
        except ValueError as error:
            problems[name] = str(error)
    # Every org's handlers and programs inherit the worker's environment, and may print it.
    inherited = [
        os.environ.get(source.env, "")
        for section in (settings, *settings.orgs.values())
        for source in section.secrets.values()
        if source.env
    ]
    secrets = [*values.values(), *inherited, *_passwords(settings, org)]
    hidden = {form for secret in secrets for form in _forms(secret)}
    return Secrets(org, values, problems, tuple(sorted(hidden, key=lambda f: (-len(f), f))))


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
    # Editors and `echo` end a file with a line break, which is no part of the secret.
    value = value.rstrip("\r\n") if source.file else value
    if not value:
        raise ValueError(f"{place} is {'empty' if source.file else 'not set for the worker'}")
    return value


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
