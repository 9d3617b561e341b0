"""`ontick cron`: previews an expression with the parser that the scheduler uses."""

from argparse import ArgumentParser, Namespace
from datetime import UTC, datetime
from itertools import islice
from zoneinfo import ZoneInfo

from ....events import cron
from ....events.times import format_time
from ....infra.errors import OntickError
from ..options import count, moment
from ..output import print_json, warn

MAX_COUNT = 10_000


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("expression", metavar="EXPR", nargs="+", help="in quotes: '30 2 * * mon'")
    parser.add_argument("--after", type=moment, metavar="TIME", help="start here (default: now)")
    parser.add_argument("--count", type=count, default=5, metavar="N", help="default: 5")
    parser.add_argument(
        "--timezone", metavar="ZONE", help="also show each time in this zone; cron is always UTC"
    )
    parser.add_argument("--json", action="store_true", help="print a JSON list of UTC times")


def run(args: Namespace) -> int:
    zone = _zone(args.timezone) if args.timezone else None
    times = _upcoming(args.expression, args.after or datetime.now(UTC), args.count)
    if args.json:
        print_json([format_time(at) for at in times])
        return 0
    for at in times:
        local = f"  {at.astimezone(zone):%a %Y-%m-%d %H:%M %Z}" if zone else ""
        print(f"{at:%a %Y-%m-%d %H:%M} UTC{local}")
    return 0


def _upcoming(words: list[str], after: datetime, most: int) -> list[datetime]:
    if most > MAX_COUNT:
        raise OntickError(f"--count is limited to {MAX_COUNT:,}")
    if after.year not in cron.YEARS[1:]:
        raise OntickError(f"--after must be in the years {cron.YEARS[1]} to {cron.YEARS[-1]}")
    text = " ".join(words).strip()
    if not text:
        warn("A blank cron has no occurrences: the job runs only when asked.")
        return []
    try:
        return list(islice(cron.parse(text).upcoming(after), most))
    except cron.CronError as error:
        hint = "\nPut it in quotes, or the shell turns * into file names." if words[1:] else ""
        raise OntickError(f"invalid cron: {error}{hint}") from None


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise OntickError(
            f"--timezone: {name[:60]!r} is not a time zone: use a name such as Europe/Paris"
        ) from None
