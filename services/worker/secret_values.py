"""The secrets that an org's runs may ask for, and the masking that keeps them in the worker."""

import re
from typing import Any

from msgspec import Struct

from ...infra.errors import OntickError

MASK = "***"
# A shorter value is masked only where it stands as a word, or it would riddle ordinary text.
_MIN_CHARACTERS_WITHIN_A_WORD = 6


class Secrets(Struct, frozen=True):
    """One org's secrets, as they were when an attempt started."""

    org: str = "default"
    values: dict[str, str] = {}
    # Why each of the others could not be read.
    problems: dict[str, str] = {}
    # What to mask. None of it spans lines, so text can be masked a line at a time.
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
