"""Commands on an org as a whole, and on its settings, agents and saved queries."""

from collections.abc import Iterable
from itertools import islice

from msgspec import structs

from ....events import commands as c
from ....events import events as e
from ....events.definitions import AgentSpec, SavedQuery
from ....events.intake import Rejection
from . import admission, elastic, notifications, stored
from .context import Context
from .lookup import barred_agents, find_agent, find_query

_REMOVE_ZONES = ": put each without its timezone first"


def create(ctx: Context) -> None:
    ctx.emit(e.OrgCreated(ctx.id_prefix))
    ctx.emit(e.AgentPut(AgentSpec("default")))


def delete(ctx: Context, command: c.DeleteOrg) -> None:
    """Ends every run at once, since no report about it could be taken afterwards."""
    org = ctx.org
    if not ctx.org_existed:
        raise Rejection("not_found", f"there is no org {org.id!r}", "org")
    # Newest first, so that steps end before their pipelines.
    for run in reversed(list(org.runs.values())):
        ctx.order_stop(run)
        ctx.run_ids.append(run.record.run_id)
        ctx.emit(e.RunEnded(run.record.run_id, "canceled", canceled_by=command.actor))
    for worker in list(org.facts.workers.values()):
        ctx.emit(e.WorkerGone(worker.id, "retired"))
        ctx.out.retire(org.id, worker.agent, worker.id)
    for agent_id in org.facts.agents:
        elastic.stop(ctx, agent_id)
    ctx.emit(e.OrgDeleted(command.actor))


def configure(ctx: Context, command: c.PutOrg) -> None:
    facts = ctx.org.facts
    changes = command.settings.model_dump(exclude_unset=True)
    if facts.settings.local_schedules and changes.get("local_schedules") is False:
        local = (job.id for job in ctx.org.jobs.values() if job.policy.zone)
        _refuse_if_used("local_schedules", local, "settings.local_schedules", _REMOVE_ZONES)
    ctx.emit(e.OrgConfigured(structs.replace(facts.settings, **changes), command.actor))
    ctx.agenda.pending.changed = True
    if "large_run_seconds" in changes:
        for job_id in ctx.agenda.pending.groups:
            ctx.agenda.pending.reconsider(job_id)
    if facts.quarantined:
        ctx.emit(e.QuarantineLifted())


def put_agent(ctx: Context, command: c.PutAgent) -> None:
    spec = AgentSpec(**command.agent.model_dump())
    if spec.kind == "regular" and spec.id in ctx.org.facts.agents:
        elastic.stop(ctx, spec.id)
    ctx.emit(e.AgentPut(spec, command.actor))
    elastic.note_workers(ctx, spec.id)
    ctx.agenda.recheck_waits(spec.id)


def delete_agent(ctx: Context, command: c.DeleteAgent) -> None:
    agent_id = find_agent(ctx, command.agent_id, "agent_id").spec.id
    users = (job.id for job in ctx.org.jobs.values() if job.policy.agent == agent_id)
    _refuse_if_used(f"the agent {agent_id!r}", users, "agent_id")
    elastic.stop(ctx, agent_id)
    ctx.emit(e.AgentDeleted(agent_id, command.actor))


def put_query(ctx: Context, command: c.PutQuery) -> None:
    query = SavedQuery(**command.query.model_dump())
    before = ctx.org.facts.queries.get(query.id)
    changed = before and (before.sql, before.connection) != (query.sql, query.connection)
    if before:
        _check_access_of_users(ctx, before, query, command.actor)
    ctx.emit(e.QueryPut(query, command.actor))
    # The placeholders in the SQL decide which workers can run it.
    if before and changed and "${" in before.sql + query.sql:
        for run in list(ctx.org.runs.values()):
            job = ctx.org.job_of(run)
            if job and job.policy.query == query.id and run.record.run_id in ctx.org.runs:
                admission.review(ctx, run)


def _check_access_of_users(ctx: Context, before: SavedQuery, query: SavedQuery, actor: str) -> None:
    """Changing a saved query changes every job that uses it, so it needs the same access."""
    barred = barred_agents(ctx, actor)
    changed = (before.sql, before.connection) != (query.sql, query.connection)
    for job in ctx.org.jobs.values() if barred and before != query else ():
        if job.policy.query != query.id:
            continue
        if changed and job.policy.agent in barred:
            agent, does, field = job.policy.agent, "runs this query", "query.sql"
        elif query.default_agent in barred and stored.fields_of(job).agent is None:
            # The job names no agent, so it would move there when its owner next saved it.
            agent, does, field = query.default_agent, "could come to run", "query.default_agent"
        else:
            continue
        message = f"{actor} may not use the agent {agent!r}, where the job {job.id!r} {does}"
        raise Rejection("forbidden", message, field)


def delete_query(ctx: Context, command: c.DeleteQuery) -> None:
    query_id = find_query(ctx, command.query_id, "query_id").id
    users = (job.id for job in ctx.org.jobs.values() if job.policy.query == query_id)
    _refuse_if_used(f"the saved query {query_id!r}", users, "query_id")
    ctx.emit(e.QueryDeleted(query_id, command.actor))


def _refuse_if_used(what: str, job_ids: Iterable[str], field: str, cure: str = "") -> None:
    if some := list(islice(job_ids, 6)):
        named = ", ".join(some[:5]) + (" and more" if len(some) > 5 else "")
        raise Rejection("conflict", f"{what} is used by {named}{cure}", field)


def read_notification(ctx: Context, command: c.ReadNotification) -> None:
    if not notifications.exists(ctx, command.notification_id):
        message = f"there is no notification {command.notification_id!r}"
        raise Rejection("not_found", message, "notification_id")
    ctx.emit(e.NotificationRead(command.notification_id, command.actor))
