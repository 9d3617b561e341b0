"""The field types that commands and definitions share."""

import re
from datetime import datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from .times import parse_time

ID = re.compile(r"[A-Za-z0-9_.-]{1,128}")
_ADDRESS = re.compile(r"[^\s@<>,;\"()\\]+@[^\s@<>,;\"()\\]+")
MAX_SECONDS = 10 * 366 * 86400


class Model(BaseModel):
    """Something a user writes: unknown fields are mistakes."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def is_address(text: str) -> bool:
    return _ADDRESS.fullmatch(text) is not None


def _id(text: str) -> str:
    if not ID.fullmatch(text):
        raise ValueError(f"{text[:40]!r} is not an id: use 1 to 128 of A-Z a-z 0-9 _ . -")
    return text


def _address(text: str) -> str:
    if not is_address(text):
        raise ValueError(f"{text[:80]!r} is not an email address")
    return text


def _run_date(at: datetime) -> datetime:
    if not 1901 <= at.year <= 2999:
        raise ValueError("must be in the years 1901 to 2999")
    return at


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number, not true or false")
    return value


def _listed(value: Any) -> Any:
    return () if value is None else (value,) if isinstance(value, str) else value


# One value, or nothing, is as good as a list of them.
OneOrMany = BeforeValidator(_listed)

Id = Annotated[str, AfterValidator(_id), Field(json_schema_extra={"pattern": f"^{ID.pattern}$"})]
Name = Annotated[str, Field(max_length=256), AfterValidator(_not_blank)]
Sql = Annotated[str, AfterValidator(_not_blank)]
Address = Annotated[str, Field(max_length=254), AfterValidator(_address)]
Time = Annotated[datetime, BeforeValidator(parse_time)]
RunDate = Annotated[Time, AfterValidator(_run_date)]
Whole = Annotated[int, BeforeValidator(_not_boolean)]
Seconds = Annotated[Whole, Field(ge=0, le=MAX_SECONDS)]
PositiveSeconds = Annotated[Whole, Field(gt=0, le=MAX_SECONDS)]
Blankable = Annotated[str, BeforeValidator(lambda value: "" if value is None else value)]
CronText = Annotated[Blankable, AfterValidator(str.strip)]


class FieldError(ValueError):
    """Raised by a check across fields, to say which one is at fault."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field
