"""cronsim follows Debian's cron, and shares no code with croniter."""

import random
from calendar import monthrange
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import islice, takewhile
from zoneinfo import ZoneInfo, available_timezones

import pytest
from cronsim import CronSim, CronSimError

from ontick.events.calendars import Calendar
from ontick.events.cron import DAY_NAMES, MONTH_NAMES, CronError, parse
from ontick.events.schedule import Schedule
from ontick.events.times import DAY, HOUR, MINUTE

# 2100 is not a leap year, and 2000 and 2400 are.
YEARS = (1999, 2000, 2023, 2024, 2027, 2028, 2029, 2096, 2099, 2100, 2103, 2399, 2400)
STEPS = 4


def field(rng, low, high, favourites=(), names=()):
    def number():
        leans = favourites and rng.random() < 0.7
        return rng.choice(favourites) if leans else rng.randint(low, high)

    def word(value):
        named = value - low < len(names) and rng.random() < 0.25
        return names[value - low][:3] if named else str(value)

    def item():
        first, last = sorted((number(), number()))
        step = rng.randint(1, high)
        # cronsim reads 5-5/2 as 5/2; Vixie cron does not.
        stepped = f"{first}-{last}/{step}" if first < last else str(first)
        single, span = word(first), f"{word(first)}-{word(last)}"
        return rng.choice([single, single, single, span, stepped, f"{first}/{step}", f"*/{step}"])

    return "*" if rng.random() < 0.3 else ",".join(item() for _ in range(rng.choice((1, 1, 2, 3))))


def last_day(rng):
    return rng.choice(["L", f"{rng.randint(1, 31)},L"])


def nth(rng):
    return f"{rng.choice(['', '2,', 'sun#1,'])}{rng.randint(0, 7)}#{rng.randint(1, 5)}"


def expression(rng):
    return " ".join(
        [
            rng.choice(["0", "59", field(rng, 0, 59)]),
            rng.choice(["0", "23", field(rng, 0, 23)]),
            field(rng, 1, 31, (1, 27, 28, 29, 30, 31)) if rng.random() < 0.9 else last_day(rng),
            field(rng, 1, 12, (1, 2, 2, 3, 4, 12), MONTH_NAMES),
            rng.choice(["*", field(rng, 0, 7, (), DAY_NAMES)]) if rng.random() < 0.9 else nth(rng),
        ]
    )


def near_a_month_end(rng):
    year, month = rng.choice(YEARS), rng.choice((2, 2, 2, 12, rng.randint(1, 12)))
    last_day = datetime(year, month, monthrange(year, month)[1], tzinfo=UTC)
    seconds = rng.choice((0, 1, 86_340, 86_399, rng.randrange(86_400)))
    return last_day + timedelta(days=rng.randint(-8, 3), seconds=seconds)


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(2, 20))]
)
def test_occurrences_agree_forwards_and_backwards(seed):
    rng, compared = random.Random(seed), 0
    for _ in range(300):
        text, start = expression(rng), near_a_month_end(rng)
        try:
            later = list(islice(CronSim(text, start), STEPS))
            earlier = list(islice(CronSim(text, start, reverse=True), STEPS))
        except CronSimError:
            # It refuses a day that no month has, even where the day of the week would do.
            try:
                assert parse(text).either_day, text
            except CronError as error:
                assert "matches no date" in str(error), text
            continue
        cron = parse(text)
        assert list(islice(cron.upcoming(start), STEPS)) == later, (text, start)
        assert list(islice(cron.preceding(start), STEPS)) == earlier, (text, start)
        assert all(cron.latest(at) == at and cron.matches(at.date()) for at in later), text
        compared += 1
    assert compared > 250


# Changes of half an hour and of two, changes at midnight and just before it, and a skipped day.
AWKWARD_ZONES = (
    *("Australia/Lord_Howe", "Antarctica/Troll", "America/Santiago", "America/Havana"),
    *("Asia/Beirut", "America/Nuuk", "Pacific/Apia", "Pacific/Chatham", "America/St_Johns"),
    *("America/New_York", "Europe/Dublin", "Africa/Casablanca"),
)


@cache
def changes_in(name, year):
    """The start of each day, in UTC, during which the zone's offset changes."""
    days = [datetime(year, 1, 1, tzinfo=UTC) + number * DAY for number in range(365)]
    zone = ZoneInfo(name)
    return [
        x for x in days if x.astimezone(zone).utcoffset() != (x + DAY).astimezone(zone).utcoffset()
    ]


def by_watching_the_clock(cron, zone, start, end):
    """The rule as the manual has it, applied to each minute in turn."""

    def matches(x):
        return x.minute in cron.minutes and x.hour in cron.hours and cron.matches(x.date())

    at = start.replace(second=0) - 3 * HOUR
    newest = at.astimezone(zone).replace(tzinfo=None)
    while (at := at + MINUTE) <= end:
        reading = at.astimezone(zone).replace(tzinfo=None)
        fires = cron.follows_real_time and matches(reading)
        while newest < reading:
            newest += MINUTE
            fires |= not cron.follows_real_time and matches(newest)
        if fires and at > start:
            yield at


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(1, 40))]
)
def test_occurrences_agree_across_changes_of_the_clocks(seed):
    rng, agreed = random.Random(seed), 0
    names = sorted(available_timezones() - {"localtime", "Factory"})
    for _ in range(200):
        name = rng.choice(AWKWARD_ZONES if rng.random() < 0.7 else names)
        zone, year = ZoneInfo(name), rng.choice((2011, 2027, 2028))
        day = rng.choice(changes_in(name, year) or [datetime(year, 6, 1, tzinfo=UTC)])
        start, end = day - timedelta(seconds=rng.randrange(7200)), day + 27 * HOUR
        minutes = rng.choice(["0", "30", "*/20", "15,45", field(rng, 0, 59)])
        hours = field(rng, 0, 23, (23, 0, 1, 2, 3))
        text = f"{minutes} {hours} * * {rng.choice(['*', '*', '*', 'sun', 'sat'])}"
        schedule = Schedule(parse(text), Calendar(name))

        ours = list(takewhile(lambda at, end=end: at <= end, schedule.upcoming(start)))
        assert ours == list(by_watching_the_clock(schedule.cron, zone, start, end)), (text, name)
        backwards = takewhile(lambda at, start=start: at > start, schedule.preceding(end + MINUTE))
        assert list(backwards)[::-1] == ours, (text, name)
        for at in (day + rng.randrange(24 * 60) * MINUTE for _ in range(20)):
            assert not (later := [x for x in ours if x > at]) or schedule.after(at) == later[0]
            assert not (past := [x for x in ours if x <= at]) or schedule.latest(at) == past[-1]

        theirs = (at.astimezone(UTC) for at in CronSim(text, start.astimezone(zone)))
        same = ours == list(takewhile(lambda at, end=end: at <= end, theirs))
        # For an expression that follows real time, cronsim loses times after a change of half an
        # hour, and gives a midnight that does not exist. There the clock above is the reference.
        assert same or schedule.cron.follows_real_time, (text, name, start)
        agreed += same
    assert agreed > 190
