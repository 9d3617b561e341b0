"""Turns a job's definition into the form's text, and the form back into a definition.

Only what the user changed is written, over the definition as it is at that moment. So the form
cannot lose a field that it does not show, respell a value, or undo someone else's edit.
"""

import json
import re
from collections.abc import Mapping
from hashlib import blake2b
from typing import Any, NamedTuple, get_args

import msgspec
from pydantic.fields import FieldInfo

from ....events.jobs import BaseJob, Job
from .job_fields import SECTIONS, Input

_MODELS: dict[str, type[BaseJob]] = {
    get_args(model.model_fields["kind"].annotation)[0]: model
    for model in get_args(get_args(Job)[0])
}
_BOOLEANS = {"yes": True, "no": False}


class Control(NamedTuple):
    name: str
    section: str
    input: Input
    field: FieldInfo

    @property
    def default(self) -> Any:
        return self.field.default if isinstance(self.field.default, str | int) else None

    @property
    def choices(self) -> list[str]:
        parts = get_args(self.field.annotation)
        if bool in parts:
            return [*_BOOLEANS]
        return [each for part in parts for each in get_args(part) or [part] if type(each) is str]


def controls(kind: str) -> list[Control]:
    fields = _MODELS[kind].model_fields
    return [
        Control(name, section, shown, fields[name])
        for section, inputs in SECTIONS.items()
        for name, shown in inputs.items()
        if name in fields
    ]


def texts_of(kind: str, definition: Mapping[str, Any]) -> dict[str, str]:
    return {control.name: _text(control, definition) for control in controls(kind)}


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
        if not text.strip() and control.input.widget != "toggle":
            changed.pop(control.name, None)
            continue
        try:
            changed[control.name] = _value(control, text)
        except ValueError as error:
            mistakes[control.name] = str(error)
    return changed, mistakes


def _mark(name: str, text: str) -> str:
    # Browsers respell line ends, and drop them from a one-line input.
    flat = text.replace("\r\n", "\n").replace("\r", "\n")
    if _WIDGETS[name] not in ("sql", "json"):
        flat = flat.replace("\n", "")
    return blake2b(f"{name}={flat}".encode(), digest_size=6).hexdigest()


_WIDGETS = {name: shown.widget for inputs in SECTIONS.values() for name, shown in inputs.items()}


def _text(control: Control, definition: Mapping[str, Any]) -> str:
    value = definition.get(control.name)
    match control.input.widget, value:
        case "toggle", _:
            return "on" if (control.default if value is None else value) else ""
        case "number", None if control.name in definition and control.default is not None:
            return "none"
        case "choice", None:
            return control.default or ""
        case _, None:
            return ""
        case "choice", bool():
            return "yes" if value else "no"
        case "json", _:
            return json.dumps(value, indent=2, ensure_ascii=False)
        case "list", list():
            return ", ".join(value)
        case "slice", dict():
            return " ".join(f"{count} {unit}" for unit, count in value.items() if count)
    return str(value)


def _value(control: Control, text: str) -> Any:
    word = text.strip().lower()
    match control.input.widget:
        case "sql":
            return text
        case "toggle":
            return bool(word)
        case "choice":
            return _BOOLEANS.get(word, word)
        case "list":
            return [part.strip() for part in re.split("[,;]", text) if part.strip()]
        case "number" if word == "none":
            return None
        case "number":
            if not re.fullmatch(r"-?\d{1,18}", word):
                raise ValueError("must be a whole number, in digits alone")
            return int(word)
        case "slice":
            if not (found := re.fullmatch(r"(\d{1,9})\s*(d|days?|h|hours?)", word)):
                raise ValueError("write a number and a unit, such as 1 day or 6 hours")
            return {"days" if found[2][0] == "d" else "hours": int(found[1])}
        case "json":
            try:
                return msgspec.json.decode(text)
            except RecursionError:
                raise ValueError("is nested too deeply") from None
    return text.strip()
