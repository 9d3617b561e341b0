"""Gives queued runs to workers' slots, and says what the rest are waiting for."""

from bisect import bisect_left, insort
from collections import deque
from datetime import timedelta

from ....events import events as e
from ....events.times import EPOCH
from ....events.work import Assignment
from . import admission, archives, elastic, endings, inputs, requirements
from .agenda import Queue, Wait
from .context import Context
from .state import TABLE_KINDS, Job, Run, Worker, WorkerLoad

HEARTBEAT_TIMEOUT = timedelta(seconds=30)
# A worker that is slow to read may only be catching up, so runs wait at least this long for it.
STALLED_WAIT = timedelta(minutes=2)
EARLIER_ROW_COUNTS = 100
SLOT = Wait("slot", "Waiting for a free slot")
OFFLINE = Wait("agent_offline", "Agent is offline")
OUTDATED = Wait("worker_outdated", "No worker of the agent is new enough for this run")
STARTING = Wait("agent_starting", "Agent is starting")


def assign(ctx: Context, limit: float, rank_limit: float) -> None:
    """For each agent that has changed: up to `limit` runs, of those ahead of `rank_limit`."""
    changed = ctx.agenda.changed_agents
    for agent_id in list(changed):
        del changed[agent_id]
        if not _fill_slots(ctx, agent_id, limit, rank_limit):
            changed[agent_id] = None
            continue
        for queue in ctx.agenda.queues_of(agent_id):
            _publish_waits(ctx, agent_id, queue, limit)
        elastic.watch(ctx, agent_id)


def _fill_slots(ctx: Context, agent_id: str, limit: float, rank_limit: float) -> bool:
    """Returns whether it went as far as the slots allow."""
    queues = [queue for queue in ctx.agenda.queues_of(agent_id) if queue.line.runs]
    if not queues:
        return True
    loads, last_heartbeat = ctx.org.agent_workers.get(agent_id, {}), ctx.agenda.last_heartbeat
    # Sorted so that the worker with the most free slots is first, then the one with the lowest id.
    free = sorted(
        (load.slots - load.worker.slots, worker_id)
        for worker_id, load in loads.items()
        if load.slots < load.worker.slots
        and not load.worker.stalled
        and ctx.now - last_heartbeat.get(worker_id, EPOCH) < HEARTBEAT_TIMEOUT
    )
    while free and (match := _first_match(queues, free, loads)):
        run, queue, index = match
        if run.rank >= rank_limit or limit <= 0:
            return False
        queue.line.discard(run)
        if _assign_run(ctx, run, loads[free[index][1]].worker):
            minus_free_slots, worker_id = free.pop(index)
            if minus_free_slots < -1:
                insort(free, (minus_free_slots + 1, worker_id))
        # Large definitions use up the transaction's budget long before the limit on runs.
        limit = limit - 1 if ctx.out.budget > 0 else 0
    return True


def _first_match(
    queues: list[Queue], free: list[tuple[int, str]], loads: dict[str, WorkerLoad]
) -> tuple[Run, Queue, int] | None:
    """The first run in line that a free worker can take, its queue, and that worker's index."""
    best = None
    for queue in queues:
        run = queue.line.first()
        if run is None or (best is not None and best[0].rank < run.rank):
            continue
        renders, protocol = queue.requirements
        for index, (_, worker_id) in enumerate(free):
            load = loads[worker_id]
            can_render = not renders or load.render_slots < load.worker.render_slots
            if can_render and load.worker.protocol >= protocol:
                best = run, queue, index
                break
    return best


def _assign_run(ctx: Context, run: Run, worker: Worker) -> bool:
    record = run.record
    job = ctx.org.jobs[record.job_id]
    if job.validation_error is not None:
        admission.fail_invalid(ctx, run, job)
        return False
    if problem := inputs.problem(run):
        endings.fail(ctx, run, problem, "invalid_definition")
        return False
    policy = job.policy
    window = archives.window_of(job, run, record.cutoff)
    ctx.emit(
        e.RunAssigned(record.run_id, worker.id, policy.renders, policy.timeout_seconds, window)
    )
    ctx.out.assign(ctx.org.id, record.agent, worker.id, _assignment(ctx, run, job, worker))
    return True


def _assignment(ctx: Context, run: Run, job: Job, worker: Worker) -> Assignment:
    record, policy, facts = run.record, job.policy, ctx.org.facts
    assignment = Assignment(
        run_id=record.run_id,
        attempt=record.attempt,
        job_id=job.id,
        job=requirements.definition_for(worker, job),
        created_at=record.created_at,
        run_date=record.run_date,
        run_date_end=record.run_date_end,
        scheduled_for=record.scheduled_for,
        full_refresh=record.full_refresh,
        historical=record.historical,
        cutoff=record.cutoff,
        timezone=facts.settings.timezone,
        last_delivered=job.last_delivered,
        params=record.params,
        run_timezone=record.timezone,
        inputs=run.inputs or None,
    )
    if policy.query is not None:
        query = facts.queries[policy.query]
        assignment.query_sql, assignment.query_connection = query.sql, query.connection
    elif policy.kind in TABLE_KINDS:
        assignment.last_success_started_at = job.last_success_started_at
    elif job.row_counts:
        earlier = job.row_counts[: bisect_left(job.row_counts, (record.run_date,))]
        assignment.earlier_row_counts = earlier[-EARLIER_ROW_COUNTS:]
    return assignment


def _publish_waits(ctx: Context, agent_id: str, queue: Queue, limit: float) -> None:
    if not queue.line.runs:
        queue.unpublished.clear()
        return
    wait = _wait_of(ctx, agent_id, queue)
    if wait != queue.wait:
        queue.wait, queue.unpublished = wait, deque(queue.line.in_order())
    while queue.unpublished and limit > 0:
        run = queue.unpublished.popleft()
        if run.rank in queue.line.runs:
            limit -= 1
            if wait.reason == "agent_offline":
                _wait_offline(ctx, run, wait)
            else:
                ctx.publish_wait(run, wait)
    if queue.unpublished:
        ctx.agenda.changed_agents[agent_id] = None


def _wait_of(ctx: Context, agent_id: str, queue: Queue) -> Wait:
    if elastic.start_if_stopped(ctx, agent_id):
        return STARTING
    workers = [load.worker for load in ctx.org.agent_workers.get(agent_id, {}).values()]
    needed = queue.requirements
    if able := [each for each in workers if requirements.can_ever_run(each, needed)]:
        if all(each.stalled for each in able):
            cause = f"the worker {min(each.id for each in able)} does not read its orders"
            return Wait("agent_offline", f"{OFFLINE.message}: {cause}")
        return SLOT
    if any(requirements.can_ever_run(each, needed._replace(protocol=1)) for each in workers):
        return OUTDATED
    return OFFLINE


def _wait_offline(ctx: Context, run: Run, wait: Wait) -> None:
    record = run.record
    allowed = timedelta(seconds=ctx.org.facts.agents[record.agent].spec.offline_wait_seconds)
    if wait is not OFFLINE:
        allowed = max(allowed, STALLED_WAIT)
    deadline = max((run.offline_since or ctx.now) + allowed, ctx.grace_until)
    if deadline <= ctx.now:
        endings.fail(ctx, run, wait.message, "agent_offline")
        return
    if run.offline_since is None or record.wait_message != wait.message:
        ctx.emit(e.RunWaiting(record.run_id, *wait))
    ctx.agenda.timers.set(("offline", record.run_id), deadline)


def check_offline(ctx: Context, run_id: str) -> None:
    """The time that a run may wait for an offline agent could be up."""
    run = ctx.org.runs.get(run_id)
    if run is None or run.offline_since is None:
        return
    for queue in ctx.agenda.queues_of(run.record.agent):
        if run.rank in queue.line.runs:
            wait = _wait_of(ctx, run.record.agent, queue)
            if wait.reason == "agent_offline":
                _wait_offline(ctx, run, wait)
