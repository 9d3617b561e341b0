"""The events that change the small tables, as statements of store.sql with their arguments."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, assert_never

from ..events import events as e
from ..events.definitions import AgentSpec, OrgSettings

# A statement's name, and its arguments, of which the first is the org.
Update = tuple[str, tuple[Any, ...]]

SmallTableEvent = (
    e.OrgCreated
    | e.OrgConfigured
    | e.Quarantined
    | e.QuarantineLifted
    | e.QueryPut
    | e.QueryDeleted
    | e.AgentPut
    | e.AgentDeleted
    | e.AgentStateChanged
    | e.WorkerJoined
    | e.WorkerResized
    | e.WorkerStalled
    | e.WorkerGone
    | e.NotificationRead
)


def updates_for(
    event: SmallTableEvent, org: str, partition: int, ordinal: int, at: datetime
) -> Iterator[Update]:
    match event:
        case e.OrgCreated():
            yield "create_org", (org, partition, at, OrgSettings())
            yield _put_agent(org, AgentSpec("default"))
        case e.OrgConfigured():
            yield "configure_org", (org, event.settings)
        case e.Quarantined():
            yield "impose_quarantine", (org, event.job_id, event.error, at)
        case e.QuarantineLifted():
            yield "lift_quarantine", (org, event.job_id, at)
        case e.QueryPut(query=query):
            values = (query.id, query.sql, query.connection, query.default_agent)
            yield "put_query", (org, *values, event.actor, at)
        case e.QueryDeleted():
            yield "delete_query", (org, event.query_id)
        case e.AgentPut():
            yield _put_agent(org, event.agent)
        case e.AgentDeleted():
            yield "end_uptime", (org, event.agent_id, at)
            yield "delete_agent", (org, event.agent_id)
        case e.AgentStateChanged():
            yield "set_agent_state", (org, event.agent_id, event.state)
            if event.state == "running":
                yield "begin_uptime", (org, event.agent_id, ordinal, at)
            elif event.state == "stopped":
                yield "end_uptime", (org, event.agent_id, at)
        case e.WorkerJoined(pool=str()):
            # The views show a pool once, from the position, whether or not it has joined the org.
            pass
        case e.WorkerJoined():
            slots = (event.slots, event.render_slots)
            yield "add_worker", (org, event.worker, event.agent, *slots, at, event.protocol)
        case e.WorkerStalled():
            yield "set_worker_stalled", (org, event.worker, event.stalled)
        case e.WorkerResized():
            yield "resize_worker", (org, event.worker, event.slots, event.render_slots)
        case e.WorkerGone():
            yield "remove_worker", (org, event.worker)
        case e.NotificationRead():
            yield "read_notification", (org, event.notification_id, ordinal, at)
        case _:
            assert_never(event)


def _put_agent(org: str, agent: AgentSpec) -> Update:
    waits = (
        agent.offline_wait_seconds,
        agent.provision_timeout_seconds,
        agent.idle_timeout_seconds,
    )
    return "put_agent", (org, agent.id, agent.kind, agent.users, *waits)
