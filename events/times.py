"""Reading and writing times. Every time inside ontick is an aware datetime in UTC."""

from datetime import UTC, date, datetime, timedelta, tzinfo

MILLISECOND = timedelta(milliseconds=1)
SECOND = timedelta(seconds=1)
MINUTE = timedelta(minutes=1)
HOUR = timedelta(hours=1)
DAY = timedelta(days=1)
INSTANT = timedelta(microseconds=1)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
FOREVER = datetime(9000, 1, 1, tzinfo=UTC)


def parse_time(value: object, unzoned: tzinfo = UTC) -> datetime:
    """Any offset is accepted; a time with none gets `unzoned`, and a bare date is its midnight."""
    try:
        text = value.isoformat() if isinstance(value, date) else value
        if not isinstance(text, str):
            raise ValueError
        parsed = datetime.fromisoformat(text.strip().upper())
        return parsed.astimezone(UTC) if parsed.tzinfo else parsed.replace(tzinfo=unzoned)
    except (ValueError, OverflowError):
        raise ValueError(
            f"{str(value)[:60]!r} is not a time: write 2026-11-02 or 2026-11-02T03:00:00Z"
        ) from None


def format_time(at: datetime) -> str:
    return at.astimezone(UTC).isoformat().replace("+00:00", "Z")


def from_millis(millis: int) -> datetime:
    return EPOCH + timedelta(milliseconds=millis)


def midnight(at: datetime) -> datetime:
    return datetime(at.year, at.month, at.day, tzinfo=UTC)


def clock_text(at: datetime) -> str:
    """HH:MM, rounded up: what a message promises for that minute has happened by then."""
    return f"{at + MINUTE - INSTANT:%H:%M}"
