"""Turns a definition into a form's text, and the form back into a definition.

Only what the user changed is written, over the definition as it is at that moment. So a form
cannot lose a field that it does not show, respell a value, or undo someone else's edit.
"""

from collections.abc import Mapping, Sequence
from hashlib import blake2b
from textwrap import shorten
from typing import Any, NamedTuple

from .controls import Control

# What is wrong, by field. Under "" is what belongs to no field of the form.
Mistakes = dict[str, str]


class Edit(NamedTuple):
    definition: dict[str, Any]
    mistakes: Mistakes
    # The fields that the user changed.
    changed: set[str]
    # What the form shows if it has to be sent again.
    texts: dict[str, str]


def texts_of(controls: Sequence[Control], definition: Mapping[str, Any]) -> dict[str, str]:
    """With a hash of each under `seen`, which comes back with the form to tell what was changed."""
    texts = {control.name: control.text_of(definition) for control in controls}
    marks = {control.name: _mark(control, texts[control.name]) for control in controls}
    return texts | {"seen": _joined(marks)}


def edited(
    controls: Sequence[Control], current: Mapping[str, Any], form: Mapping[str, str]
) -> Edit:
    seen = {
        name: mark for name, _, mark in (x.partition(":") for x in form.get("seen", "").split())
    }
    edit = Edit(dict(current), {}, set(), dict(form))
    for control in controls:
        name, text = control.name, form.get(control.name, "").replace("\r\n", "\n")
        theirs = control.text_of(current)
        mark, their_mark = _mark(control, text), _mark(control, theirs)
        if mark in (seen.get(name), their_mark):
            continue
        edit.changed.add(name)
        if seen.get(name, their_mark) != their_mark:
            now = f"“{shorten(theirs, 300, placeholder=' …')}”" if theirs else "blank or off"
            edit.mistakes[name] = (
                f"someone has changed this since you opened the form, and it is now {now}. "
                "Save again to replace that with yours"
            )
            seen[name] = their_mark
        if control.is_blank(text):
            edit.definition.pop(name, None)
            continue
        try:
            edit.definition[name] = control.value_of(text)
        except ValueError as error:
            edit.mistakes[name] = str(error)
    edit.texts["seen"] = _joined(seen)
    return edit


def _mark(control: Control, text: str) -> str:
    # Browsers respell line ends, and drop them from a one-line input.
    flat = text.replace("\r\n", "\n").replace("\r", "\n")
    if not control.is_multiline:
        flat = flat.replace("\n", "")
    return blake2b(flat.encode(), digest_size=6).hexdigest()


def _joined(marks: Mapping[str, str]) -> str:
    return " ".join(f"{name}:{mark}" for name, mark in marks.items())
