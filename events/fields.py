"""The field types that commands and definitions share."""

import re
from datetime import date, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from .calendars import holidays_of
from .times import DAY, INSTANT, parse_time
from .zones import UNZONED, check_zone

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


def _local_time(value: Any) -> datetime:
    return parse_time(value, UNZONED)


def _local_end(value: Any) -> datetime:
    """As the end of a range, a bare date includes that whole day."""
    try:
        date.fromisoformat(str(value).strip())
    except ValueError:
        return _local_time(value)
    return _local_time(value) + (DAY - INSTANT)


def _date(value: Any) -> date:
    try:
        return date.fromisoformat(str(value).strip())
    except ValueError:
        raise ValueError(f"{str(value)[:60]!r} is not a date: write 2026-12-24") from None


def _one_place(value: Any) -> Any:
    if isinstance(value, list):
        raise ValueError("names one place, such as US: list other dates in except_dates")
    return value


def _holidays(code: str) -> str:
    code = code.strip().upper()
    holidays_of(code)
    return code


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number, not true or false")
    return value


def _listed(value: Any) -> Any:
    return () if value is None else (value,) if isinstance(value, str | date) else value


# One value, or nothing, is as good as a list of them.
OneOrMany = BeforeValidator(_listed)

Id = Annotated[str, AfterValidator(_id), Field(json_schema_extra={"pattern": f"^{ID.pattern}$"})]
Name = Annotated[str, Field(max_length=256), AfterValidator(_not_blank)]
Sql = Annotated[str, AfterValidator(_not_blank)]
Address = Annotated[str, Field(max_length=254), AfterValidator(_address)]
Time = Annotated[datetime, BeforeValidator(parse_time)]
# With no offset, these are in their job's zone: `zones.placed` gives the instant.
RunDate = Annotated[datetime, BeforeValidator(_local_time), AfterValidator(_run_date)]
RangeEnd = Annotated[datetime, BeforeValidator(_local_end)]
LastDate = Annotated[RangeEnd, AfterValidator(_run_date)]
Date = Annotated[date, BeforeValidator(_date)]
Zone = Annotated[str, AfterValidator(check_zone)]
Holidays = Annotated[str, BeforeValidator(_one_place), AfterValidator(_holidays)]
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
