"""Fits a table to a page: in portrait if it can, else landscape, then smaller, then in parts."""

import re
import unicodedata
from dataclasses import dataclass
from heapq import nlargest

from .display import DisplayColumn, width_of

# The width between a page's margins, in points.
A4_UPRIGHT, A4_SIDEWAYS = 523, 770
# Pairs of page width and font size, in the order in which they are tried.
PDF_CHOICES = ((A4_UPRIGHT, 8.5), (A4_SIDEWAYS, 8.5), (A4_SIDEWAYS, 7.5))
PNG_CHOICES = ((A4_UPRIGHT, 8.5), (A4_SIDEWAYS, 8.5), (1000, 8.5))

# These widths are in ems. The padding must match a cell's inset in report.typ.
_PADDING = 1.3
_NEVER_WRAPPED = 16
_LONGEST_WORD = 16
_LONGEST_NUMBER = 30
# How much wider bold text is.
_BOLD = 1.08


@dataclass
class Part:
    """Some of the columns, by index, each with its width in points."""

    columns: list[int]
    widths: list[float]


@dataclass
class Layout:
    width: float
    font_size: float
    parts: list[Part]


def lay_out(columns: list[DisplayColumn], choices: tuple[tuple[int, float], ...]) -> Layout:
    least, most = zip(*map(_width_range, columns), strict=True)

    def part(indexes: list[int], width: float, font_size: float) -> Part:
        lows, highs = [least[i] for i in indexes], [most[i] for i in indexes]
        return Part(indexes, [ems * font_size for ems in _share(lows, highs, width / font_size)])

    for width, font_size in choices:
        if sum(least) * font_size <= width:
            return Layout(width, font_size, [part(list(range(len(columns))), width, font_size)])
    # Each part starts with the first column, by which its rows are recognised.
    groups = [[0]]
    for index in range(1, len(columns)):
        if sum(least[i] for i in [*groups[-1], index]) * font_size > width:
            groups.append([0])
        groups[-1].append(index)
    return Layout(width, font_size, [part(group, width, font_size) for group in groups])


def _width_range(column: DisplayColumn) -> tuple[float, float]:
    """The least width that reads well, and the width at which nothing wraps."""
    lines = {line for cell in column.cells if cell for line in cell.split("\n")}
    widest = max(
        map(width_of, nlargest(200, lines, key=lambda line: len(line.encode()))), default=1
    )
    if column.numeric:
        least = min(widest, _LONGEST_NUMBER)
    else:
        # Long text gets more room than a long name, or its rows grow very tall.
        least = min(widest, _NEVER_WRAPPED if widest < 80 else 26)
    words = re.split(r"(?<=_)|\s", column.name)
    least = max(least, min(max(map(width_of, words)) * _BOLD, _LONGEST_WORD))
    most = max(least, widest, width_of(column.name) * _BOLD)
    return least + _PADDING, most + _PADDING


def _share(least: list[float], most: list[float], room: float) -> list[float]:
    """Shares the spare width among the columns, starting with those that need the least more."""
    widths, spare = least[:], room - sum(least)
    order = sorted(range(len(least)), key=lambda index: most[index] - least[index])
    for done, index in enumerate(order):
        extra = min(most[index] - least[index], spare / (len(order) - done))
        widths[index] += extra
        spare -= extra
    return [width + spare / len(widths) for width in widths]


def breakable(text: str, points: float, font_size: float, *, bold: bool = False) -> str:
    """Lets a word that is wider than its column break, since it would print over the next."""
    room = (points / font_size - _PADDING) / (_BOLD if bold else 1) + 0.01
    if len(text) * 1.05 <= room:
        return text

    def loosen(word: str) -> str:
        if width_of(word) <= room:
            return word
        if len(pieces := re.split(r"(?<=[_/])(?=.)", word)) > 1:
            return "\u200b".join(map(loosen, pieces))
        # Only Latin, Greek, Cyrillic and Armenian get breaks between letters. Scripts later in
        # Unicode join their letters, or have break points of their own.
        return "".join(
            f"\u200b{each}"
            if index and each < "\u0590" and not unicodedata.combining(each)
            else each
            for index, each in enumerate(word)
        )

    return re.sub(r"\S+", lambda word: loosen(word[0]), text)
