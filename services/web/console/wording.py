"""The templates' filters: times, durations and addresses, as the console writes them."""

import json
import re
from datetime import UTC, datetime
from urllib.parse import quote
from zoneinfo import ZoneInfo

from jinja2 import pass_context
from jinja2.runtime import Context
from markupsafe import Markup

from ....events.times import INSTANT, MINUTE, format_time
from ....events.zones import date_reading
from ....projections.reads import Row, named_in

_UNITS = ((86400, "d"), (3600, "h"), (60, "min"), (1, "s"))
_WAITS = {
    "overlap": "The run before",
    "parallel": "Parallel limit",
    "window": "Build window",
    "run_limit": "Limit of unfinished runs",
    "slot": "A free slot",
    "upstream": "Earlier steps",
    "file": "Its file",
    "worker_outdated": "A newer worker",
}
# The error codes that are a whole phrase as they stand.
_PHRASES = ("upstream_failed", "step_failed", "job_missing", "job_paused", "file_missing")
# The scheduler's messages give a time of day in UTC, and do not say so.
_BARE_CLOCK = re.compile(
    r"(?:(?<=resumes ~)|(?<=— opens )|(?<=Retrying at )|(?<=, until ))\d\d:\d\d(?! UTC|:)"
)
_STAGES = {
    "wait": "created_at",
    "run": "started_at",
    "delivery queue": "delivery_queued_at",
    "deliver": "delivery_started_at",
}


@pass_context
def local(context: Context, at: datetime, pattern: str) -> str:
    return at.astimezone(ZoneInfo(context["timezone"])).strftime(pattern)


@pass_context
def moment(context: Context, at: datetime | None) -> str:
    """In the org's zone, with UTC on hover."""
    if at is None:
        return ""
    year = "" if at.year == datetime.now(UTC).year else " %Y"
    return _time(at, local(context, at, f"%-d %b{year}, %H:%M:%S"))


def ago(at: datetime) -> str:
    seconds = (datetime.now(UTC) - at).total_seconds()
    whole = [f"{seconds // size:.0f} {unit} ago" for size, unit in _UNITS[:3] if seconds >= size]
    return _time(at, whole[0] if whole else "just now")


def _time(at: datetime, text: str) -> str:
    markup = Markup('<time datetime="{}" title="{}">{}</time>')
    return markup.format(format_time(at), f"{at:%Y-%m-%d %H:%M:%S} UTC", text)


def run_date(at: datetime, zone: str | None = None) -> str:
    """In the job's zone, because that is the value that its SQL sees."""
    return f"{date_reading(at, zone):%Y-%m-%d %H:%M}".removesuffix(" 00:00")


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 59.95:
        return f"{seconds * 1000:.0f} ms" if 0 < seconds < 1 else f"{round(seconds, 1):g} s"
    rest = round(seconds)
    parts: list[str] = []
    # Hours, not days: capacity and uptime are counted in hours.
    for size, unit in _UNITS[1:]:
        count, rest = divmod(rest, size)
        if count or parts:
            parts.append(f"{count:,} {unit}" if count else "")
    return " ".join(parts[:2]).strip()


def elapsed(since: datetime) -> str:
    return duration(max(0, round((datetime.now(UTC) - since).total_seconds())))


def time_left(until: datetime) -> str:
    return duration(max(0, round((until - datetime.now(UTC)).total_seconds())))


def number(value: int | None) -> str:
    return "" if value is None else f"{value:,}"


def words(name: str) -> str:
    return name.replace("_", " ").capitalize()


def wait_words(reason: str) -> str:
    return _WAITS.get(reason) or words(reason)


def error_words(code: str) -> str:
    return words(code) if code in _PHRASES else f"{words(code)} error"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@pass_context
def wait_text(context: Context, run: Row) -> str:
    """A held run's message, with the time that the wait ends in the org's zone."""
    message: str = run["wait_message"] or wait_words(run["wait_reason"] or "")
    # A load's message has its deadline, which is not when it next looks for its file.
    if run["resumes_at"] is None or run["wait_reason"] == "file":
        return in_utc(message)
    # It is rounded up, as the message's own time is.
    at = (run["resumes_at"] + MINUTE - INSTANT).replace(second=0, microsecond=0)
    return _BARE_CLOCK.sub(local(context, at, "%a %-d %b, %H:%M %Z"), message)


def in_utc(text: str) -> str:
    """Names the zone of a time that the scheduler has put in a message."""
    return _BARE_CLOCK.sub(r"\g<0> UTC", text)


def explained(text: str) -> str:
    """`why` puts commands and the names of fields in backticks."""
    return _with_code(re.split(r"`([^`]+)`", in_utc(text)))


def with_commands(text: str) -> str:
    """Messages put the commands that they suggest in backticks. Any others are the user's own."""
    return _with_code(re.split(r"`(ontick [^`]*)`", text))


def _with_code(parts: list[str]) -> str:
    code = Markup("<code>{}</code>")
    return Markup().join(code.format(part) if n % 2 else part for n, part in enumerate(parts))


def segment(name: str) -> str:
    """An id in a path. `.` and `..` are ids too, which a browser would take for folders."""
    return f"~{name}" if name in (".", "..") else quote(name, safe="")


def id_of(path_segment: str) -> str:
    return path_segment.removeprefix("~")


def as_json(value: object, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)


def stages(run: Row) -> list[tuple[str, float | None]]:
    """Each stage that the run has reached, with its seconds once it is over."""
    reached = [(name, run[column]) for name, column in _STAGES.items() if run[column]]
    ends = [at for _, at in reached[1:]] + [run["finished_at"]]
    return [
        (name, end and max(0.0, (end - start).total_seconds()))
        for (name, start), end in zip(reached, ends, strict=True)
    ]


def null_shares(profile: list[Row], name: str) -> list[float]:
    return [
        sum(each["nulls"] for each in day["columns"] if each["name"] == name)
        / max(1, day["row_count"])
        for day in profile
    ]


FILTERS = (
    *(local, moment, ago, run_date, duration, elapsed, time_left),
    *(number, counted, words, wait_words, wait_text, error_words, in_utc, explained, with_commands),
    *(segment, as_json, stages, null_shares, named_in, format_time),
)
