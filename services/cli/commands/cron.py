"""`ontick cron`: previews an expression with the parser that the scheduler uses."""

import sys
from argparse import ArgumentParser, Namespace
from datetime import UTC, datetime
from itertools import islice
from typing import get_args
from zoneinfo import ZoneInfo

from ....events import cron
from ....events.calendars import BusinessDays, Calendar
from ....events.schedule import check_fires, is_extended, schedule_of
from ....events.schedule_words import cron_words
from ....events.times import format_time
from ....events.zones import placed
from ....infra.errors import OntickError
from ..options import count, local_moment
from ..output import print_json, warn

MAX_COUNT = 10_000


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("expression", metavar="EXPR", nargs="+", help="in quotes: '30 2 * * mon'")
    parser.add_argument(
        "--after", type=local_moment, metavar="TIME", help="start here (default: now)"
    )
    parser.add_argument("--count", type=count, default=5, metavar="N", help="default: 5")
    parser.add_argument(
        "--local", metavar="ZONE", help="read the expression in this zone, as a job's timezone does"
    )
    parser.add_argument(
        "--timezone", metavar="ZONE", help="also show each time in this zone; it moves nothing"
    )
    parser.add_argument(
        "--business-days", choices=get_args(BusinessDays), help="keep only these business days"
    )
    parser.add_argument("--holidays", metavar="CODE", help="such as US, DE-BY or NYSE")
    parser.add_argument(
        "--except-dates", action="extend", nargs="+", metavar="DATE", help="leave out these dates"
    )
    parser.add_argument("--starts-at", metavar="TIME", help="nothing fires before this")
    parser.add_argument("--ends-at", metavar="TIME", help="nothing fires after this")
    parser.add_argument("--json", action="store_true", help="print a JSON list of UTC times")


def run(args: Namespace) -> int:
    text = " ".join(args.expression).strip()
    calendar = _calendar(args, text)
    zone = _zone(shown) if (shown := args.timezone or args.local) else None
    after = placed(args.after, args.local) if args.after else datetime.now(UTC)
    times = _upcoming(args.expression, calendar, after, args.count)
    if args.json:
        print_json([format_time(at) for at in times])
        return 0
    if text and (calendar or sys.stdout.isatty()):
        # On standard error, because scripts read the list.
        warn(cron_words(text, calendar))
    for at in times:
        local = f"  {at.astimezone(zone):%a %Y-%m-%d %H:%M %Z}" if zone else ""
        print(f"{at:%a %Y-%m-%d %H:%M} UTC{local}")
    return 0


def _calendar(args: Namespace, text: str) -> Calendar | None:
    names = ("business_days", "holidays", "except_dates", "starts_at", "ends_at")
    given = {"timezone": args.local} | {name: getattr(args, name) for name in names}
    if not any(given.values()) and not is_extended(text):
        return None
    # These are slow to import, and a plain expression needs none of them.
    from pydantic import ValidationError

    from ....events.calendar_fields import CalendarFields
    from ....events.mistakes import mistakes

    try:
        return CalendarFields.model_validate(given).calendar_for(text)
    except ValidationError as error:
        path, reason = mistakes(error, CalendarFields)[0]
        flag = "local" if path[0] == "timezone" else str(path[0]).replace("_", "-")
        raise OntickError(f"--{flag}: {reason}") from None


def _upcoming(
    words: list[str], calendar: Calendar | None, after: datetime, most: int
) -> list[datetime]:
    if most > MAX_COUNT:
        raise OntickError(f"--count is limited to {MAX_COUNT:,}")
    if after.year not in cron.YEARS[1:]:
        raise OntickError(f"--after must be in the years {cron.YEARS[1]} to {cron.YEARS[-1]}")
    text = " ".join(words).strip()
    if not text:
        warn("A blank cron has no occurrences: the job runs only when asked.")
        return []
    try:
        check_fires(text, calendar, after)
    except cron.CronError as error:
        hint = "\nPut it in quotes, or the shell turns * into file names." if words[1:] else ""
        raise OntickError(f"invalid cron: {error}{hint}") from None
    schedule = schedule_of(text, calendar)
    return list(islice(schedule.upcoming(after), most)) if schedule else []


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise OntickError(
            f"--timezone: {name[:60]!r} is not a time zone: use a name such as Europe/Paris"
        ) from None
