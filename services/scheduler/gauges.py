"""The Prometheus gauges of the partitions that this replica owns."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from .owner import PartitionOwner
from .ownership import Ownership


class PartitionGauges(Collector):
    """Worked out when scraped, on the scraper's thread, so that they cost nothing otherwise."""

    def __init__(self, owners: Mapping[int, PartitionOwner]) -> None:
        self._owners = owners

    def collect(self) -> Iterator[GaugeMetricFamily]:
        ownerships = [
            (str(number), ownership)
            for number, owner in list(self._owners.items())
            if (ownership := owner.ownership)
        ]
        for name, meaning, measure in _GAUGES:
            gauge = GaugeMetricFamily(name, meaning, labels=["partition"])
            for number, ownership in ownerships:
                gauge.add_metric([number], measure(ownership))
            yield gauge
        depth = GaugeMetricFamily(
            "ontick_queue_depth", "Unfinished runs", labels=["partition", "status", "reason"]
        )
        for number, ownership in ownerships:
            for labels, count in Counter(_run_states(ownership)).items():
                depth.add_metric([number, *labels], count)
        yield depth


def _run_states(ownership: Ownership) -> Iterable[tuple[str, str]]:
    for org in list(ownership.core.orgs.values()):
        for run in list(org.runs.values()):
            yield run.record.status, run.record.wait_reason or "none"


def _quarantined(ownership: Ownership) -> float:
    orgs = list(ownership.core.orgs.values())
    return sum(org.facts.quarantined + len(org.quarantined_jobs) for org in orgs)


def _tick_lag(ownership: Ownership) -> float:
    return ownership.clock.lag_seconds


def _skew(ownership: Ownership) -> float:
    return ownership.clock.skew_seconds(ownership.core.now)


def _unread(ownership: Ownership) -> float:
    return max(0, ownership.buffer.end - ownership.next_offset) + len(ownership.turns)


_GAUGES = (
    ("ontick_tick_lag_seconds", "How far reading is behind the newest tick", _tick_lag),
    ("ontick_clock_skew_seconds", "The log's time less this machine's", _skew),
    ("ontick_consumer_lag_records", "Records on the commands topic yet to be decided", _unread),
    ("ontick_quarantined", "Jobs and orgs in quarantine", _quarantined),
)
