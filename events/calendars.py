"""A job's calendar: what decides, besides a cron expression, when its schedules fire."""

from calendar import monthrange
from datetime import date, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Literal

from msgspec import Struct, json

if TYPE_CHECKING:
    from holidays import HolidayBase

BusinessDays = Literal["every", "first", "last"]


class Calendar(
    Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, cache_hash=True, gc=False
):
    """It is stored inside events with defaults left out, so a default here can never change."""

    # None is UTC.
    timezone: str | None = None
    business_days: BusinessDays | None = None
    holidays: str | None = None
    except_dates: tuple[date, ...] = ()
    starts_at: datetime | None = None
    ends_at: datetime | None = None
    jitter_seconds: int = 0
    # The job's expressions may use `L` and `#`. Without this they are invalid, as they were in
    # the first release, so one that was imported as `legacy` does not start to fire by itself.
    extended_cron: bool = False

    @property
    def drops_dates(self) -> bool:
        return bool(self.business_days or self.holidays or self.except_dates)

    def keeps(self, day: date) -> bool:
        if self.business_days in ("first", "last"):
            return day == _edge_of_month(self, day.year, day.month)
        return self._is_open(day)

    def objection(self, day: date) -> str | None:
        """Why nothing fires on that date, as a clause. None if the date is kept."""
        if self.keeps(day):
            return None
        named = f"{day.day} {day:%B}"
        if day in self.except_dates:
            return f"{named} is in the job's except_dates"
        if self.holidays and (holiday := holidays_of(self.holidays).get(day)):
            return f"{named} is a holiday in {self.holidays} ({holiday})"
        if not self._is_open(day):
            return f"{named} is a {day:%A}, which is not a business day"
        return f"{named} is not the {self.business_days} business day of the month"

    def _is_open(self, day: date) -> bool:
        if day in self.except_dates:
            return False
        if self.holidays is None:
            return not self.business_days or day.weekday() < 5
        known = holidays_of(self.holidays)
        # A country's own weekend counts, which is not Saturday and Sunday everywhere.
        return known.is_working_day(day) if self.business_days else day not in known


def calendar_text(calendar: Calendar | None) -> str:
    """As the projections store it."""
    return json.encode(calendar).decode() if calendar else ""


@lru_cache(maxsize=4096)
def calendar_from(text: str | None) -> Calendar | None:
    return json.decode(text, type=Calendar) if text else None


@lru_cache(maxsize=1 << 14)
def _edge_of_month(calendar: Calendar, year: int, month: int) -> date | None:
    numbers = range(1, monthrange(year, month)[1] + 1)
    ordered = numbers if calendar.business_days == "first" else numbers[::-1]
    return next(filter(calendar._is_open, (date(year, month, each) for each in ordered)), None)


@lru_cache(maxsize=1024)
def holidays_of(code: str) -> "HolidayBase":
    """Raises ValueError unless the code is a country's, a region's or an exchange's."""
    # It is slow to import, and most jobs name no holidays.
    import holidays
    from holidays.registry import EntityLoader

    place, dash, region = code.partition("-")
    if place not in {*EntityLoader.get_country_codes(), *EntityLoader.get_financial_codes()}:
        raise ValueError(
            f"{code[:60]!r} is not a country, region or exchange: use a code such as US, DE-BY "
            "or NYSE"
        )
    regions = holidays.country_holidays(place).subdivisions
    known = {each.upper(): each for each in regions}
    if dash and region not in known:
        choices = f"expected one of {', '.join(regions)}" if regions else "it has none"
        raise ValueError(f"{region[:60]!r} is not a region of {place}: {choices}")
    return holidays.country_holidays(place, subdiv=known.get(region), language="en_US")
