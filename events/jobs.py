"""Job definitions as users write them, one model for each kind."""

from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, model_validator

from .calendar_fields import CalendarFields
from .fields import (
    Address,
    Blankable,
    CronText,
    FieldError,
    Id,
    Model,
    Name,
    OneOrMany,
    PositiveSeconds,
    RunDate,
    Seconds,
    Sql,
    Whole,
)
from .files import ColumnType, DateFormat, Delimiter, Encoding, FileFormat, Pattern, is_dated
from .graph import MAX_STEPS, upstream_of
from .quality import Rule

MAX_BACK_RUNS = 1000

Missed = Literal["once", "skip", "all"]
Overlap = Literal["queue", "skip", "allow"]
Names = Annotated[tuple[Name, ...], OneOrMany]


class TimeSlice(Model):
    days: Annotated[Whole, Field(gt=0, le=36_600)] | None = None
    hours: Annotated[Whole, Field(gt=0, le=878_400)] | None = None

    @model_validator(mode="after")
    def _one_unit(self) -> Self:
        if (self.days is None) == (self.hours is None):
            raise ValueError("give either days or hours")
        return self


def check_run_dates(start: datetime | None, end: datetime | None, *, sliced: bool) -> None:
    if end is None:
        return
    if start is None:
        raise FieldError("run_date_end", "needs a run_date")
    if not sliced:
        raise FieldError("run_date_end", "needs a job with a time_slice")
    if end <= start:
        raise FieldError("run_date_end", "must be later than run_date")


class BaseJob(CalendarFields):
    """What every kind has. A field that is None here takes a default that depends on others."""

    metered_by_default: ClassVar[bool] = False

    id: Id
    kind: str
    name: Annotated[Blankable, Field(max_length=1000)] = ""
    cron: CronText = ""
    active: bool | None = None
    agent: Id | None = None
    missed: Missed | None = None
    overlap: Overlap | None = None
    metered: bool | None = None
    priority: Annotated[Whole, Field(ge=-(10**9), le=10**9)] = 0
    retries: Annotated[Whole, Field(ge=0, le=1000)] = 0
    retry_delay_seconds: Seconds = 60
    timeout_seconds: PositiveSeconds | None = None
    late_after_seconds: Seconds | None = None
    after_any: Annotated[tuple[Id, ...], OneOrMany] = ()
    after_all: Annotated[tuple[Id, ...], OneOrMany] = ()
    needs: Annotated[tuple[Id, ...], OneOrMany] = ()
    notify: Annotated[tuple[Address, ...], OneOrMany] = ()
    time_slice: TimeSlice | None = None
    back_runs: Annotated[Whole, Field(ge=0, le=MAX_BACK_RUNS)] = 0
    run_date: RunDate | None = None
    run_date_end: RunDate | None = None
    run_on_create: bool | None = None
    params: dict[str, Any] = Field(default_factory=dict)

    @property
    def upstream(self) -> tuple[str, ...]:
        return tuple(upstream_of(self))

    @property
    def missed_policy(self) -> Missed:
        if self.missed:
            return self.missed
        return "all" if self.time_slice else "skip" if self.kind == "query" else "once"

    @property
    def overlap_policy(self) -> Overlap:
        if self.overlap:
            return self.overlap
        return "skip" if self.kind == "query" and self.missed != "all" else "queue"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        check_run_dates(self.run_date, self.run_date_end, sliced=self.time_slice is not None)
        if self.overlap == "skip" and self.missed_policy == "all":
            raise FieldError(
                "overlap",
                "skip would drop the occurrences that missed: all "
                "(the default with a time_slice) is there to run",
            )
        return self


class SavedOrInline(BaseJob):
    """A job whose SQL is its own or a saved query's."""

    query: Id | None = None
    sql: Sql | None = None
    # None: the saved query's connection, else "default".
    connection: Name | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.query is None) == (self.sql is None):
            raise FieldError("sql", "give either sql or query (a saved query's id)")
        return self


class TableJob(BaseJob):
    """A job that writes a table in the warehouse."""

    connection: Name = "default"
    table: Name | None = None

    @property
    def table_name(self) -> str:
        return self.table or self.id.replace(".", "_").replace("-", "_")


class RefreshedJob(TableJob):
    metered_by_default = True

    sql: str
    refresh: str
    time_column: Name | None = None
    full_cron: CronText = ""
    key: Names = ()

    @model_validator(mode="after")
    def _fields_suit_the_refresh(self) -> Self:
        if self.full_cron and self.refresh not in ("incremental", "merge"):
            raise FieldError("full_cron", "is only for a job with refresh: incremental or merge")
        if self.refresh == "merge" and not self.key:
            raise FieldError("key", "is required with refresh: merge")
        if self.key and self.refresh != "merge":
            raise FieldError("key", "is only for a job with refresh: merge")
        return self


class QueryJob(SavedOrInline):
    kind: Literal["query"]
    # False runs each statement on its own, for those that cannot be in a transaction.
    transaction: bool = True


class DatasetJob(RefreshedJob):
    kind: Literal["dataset"]
    built_on: Id | None = None
    refresh: Literal["full", "incremental", "snapshot", "merge"] = "full"
    period: Literal["day", "week", "month"] = "day"
    periods: Annotated[Whole, Field(gt=0, le=10_000)] = 1


class ModelJob(RefreshedJob):
    kind: Literal["model"]
    published: bool | None = None
    cascade: bool = True
    refresh: Literal["full", "incremental", "merge"] = "full"
    window_days: Annotated[Whole, Field(gt=0, le=36_600)] = 3


class GraphJob(TableJob):
    metered_by_default = True

    kind: Literal["graph"]
    nodes_sql: str
    edges_sql: str
    built_on: Id | None = None


class ArchiveJob(TableJob):
    kind: Literal["archive"]
    source: Name
    source_table: Name
    date_field: Name
    keep_days: Annotated[Whole, Field(ge=0, le=36_600)]
    key: Name = "id"
    condition: Sql | None = None
    deleted_column: Name = "deleted_at"


class LoadJob(TableJob):
    """Fills a table from another connection, or from files."""

    kind: Literal["load"]
    key: Names = ()

    source: Name | None = None
    source_table: Name | None = None
    sql: Sql | None = None
    cursor: Name | None = None
    look_back_seconds: Seconds = 3600

    files: Name | None = None
    pattern: Pattern | None = None
    # None: by the ending of each file's name.
    format: FileFormat | None = None
    delimiter: Delimiter | None = None
    # False: a double quote is a character like any other. None: true, unless that is in doubt.
    quotes: bool | None = None
    encoding: Encoding | None = None
    skip: Annotated[Whole, Field(ge=0, le=10_000)] = 0
    decimal: Literal[".", ","] | None = None
    date_format: DateFormat | None = None
    columns: dict[Name, ColumnType] = Field(default_factory=dict)
    # For files that have no header line.
    column_names: Names = ()
    # A file that changed less long ago may still be being written.
    settle_seconds: Seconds = 5
    # How long a run waits for the file of its date.
    wait_seconds: Seconds = 0

    @property
    def missed_policy(self) -> Missed:
        return self.missed or ("all" if is_dated(self.pattern) else super().missed_policy)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.source is None) == (self.files is None):
            raise FieldError("source", "give either source (a connection) or files (a place)")
        origin, others = ("files", _OF_FILES) if self.source else ("a source", _OF_A_SOURCE)
        for field in others:
            if getattr(self, field) != LoadJob.model_fields[field].get_default(
                call_default_factory=True
            ):
                raise FieldError(field, f"is only for a load from {origin}")
        if self.source and (self.source_table is None) == (self.sql is None):
            raise FieldError("source_table", "give either source_table or sql")
        if self.cursor and not self.key:
            raise FieldError("cursor", "needs a key, because some rows are read more than once")
        if self.files and not self.pattern:
            raise FieldError("pattern", "is required with files")
        if self.wait_seconds and not is_dated(self.pattern):
            raise FieldError("wait_seconds", "needs ${rd} in the pattern, to know what to wait for")
        return self


_OF_A_SOURCE = ("source_table", "sql", "cursor", "look_back_seconds")
_OF_FILES = (
    *("pattern", "format", "delimiter", "encoding", "skip", "decimal", "date_format", "columns"),
    *("quotes", "column_names", "settle_seconds", "wait_seconds"),
)


class Chart(Model):
    type: Literal["bar", "line"] = "bar"
    # By default the first column, against every numeric column after it.
    x: Name | None = None
    y: Annotated[tuple[Name, ...], OneOrMany] = ()


class ReportJob(SavedOrInline):
    kind: Literal["report"]
    destination: Name
    format: Literal["csv", "json", "xlsx", "html", "pdf", "png"] = "csv"
    to: Annotated[tuple[Name, ...], OneOrMany] = ()
    subject: Annotated[str, Field(max_length=1000)] | None = None
    chart: Chart | None = None
    limit: Annotated[Whole, Field(gt=0, le=10**9)] | None = 5000
    send_if: Literal["always", "rows", "no_rows", "changed"] = "always"
    # For an email: how many of the first rows its body shows, and whether the file goes with it.
    body_rows: Annotated[Whole, Field(ge=0, le=100)] = 0
    attach: bool = True

    @property
    def renders(self) -> bool:
        return self.format in ("pdf", "png")

    @model_validator(mode="after")
    def _only_text_streams(self) -> Self:
        if self.limit is None and self.format not in ("csv", "json"):
            raise FieldError(
                "limit", f"{self.format} cannot be streamed: set a limit, or use csv or json"
            )
        return self


class QualityJob(BaseJob):
    kind: Literal["quality"]
    sql: Sql
    connection: Name = "default"
    rules: Annotated[tuple[Rule, ...], Field(max_length=200)] = ()


class DatagroupJob(BaseJob):
    kind: Literal["datagroup"]
    sql: str | None = None
    connection: Name = "default"
    files: Name | None = None
    pattern: Pattern | None = None

    @model_validator(mode="after")
    def _watches_one_thing(self) -> Self:
        if self.files and (self.sql or "").strip():
            raise FieldError("files", "give either sql or files")
        if self.pattern and not self.files:
            raise FieldError("pattern", "needs files (a place)")
        return self


class TaskJob(BaseJob):
    kind: Literal["task"]
    handler: Name


class CommandJob(BaseJob):
    """Runs the program that the worker's settings have under this name."""

    kind: Literal["command"]
    command: Name
    # A DuckDB connection whose file the program opens, so that it takes its turn on it.
    connection: Name | None = None


def _not_an_option(selector: str) -> str:
    if selector.lstrip().startswith("-"):
        raise ValueError(f"{selector[:40]!r} is an option of dbt: give only selectors")
    return selector


DbtSelector = Annotated[Name, AfterValidator(_not_an_option)]


class DbtJob(BaseJob):
    """Runs dbt on the project that the worker's settings have under this name."""

    kind: Literal["dbt"]
    project: Name
    verb: Literal["build", "run", "test", "seed", "snapshot"] = "build"
    select: Annotated[tuple[DbtSelector, ...], OneOrMany] = ()
    exclude: Annotated[tuple[DbtSelector, ...], OneOrMany] = ()
    # A DuckDB connection whose file dbt opens, so that it takes its turn on it.
    connection: Name | None = None


def _within_step_limit(steps: Any) -> Any:
    if isinstance(steps, list | tuple) and len(steps) > MAX_STEPS:
        raise ValueError(f"a pipeline is limited to {MAX_STEPS:,} steps, and has {len(steps):,}")
    return steps


def _each_once(steps: tuple[str, ...]) -> tuple[str, ...]:
    if not steps:
        raise ValueError("must name at least one job")
    return tuple(dict.fromkeys(steps))


Steps = Annotated[
    tuple[Id, ...], OneOrMany, BeforeValidator(_within_step_limit), AfterValidator(_each_once)
]


class PipelineJob(BaseJob):
    """A job whose run is one run of each of its steps."""

    kind: Literal["pipeline"]
    steps: Steps

    @model_validator(mode="after")
    def _leaves_work_to_its_steps(self) -> Self:
        for field in ("metered", "retries"):
            if getattr(self, field):
                raise FieldError(field, "is not for a pipeline: set it on the jobs of its steps")
        return self


Job = Annotated[
    QueryJob
    | DatasetJob
    | ModelJob
    | GraphJob
    | ArchiveJob
    | ReportJob
    | QualityJob
    | DatagroupJob
    | TaskJob
    | PipelineJob
    | CommandJob
    | DbtJob
    | LoadJob,
    Field(discriminator="kind"),
]
JOB: TypeAdapter[Job] = TypeAdapter(Job)
