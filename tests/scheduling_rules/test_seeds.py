"""The promises hold in a hostile world. `python -m scheduling_rules` plays many more seeds."""

from collections import Counter
from typing import get_args

import pytest

from ontick.events.records import WaitReason
from support.chaos import Chaos

SEEDS = 120


@pytest.mark.slow(20)
def test_the_promises_hold_for_every_seed():
    seen = Counter()
    for seed in range(SEEDS):
        try:
            seen += Chaos(seed).play().seen
        except Exception as error:
            again = f"PYTHONPATH=tests python -m scheduling_rules {seed}"
            raise AssertionError(f"seed {seed} failed; to play it again: {again}") from error

    # A world that had gone tame would prove nothing.
    troubles = ("worker_lost", "timeout", "access_revoked", "RunUnassigned", "ClockRewound")
    troubles += ("upstream_failed", "job_missing", "job_paused", "AfterAllFired", "WorkerStalled")
    assert [each for each in (*get_args(WaitReason), *troubles) if not seen[each]] == []


def test_a_seed_plays_the_same_each_time():
    first, second = Chaos(7), Chaos(7)
    first.play()
    second.play()
    assert first.log == second.log
