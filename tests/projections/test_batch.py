"""The fold of events into rows, which needs no database."""

from typing import get_args

from ontick.events import events as e
from ontick.projections import batch


def test_every_event_has_a_handler_or_is_ignored_by_name():
    inline = {*get_args(e.RunChange), e.RunCreated, e.CapacityCharged}
    assert set(get_args(e.AnyEvent)) == batch._HANDLERS.keys() | inline
