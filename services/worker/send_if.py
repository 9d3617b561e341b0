"""Decides from a report's rows whether it is sent."""

from collections.abc import Iterator, Sequence
from hashlib import blake2b
from itertools import chain

from ...events.jobs import ReportJob
from ...events.work import NOT_SENT
from .execution import Execution
from .formats.document import Row, Rows
from .formats.values import JSON, for_json

_DIGEST_BYTES = 16


class NotSent(Exception):
    """The run has succeeded with nothing to send. The message becomes its note."""

    def __init__(self, reason: str, row_count: int | None) -> None:
        super().__init__(f"{NOT_SENT} {reason}.")
        self.row_count = row_count


class SendCondition:
    """Raises NotSent as soon as it knows, so that no file is rendered in vain."""

    def __init__(self, execution: Execution[ReportJob]) -> None:
        self._send_if = execution.job.send_if
        self._last = execution.assignment.last_delivered
        # With `changed`, it is known once the rows have been read.
        self.fingerprint: str | None = None

    def check_start(self, batches: Iterator[Sequence[Row]]) -> Iterator[Sequence[Row]]:
        """Looks at the first rows, and gives back all of them."""
        if self._send_if not in ("rows", "no_rows"):
            return batches
        first = next(batches, ())
        if self._send_if == "rows" and not first:
            raise NotSent("the query returned no rows, and send_if is rows", 0)
        if self._send_if == "no_rows" and first:
            raise NotSent("the query returned rows, and send_if is no_rows", None)
        return chain([first], batches) if first else iter(())

    def watch(self, rows: Rows) -> None:
        if self._send_if != "changed":
            return
        # A sum ignores the rows' order, which a query without ORDER BY does not keep.
        total = 0

        def add(batch: Sequence[Row]) -> None:
            nonlocal total
            total += sum(int.from_bytes(_digest(for_json(row))) for row in batch)

        def compare() -> None:
            self.fingerprint = _digest([rows.columns, rows.cut_short, str(total)]).hex()
            if self._last and self._last.fingerprint == self.fingerprint:
                result = "the rows within the limit are" if rows.cut_short else "the result is"
                same = f"{result} the same as run {self._last.run_id} delivered"
                raise NotSent(f"{same}, and send_if is changed", rows.count)

        rows.on_batch.append(add)
        rows.on_end.append(compare)


def _digest(value: object) -> bytes:
    return blake2b(JSON.encode(value), digest_size=_DIGEST_BYTES).digest()
