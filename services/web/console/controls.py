"""A model's field as a control of a form: its widget, and its value as text and back."""

import json
import re
from collections.abc import Mapping
from datetime import date, datetime
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

import msgspec
from pydantic.fields import FieldInfo

Widget = Literal[
    "text",
    "character",
    "number",
    "sql",
    "json",
    "list",
    "long_list",
    "lines",
    "choice",
    "toggle",
    "cron",
    "query",
    "agent",
    "slice",
]
_MULTILINE = ("sql", "json", "long_list", "lines")
_BOOLEANS = {"yes": True, "no": False}
_ITEM = re.compile(r'(?:"[^"]*"|[^,;\n])+')


class Input(NamedTuple):
    """What the model does not say of a field. With no widget, the field's type chooses one."""

    label: str
    hint: str = ""
    widget: Widget | None = None


class Control(NamedTuple):
    name: str
    field: FieldInfo
    input: Input
    section: str = ""

    @property
    def widget(self) -> Widget:
        return self.input.widget or _widget_for(self.field.annotation)

    @property
    def is_multiline(self) -> bool:
        return self.widget in _MULTILINE

    @property
    def default(self) -> Any:
        return self.field.default if isinstance(self.field.default, str | int) else None

    @property
    def choices(self) -> list[str]:
        types = _alternatives(self.field.annotation)
        return [*_BOOLEANS] if bool in types else [x for each in types for x in get_args(each)]

    def text_of(self, definition: Mapping[str, Any]) -> str:
        value = definition.get(self.name)
        match self.widget, value:
            case "toggle", _:
                return "on" if (self.default if value is None else value) else ""
            case "number", None if self.name in definition and self.default is not None:
                return "none"
            case "choice", None:
                return self.default or ""
            case _, None:
                return ""
            case "choice", bool():
                return "yes" if value else "no"
            case "json", _:
                return json.dumps(value, indent=2, ensure_ascii=False)
            case "list" | "long_list", _:
                items = value if isinstance(value, list) else [value]
                return ", ".join(x if _items(x) == [x] else f'"{x}"' for x in map(str, items))
            case "lines", list():
                return "\n".join(value)
            case "slice", dict():
                return " ".join(f"{count} {unit}" for unit, count in value.items() if count)
            case "character", "\t":
                return "tab"
        return str(value)

    def is_blank(self, text: str) -> bool:
        """Whether the text stands for leaving the field out."""
        return self.widget != "toggle" and not (
            text if self.widget == "character" else text.strip()
        )

    def value_of(self, text: str) -> Any:
        """Raises ValueError, in words for the user."""
        word = text.strip().lower()
        match self.widget:
            case "sql":
                return text
            case "character":
                return text.strip() or text
            case "toggle":
                return bool(word)
            case "choice":
                return _BOOLEANS.get(word, word)
            case "list" | "long_list":
                return _items(text)
            case "lines":
                return [line.strip() for line in text.split("\n") if line.strip()]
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


def _items(text: str) -> list[str]:
    """Commas, semicolons and line ends part the items, except inside double quotes."""
    parts = (part.strip() for part in _ITEM.findall(text))
    return [re.sub(r'^"([^"]*)"$', r"\1", part) for part in parts if part]


def _alternatives(annotation: Any) -> list[Any]:
    """The types that a value may have, other than None, without their constraints."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _alternatives(parts[0])
    if origin in (Union, UnionType):
        return [each for part in parts if part is not NoneType for each in _alternatives(part)]
    return [annotation]


def _widget_for(annotation: Any) -> Widget:
    if annotation is bool:
        return "toggle"
    first, *others = _alternatives(annotation)
    if others:
        return "json"
    if first is bool or get_origin(first) is Literal:
        return "choice"
    if get_origin(first) is tuple and _widget_for(get_args(first)[0]) == "text":
        return "list"
    return "number" if first is int else "text" if first in (str, date, datetime) else "json"
