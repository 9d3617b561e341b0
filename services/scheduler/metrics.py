"""The scheduler's Prometheus metrics, and the alerts that it logs."""

import logging
import time
from collections import Counter as Tally
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from prometheus_client import Counter, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from ...events.events import Quarantined
from ...events.log import CommandsLost, Decision

if TYPE_CHECKING:
    from .batch import Batch
    from .owner import Owner
    from .tenure import Tenure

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


def note_commit(batch: "Batch", partition: int) -> None:
    EVENTS.inc(batch.out.event_count)
    for run in batch.out.statuses:
        if run.seq == 1 and run.trigger == "schedule" and run.scheduled_for:
            FIRING_LAG.observe(time.time() - run.scheduled_for.timestamp())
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


class PartitionGauges(Collector):
    """Worked out when scraped, on the scraper's thread, so that they cost nothing otherwise."""

    def __init__(self, owners: Mapping[int, "Owner"]) -> None:
        self._owners = owners

    def collect(self) -> Iterator[GaugeMetricFamily]:
        tenures = [
            (str(number), tenure)
            for number, owner in list(self._owners.items())
            if (tenure := owner.tenure)
        ]
        for name, meaning, measure in _GAUGES:
            gauge = GaugeMetricFamily(name, meaning, labels=["partition"])
            for number, tenure in tenures:
                gauge.add_metric([number], measure(tenure))
            yield gauge
        depth = GaugeMetricFamily(
            "ontick_queue_depth", "Unfinished runs", labels=["partition", "status", "reason"]
        )
        for number, tenure in tenures:
            for labels, count in Tally(_standings(tenure)).items():
                depth.add_metric([number, *labels], count)
        yield depth


def _standings(tenure: "Tenure") -> Iterable[tuple[str, str]]:
    for org in list(tenure.core.orgs.values()):
        for run in list(org.runs.values()):
            yield run.record.status, run.record.wait_reason or "none"


def _quarantined(tenure: "Tenure") -> float:
    orgs = list(tenure.core.orgs.values())
    return sum(org.facts.quarantined + len(org.quarantined_jobs) for org in orgs)


def _tick_lag(tenure: "Tenure") -> float:
    return tenure.clock.lag_seconds


def _skew(tenure: "Tenure") -> float:
    return tenure.clock.skew_seconds(tenure.core.now)


def _unread(tenure: "Tenure") -> float:
    return max(0, tenure.inbox.end - tenure.next_offset)


_GAUGES = (
    ("ontick_tick_lag_seconds", "How far reading is behind the newest tick", _tick_lag),
    ("ontick_clock_skew_seconds", "The log's time less this machine's", _skew),
    ("ontick_consumer_lag_records", "Records on the commands topic yet to be read", _unread),
    ("ontick_quarantined", "Jobs and orgs in quarantine", _quarantined),
)
