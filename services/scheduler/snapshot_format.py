"""A partition's state as lines of JSON, and back."""

import sys
from collections.abc import Iterator, Sequence
from copy import copy
from typing import Any

from msgspec import Raw, Struct, json, structs

from ...events.log import VERSION
from ...events.versions import Upcasts, upcast
from .core.partition import Partition
from .core.state import Facts, Job, Org, Remembered, Run

_PART_SIZE = 2000


def _mark_historical_runs(line: dict[str, Any]) -> None:
    for record, _priority, _rank, _unattended, dated_by_hand, *_ in line.get("runs", ()):
        record["historical"] = dated_by_hand or record["trigger"] == "backfill"


# Each is applied to every line of a snapshot of that version or an earlier one.
UPCASTS: Upcasts = {1: _mark_historical_runs}


class _Part(Struct, omit_defaults=True):
    """Each org begins with a part that holds its facts."""

    facts: Facts | None = None
    jobs: Sequence[Job] = ()
    runs: Sequence[Run] = ()
    commands: Sequence[Remembered] = ()


_PART = json.Decoder(_Part)


def snapshot_lines(core: Partition) -> Iterator[bytes]:
    """Copies the state now, which is quick, and encodes it only as the lines are asked for."""
    orgs = [
        (
            Raw(json.encode(org.facts)),
            {
                "jobs": list(map(Job.__copy__, org.jobs.values())),  # type: ignore[attr-defined]
                "runs": [
                    structs.replace(run, record=copy(run.record)) for run in org.runs.values()
                ],
                "commands": list(org.commands),
            },
        )
        for org in core.orgs.values()
    ]
    return _lines(orgs)


def _lines(orgs: list[tuple[Raw, dict[str, Any]]]) -> Iterator[bytes]:
    for facts, groups in orgs:
        yield json.encode({"facts": facts}) + b"\n"
        for name, items in groups.items():
            for start in range(0, len(items), _PART_SIZE):
                yield json.encode({name: items[start : start + _PART_SIZE]}) + b"\n"


class SnapshotReader:
    """Rebuilds the orgs from a snapshot's bytes, which may be fed in pieces of any size."""

    def __init__(self, only_org: str | None = None, version: int = VERSION) -> None:
        self.orgs: dict[str, Org] = {}
        self._only_org, self._version = only_org, version
        self._org: Org | None = None
        self._rest = b""

    def feed(self, data: bytes) -> None:
        *lines, self._rest = (self._rest + data).split(b"\n")
        for line in lines:
            if self._org is not None or line.startswith(b'{"facts"'):
                self._add(_PART.decode(upcast(line, self._version, UPCASTS)))

    def _add(self, part: _Part) -> None:
        if part.facts is not None:
            self._org = None
            if self._only_org in (None, part.facts.id):
                self._org = self.orgs[part.facts.id] = Org(part.facts)
        org = self._org
        if org is None:
            return
        for job in part.jobs:
            # As decoded, a job has its own copy of its owner's name, and its definition is a view
            # that would keep the whole line in memory.
            job.owner, job.definition = sys.intern(job.owner), job.definition.copy()
            org.add_job(job)
        for run in part.runs:
            org.add_run(run)
        for command in part.commands:
            org.remember(command)
