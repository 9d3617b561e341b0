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
# A run that is reserved for a dead worker fails, so a worker's `ready` counts only while fresh.
READY_LASTS = timedelta(seconds=1)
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
        ctx.agenda.ready.pop(agent_id, None)
        for queue in ctx.agenda.queues_of(agent_id):
            _publish_waits(ctx, agent_id, queue, limit)
        if ctx.pools.listed:
            _tell_pools(ctx, agent_id)
        elastic.watch(ctx, agent_id)


def _fill_slots(ctx: Context, agent_id: str, limit: float, rank_limit: float) -> bool:
    """Returns whether it went as far as the slots allow."""
    queues = [queue for queue in ctx.agenda.queues_of(agent_id) if queue.line.runs]
    if not queues:
        return True
    loads, last_heartbeat = ctx.org.agent_workers.get(agent_id, {}), ctx.agenda.last_heartbeat
    ready = {
        worker_id: count
        for worker_id, (count, said_at) in ctx.agenda.ready.get(agent_id, {}).items()
        if ctx.now - said_at < READY_LASTS
    }
    # Sorted so that the worker with the most free slots is first, then the one with the lowest id.
    # So a run goes into a reserve, or to a pool, only when no slot is free for it.
    free = sorted(
        (load.slots - _own_slots(load), worker_id)
        for worker_id, load in loads.items()
        if _has_room(load, ready)
        and not load.worker.stalled
        and ctx.now - last_heartbeat.get(worker_id, EPOCH) < HEARTBEAT_TIMEOUT
    )
    while free and (match := _first_match(queues, free, loads)):
        run, queue, index = match
        if run.rank >= rank_limit or limit <= 0:
            return False
        queue.line.discard(run)
        minus_free_slots, worker_id = free[index]
        load = loads[worker_id]
        if _assign_run(ctx, run, load.worker, reserved=worker_id in ready):
            del free[index]
            if _has_room(load, ready):
                insort(free, (minus_free_slots + 1, worker_id))
        # Large definitions use up the transaction's budget long before the limit on runs.
        limit = limit - 1 if ctx.out.budget > 0 else 0
    return True


def _own_slots(load: WorkerLoad) -> int:
    """A pool's slots may be in use for other orgs, so only the pool knows whether one is free."""
    return 0 if load.worker.pool else load.worker.slots


def _has_room(load: WorkerLoad, ready: dict[str, int]) -> bool:
    worker = load.worker
    return load.slots < _own_slots(load) or (
        worker.slots > 0 and load.slots < ready.get(worker.id, 0)
    )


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


def _assign_run(ctx: Context, run: Run, worker: Worker, *, reserved: bool) -> bool:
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
    reservation = worker.reservations + 1 if reserved else None
    ctx.emit(
        e.RunAssigned(
            record.run_id, worker.id, policy.renders, policy.timeout_seconds, window, reservation
        )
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
        reservation=run.reservation,
        priority=0 if run.reservation is None else run.priority,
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


def _tell_pools(ctx: Context, agent_id: str) -> None:
    """Tells each pool how many runs it could take, so that it can lend the org some slots."""
    joined = {load.worker.pool: load for load in ctx.org.agent_workers.get(agent_id, {}).values()}
    told = ctx.agenda.told_waiting
    for pool in ctx.pools.of(agent_id):
        load = joined.get(pool.name)
        can_render = load is None or load.render_slots < pool.render_slots
        waiting = sum(
            len(queue.line.runs)
            for queue in ctx.agenda.queues_of(agent_id)
            if requirements.can_ever_run(pool, queue.requirements)
            and (can_render or not queue.requirements.renders)
        )
        # A pool that has joined may be acting on what an earlier scheduler told it.
        if waiting != told.get(pool.name, None if load else 0):
            addressee = load.worker.id if load else pool.name
            orders = ctx.out.orders_for(ctx.org.id, agent_id, addressee)
            orders.waiting = told[pool.name] = waiting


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
    needed, pools = queue.requirements, ctx.pools.of(agent_id)
    if any(requirements.can_ever_run(pool, needed) for pool in pools):
        return SLOT
    if able := [each for each in workers if requirements.can_ever_run(each, needed)]:
        if all(each.stalled for each in able):
            cause = f"the worker {min(each.id for each in able)} does not read its orders"
            return Wait("agent_offline", f"{OFFLINE.message}: {cause}")
        return SLOT
    oldest = needed._replace(protocol=1)
    if any(requirements.can_ever_run(each, oldest) for group in (workers, pools) for each in group):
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
