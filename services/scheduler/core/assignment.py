"""Gives queued runs to workers' slots, and says what the rest are waiting for."""

from bisect import bisect_left
from collections import deque
from datetime import timedelta
from heapq import heapify, heappop, heapreplace

from ....events import events as e
from ....events.times import EPOCH
from ....events.work import Assignment
from . import admission, archives, elastic, endings
from .agenda import Queue, Wait
from .state import Job, Load, Run
from .step import Step

SILENCE = timedelta(seconds=30)
EARLIER_ROW_COUNTS = 100
SLOT = Wait("slot", "Waiting for a free slot")
OFFLINE = Wait("agent_offline", "Agent is offline")
STARTING = Wait("agent_starting", "Agent is starting")


def assign(step: Step, limit: float, horizon: float) -> None:
    """For each agent that has changed: up to `limit` runs, of those ranked ahead of `horizon`."""
    stirred = step.agenda.stirred_agents
    for agent_id in list(stirred):
        del stirred[agent_id]
        queues = step.agenda.queues_of(agent_id)
        if not _fill(step, agent_id, queues, limit, horizon):
            stirred[agent_id] = None
            continue
        for queue in queues:
            _tell(step, agent_id, queue, limit)
        elastic.watch(step, agent_id)


def _fill(
    step: Step, agent_id: str, queues: tuple[Queue, Queue], limit: float, horizon: float
) -> bool:
    """Returns whether it went as far as the slots allow."""
    plain, rendered = queues[0].line, queues[1].line
    if not (plain.runs or rendered.runs):
        return True
    crew, heard = step.org.crews.get(agent_id, {}), step.agenda.heard
    # The most free slots first, then the lowest id.
    free = [
        (load.slots - load.worker.slots, worker_id)
        for worker_id, load in crew.items()
        if load.slots < load.worker.slots and step.now - heard.get(worker_id, EPOCH) < SILENCE
    ]
    heapify(free)
    while free:
        run, line, choice = plain.first(), plain, free[0]
        if (render := rendered.first()) and (run is None or render.rank < run.rank):
            able = [each for each in free if _can_render(crew[each[1]])]
            if able:
                run, line, choice = render, rendered, min(able)
        if run is None:
            break
        if run.rank >= horizon or limit <= 0:
            return False
        limit -= 1
        line.discard(run)
        if not _give(step, run, choice[1]):
            continue
        if choice is not free[0]:
            free.remove(choice)
            free += [(choice[0] + 1, choice[1])] if choice[0] < -1 else []
            heapify(free)
        elif choice[0] < -1:
            heapreplace(free, (choice[0] + 1, choice[1]))
        else:
            heappop(free)
    return True


def _can_render(load: Load) -> bool:
    return load.render_slots < load.worker.render_slots


def _give(step: Step, run: Run, worker_id: str) -> bool:
    record = run.record
    job = step.org.jobs[record.job_id]
    if job.validation_error is not None:
        admission.fail_invalid(step, run, job)
        return False
    policy = job.policy
    window = archives.window_of(policy, record.cutoff)
    step.emit(
        e.RunAssigned(record.run_id, worker_id, policy.renders, policy.timeout_seconds, window)
    )
    step.out.assign(step.org.id, record.agent, worker_id, _assignment(step, run, job))
    return True


def _assignment(step: Step, run: Run, job: Job) -> Assignment:
    record, policy, facts = run.record, job.policy, step.org.facts
    assignment = Assignment(
        run_id=record.run_id,
        attempt=record.attempt,
        job_id=job.id,
        job=job.definition,
        created_at=record.created_at,
        run_date=record.run_date,
        run_date_end=record.run_date_end,
        scheduled_for=record.scheduled_for,
        full_refresh=record.full_refresh,
        cutoff=record.cutoff,
        timezone=facts.settings.timezone,
    )
    if policy.query is not None:
        query = facts.queries[policy.query]
        assignment.query_sql, assignment.query_connection = query.sql, query.connection
    elif policy.kind in ("dataset", "model"):
        assignment.last_success_started_at = job.last_success_started_at
    elif job.row_counts:
        earlier = job.row_counts[: bisect_left(job.row_counts, (record.run_date,))]
        assignment.earlier_row_counts = earlier[-EARLIER_ROW_COUNTS:]
    return assignment


def _tell(step: Step, agent_id: str, queue: Queue, limit: float) -> None:
    if not queue.line.runs:
        queue.untold.clear()
        return
    wait = _wait_of(step, agent_id, queue)
    if wait != queue.wait:
        queue.wait, queue.untold = wait, deque(queue.line.in_order())
    while queue.untold and limit > 0:
        run = queue.untold.popleft()
        if run.rank in queue.line.runs:
            limit -= 1
            if wait is OFFLINE:
                _wait_offline(step, run)
            else:
                step.tell(run, wait)
    if queue.untold:
        step.agenda.stirred_agents[agent_id] = None


def _wait_of(step: Step, agent_id: str, queue: Queue) -> Wait:
    if elastic.start_if_stopped(step, agent_id):
        return STARTING
    for load in step.org.crews.get(agent_id, {}).values():
        if load.worker.slots and (load.worker.render_slots or not queue.renders):
            return SLOT
    return OFFLINE


def _wait_offline(step: Step, run: Run) -> None:
    record = run.record
    patience = timedelta(seconds=step.org.facts.agents[record.agent].spec.offline_wait_seconds)
    if run.offline_since is None and (patience or step.now < step.grace_until):
        step.emit(e.RunWaiting(record.run_id, *OFFLINE))
    deadline = max((run.offline_since or step.now) + patience, step.grace_until)
    if deadline <= step.now:
        endings.fail(step, run, OFFLINE.message, "agent_offline")
    else:
        step.agenda.timers.set(("offline", record.run_id), deadline)


def check_offline(step: Step, run_id: str) -> None:
    """The time that a run may wait for an offline agent could be up."""
    run = step.org.runs.get(run_id)
    if run is None or run.offline_since is None:
        return
    for queue in step.agenda.queues_of(run.record.agent):
        if run.rank in queue.line.runs and _wait_of(step, run.record.agent, queue) is OFFLINE:
            _wait_offline(step, run)
