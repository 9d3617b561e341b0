"""Commands that set an org up: its settings, agents and saved queries."""

from collections.abc import Iterable
from itertools import islice

from msgspec import structs

from ....events import commands as c
from ....events import events as e
from ....events.definitions import AgentSpec, SavedQuery
from ....events.intake import Rejection
from . import elastic, notifications
from .lookup import find_agent, find_query
from .step import Step


def create(step: Step) -> None:
    # The time keeps ids apart from those of an earlier installation that used the same warehouse.
    step.emit(e.OrgCreated(f"{step.org.id}-{int(step.now.timestamp()):x}"))
    step.emit(e.AgentPut(AgentSpec("default")))


def configure(step: Step, command: c.PutOrg) -> None:
    facts = step.org.facts
    changes = command.settings.model_dump(exclude_unset=True)
    step.emit(e.OrgConfigured(structs.replace(facts.settings, **changes), command.actor))
    step.agenda.pending.stirred = True
    if "large_run_seconds" in changes:
        for job_id in step.agenda.pending.lanes:
            step.agenda.pending.reconsider(job_id)
    if facts.quarantined:
        step.emit(e.QuarantineLifted())


def put_agent(step: Step, command: c.PutAgent) -> None:
    spec = AgentSpec(**command.agent.model_dump())
    if spec.kind == "regular" and spec.id in step.org.facts.agents:
        elastic.stop(step, spec.id)
    step.emit(e.AgentPut(spec, command.actor))
    elastic.note_workers(step, spec.id)
    step.agenda.retell(spec.id)


def delete_agent(step: Step, command: c.DeleteAgent) -> None:
    agent_id = find_agent(step, command.agent_id, "agent_id").spec.id
    users = (job.id for job in step.org.jobs.values() if job.policy.agent == agent_id)
    _refuse_if_used(f"the agent {agent_id!r}", users, "agent_id")
    elastic.stop(step, agent_id)
    step.emit(e.AgentDeleted(agent_id, command.actor))


def put_query(step: Step, command: c.PutQuery) -> None:
    step.emit(e.QueryPut(SavedQuery(**command.query.model_dump()), command.actor))


def delete_query(step: Step, command: c.DeleteQuery) -> None:
    query_id = find_query(step, command.query_id, "query_id").id
    users = (job.id for job in step.org.jobs.values() if job.policy.query == query_id)
    _refuse_if_used(f"the saved query {query_id!r}", users, "query_id")
    step.emit(e.QueryDeleted(query_id, command.actor))


def _refuse_if_used(what: str, job_ids: Iterable[str], field: str) -> None:
    if some := list(islice(job_ids, 6)):
        named = ", ".join(some[:5]) + (" and more" if len(some) > 5 else "")
        raise Rejection("conflict", f"{what} is used by {named}", field)


def read_notification(step: Step, command: c.ReadNotification) -> None:
    if not notifications.exists(step, command.notification_id):
        message = f"there is no notification {command.notification_id!r}"
        raise Rejection("not_found", message, "notification_id")
    step.emit(e.NotificationRead(command.notification_id, command.actor))
