"""Starts an elastic agent for its queued runs, and stops it when it is idle or never comes."""

from datetime import datetime, timedelta

from ....events import events as e
from ....events.times import FOREVER
from . import endings
from .step import Step


def start_if_stopped(step: Step, agent_id: str) -> bool:
    """Returns whether the agent is starting."""
    agent = step.org.facts.agents[agent_id]
    if agent.spec.kind == "elastic" and agent.state == "stopped":
        step.emit(e.AgentStateChanged(agent_id, "starting"))
        watch(step, agent_id)
    return agent.state == "starting"


def note_workers(step: Step, agent_id: str) -> None:
    """An elastic agent that has a worker is running, whoever started it."""
    agent = step.org.facts.agents.get(agent_id)
    is_down = agent and agent.spec.kind == "elastic" and agent.state != "running"
    if is_down and agent_id in step.org.crews:
        step.emit(e.AgentStateChanged(agent_id, "running"))


def watch(step: Step, agent_id: str) -> None:
    step.agenda.timers.set(("agent", agent_id), _stops_at(step, agent_id))


def _stops_at(step: Step, agent_id: str) -> datetime:
    agent = step.org.facts.agents.get(agent_id)
    if agent is None or agent.state == "stopped" or agent.since is None:
        return FOREVER
    if agent.state == "starting":
        patience = timedelta(seconds=agent.spec.provision_timeout_seconds)
        return max(agent.since + patience, step.grace_until)
    plain, rendered = (queue.line.runs for queue in step.agenda.queues_of(agent_id))
    for load in step.org.crews.get(agent_id, {}).values():
        about_to_work = load.worker.slots and (plain or (rendered and load.worker.render_slots))
        if load.runs or about_to_work:
            return FOREVER
    return agent.since + timedelta(seconds=agent.spec.idle_timeout_seconds)


def check_deadline(step: Step, agent_id: str) -> None:
    if _stops_at(step, agent_id) > step.now:
        watch(step, agent_id)
        return
    if step.org.facts.agents[agent_id].state == "starting":
        waiting = [
            run for queue in step.agenda.queues_of(agent_id) for run in queue.line.in_order()
        ]
        for run in sorted(waiting, key=lambda run: run.rank):
            endings.fail(step, run, "Agent did not start in time", "agent_start_timeout")
    stop(step, agent_id)


def stop(step: Step, agent_id: str) -> None:
    """Its idle workers are told to go. A busy one finishes as any that is shut down does."""
    agent = step.org.facts.agents[agent_id]
    if agent.state == "stopped":
        return
    for worker_id, load in sorted(step.org.crews.get(agent_id, {}).items()):
        if not load.runs:
            step.emit(e.WorkerGone(worker_id, "retired"))
            step.agenda.heard.pop(worker_id, None)
            step.out.orders_for(step.org.id, agent_id, worker_id).dismissed = "retired"
    step.emit(e.AgentStateChanged(agent_id, "stopped"))
    step.agenda.retell(agent_id)
