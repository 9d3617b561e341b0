"""The commands that users send."""

import re
from typing import Annotated, Any, Literal, Self, get_args

from msgspec import json
from pydantic import AfterValidator, Field, model_validator

from .fields import (
    FieldError,
    Id,
    Model,
    Name,
    OneOrMany,
    RangeEnd,
    RunDate,
    Seconds,
    Sql,
    Time,
    Whole,
    Zone,
)
from .jobs import Job, Steps
from .work import Inputs

MAX_PARALLEL_BACKFILL = 100
MAX_RUN_PARAMS_BYTES = 16 * 1024


def _clock_time(text: str) -> str:
    match = re.fullmatch(r"(\d{1,2}):([0-5]\d)(:00)?", text.strip(), re.ASCII)
    if not match or (int(match[1]), int(match[2])) > (24, 0):
        raise ValueError(f"{text[:40]!r} is not a time of day: write HH:MM, in UTC")
    return f"{int(match[1]) % 24:02}:{match[2]}"


def _small_params(params: dict[str, Any]) -> dict[str, Any]:
    if len(json.encode(params)) > MAX_RUN_PARAMS_BYTES:
        raise ValueError("a run's parameters are limited to 16 KiB")
    return params


class BuildWindow(Model):
    start: Annotated[str, AfterValidator(_clock_time)]
    end: Annotated[str, AfterValidator(_clock_time)]

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if self.start == self.end:
            raise ValueError("start and end must differ; null means no window")
        return self


class SettingsChange(Model):
    """Only the fields given change. Null lifts a limit."""

    timezone: Zone = "UTC"
    licensed: bool = True
    license_expires_at: Time | None = None
    max_parallel: Annotated[Whole, Field(ge=0, le=10**9)] | None = None
    daily_capacity_seconds: Annotated[Whole, Field(ge=0, le=10**12)] | None = None
    build_window: BuildWindow | None = None
    large_run_seconds: Seconds | None = 300
    local_schedules: bool = False
    max_unfinished_runs: Annotated[Whole, Field(ge=1, le=10**9)] | None = 200_000


class AgentDefinition(Model):
    id: Id
    kind: Literal["regular", "elastic"] = "regular"
    users: Annotated[tuple[Name, ...], OneOrMany] | None = None
    offline_wait_seconds: Seconds = 0
    provision_timeout_seconds: Seconds = 600
    idle_timeout_seconds: Seconds = 900


class QueryDefinition(Model):
    id: Id
    sql: Sql
    connection: Name = "default"
    default_agent: Id | None = None


class Command(Model):
    type: str
    v: Literal[1] = 1
    org: Id = "default"
    actor: Name = "admin"
    command_id: Name | None = None
    meta: Any = None


class PutOrg(Command):
    type: Literal["org.put"]
    settings: SettingsChange = Field(default_factory=SettingsChange)


class DeleteOrg(Command):
    type: Literal["org.delete"]
    # With no default, so that a command which forgets it cannot delete the default org.
    org: Id = Field()


class PutAgent(Command):
    type: Literal["agent.put"]
    agent: AgentDefinition


class DeleteAgent(Command):
    type: Literal["agent.delete"]
    agent_id: Id


class PutQuery(Command):
    type: Literal["query.put"]
    query: QueryDefinition


class DeleteQuery(Command):
    type: Literal["query.delete"]
    query_id: Id


class PutJob(Command):
    type: Literal["job.put"]
    job: Job
    legacy: bool = False


class JobCommand(Command):
    job_id: Id


class PauseJob(JobCommand):
    type: Literal["job.pause"]


class ResumeJob(JobCommand):
    type: Literal["job.resume"]
    catch_up: bool = True


class DeleteJob(JobCommand):
    type: Literal["job.delete"]


class TransferJob(JobCommand):
    type: Literal["job.transfer"]


class RunJob(JobCommand):
    type: Literal["job.run"]
    full_refresh: bool = False
    run_date: RunDate | None = None
    run_date_end: RunDate | None = None
    params: Annotated[dict[str, Any], AfterValidator(_small_params)] | None = None
    steps: Steps | None = None
    # The scheduler keeps no ended run, so a rerun repeats what it needs from the run's record.
    rerun_of: Name | None = None
    historical: bool = False
    inputs: Inputs | None = None
    timezone: Zone | None = None

    @model_validator(mode="after")
    def _dates_are_given(self) -> Self:
        if self.run_date is None and self.rerun_of:
            raise FieldError("run_date", "is required with rerun_of: copy it from that run")
        if self.run_date is None and self.historical:
            raise FieldError("historical", "needs a run_date")
        if self.inputs and not self.rerun_of:
            raise FieldError("inputs", "is only for a rerun: give rerun_of, or use params")
        if self.timezone and not self.rerun_of:
            raise FieldError("timezone", "is only for a rerun: a new run has its job's zone")
        return self


class BackfillJob(JobCommand):
    type: Literal["job.backfill"]
    start: RunDate = Field(alias="from")
    to: RangeEnd
    parallel: Annotated[Whole, Field(ge=1, le=MAX_PARALLEL_BACKFILL)] = 1


class CancelJob(JobCommand):
    type: Literal["job.cancel"]


class CancelRun(Command):
    type: Literal["run.cancel"]
    run_id: Name


class ReadNotification(Command):
    type: Literal["notification.read"]
    notification_id: Name


UserCommand = (
    PutOrg
    | DeleteOrg
    | PutAgent
    | DeleteAgent
    | PutQuery
    | DeleteQuery
    | PutJob
    | PauseJob
    | ResumeJob
    | DeleteJob
    | TransferJob
    | RunJob
    | BackfillJob
    | CancelJob
    | CancelRun
    | ReadNotification
)
COMMAND_TYPES: dict[str, type[UserCommand]] = {
    get_args(model.model_fields["type"].annotation)[0]: model for model in get_args(UserCommand)
}
