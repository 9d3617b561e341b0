"""Reads a scenario file, and says on which line each mistake is."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from ...events.fields import MAX_SECONDS, FieldError, Id, Model, RunDate, Whole
from ...events.mistakes import Mistake, mistakes, nearest
from ...events.work import MAX_SLOTS
from ...infra.errors import OntickError
from ..manifest import read_documents

MAX_MISTAKES_SHOWN = 50


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number, not true or false")
    return value


Duration = Annotated[float, BeforeValidator(_number), Field(ge=0, le=MAX_SECONDS)]
Slots = Annotated[Whole, Field(ge=0, le=MAX_SLOTS)]


class ScenarioWorker(Model):
    id: Id
    org: Id = "default"
    agent: Id = "default"
    slots: Slots = 10
    render_slots: Slots = 2
    delivery_slots: Slots = 3


class Behave(Model):
    job_id: Id
    seconds: Duration = 10
    delivery_seconds: Duration = 0
    error: str | None = None
    row_count: Annotated[Whole, Field(ge=0, lt=2**63)] | None = None
    value: Any = None
    output: dict[str, Any] | None = None
    no_file: bool = False


class ScenarioStep(Model):
    at: RunDate | None = None
    about: Any = None
    command: dict[str, Any] | None = None
    # An apply file's path, from the scenario's folder.
    apply: str | None = None
    behave: Behave | None = None
    outage_until: RunDate | None = None
    worker_stop: Id | None = None
    worker_crash: Id | None = None
    worker_start: Id | None = None

    @model_validator(mode="after")
    def _one_action(self) -> Self:
        given = [name for name in _ACTIONS if getattr(self, name) is not None]
        if not given:
            raise ValueError(f"needs one of {', '.join(_ACTIONS)}")
        if len(given) > 1:
            raise FieldError(given[1], f"needs a step of its own, apart from {given[0]}")
        return self


_ACTIONS = [name for name in ScenarioStep.model_fields if name not in ("at", "about")]


class Scenario(Model):
    start: RunDate
    end: RunDate
    workers: tuple[ScenarioWorker, ...] = (ScenarioWorker(id="w1"),)
    boot_seconds: dict[str, Duration | None] = Field(default_factory=dict)
    steps: tuple[ScenarioStep, ...] = ()
    about: Any = None
    expect: Any = None


def read_scenario(path: str | Path) -> Scenario:
    """Raises OntickError with every mistake."""
    documents = read_documents(path)
    if len(documents) != 1:
        raise OntickError(f"{path}: expected one scenario, found {len(documents) or 'none'}")
    document = documents[0]
    value = document.value
    if isinstance(value, dict):
        if "jobs" in value and "start" not in value:
            raise OntickError(
                f"{path}: this looks like an apply file. A scenario has start, end and steps, "
                f"and can load it with the step `apply: {Path(path).name}`"
            )
        # As in an apply file, keys that start with x- are a home for YAML anchors.
        value = {
            key: each
            for key, each in value.items()
            if not key.startswith("x-") and not (each is None and key in ("steps", "boot_seconds"))
        }
    try:
        scenario = Scenario.model_validate(value)
        found = list(_inconsistencies(scenario))
    except ValidationError as error:
        found = mistakes(error, Scenario)
    if found:
        raise OntickError("\n".join(map(document.describe, found[:MAX_MISTAKES_SHOWN])))
    return scenario


def _inconsistencies(scenario: Scenario) -> Iterator[Mistake]:
    if scenario.end < scenario.start:
        yield Mistake(("end",), "is before start")
    seen = set()
    for index, worker in enumerate(scenario.workers):
        if (worker.org, worker.id) in seen:
            yield Mistake(("workers", index, "id"), f"{worker.id!r} is already taken")
        seen.add((worker.org, worker.id))
    names = [*(worker.id for worker in scenario.workers), *scenario.boot_seconds]
    for index, step in enumerate(scenario.steps):
        at = step.at or scenario.start
        if at < scenario.start:
            yield Mistake(("steps", index, "at"), "is before start")
        if step.outage_until and step.outage_until < at:
            yield Mistake(("steps", index, "outage_until"), "is before the outage begins")
        for action in ("worker_stop", "worker_crash", "worker_start"):
            name = getattr(step, action)
            if name is not None and name not in names:
                hint = nearest(name, names) if names else "list it under workers"
                yield Mistake(("steps", index, action), f"there is no worker {name!r}; {hint}")
