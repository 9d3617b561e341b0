"""The records on the events topic."""

from datetime import datetime

from msgspec import Struct, json

from .events import AnyEvent
from .versions import RecordReader, Upcasts

# The format of the events and of the snapshots. A release that adds to either raises it.
VERSION = 2
# Version 2 only added to version 1, so there is nothing to upcast yet.
UPCASTS: Upcasts = {}


class Entry(Struct, tag_field="type", kw_only=True, forbid_unknown_fields=True):
    v: int = VERSION
    at: datetime


class Decision(Entry, tag="decision", kw_only=True):
    """Events of one org at one instant, in order."""

    org: str
    events: list[AnyEvent]


class Pool(Struct, frozen=True, forbid_unknown_fields=True):
    """A worker that serves every org."""

    name: str
    agent: str
    slots: int
    render_slots: int
    protocol: int
    joined_at: datetime


class Position(Entry, tag="position", kw_only=True):
    """Ends every transaction: the commands before `next_offset` have been dealt with."""

    next_offset: int
    last_tick_at: datetime | None = None
    pools: tuple[Pool, ...] = ()
    # The exceptions: each of these orgs' commands are undecided from this offset on.
    waiting: dict[str, int] = {}


class Outage(Entry, tag="outage", kw_only=True):
    """The partition saw no tick between `since` and `at`."""

    since: datetime
    # Only these orgs were on that partition. A restore sets it when it merges or splits partitions.
    orgs: tuple[str, ...] | None = None


class CommandsLost(Entry, tag="commands_lost", kw_only=True):
    """Kafka deleted these offsets of the commands topic before the scheduler had read them."""

    first_offset: int
    next_offset: int


class ClockReset(Entry, tag="clock_reset", kw_only=True):
    """A `clock.reset` set the partition's time to `at`."""

    was: datetime


class Upgraded(Entry, tag="upgraded", kw_only=True):
    """From here on the partition is written in format `v`.

    The first release does not check `v`, and would act on a job without its newer fields. It stops
    at a type that it does not know, so this record keeps it from reading any further.
    """


AnyEntry = Decision | Position | Outage | CommandsLost | ClockReset | Upgraded
ENTRY: json.Decoder[AnyEntry] = json.Decoder(AnyEntry)
# Read the topic with this, not with ENTRY: it upcasts an older record, and refuses a newer one.
read_entry = RecordReader(ENTRY, VERSION, UPCASTS).read
