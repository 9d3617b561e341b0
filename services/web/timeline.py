"""A forecast, cut down to what the console draws."""

from msgspec import Struct


class Timeline(Struct):
    pass
