"""Completes the OpenAPI document with what FastAPI cannot see: the token, bodies and records."""

from typing import Any

import msgspec
from pydantic import TypeAdapter

from ....events.commands import UserCommand
from ....events.records import Result, RunStatus
from ....events.schedule_words import CronPreview
from ....events.schemas import InputSchemas
from ....projections.run_logs import LogPage
from ....projections.why import Explanation
from ...simulator.forecast import Forecast
from ..job_preview import JobPreview
from ..listings import Page
from ..overviews.attention import Attention
from ..overviews.backfills import BackfillDates
from ..overviews.grid import Grid
from ..overviews.lineage import Lineage
from ..overviews.step_times import StepTimes
from ..problems import Refusal
from ..tokens import Token
from .answers import REFERENCE, content

_ANSWERS = (
    Attention,
    BackfillDates,
    Grid,
    Lineage,
    StepTimes,
    Result,
    RunStatus,
    Explanation,
    Forecast,
    CronPreview,
    JobPreview,
    LogPage,
    Page,
    Refusal,
    Token,
)


def describe(document: dict[str, Any]) -> None:
    _, answers = msgspec.json.schema_components(_ANSWERS, ref_template=REFERENCE)
    command = TypeAdapter(UserCommand).json_schema(
        ref_template=REFERENCE.format(name="{model}"), schema_generator=InputSchemas
    )
    document["security"] = [{"token": []}]
    document["components"] = {
        "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        "schemas": answers | command.pop("$defs") | {"Command": command},
    }
    for path in document["paths"].values():
        for operation in path.values():
            operation["responses"].pop("422", None)
            operation["responses"]["default"] = {"description": "An error", **content("Refusal")}
