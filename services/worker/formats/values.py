"""A database's values, as JSON and as exact text."""

import base64
import math
from collections.abc import Iterable
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import msgspec

NUMBERS = (int, float, Decimal)
JSON = msgspec.json.Encoder(decimal_format="number")


def is_number(value: object) -> bool:
    return isinstance(value, NUMBERS) and not isinstance(value, bool)


def is_finite(number: int | float | Decimal) -> bool:
    if isinstance(number, Decimal):
        return number.is_finite()
    return isinstance(number, int) or math.isfinite(number)


def all_numbers(column: Iterable[Any]) -> bool:
    """True if there is a number, and nothing else but NULL."""
    types = set(map(type, column)) - {type(None)}
    return bool(types) and types.issubset(NUMBERS)


def for_json(value: Any) -> Any:
    """JSON has no NaN or infinity. As text they at least stay distinct from NULL."""
    if isinstance(value, float | Decimal):
        return value if is_finite(value) else as_text(value)
    if isinstance(value, list | tuple):
        return [for_json(each) for each in value]
    if isinstance(value, dict):
        return {as_text(key): for_json(each) for key, each in value.items()}
    return value


def as_text(value: Any) -> str:
    match value:
        case str():
            return value
        case None:
            return ""
        case bool():
            return "true" if value else "false"
        case float() if math.isfinite(value):
            return repr(value)
        case float() | Decimal():
            return format(Decimal(value), "f")
        case date() | time() | timedelta():
            return str(msgspec.to_builtins(value))
        case bytes() | bytearray() | memoryview():
            return base64.b64encode(value).decode()
        case list() | tuple() | dict():
            return JSON.encode(for_json(value)).decode()
        case int() | UUID():
            return str(value)
        case _:
            raise TypeError(f"a database's adapter must give {type(value).__name__} as text")
