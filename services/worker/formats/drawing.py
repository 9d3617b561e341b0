"""Draws a chart.

Its labels are kept apart from its shapes, because the typesetter garbles Arabic and Indic text
inside SVG, and so must set them itself.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from itertools import groupby
from typing import Any

from .chart import COLORS, Plot
from .display import cells_of, shortened, visible, width_of
from .document import Document
from .values import is_number

_PLOT_HEIGHT = 150
_FONT = 8
_LABEL_EMS = 16
_INK, _GRID = "#4a5361", "#e3e6ea"
_LARGEST = 1e300


@dataclass(frozen=True)
class _Scale:
    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low) if self.high != self.low else 0.5
        return round(self.start + share * (self.end - self.start), 2)


@dataclass(frozen=True)
class Label:
    text: str
    x: float
    # The height of the text's baseline, from the top.
    y: float
    anchor: str
    slanted: bool = False


@dataclass(frozen=True)
class Drawing:
    width: float
    height: float
    # SVG elements, which hold none of the user's text.
    shapes: str
    labels: list[Label]
    font_size: float = _FONT
    ink: str = _INK


def draw(document: Document, plot: Plot, width: float) -> Drawing:
    names = [_label(visible(name), 30) for name in document.rows.columns]
    series = [[_height(row[index]) for row in plot.rows] for index in plot.ys]
    keys = [row[plot.x] for row in plot.rows]
    labels = [_label(cell or "—", _LABEL_EMS) for cell in cells_of(keys, document.zone)]
    ticks = _ticks([v for values in series for v in values if v is not None], plot.type == "bar")

    shapes, texts, top = _legend([names[index] for index in plot.ys], width)
    left = max(map(width_of, ticks.values())) * _FONT + 8
    label_width = max(map(width_of, labels)) * _FONT + 6
    band = (width - left) / len(keys)
    # Every category needs its label, so crowded ones are slanted. Dates and numbers can be read
    # from a few labels, so crowded ones are left out.
    slanted = label_width > band and _positions(keys) is None
    if slanted:
        left = max(left, width_of(labels[0]) * _FONT * 0.71)
        band = (width - left) / len(keys)
    positions = (plot.type == "line" and _positions(keys)) or list(range(len(keys)))
    inset = band / 2 if plot.type == "bar" or slanted else min(label_width / 2, width / 4)
    x = _Scale(min(positions), max(positions), left + inset, width - inset)
    y = _Scale(min(ticks), max(ticks), top + _PLOT_HEIGHT, top)
    xs = [x(position) for position in positions]
    height = y.start + (label_width * 0.71 + 20 if slanted else 32)

    for value, text in ticks.items():
        color = _INK if value == 0 else _GRID
        shapes.append(f'<path d="M{left} {y(value)}H{width}" stroke="{color}" stroke-width=".6"/>')
        texts.append(Label(text, left - 5, y(value) + 3, "end"))
    shapes += _bars(series, xs, y, band) if plot.type == "bar" else _lines(series, xs, y)
    free = -math.inf
    for at, label in sorted(zip(xs, labels, strict=True)):
        if at >= free:
            free = at + (_FONT * 1.5 if slanted else label_width + (label_width > band) * 10) - 0.1
            shapes.append(f'<path d="M{at} {y.start}v3" stroke="{_INK}" stroke-width=".4"/>')
            texts.append(Label(label, at, y.start + 13, "end" if slanted else "middle", slanted))
    texts.append(Label(names[plot.x], (left + width) / 2, height - 4, "middle"))
    return Drawing(width, round(height), "".join(shapes), texts)


def _label(text: str, ems: float) -> str:
    return shortened(" ".join(text.split()), ems)


def _height(value: Any) -> float | None:
    """None for NULL, NaN and infinity, which leave a gap in the chart."""
    number = float(Decimal(value)) if is_number(value) else math.nan
    return number if abs(number) < _LARGEST else None


def _positions(keys: Sequence[Any]) -> list[float] | None:
    """Where dates or numbers fall along the axis. None for anything else."""
    if all(isinstance(key, datetime) and key.tzinfo for key in keys):
        return [key.timestamp() for key in keys]
    if all(isinstance(key, datetime) and not key.tzinfo for key in keys):
        return [(key - key.min).total_seconds() for key in keys]
    if all(isinstance(key, date) for key in keys):
        return [key.toordinal() for key in keys]
    numbers = [number for number in map(_height, keys) if number is not None]
    return numbers if len(numbers) == len(keys) else None


def _ticks(values: list[float], from_zero: bool) -> dict[float, str]:
    """About five round values that span the data, with their labels."""
    low, high = min(values, default=0), max(values, default=0)
    if from_zero or high - low <= abs(high) * 1e-9 or 0 < low < high / 2:
        low, high = min(low, 0), max(high, 0)
    if high - low < 1 / _LARGEST:
        high = low + 1
    exponent = math.floor(math.log10((high - low) / 5))
    step = next(n * 10.0**exponent for n in (1, 2, 5, 10) if n * 10.0**exponent * 6 >= high - low)
    style = f",.{max(0, -math.floor(math.log10(step)))}f" if -8 < exponent < 13 else ".10g"
    steps = range(math.floor(low / step), math.ceil(high / step) + 1)
    return {n * step: format(n * step, style) for n in steps}


def _legend(names: list[str], width: float) -> tuple[list[str], list[Label], float]:
    shapes, texts, x, y = [], [], 0.0, 2.0
    for name, color in zip(names, COLORS, strict=False):
        needed = width_of(name) * _FONT + 24
        if x + needed > width:
            x, y = 0, y + 13
        shapes.append(f'<rect x="{x:.1f}" y="{y}" width="8" height="8" rx="1.5" fill="{color}"/>')
        texts.append(Label(name, x + 12, y + 7, "start"))
        x += needed
    return shapes, texts, y + 22


def _bars(
    series: list[list[float | None]], xs: list[float], y: _Scale, band: float
) -> Iterator[str]:
    thickness = min(band * 0.76 / len(series), 44)
    for number, (values, color) in enumerate(zip(series, COLORS, strict=False)):
        for at, value in zip(xs, values, strict=True):
            if value is not None:
                yield (
                    f'<rect x="{at + (number - len(series) / 2) * thickness:.2f}" '
                    f'y="{min(y(value), y(0))}" width="{thickness * 0.94:.2f}" '
                    f'height="{abs(y(value) - y(0)):.2f}" fill="{color}"/>'
                )


def _lines(series: list[list[float | None]], xs: list[float], y: _Scale) -> Iterator[str]:
    for values, color in zip(series, COLORS, strict=False):
        ordered = sorted(zip(xs, values, strict=True), key=lambda point: point[0])
        for _, stretch in groupby(ordered, key=lambda point: point[1] is None):
            points = [(at, y(value)) for at, value in stretch if value is not None]
            if len(points) > 1:
                yield (
                    f'<polyline points="{" ".join(f"{a},{b}" for a, b in points)}" fill="none" '
                    f'stroke="{color}" stroke-width="1.4" stroke-linejoin="round"/>'
                )
            if len(xs) <= 40 or len(points) == 1:
                yield from (
                    f'<circle cx="{a}" cy="{b}" r="1.9" fill="{color}"/>' for a, b in points
                )
