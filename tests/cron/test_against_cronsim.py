"""cronsim follows Debian's cron, and shares no code with croniter."""

import random
from calendar import monthrange
from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest
from cronsim import CronSim, CronSimError

from ontick.events.cron import DAY_NAMES, MONTH_NAMES, CronError, parse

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


def expression(rng):
    return " ".join(
        [
            rng.choice(["0", "59", field(rng, 0, 59)]),
            rng.choice(["0", "23", field(rng, 0, 23)]),
            field(rng, 1, 31, (1, 27, 28, 29, 30, 31)),
            field(rng, 1, 12, (1, 2, 2, 3, 4, 12), MONTH_NAMES),
            rng.choice(["*", field(rng, 0, 7, (), DAY_NAMES)]),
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
        assert cron.latest(later[0]) == later[0], (text, start)
        compared += 1
    assert compared > 250
