"""The scheduler's Prometheus counters and histograms, and the alerts that it logs."""

import logging
import time

from prometheus_client import Counter, Histogram

from ...events.events import Quarantined
from ...events.log import CommandsLost, Decision
from .batch import CommandBatch
from .core.fault import Fault

log = logging.getLogger(__name__)

EVENTS = Counter("ontick_events", "Events committed")
COMMITS = Histogram("ontick_commit_seconds", "Time to commit a transaction")
RELOADS = Counter("ontick_reloads", "Times that a partition's state was dropped after an error")
SNAPSHOTS = Counter("ontick_snapshots", "Snapshots written")
DEAD_LETTERS = Counter("ontick_dead_letters", "Records that were not commands")
COMMANDS_LOST = Counter("ontick_commands_lost", "Offsets deleted before they were read")
FAULTS = Counter("ontick_core_faults", "Times that the scheduler's core raised")
FIRING_LAG = Histogram(
    "ontick_firing_lag_seconds",
    "From an occurrence to the commit of its run, for the first run of each transaction",
    buckets=(0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120, 600),
)


def note_fault(fault: Fault) -> None:
    FAULTS.inc()
    log.error("the core raised", exc_info=fault, extra={"org": fault.org, "job_id": fault.job_id})


def note_commit(batch: CommandBatch, partition: int) -> None:
    EVENTS.inc(batch.out.event_count)
    for run in batch.out.statuses:
        if run.seq == 1 and run.trigger == "schedule" and run.scheduled_for:
            FIRING_LAG.observe(time.time() - (run.due_at or run.scheduled_for).timestamp())
            break
    if batch.dead_letters:
        DEAD_LETTERS.inc(len(batch.dead_letters))
        count, offset = len(batch.dead_letters), batch.dead_letters[0].offset
        log.warning(
            "dead letters", extra={"partition": partition, "offset": offset, "count": count}
        )
    for entry in batch.out.entries:
        if isinstance(entry, CommandsLost):
            lost = max(0, entry.next_offset - entry.first_offset)
            COMMANDS_LOST.inc(lost)
            log.error("commands were lost unread", extra={"partition": partition, "count": lost})
        elif isinstance(entry, Decision) and Quarantined in map(type, entry.events):
            for event in entry.events:
                if isinstance(event, Quarantined):
                    details = {"org": entry.org, "job_id": event.job_id, "error": event.error}
                    log.error("quarantined", extra=details)
