"""Workers' messages (joins, heartbeats, claims and reports), and workers that stop sending them."""

from datetime import datetime, timedelta
from typing import Literal

from ....events import events as e
from ....events.json_limits import output_problem
from ....events.times import EPOCH, FOREVER
from ....events.work import (
    MAX_LOG_TAIL_BYTES,
    AnyWorkerMessage,
    Attempt,
    Heartbeat,
    Join,
    Leave,
    Update,
    clip,
)
from . import admission, elastic, endings, runs
from .assignment import HEARTBEAT_TIMEOUT
from .context import Context
from .state import Run, Worker, WorkerLoad

# How long a worker may go on claiming an attempt that it has been granted, or say nothing of a
# reserved one. It is longer than the 30 s by which the scheduler may lag, because the order is
# written only when the worker's message is read.
GRANT_TIMEOUT = timedelta(seconds=90)


def handle(ctx: Context, message: AnyWorkerMessage) -> None:
    load = ctx.org.loads.get(message.worker)
    if isinstance(message, Leave):
        if load:
            # It has reported every start, so the runs that are still in its reserve had none.
            for run in [run for run in load.runs.values() if run.reservation is not None]:
                _unassign(ctx, run)
            _remove(ctx, load, "left")
        return
    if load is None:
        if not isinstance(message, Join):
            agent = message.agent if isinstance(message, Heartbeat) else ""
            orders = ctx.out.orders_for(ctx.org.id, agent, message.worker)
            orders.dismissed = orders.dismissed or "lost"
            return
        load = _join(ctx, message)
    if ctx.agenda.last_heartbeat.get(message.worker, EPOCH) < ctx.now:
        note_heartbeat(ctx, message.worker, ctx.now)
    if isinstance(message, Join):
        return
    if isinstance(message, Heartbeat):
        _heartbeat(ctx, load, message)
    else:
        for update in message.updates:
            _update(ctx, load, update)
        if message.ready and not ctx.heartbeats_unknown:
            agent_id = load.worker.agent
            ctx.agenda.ready.setdefault(agent_id, {})[message.worker] = message.ready, ctx.now
            ctx.agenda.changed_agents[agent_id] = None
        # A worker reports a claim when it has read an assignment. One with no runs has been
        # dismissed already, and is about to come back under another id.
        if message.claims and load.runs:
            _set_stalled(ctx, load.worker, False)
    # A claim read after an outage may be stale. A live worker repeats it with its next heartbeat.
    if message.claims and not ctx.heartbeats_unknown:
        _claim(ctx, load, message.claims)


def _join(ctx: Context, message: Join) -> WorkerLoad:
    slots = message.slots, message.render_slots
    ctx.emit(e.WorkerJoined(message.worker, message.agent, *slots, message.protocol, message.pool))
    elastic.note_workers(ctx, message.agent)
    return ctx.org.loads[message.worker]


def note_heartbeat(ctx: Context, worker_id: str, at: datetime) -> None:
    agenda = ctx.agenda
    if ctx.now - agenda.last_heartbeat.get(worker_id, EPOCH) >= HEARTBEAT_TIMEOUT:
        agenda.changed_agents[ctx.org.loads[worker_id].worker.agent] = None
    # Moving the worker's timer at every heartbeat would be costly. It is left to come due, and is
    # then set again from the latest heartbeat. Only a first heartbeat needs it set here.
    moved_back = at < agenda.last_heartbeat.get(worker_id, FOREVER)
    agenda.last_heartbeat[worker_id] = at
    if moved_back:
        watch(ctx, worker_id)


def watch(ctx: Context, worker_id: str) -> None:
    ctx.agenda.timers.set(("worker", worker_id), _lost_at(ctx, worker_id))


def _lost_at(ctx: Context, worker_id: str) -> datetime:
    return max(ctx.agenda.last_heartbeat.get(worker_id, EPOCH) + HEARTBEAT_TIMEOUT, ctx.grace_until)


def check_heartbeat(ctx: Context, worker_id: str) -> None:
    load = ctx.org.loads.get(worker_id)
    if load is None:
        return
    if _lost_at(ctx, worker_id) > ctx.now:
        watch(ctx, worker_id)
    else:
        _remove(ctx, load, "lost")
        ctx.out.orders_for(ctx.org.id, load.worker.agent, worker_id).dismissed = "lost"


def _remove(ctx: Context, load: WorkerLoad, cause: Literal["left", "lost"]) -> None:
    for run in sorted(load.runs.values(), key=lambda run: run.rank):
        _take_back(ctx, run)
    ctx.emit(e.WorkerGone(load.worker.id, cause))
    ctx.agenda.last_heartbeat.pop(load.worker.id, None)
    ctx.agenda.changed_agents[load.worker.agent] = None


def _take_back(ctx: Context, run: Run) -> None:
    if run.record.status == "queued" and run.reservation is None:
        _unassign(ctx, run)
    else:
        endings.end_interrupted(ctx, run, in_doubt=True)


def _unassign(ctx: Context, run: Run) -> None:
    """The run has not started, and its worker can no longer start it."""
    if run.canceled_by is not None:
        runs.end(ctx, run, e.RunEnded(run.record.run_id, "canceled", canceled_by=run.canceled_by))
        return
    ctx.agenda.changed_agents[run.record.agent] = None
    ctx.emit(e.RunUnassigned(run.record.run_id))
    admission.requeue(ctx, run)


def _heartbeat(ctx: Context, load: WorkerLoad, message: Heartbeat) -> None:
    worker = load.worker
    if (worker.slots, worker.render_slots) != (message.slots, message.render_slots):
        ctx.emit(e.WorkerResized(worker.id, message.slots, message.render_slots))
        ctx.agenda.changed_agents[worker.agent] = None
    holding, ungranted = set(message.holding), set(message.claims)
    for run in sorted(load.runs.values(), key=lambda run: run.rank):
        record = run.record
        attempt = record.run_id, record.attempt
        if run.reservation is not None:
            unread = _is_past(ctx, run.assigned_at, GRANT_TIMEOUT)
        elif record.status == "queued":
            unread = attempt not in holding and _is_past(ctx, run.assigned_at, HEARTBEAT_TIMEOUT)
        elif attempt in holding:
            unread = attempt in ungranted and _is_past(ctx, record.started_at, GRANT_TIMEOUT)
        else:
            # The worker claimed it and has dropped it, with no report.
            _take_back(ctx, run)
            continue
        if unread:
            _set_stalled(ctx, worker, True)
            _take_back(ctx, run)
    if worker.stalled and not load.runs:
        # It has nothing to lose now. As soon as it can read this, it joins again as a new worker.
        ctx.out.orders_for(ctx.org.id, worker.agent, worker.id).dismissed = "lost"
    for attempt in message.holding:
        _held(ctx, load, *attempt)


def _is_past(ctx: Context, since: datetime | None, timeout: timedelta) -> bool:
    """Whether a time-out has run out, leaving aside the scheduler's own outages."""
    deadline = max((since or EPOCH) + timeout, ctx.grace_until)
    return not ctx.heartbeats_unknown and ctx.now >= deadline


def _set_stalled(ctx: Context, worker: Worker, stalled: bool) -> None:
    if worker.stalled != stalled:
        ctx.emit(e.WorkerStalled(worker.id, stalled))
        ctx.agenda.changed_agents[worker.agent] = None


def _held(ctx: Context, load: WorkerLoad, run_id: str, attempt: int) -> Run | None:
    """The run, if this attempt is the worker's. If not, the worker is told to stop it."""
    run = load.runs.get(run_id)
    if run is not None and run.record.attempt == attempt:
        return run
    ctx.out.stop(ctx.org.id, load.worker.agent, load.worker.id, (run_id, attempt))
    return None


def _claim(ctx: Context, load: WorkerLoad, claims: list[Attempt]) -> None:
    worker = load.worker
    granted = []
    for claim in claims:
        run = _held(ctx, load, *claim)
        if run is not None and run.record.status == "queued" and run.reservation is None:
            runs.start(ctx, run)
            granted.append(claim)
    if granted:
        ctx.out.orders_for(ctx.org.id, worker.agent, worker.id).grant += granted


def _update(ctx: Context, load: WorkerLoad, update: Update) -> None:
    status = update.status
    run = load.runs.get(update.run_id)
    if run is None or run.record.attempt != update.attempt:
        # Answering a confirmed stop with another stop order would never end.
        if status not in ("stopped", "returned"):
            _held(ctx, load, update.run_id, update.attempt)
        return
    record = run.record
    if status == "returned":
        if run.reservation is not None and run.reservation == update.reservation:
            _unassign(ctx, run)
        return
    if run.reservation is not None:
        runs.start_reserved(ctx, run, update.waited_ms)
    if status == "running" or record.status == "queued":
        return
    note = update.note and clip(update.note)
    if update.quality is not None:
        dates = record.run_date, record.run_date_end
        ctx.emit(
            e.QualityMeasured(record.job_id, record.run_id, record.attempt, *dates, update.quality)
        )
    if update.dbt_results and status in ("succeeded", "failed"):
        ctx.emit(e.DbtReported(record.job_id, record.run_id, record.attempt, update.dbt_results))
    log_tail = update.log_tail and clip(update.log_tail, MAX_LOG_TAIL_BYTES)
    if (
        status == "succeeded"
        and update.output is not None
        and (error := output_problem(update.output))
    ):
        endings.fail(ctx, run, error, "execution")
    elif status == "succeeded":
        value = update.value and clip(update.value)
        endings.succeed(ctx, run, update.row_count, note, value, update.output, update.fingerprint)
    elif status == "failed":
        error = clip(update.error or "Failed, with no reason given")
        endings.fail(
            ctx,
            run,
            error,
            update.error_code,
            in_doubt=update.in_doubt,
            # A check that failed has counted its rows all the same.
            row_count=update.quality.row_count if update.quality else update.row_count,
            note=note,
            log_tail=log_tail,
        )
    elif status == "no_file":
        endings.await_file(ctx, run, note or "the file")
    elif status == "stopped":
        endings.end_interrupted(ctx, run, in_doubt=update.in_doubt, log_tail=log_tail)
    elif record.status not in (status, "delivering"):
        runs.release(ctx, run)
        ctx.emit(e.RunStaged(record.run_id, status, update.row_count, note))
