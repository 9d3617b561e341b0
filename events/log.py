"""The records on the events topic."""

from datetime import datetime

from msgspec import Struct, json

from .events import AnyEvent


class Entry(Struct, tag_field="type", kw_only=True):
    v: int = 1
    at: datetime


class Decision(Entry, tag="decision", kw_only=True):
    """Events of one org at one instant, in order."""

    org: str
    events: list[AnyEvent]


class Position(Entry, tag="position", kw_only=True):
    """Ends every transaction: the commands before `next_offset` have been dealt with."""

    next_offset: int
    last_tick_at: datetime | None = None


class Outage(Entry, tag="outage", kw_only=True):
    """The partition saw no tick between `since` and `at`."""

    since: datetime


class CommandsLost(Entry, tag="commands_lost", kw_only=True):
    """Kafka deleted these offsets of the commands topic before the scheduler had read them."""

    first_offset: int
    next_offset: int


class ClockReset(Entry, tag="clock_reset", kw_only=True):
    """A `clock.reset` set the partition's time to `at`."""

    was: datetime


AnyEntry = Decision | Position | Outage | CommandsLost | ClockReset
ENTRY: json.Decoder[AnyEntry] = json.Decoder(AnyEntry)
