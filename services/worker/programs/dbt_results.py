"""Reads what dbt left in its target folder: each model's and test's result, and its errors."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec import DecodeError, Struct, json

from ....events.dbt import DbtResult
from ....events.work import clip
from ..secret_values import Secrets

# All of an attempt's results travel in one update, which is limited to 1 MiB.
MAX_RESULTS_BYTES = 900 * 1024
_MAX_MESSAGE_BYTES = 1000
_MOST_FAILURES_NAMED = 7
_UNEVENTFUL = ("success", "pass")


class _NodeResult(Struct):
    """The fields that are needed of an entry in run_results.json."""

    unique_id: str
    status: str
    execution_time: float | None = None
    adapter_response: dict[str, Any] | None = None
    failures: int | None = None
    message: str | None = None


class _RunResults(Struct):
    results: list[_NodeResult]


@dataclass(frozen=True)
class DbtReport:
    results: list[DbtResult]
    # Why dbt gave up as a whole, such as on a project that it cannot parse.
    errors: list[str]
    # dbt's warnings of selectors that match nothing.
    unmatched: list[str]

    @property
    def kept(self) -> tuple[DbtResult, ...]:
        """As many results as fit, in their order. Failures are kept first, then warnings."""
        ranked = sorted(
            enumerate(self.results), key=lambda each: (not each[1].failed, each[1].status != "warn")
        )
        room, chosen = MAX_RESULTS_BYTES, {}
        for index, result in ranked:
            room -= len(json.encode(result)) + 1
            if room >= 0:
                chosen[index] = result
        return tuple(chosen[index] for index in sorted(chosen))

    @property
    def summary(self) -> str:
        counts = Counter(result.status for result in self.results)
        parts = [", ".join(f"{number:,} {status}" for status, number in counts.most_common())]
        if left_out := len(self.results) - len(self.kept):
            parts.append(f"{left_out:,} of these results are only in the log")
        return "; ".join([*parts, *self.unmatched])

    @property
    def failure(self) -> str:
        """What failed and why, a line for each. It is blank if dbt did not say."""
        failed = [result for result in self.results if result.failed]
        lines = [
            f"{result.resource_type} {result.name} failed: {_one_line(result.message or '')}"
            for result in failed[:_MOST_FAILURES_NAMED]
        ]
        if more := len(failed) - len(lines):
            lines.append(f"and {more:,} more failed")
        if lines:
            return "\n".join([*lines, f"In all: {self.summary}"])
        return "\n".join(f"dbt stopped: {error}" for error in self.errors)


def read(target: Path, secrets: Secrets) -> DbtReport:
    """A dbt that ends early leaves neither file, or only its log."""
    results, errors, unmatched = [], [], []
    with suppress(FileNotFoundError, DecodeError):
        written = json.decode((target / "run_results.json").read_bytes(), type=_RunResults)
        results = [_result(node, secrets) for node in written.results]
    with suppress(FileNotFoundError), (target / "dbt.log").open("rb") as log:
        for line in log:
            with suppress(DecodeError, KeyError, TypeError):
                event = json.decode(line)["info"]
                message = secrets.mask(event["msg"]).removeprefix("Encountered an error:")
                if event["name"] == "MainEncounteredError":
                    errors.append(_one_line(message))
                elif event["name"] == "NoNodesForSelectionCriteria":
                    unmatched.append(_one_line(message))
    return DbtReport(results, errors, list(dict.fromkeys(unmatched)))


def _result(node: _NodeResult, secrets: Secrets) -> DbtResult:
    message = None if node.status in _UNEVENTFUL else node.message
    is_test = node.unique_id.startswith(("test.", "unit_test."))
    rows = (node.adapter_response or {}).get("rows_affected")
    return DbtResult(
        clip(node.unique_id, 2000),
        node.status,
        round(max(node.execution_time or 0, 0), 3),
        # Some databases say -1 for a statement that has no count.
        rows if isinstance(rows, int) and rows >= 0 and not is_test else None,
        node.failures if is_test and (node.failures or 0) >= 0 else None,
        message and clip(secrets.mask(message), _MAX_MESSAGE_BYTES),
    )


def _one_line(text: str) -> str:
    return " ".join(text.split())
