"""Reads a time that someone has typed, or has copied from one of the console's pages."""

import re
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

from pydantic import TypeAdapter, ValidationError

from ....events.fields import RunDate

_TIME = TypeAdapter(RunDate)
# "2 Nov, 04:00:00", "2 Nov 2025, 04:00:00" and "Mon 2 Nov, 04:00 CET (03:00 UTC)".
_PRINTED = re.compile(
    r"(?:[a-z]{3} )?(?P<day>\d\d? [a-z]{3})(?: (?P<year>\d{4}))?,? (?P<clock>\d\d?:\d\d(?::\d\d)?)"
    r"(?P<zone> [^ (]+)?(?: \(.*UTC\))?",
    re.IGNORECASE,
)


def read_time(typed: str, timezone: str) -> datetime:
    """Raises ValueError. A time in the ISO form with no offset is in the job's zone."""
    text = " ".join(typed.split())
    if printed := _PRINTED.fullmatch(text):
        return _printed_time(printed, ZoneInfo(timezone))
    try:
        return _TIME.validate_python(_with_offset(text))
    except ValidationError as error:
        raise ValueError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None


def _with_offset(text: str) -> str:
    """`why` writes "UTC" after a time."""
    if not text.upper().endswith("UTC"):
        return text
    bare = text[:-3].strip().removesuffix("Z")
    return f"{bare}Z" if ":" in bare else f"{bare} 00:00Z"


def _printed_time(printed: re.Match[str], org_zone: tzinfo) -> datetime:
    named = (printed["zone"] or "").strip().upper()
    zone = UTC if named == "UTC" else org_zone
    now = datetime.now(UTC)
    # A next run is printed with no year, even in December, but it does have its weekday.
    has_weekday = printed[0][0].isalpha()
    years = [now.year, now.year + 1, now.year - 1] if has_weekday else [now.year]
    clock = (printed["clock"] + ":00").split(":")[:3]
    for year in [printed["year"]] if printed["year"] else years:
        try:
            text = f"{printed['day']} {year} {':'.join(clock)}"
            at = datetime.strptime(text, "%d %b %Y %H:%M:%S").replace(tzinfo=zone)
        except ValueError:
            continue
        if has_weekday and f"{at:%a}".lower() != printed[0][:3].lower():
            continue
        # When the clocks go back an hour comes twice, and only the zone's name tells which.
        for reading in (at, at.replace(fold=1)):
            if named in ("", reading.tzname()):
                return reading.astimezone(UTC)
        raise ValueError(f"{named} is not the org's zone at that time: use {at.tzname()} or UTC")
    raise ValueError(f"there is no such time as {printed[0]!r}")
