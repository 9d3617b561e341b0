"""Starts an elastic agent for its queued runs, and stops it when it is idle or never comes."""

from datetime import datetime, timedelta

from ....events import events as e
from ....events.times import FOREVER
from . import endings, requirements
from .context import Context


def start_if_stopped(ctx: Context, agent_id: str) -> bool:
    """Returns whether the agent is starting."""
    agent = ctx.org.facts.agents[agent_id]
    if agent.spec.kind == "elastic" and agent.state == "stopped":
        ctx.emit(e.AgentStateChanged(agent_id, "starting"))
        watch(ctx, agent_id)
    return agent.state == "starting"


def note_workers(ctx: Context, agent_id: str) -> None:
    """An elastic agent that has a worker is running, whoever started it."""
    agent = ctx.org.facts.agents.get(agent_id)
    is_down = agent and agent.spec.kind == "elastic" and agent.state != "running"
    if is_down and agent_id in ctx.org.agent_workers:
        ctx.emit(e.AgentStateChanged(agent_id, "running"))


def watch(ctx: Context, agent_id: str) -> None:
    ctx.agenda.timers.set(("agent", agent_id), _stops_at(ctx, agent_id))


def _stops_at(ctx: Context, agent_id: str) -> datetime:
    agent = ctx.org.facts.agents.get(agent_id)
    if agent is None or agent.state == "stopped" or agent.since is None:
        return FOREVER
    if agent.state == "starting":
        allowed = timedelta(seconds=agent.spec.provision_timeout_seconds)
        return max(agent.since + allowed, ctx.grace_until)
    wanted = [queue.requirements for queue in ctx.agenda.queues_of(agent_id) if queue.line.runs]
    for load in ctx.org.agent_workers.get(agent_id, {}).values():
        if load.runs or any(requirements.can_ever_run(load.worker, each) for each in wanted):
            return FOREVER
    return agent.since + timedelta(seconds=agent.spec.idle_timeout_seconds)


def check_deadline(ctx: Context, agent_id: str) -> None:
    if _stops_at(ctx, agent_id) > ctx.now:
        watch(ctx, agent_id)
        return
    if ctx.org.facts.agents[agent_id].state == "starting":
        waiting = [run for queue in ctx.agenda.queues_of(agent_id) for run in queue.line.in_order()]
        for run in sorted(waiting, key=lambda run: run.rank):
            endings.fail(ctx, run, "Agent did not start in time", "agent_start_timeout")
    stop(ctx, agent_id)


def stop(ctx: Context, agent_id: str) -> None:
    """Retires the agent's idle workers. A busy one is left to finish its runs and leave."""
    agent = ctx.org.facts.agents[agent_id]
    if agent.state == "stopped":
        return
    for worker_id, load in sorted(ctx.org.agent_workers.get(agent_id, {}).items()):
        if not load.runs:
            ctx.emit(e.WorkerGone(worker_id, "retired"))
            ctx.agenda.last_heartbeat.pop(worker_id, None)
            ctx.out.retire(ctx.org.id, agent_id, worker_id)
    ctx.emit(e.AgentStateChanged(agent_id, "stopped"))
    ctx.agenda.recheck_waits(agent_id)
