"""Runs a report's query, and writes its rows as a file for a destination."""

import hashlib
import re
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, time
from tempfile import TemporaryFile
from typing import IO
from zoneinfo import ZoneInfo

from ....events.jobs import ReportJob
from ....events.sql import PLACEHOLDER
from ....events.zones import date_at, date_reading, local_text
from .. import formats
from ..databases import job_query, open_database
from ..destinations.base import FileName, Message
from ..destinations.sender import ReportSender
from ..execution import Execution, Outcome, RunFailed
from ..extras import missing_extra
from ..formats import MEDIA_TYPES, Document, Rows
from ..formats.document import Row
from ..formats.excerpt import excerpt
from ..parameters import parameter, parameter_text
from ..send_if import NotSent, SendCondition

BATCH_ROWS = 2000
_PLAIN = ("csv", "json")


@dataclass(frozen=True)
class _ReportFile:
    sender: ReportSender
    message: Message
    # A temporary file with no name on disk, so a worker that is killed leaves nothing behind.
    file: IO[bytes]

    def deliver(self) -> None:
        self.sender.deliver(self.message, self.file)

    def discard(self) -> None:
        self.file.close()


def execute(execution: Execution[ReportJob]) -> Outcome:
    job = execution.job
    if job.renders and (message := missing_extra("pdf", job.format.upper())):
        raise RunFailed(message)
    sender = ReportSender(execution)
    condition = SendCondition(execution)
    # Whether a result has changed is known only at its end, so it cannot be sent as it is read.
    make = _stream if job.limit is None and job.send_if != "changed" else _write
    try:
        outcome = make(execution, sender, condition)
    except NotSent as unsent:
        outcome = Outcome(unsent.row_count, str(unsent))
    return replace(outcome, fingerprint=condition.fingerprint)


def _write(
    execution: Execution[ReportJob], sender: ReportSender, condition: SendCondition
) -> Outcome:
    job, settings = execution.job, execution.settings
    first_rows: list[Row] = []
    fonts_dir = settings.fonts_dir and settings.base_dir / settings.fonts_dir.expanduser()
    with ExitStack() as unless_made:
        try:
            file = unless_made.enter_context(TemporaryFile())
            with _query(execution, condition) as rows:
                rows.on_batch.append(
                    lambda batch: first_rows.extend(batch[: job.body_rows - len(first_rows)])
                )
                document = _document(execution, rows)
                if job.attach:
                    formats.write(job.format, document, file, execution.stop, fonts_dir)
                else:
                    deque(rows, maxlen=0)
        except OSError as error:
            raise RunFailed(f"The report could not be written on the worker: {error}") from None
        # CSV and JSON have no room for a note that rows were left out, and a file destination
        # sends no message that could carry one, so the name of the file says it.
        marked = rows.cut_short and job.format in _PLAIN and sender.stores_files
        name = _file_name(execution, f"_first-{rows.count}" if marked else "")
        message = _message(execution, document, name)
        if first_rows and sender.is_email:
            text, html = excerpt(document, first_rows)
            message = replace(message, text=text, html=html)
        delivery = _ReportFile(sender, message, file)
        unless_made.pop_all()
    return Outcome(rows.count, _note(job, sender, document.notes), delivery=delivery)


def _stream(
    execution: Execution[ReportJob], sender: ReportSender, condition: SendCondition
) -> Outcome:
    count = 0

    @contextmanager
    def chunks() -> Iterator[Iterator[bytes]]:
        nonlocal count
        with _query(execution, condition) as rows:
            yield formats.encode(execution.job.format, rows)
        count = rows.count

    sender.stream(_file_name(execution), chunks)
    return Outcome(count, _note(execution.job, sender, []))


@contextmanager
def _query(execution: Execution[ReportJob], condition: SendCondition) -> Iterator[Rows]:
    job = execution.job
    sql, connection = job_query(execution)
    # One row past the limit tells a result that was cut short from one that just fits.
    batch_rows = min(BATCH_ROWS, job.limit + 1) if job.limit else BATCH_ROWS
    with ExitStack() as session:
        database = session.enter_context(open_database(execution, connection))
        result = session.enter_context(database.stream(database.bound(sql, execution), batch_rows))
        if not result.columns:
            raise RunFailed("The SQL returns no columns: a report needs a query")
        rows = Rows(
            [column.name for column in result.columns],
            condition.check_start(result.batches),
            job.limit,
            json_columns={i for i, column in enumerate(result.columns) if column.family == "json"},
            # The connection is closed before the report is rendered, which can take long.
            when_read=session.close,
        )
        condition.watch(rows)
        yield rows


def _document(execution: Execution[ReportJob], rows: Rows) -> Document:
    job, assignment = execution.job, execution.assignment
    return Document(
        title=job.name.strip() or _subject(execution) or job.id,
        rows=rows,
        run_date=assignment.run_date,
        run_date_end=assignment.run_date_end,
        made_at=datetime.now(UTC),
        zone=ZoneInfo(assignment.run_timezone or assignment.timezone),
        run_timezone=assignment.run_timezone,
        chart=job.chart,
    )


def _subject(execution: Execution[ReportJob]) -> str:
    """With the run's parameters, and its dates: local, with a time unless it is midnight."""
    run = execution.assignment

    def written(placeholder: re.Match[str]) -> str:
        if placeholder["param"]:
            value = parameter(execution, placeholder["param"])
            items = value if isinstance(value, list) else [] if value is None else [value]
            return " ".join(", ".join(map(parameter_text, items)).split())
        at = run.run_date if placeholder["date"] == "rd" else run.run_date_end
        if at is None:
            raise RunFailed("The subject uses ${rdEnd}, which only a job with a time_slice has")
        at = date_reading(at, run.run_timezone)
        return f"{at:%Y-%m-%d}" if at.time() == time() else f"{at:%Y-%m-%d %H:%M}"

    return PLACEHOLDER.sub(written, (execution.job.subject or "").strip())


def _run_key(execution: Execution[ReportJob]) -> str:
    """The run's id, or a digest of it if it would not do in a file's name and in a header."""
    run_id = execution.assignment.run_id
    if re.fullmatch("[A-Za-z0-9_-]{1,64}", run_id):
        return run_id
    return hashlib.sha256(run_id.encode()).hexdigest()[:20]


def _file_name(execution: Execution[ReportJob], mark: str = "") -> FileName:
    job, run = execution.job, execution.assignment
    at = date_reading(run.run_date, run.run_timezone)
    date = f"{at:%Y-%m-%d}" if at.time() == time() else f"{at:%Y-%m-%dT%H%M}"
    # A leading dot would hide the file, and a leading dash reads as an option.
    stem = job.id.lstrip(".-") or "report"
    name = f"{stem}_{date}_{_run_key(execution)}{mark}.{job.format}"
    return FileName(name, MEDIA_TYPES[job.format], execution.assignment.attempt)


def _message(execution: Execution[ReportJob], document: Document, name: FileName) -> Message:
    job, run, rows = execution.job, execution.assignment, document.rows
    day = date_at(run.run_date, run.run_timezone)
    facts = {
        "Ontick-Org": execution.org,
        "Ontick-Job-Id": job.id,
        "Ontick-Run-Id": run.run_id,
        "Ontick-Run-Date": local_text(run.run_date, run.run_timezone),
        "Ontick-Row-Count": str(rows.count),
        "Ontick-Cut-Short": "true" if rows.cut_short else "false",
    }
    if run.run_date_end:
        facts["Ontick-Run-Date-End"] = local_text(run.run_date_end, run.run_timezone)
    return Message(
        id=f"report-{_run_key(execution)}",
        at=document.made_at,
        subject=_subject(execution) or f"{document.title}, {day}",
        text="\n".join([document.title, document.byline, *document.notes]),
        file=name,
        facts=facts,
        attach=job.attach,
    )


def _note(job: ReportJob, sender: ReportSender, notes: list[str]) -> str | None:
    unused = []
    if job.body_rows and not sender.is_email:
        unused.append(f"`body_rows` was not used: {job.destination} is not email.")
    if job.chart and not job.attach:
        unused.append("The chart was not drawn: no file is attached.")
    elif job.chart and job.format in _PLAIN:
        unused.append(f"The chart was not drawn: {job.format} cannot hold one.")
    if job.to and not sender.has_recipients:
        unused.append(f"`to` was not used: {job.destination} takes no recipients.")
    return " ".join([*notes, *unused]) or None
