"""What a report holds, whatever its format."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, time, tzinfo
from typing import Any

from ....events.jobs import Chart
from ....events.zones import date_reading

Row = Sequence[Any]


class Rows:
    """A result that is read once, a batch at a time, and no further than its limit."""

    def __init__(
        self,
        columns: Sequence[str],
        batches: Iterable[Sequence[Row]],
        limit: int | None = None,
        *,
        json_columns: Collection[int] = (),
        when_read: Callable[[], object] = lambda: None,
    ) -> None:
        self.columns = list(columns)
        self.limit = limit
        self.count = 0
        self.cut_short = False
        # The indexes of the columns whose text is JSON.
        self.json_columns = json_columns
        self._batches = batches
        # These are called with each batch that is within the limit, and after the last one.
        self.on_batch: list[Callable[[Sequence[Row]], object]] = []
        self.on_end = [when_read]

    def __iter__(self) -> Iterator[Sequence[Row]]:
        for batch in self._batches:
            if self.limit is not None and self.count + len(batch) > self.limit:
                batch, self.cut_short = batch[: self.limit - self.count], True
            self.count += len(batch)
            if batch:
                for observe in self.on_batch:
                    observe(batch)
                yield batch
            if self.cut_short:
                break
        for finish in self.on_end:
            finish()


@dataclass
class Document:
    title: str
    rows: Rows
    run_date: datetime
    made_at: datetime
    run_date_end: datetime | None = None
    run_timezone: str | None = None
    # For showing times.
    zone: tzinfo = UTC
    chart: Chart | None = None
    # What the format could not show in full.
    remarks: list[str] = field(default_factory=list)

    @property
    def notes(self) -> list[str]:
        """The notices for the reader. They are complete only once the rows have been read."""
        if not self.rows.cut_short:
            return self.remarks
        limit = counted(self.rows.count, "row")
        return [f"Cut short at the limit of {limit}: the query has more.", *self.remarks]

    @property
    def dates(self) -> str:
        # Run dates are cut in the run's zone, so in another they would seem to be the wrong days.
        zone = self.run_timezone
        dates = [date_reading(at, zone) for at in (self.run_date, self.run_date_end) if at]
        whole_days = all(at.time() == time() for at in dates)
        texts = [f"{at:%Y-%m-%d}" if whole_days else f"{at:%Y-%m-%d %H:%M}" for at in dates]
        if len(texts) == 1:
            return f"Run date {texts[0]} ({zone or 'UTC'})"
        return f"From {texts[0]} up to {texts[1]} ({zone or 'UTC'})"

    @property
    def byline(self) -> str:
        made = f"Made {self.made_at.astimezone(self.zone):%Y-%m-%d %H:%M %Z}"
        return " · ".join([self.dates, counted(self.rows.count, "row"), made])


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
