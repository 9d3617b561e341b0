"""The buffer and the log's clock."""

import time
from types import SimpleNamespace

from ontick.events.times import EPOCH, MINUTE, from_millis
from ontick.services.scheduler.clock import LogClock
from ontick.services.scheduler.command_buffer import MAX_BUFFERED_BYTES, CommandBuffer, Fetched


def fetched(cursor, start, *offsets, value=b""):
    records = [SimpleNamespace(offset=offset, value=value) for offset in offsets]
    return Fetched(cursor, start, records, offsets[-1] + 1)


def offsets(buffer):
    return [record.offset for record in buffer.records]


def test_a_fetch_that_faust_dropped_is_fetched_again():
    buffer = CommandBuffer()
    buffer.open(5)
    cursor = buffer.wanted
    buffer.accept(fetched(cursor, 5, 5, 7))
    buffer.accept(fetched(cursor, 10, 10, 11))
    assert (offsets(buffer), buffer.wanted.offset) == ([5, 7], 8)
    buffer.accept(fetched(buffer.wanted, 8, 8, 9, 10))
    assert offsets(buffer) == [5, 7, 8, 9, 10]


def test_input_from_before_a_reload_is_discarded():
    buffer = CommandBuffer()
    buffer.open(0)
    old = buffer.wanted
    buffer.accept(fetched(old, 0, 0, 1))
    buffer.open(0)
    buffer.accept(fetched(old, 0, 0, 1))
    assert offsets(buffer) == []


def test_a_full_buffer_wants_nothing_until_it_has_room():
    buffer = CommandBuffer()
    buffer.open(0)
    buffer.accept(fetched(buffer.wanted, 0, 0, value=bytes(MAX_BUFFERED_BYTES)))
    assert buffer.wanted is None
    buffer.take()
    assert buffer.wanted is not None


def test_ticks_from_before_the_takeover_and_stale_ones_do_not_count():
    clock = LogClock()
    clock.wrote_tick(offset=10, stamp=100_000)
    assert not clock.counts(9, 100_000)
    assert clock.counts(10, 100_000)
    clock.wrote_tick(offset=50, stamp=140_000)
    assert not clock.counts(19, 109_000)
    assert clock.lag_seconds == 31
    assert clock.counts(20, 110_000)


def test_a_stamp_far_ahead_takes_the_previous_time():
    now = int(time.time() * 1000)
    tomorrow, previous = now + 86_400_000, from_millis(now)
    assert LogClock().time_of(now + 60_000, previous) == previous + MINUTE
    assert LogClock().time_of(tomorrow, previous) == previous
    assert LogClock().time_of(tomorrow, EPOCH) < from_millis(tomorrow) - 60 * MINUTE
    after_reset = from_millis(tomorrow - 1000)
    assert LogClock().time_of(tomorrow, after_reset) == from_millis(tomorrow)
