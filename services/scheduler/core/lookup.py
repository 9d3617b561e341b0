"""Finds what a command names, or rejects the command."""

from ....events.definitions import Policy, SavedQuery
from ....events.intake import Rejection
from .context import Context
from .state import Agent, Job


def find_job(ctx: Context, job_id: str) -> Job:
    if job_id not in ctx.org.jobs:
        raise _missing(ctx, "job", job_id, "job_id")
    return ctx.org.jobs[job_id]


def find_query(ctx: Context, query_id: str, field: str) -> SavedQuery:
    if query_id not in ctx.org.facts.queries:
        raise _missing(ctx, "saved query", query_id, field)
    return ctx.org.facts.queries[query_id]


def find_agent(ctx: Context, agent_id: str, field: str | None) -> Agent:
    if agent_id not in ctx.org.facts.agents:
        raise _missing(ctx, "agent", agent_id, field)
    return ctx.org.facts.agents[agent_id]


def check_access(ctx: Context, agent_id: str, actor: str, field: str | None = None) -> None:
    if not find_agent(ctx, agent_id, field).spec.allows(actor):
        raise Rejection("forbidden", f"{actor} may not use the agent {agent_id!r}", field)


def check_job_access(ctx: Context, policy: Policy, actor: str, field: str | None = None) -> None:
    """A pipeline hands its parameters to its steps, so it needs access to their agents too."""
    check_access(ctx, policy.agent, actor, field)
    if not policy.steps or not (barred := barred_agents(ctx, actor)):
        return
    for step in map(ctx.org.jobs.get, policy.steps):
        if step and step.policy.agent in barred:
            message = (
                f"{actor} may not use the agent {step.policy.agent!r}, "
                f"where the step {step.id!r} runs"
            )
            raise Rejection("forbidden", message, field and "job.steps")


def barred_agents(ctx: Context, actor: str) -> set[str]:
    return {name for name, agent in ctx.org.facts.agents.items() if not agent.spec.allows(actor)}


def _missing(ctx: Context, what: str, name: str, field: str | None) -> Rejection:
    return Rejection("not_found", f"there is no {what} {name!r} in the org {ctx.org.id!r}", field)
