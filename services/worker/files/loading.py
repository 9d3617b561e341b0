"""A load from files: each one once, whole or not at all, in order of name."""

import time
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

from ....events.files import is_dated
from ....events.jobs import LoadJob
from ..databases import open_database
from ..execution import Execution, NoFile, Outcome, RunFailed
from .commit import FileCommit
from .ledger import FileLedger, is_loaded
from .places import Place, PlaceEntry, StillChanging, open_place, pattern_of
from .reading import open_reader


def load_files(execution: Execution[LoadJob]) -> Outcome:
    with open_place(execution) as place:
        return FileLoad(execution, place).run()


class FileLoad:
    def __init__(self, execution: Execution[LoadJob], place: Place) -> None:
        self._execution, self._job, self._place = execution, execution.job, place
        self._pattern = pattern_of(execution)
        self._reloads = execution.assignment.full_refresh
        # With a dated pattern, the other dates' rows could not be loaded again by this run.
        self._starts_again = self._reloads and not is_dated(self._job.pattern)
        self._row_counts: dict[str, int] = {}
        self._notes: list[str] = []

    def run(self) -> Outcome:
        job, wanted = self._job, f"{self._pattern} in {self._job.files}"
        listing = self._place.listing(self._pattern)
        if not listing and is_dated(job.pattern):
            raise NoFile(wanted)
        if not listing and self._starts_again:
            raise RunFailed(f"No file matches {wanted}, so the table was left as it is")
        if not listing:
            return Outcome(0, f"No file matches {wanted}")
        new = listing if self._reloads else self._not_loaded(listing)
        settled = self._settled(new)
        waiting = new[len(settled) :]
        if settled and not (waiting and self._starts_again):
            waiting = self._load(settled) + waiting
        if waiting:
            unfinished = f"{waiting[0].name} is still being written"
            if is_dated(job.pattern):
                raise NoFile(f"{wanted} ({unfinished})")
            if self._starts_again:
                raise RunFailed(f"{unfinished}, so the table was left as it is")
            self._notes.insert(0, f"{unfinished}, so it and those after it wait for the next run")
        count = len(self._row_counts)
        summary = f"Loaded {count:,} {'file' if count == 1 else 'files'}" if new else "No new file"
        return Outcome(sum(self._row_counts.values()), ". ".join([summary, *self._notes]))

    def _not_loaded(self, files: list[PlaceEntry]) -> list[PlaceEntry]:
        with open_database(self._execution, self._job.connection) as warehouse:
            tables = warehouse.tables
            loaded = FileLedger(tables, tables.named(self._job.table_name)).files()
        return [file for file in files if not is_loaded(file, loaded.get(file.name))]

    def _settled(self, files: list[PlaceEntry]) -> list[PlaceEntry]:
        """The files up to the first that has not stayed the same for `settle_seconds`."""
        # The place's clock may be ahead, so a file dated in the future counts as just written.
        age = max(time.time() - max((file.modified for file in files), default=0), 0)
        if age >= self._job.settle_seconds:
            return files
        self._execution.stop.sleep(self._job.settle_seconds - age)
        return list(takewhile(set(self._place.listing(self._pattern)).__contains__, files))

    def _load(self, files: list[PlaceEntry]) -> list[PlaceEntry]:
        """Returns the files that are left, because one of them changed as it was read."""
        with (
            TemporaryDirectory(prefix="ontick-load-") as folder,
            open_reader(self._execution, Path(folder, "spill")) as reader,
            open_database(self._execution, self._job.connection) as warehouse,
        ):
            # A full refresh is one transaction, so that a bad file leaves the table as it was.
            for batch in [files] if self._starts_again else [[file] for file in files]:
                commit = FileCommit(self._execution, self._place, warehouse, reader, Path(folder))
                try:
                    counts, notes = commit.run(batch, starts_again=self._starts_again)
                except StillChanging as changing:
                    first = changing.file if changing.file in batch else batch[0]
                    return files[files.index(first) :]
                self._row_counts |= counts
                self._notes += notes
                loaded = (f"Loaded {name}: {count:,} rows" for name, count in counts.items())
                for line in (*loaded, *notes):
                    self._execution.log.line(line)
        return []
