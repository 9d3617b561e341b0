"""Finds what a command names, or rejects the command."""

from ....events.definitions import SavedQuery
from ....events.intake import Rejection
from .state import Agent, Job
from .step import Step


def find_job(step: Step, job_id: str) -> Job:
    if job_id not in step.org.jobs:
        raise _missing(step, "job", job_id, "job_id")
    return step.org.jobs[job_id]


def find_query(step: Step, query_id: str, field: str) -> SavedQuery:
    if query_id not in step.org.facts.queries:
        raise _missing(step, "saved query", query_id, field)
    return step.org.facts.queries[query_id]


def find_agent(step: Step, agent_id: str, field: str | None) -> Agent:
    if agent_id not in step.org.facts.agents:
        raise _missing(step, "agent", agent_id, field)
    return step.org.facts.agents[agent_id]


def check_access(step: Step, agent_id: str, actor: str, field: str | None = None) -> None:
    if not find_agent(step, agent_id, field).spec.allows(actor):
        raise Rejection("forbidden", f"{actor} may not use the agent {agent_id!r}", field)


def _missing(step: Step, what: str, name: str, field: str | None) -> Rejection:
    return Rejection("not_found", f"there is no {what} {name!r} in the org {step.org.id!r}", field)
