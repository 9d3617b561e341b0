"""What a run needs of its worker, and the definition in a form that the worker understands."""

from functools import lru_cache

from msgspec import Raw, json

from ....events.calendar_fields import CALENDAR_FIELDS
from ....events.log import Pool
from ....events.sql import uses_dates
from . import stored
from .agenda import Requirements
from .state import Job, Org, Run, Worker

_USUAL = Requirements(renders=False, protocol=1)
# A worker of protocol 1 rejects a definition with a field that it does not know, and the fields
# for dates on most kinds. Only the scheduler needs any of these.
_NOT_FOR_PROTOCOL_1 = (*CALENDAR_FIELDS, "needs", "after_all")
_DATE_FIELDS = ("time_slice", "back_runs", "run_date", "run_date_end")
KINDS_DATED_IN_PROTOCOL_1 = ("quality", "report", "task")


def of_run(org: Org, job: Job, run: Run) -> Requirements:
    policy, record = job.policy, run.record
    protocol = policy.protocol
    if record.timezone or (policy.kind == "task" and (record.params or run.inputs)):
        protocol = max(protocol, 2)
    elif policy.kind in ("dataset", "model"):
        has_slice = record.historical or record.run_date_end is not None
        if has_slice and stored.fields_of(job).refresh != "full":
            protocol = max(protocol, 2)
    elif policy.query is not None:
        sql = org.facts.queries[policy.query].sql
        if "${params." in sql or (policy.kind == "query" and _uses_dates(sql)):
            protocol = max(protocol, 2)
    return Requirements(policy.renders, protocol) if policy.renders or protocol > 1 else _USUAL


_uses_dates = lru_cache(maxsize=256)(uses_dates)


def can_ever_run(worker: Worker | Pool, needed: Requirements) -> bool:
    """Whether the worker could take such a run once it had a free slot."""
    renders = worker.render_slots > 0 or not needed.renders
    return worker.slots > 0 and renders and worker.protocol >= needed.protocol


def definition_for(worker: Worker, job: Job) -> Raw:
    if worker.protocol > 1:
        return job.definition
    dated = job.policy.kind in KINDS_DATED_IN_PROTOCOL_1
    left_out: tuple[str, ...] = _NOT_FOR_PROTOCOL_1 if dated else _NOT_FOR_PROTOCOL_1 + _DATE_FIELDS
    if job.policy.kind != "task":
        # A job whose SQL uses its parameters is not given to this worker at all.
        left_out += ("params",)
    fields = json.decode(job.definition, type=dict[str, Raw])
    return Raw(json.encode({name: each for name, each in fields.items() if name not in left_out}))
