"""Which columns a chart shows."""

from collections.abc import Sequence
from dataclasses import dataclass

from ....events.mistakes import nearest
from ..execution import RunFailed
from .document import Document, Row
from .values import all_numbers

MAX_POINTS = {"bar": 100, "line": 5000}
COLORS = ("#2463a8", "#e08a1e", "#2e9b73", "#c8453d", "#7d5bb5", "#52b3d9", "#8c6d46", "#7b8491")


@dataclass(frozen=True)
class Plot:
    type: str
    x: int
    ys: list[int]
    rows: Sequence[Row]


def plot_of(document: Document, rows: Sequence[Row]) -> Plot | None:
    """None if no chart was asked for or there is nothing to draw. Raises RunFailed."""
    chart, names = document.chart, document.rows.columns
    if chart is None:
        return None
    x = _find("chart.x", chart.x, names) if chart.x else 0
    ys = [_find("chart.y", name, names) for name in chart.y]
    shown = rows[: MAX_POINTS[chart.type]]
    others = ys or [index for index in range(len(names)) if index != x]
    filled = [index for index in others if any(row[index] is not None for row in shown)]
    numeric = [index for index in filled if all_numbers(row[index] for row in shown)]
    if ys and numeric != filled:
        name = next(names[index] for index in filled if index not in numeric)
        raise RunFailed(f"chart.y: the column {name!r} does not hold numbers")
    if not numeric and (not others or filled == others):
        raise RunFailed(f"chart: there is no column of numbers to draw against {names[x]!r}")
    if not numeric:
        return None
    if len(shown) < document.rows.count:
        document.remarks.append(f"The chart shows the first {len(shown)} rows.")
    if len(numeric) > len(COLORS):
        document.remarks.append(f"The chart shows the first {len(COLORS)} columns of numbers.")
    return Plot(chart.type, x, numeric[: len(COLORS)], shown)


def _find(field: str, name: str, names: list[str]) -> int:
    if name in names:
        return names.index(name)
    folded = [each.casefold() for each in names]
    if folded.count(name.casefold()) == 1:
        return folded.index(name.casefold())
    raise RunFailed(f"{field}: the query has no column {name!r}; {nearest(name, names)}")
