"""One transaction of a load from files: their rows, and their entries in the ledger."""

import glob
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from ....events.jobs import LoadJob
from ..databases import Database
from ..databases.copying import NeedsMemory
from ..execution import Execution, RunFailed
from .ledger import FileLedger, is_loaded
from .overridden import OverriddenRows
from .places import Place, PlaceEntry
from .reading import Effort, FileRows, ReadAgain
from .target import FileTarget


class FileCommit:
    def __init__(
        self,
        execution: Execution[LoadJob],
        place: Place,
        warehouse: Database,
        reader: Database,
        folder: Path,
    ) -> None:
        self._job, self._assignment, self._place = execution.job, execution.assignment, place
        self._warehouse, self._tables, self._reader = warehouse, warehouse.tables, reader
        self._table = self._tables.named(self._job.table_name)
        self._ledger = FileLedger(self._tables, self._table)
        self._folder, self._effort = folder, Effort()

    def run(
        self, files: list[PlaceEntry], *, starts_again: bool
    ) -> tuple[dict[str, int], list[str]]:
        """Returns the number of rows of each file that it loaded, and notes."""
        warehouse, table = self._warehouse, self._table
        while True:
            with (
                suppress(ReadAgain, NeedsMemory),
                warehouse.copier.receiving(table),
                warehouse.transaction(),
            ):
                target = FileTarget(warehouse, table, self._reader, self._job)
                if starts_again or not self._tables.columns(table):
                    self._ledger.clear()
                    target.start_again()
                counts = {
                    file.name: self._load(file, target) for file in files if self._wants(file)
                }
                return counts, target.notes

    def _wants(self, file: PlaceEntry) -> bool:
        # Another run may have taken it since this one looked.
        loaded = self._ledger.files(file.name).get(file.name)
        return self._assignment.full_refresh or not is_loaded(file, loaded)

    def _load(self, file: PlaceEntry, target: FileTarget) -> int:
        job, ledger = self._job, self._ledger
        before = ledger.files(file.name).get(file.name)
        if before is None:
            count = self._add(file, target)
        elif before.place == job.files:
            overridden = OverriddenRows(self._tables, self._table, job.key, ledger, file.name)
            target.remove(file.name)
            count = self._add(file, target)
            self._restore(overridden, file.name, target)
        else:
            raise RunFailed(
                f"{self._table} has rows from another {file.name}, in the place {before.place}."
                " Give each place a table of its own, or start again with --full-refresh"
            )
        ledger.record(file, job.files or "", count, self._assignment.run_id)
        return count

    def _add(self, file: PlaceEntry, target: FileTarget) -> int:
        with TemporaryDirectory(dir=self._folder) as own:
            path = Path(own, "file")
            rows = FileRows(self._reader, self._job, file.name, path, self._effort)
            with self._place.fetched(file, path), rows.explaining():
                return target.add(file.name, rows)

    def _restore(self, overridden: OverriddenRows, changed: str, target: FileTarget) -> None:
        gone = []
        for name in overridden.files_to_read():
            loaded, found = self._ledger.files(name)[name], self._place.listing(glob.escape(name))
            if found and is_loaded(found[0], loaded) and loaded.place == self._job.files:
                self._add(found[0], target)
            else:
                gone.append(name)
        if gone and (count := overridden.missing_count()):
            target.notes.append(
                f"{changed} no longer has {count:,} of its keys, so their rows were removed."
                f" {gone[0]} may have had earlier ones, but has changed or gone"
            )
