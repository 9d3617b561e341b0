"""What workers say: joining, heartbeats, claims and reports. And their silence."""

from datetime import datetime
from typing import Literal

from ....events import events as e
from ....events.times import EPOCH, FOREVER
from ....events.work import AnyWorkerMessage, Attempt, Heartbeat, Join, Leave, Update, clip
from . import admission, elastic, endings, runs
from .assignment import SILENCE
from .state import Load, Run
from .step import Step


def handle(step: Step, message: AnyWorkerMessage) -> None:
    load = step.org.loads.get(message.worker)
    if isinstance(message, Leave):
        if load:
            _remove(step, load, "left")
        return
    if load is None:
        if not isinstance(message, Join):
            agent = message.agent if isinstance(message, Heartbeat) else ""
            orders = step.out.orders_for(step.org.id, agent, message.worker)
            orders.dismissed = orders.dismissed or "lost"
            return
        load = _join(step, message)
    if step.agenda.heard.get(message.worker, EPOCH) < step.now:
        hear(step, message.worker, step.now)
    if isinstance(message, Join):
        return
    if isinstance(message, Heartbeat):
        _heartbeat(step, load, message)
    else:
        for update in message.updates:
            _update(step, load, update)
    # A claim read after an outage may be stale. A live worker repeats it with its next heartbeat.
    if message.claims and not step.blind:
        _claim(step, load, message.claims)


def _join(step: Step, message: Join) -> Load:
    step.emit(e.WorkerJoined(message.worker, message.agent, message.slots, message.render_slots))
    elastic.note_workers(step, message.agent)
    return step.org.loads[message.worker]


def hear(step: Step, worker_id: str, at: datetime) -> None:
    agenda = step.agenda
    if step.now - agenda.heard.get(worker_id, EPOCH) >= SILENCE:
        agenda.stirred_agents[step.org.loads[worker_id].worker.agent] = None
    # The timer is left to come due and be set again, so a heartbeat costs the heap nothing.
    moved_back = at < agenda.heard.get(worker_id, FOREVER)
    agenda.heard[worker_id] = at
    if moved_back:
        watch(step, worker_id)


def watch(step: Step, worker_id: str) -> None:
    step.agenda.timers.set(("worker", worker_id), _lost_at(step, worker_id))


def _lost_at(step: Step, worker_id: str) -> datetime:
    return max(step.agenda.heard.get(worker_id, EPOCH) + SILENCE, step.grace_until)


def check_silence(step: Step, worker_id: str) -> None:
    load = step.org.loads.get(worker_id)
    if load is None:
        return
    if _lost_at(step, worker_id) > step.now:
        watch(step, worker_id)
    else:
        _remove(step, load, "lost")
        step.out.orders_for(step.org.id, load.worker.agent, worker_id).dismissed = "lost"


def _remove(step: Step, load: Load, cause: Literal["left", "lost"]) -> None:
    for run in sorted(load.runs.values(), key=lambda run: run.rank):
        _take_back(step, run)
    step.emit(e.WorkerGone(load.worker.id, cause))
    step.agenda.heard.pop(load.worker.id, None)
    step.agenda.stirred_agents[load.worker.agent] = None


def _take_back(step: Step, run: Run) -> None:
    if run.record.status == "queued":
        step.agenda.stirred_agents[run.record.agent] = None
        step.emit(e.RunUnassigned(run.record.run_id))
        admission.requeue(step, run)
    else:
        endings.cut_short(step, run, in_doubt=True)


def _heartbeat(step: Step, load: Load, message: Heartbeat) -> None:
    worker = load.worker
    if (worker.slots, worker.render_slots) != (message.slots, message.render_slots):
        step.emit(e.WorkerResized(worker.id, message.slots, message.render_slots))
        step.agenda.stirred_agents[worker.agent] = None
    holding = set(message.holding)
    for run in sorted(load.runs.values(), key=lambda run: run.rank):
        record = run.record
        if (record.run_id, record.attempt) in holding:
            continue
        # An assignment may still be on its way; a grant only ever follows the worker's own claim.
        overdue = not step.blind and step.now >= max(
            (run.assigned_at or EPOCH) + SILENCE, step.grace_until
        )
        if record.status != "queued" or overdue:
            _take_back(step, run)
    for attempt in message.holding:
        _held(step, load, *attempt)


def _held(step: Step, load: Load, run_id: str, attempt: int) -> Run | None:
    """The run, if this attempt is the worker's. If not, the worker is told to stop it."""
    run = load.runs.get(run_id)
    if run is not None and run.record.attempt == attempt:
        return run
    step.out.stop(step.org.id, load.worker.agent, load.worker.id, (run_id, attempt))
    return None


def _claim(step: Step, load: Load, claims: list[Attempt]) -> None:
    worker = load.worker
    granted = []
    for claim in claims:
        run = _held(step, load, *claim)
        if run is not None and run.record.status == "queued":
            step.emit(e.RunStarted(claim[0], worker.id))
            granted.append(claim)
            if run.timeout_seconds is not None:
                runs.watch(step, run)
    if granted:
        step.out.orders_for(step.org.id, worker.agent, worker.id).grant += granted


def _update(step: Step, load: Load, update: Update) -> None:
    status = update.status
    run = load.runs.get(update.run_id)
    if run is None or run.record.attempt != update.attempt:
        # Answering a confirmed stop with another stop order would never end.
        if status != "stopped":
            _held(step, load, update.run_id, update.attempt)
        return
    record = run.record
    if record.status == "queued":
        return
    note = update.note and clip(update.note)
    if update.quality is not None:
        dates = record.run_date, record.run_date_end
        step.emit(
            e.QualityMeasured(record.job_id, record.run_id, record.attempt, *dates, update.quality)
        )
    if status == "succeeded":
        endings.succeed(step, run, update.row_count, note, update.value and clip(update.value))
    elif status == "failed":
        error = clip(update.error or "Failed, with no reason given")
        endings.fail(
            step,
            run,
            error,
            update.error_code,
            in_doubt=update.in_doubt,
            row_count=update.row_count,
            note=note,
        )
    elif status == "stopped":
        endings.cut_short(step, run, in_doubt=update.in_doubt)
    elif record.status not in (status, "delivering"):
        runs.release(step, run)
        step.emit(e.RunStaged(record.run_id, status, update.row_count, note))
