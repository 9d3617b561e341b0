from itertools import permutations
from typing import get_args

import pytest

from ontick.events import commands, jobs, quality
from ontick.events.mistakes import likely_meant

FIELDS = sorted(
    {
        name
        for union in (jobs.Job, quality.Rule)
        for model in get_args(get_args(union)[0])
        for name in model.model_fields
    }
)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("retrys", "retries"),
        ("retry", "retries"),
        ("afterAny", "after_any"),
        ("Time-Slice", "time_slice"),
        ("time_colum", "time_column"),
        ("conection", "connection"),
        ("ocnnection", "connection"),
        ("timeout", "timeout_seconds"),
        ("need", "needs"),
    ],
)
def test_a_misspelling_gets_its_field(typed, meant):
    assert likely_meant(typed, FIELDS) == meant


@pytest.mark.parametrize(
    ("typed", "other"),
    [
        ("remarks", "retries"),
        ("deleted_at", "updated_at"),
        ("created_at", "updated_at"),
        ("after_all", "after_any"),
        ("timeout_minutes", "timeout_seconds"),
        ("inactive", "active"),
        ("unpublished", "published"),
        ("exported", "imported"),
        ("min", "max"),
        ("date", "rate"),
        ("price_a", "price_b"),
        ("sales_2025", "sales_2026"),
        ("run_date_start", "run_date_end"),
    ],
)
def test_a_name_with_another_meaning_is_never_suggested(typed, other):
    assert likely_meant(typed, [other]) is None


def test_none_of_our_own_names_is_taken_for_another():
    names = [*FIELDS, *commands.COMMAND_TYPES]
    confused = {(one, other) for one, other in permutations(names, 2) if likely_meant(one, [other])}
    singulars = {one for one, other in confused if other == one + "s"}
    assert {pair for pair in confused if min(pair) not in singulars} == set()
