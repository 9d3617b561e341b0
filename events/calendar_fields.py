"""The fields of a job that make up its calendar, as users write them."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from .calendars import BusinessDays, Calendar
from .fields import Date, FieldError, Holidays, LastDate, Model, OneOrMany, RunDate, Whole, Zone
from .schedule import PLAIN, is_extended
from .zones import placed

MAX_EXCEPT_DATES = 1000
MAX_JITTER_SECONDS = 86_400
NEEDS_LOCAL_SCHEDULES = (
    "schedules are in UTC, unless the org's settings have local_schedules: true "
    "(its timezone setting is only for display)"
)


class CalendarFields(Model):
    timezone: Zone | None = None
    business_days: BusinessDays | None = None
    holidays: Holidays | None = None
    except_dates: Annotated[tuple[Date, ...], Field(max_length=MAX_EXCEPT_DATES), OneOrMany] = ()
    starts_at: RunDate | None = None
    ends_at: LastDate | None = None
    jitter_seconds: Annotated[Whole, Field(ge=0, le=MAX_JITTER_SECONDS)] = 0

    def calendar_for(self, *expressions: str, legacy: bool = False) -> Calendar | None:
        """None if the expressions alone say when they fire, as they do for most jobs."""
        extended = not legacy and any(map(is_extended, expressions))
        if not extended and self.model_fields_set.isdisjoint(CALENDAR_FIELDS):
            return None
        zone = None if self.timezone == "UTC" else self.timezone
        calendar = Calendar(
            zone,
            self.business_days,
            self.holidays,
            tuple(sorted(set(self.except_dates))),
            self.starts_at and placed(self.starts_at, zone),
            self.ends_at and placed(self.ends_at, zone),
            self.jitter_seconds,
            extended,
        )
        return None if calendar == PLAIN else calendar

    @model_validator(mode="after")
    def _ends_after_it_starts(self) -> Self:
        start, end = self.starts_at, self.ends_at
        if start and end and placed(end, self.timezone) < placed(start, self.timezone):
            raise FieldError("ends_at", "is before starts_at, so the schedule can never fire")
        return self


CALENDAR_FIELDS = tuple(CalendarFields.model_fields)
