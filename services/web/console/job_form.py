"""Turns a job's definition into the form's text, and the form back into a definition.

Only what the user changed is written, over the definition as it is at that moment. So the form
cannot lose a field that it does not show, respell a value, or undo someone else's edit.
"""

from collections.abc import Mapping
from hashlib import blake2b
from typing import Any

from .controls import Control as Control
from .job_fields import controls_of

controls = controls_of


def texts_of(kind: str, definition: Mapping[str, Any]) -> dict[str, str]:
    return {control.name: control.text_of(definition) for control in controls(kind)}


def carried(old: str, new: str, form: Mapping[str, str]) -> dict[str, str]:
    """A new job's form under another kind: what was typed stays, where that kind has the field."""
    shared = {control.name for control in controls(old)}
    return {
        name: form.get(name, "") if name in shared else text
        for name, text in texts_of(new, {}).items()
    }


def fingerprint(texts: Mapping[str, str]) -> str:
    """A hash of each field's text. It is sent with the form, to tell which were changed."""
    return " ".join(_mark(name, text) for name, text in texts.items())


def edited(
    kind: str, definition: Mapping[str, Any], form: Mapping[str, str]
) -> tuple[dict[str, Any], dict[str, str]]:
    """The definition with the form's changes, and the mistakes in them, by field."""
    seen = form.get("seen", "").split()
    changed, mistakes = {**definition, "kind": kind}, {}
    for control in controls(kind):
        text = form.get(control.name, "").replace("\r\n", "\n")
        if _mark(control.name, text) in seen:
            continue
        if control.is_blank(text):
            changed.pop(control.name, None)
            continue
        try:
            changed[control.name] = control.value_of(text)
        except ValueError as error:
            mistakes[control.name] = str(error)
    return changed, mistakes


def _mark(name: str, text: str) -> str:
    # Browsers respell line ends, and drop them from a one-line input.
    flat = text.replace("\r\n", "\n").replace("\r", "\n")
    if name in ("name", "subject"):
        flat = flat.replace("\n", "")
    return blake2b(f"{name}={flat}".encode(), digest_size=6).hexdigest()
