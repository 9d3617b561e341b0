"""What a round left behind, read with confluent-kafka and psycopg, and with no code of ontick's."""

import json
import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime

import psycopg
from confluent_kafka import OFFSET_BEGINNING, Consumer, IsolationLevel, KafkaError, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec
from psycopg.rows import dict_row

TOPICS = ("events", "run-status", "results", "notifications", "dead-letters")
# These say when they were read, or how far the projector had got, rather than what happened.
# Nor can the events rebuild runs' logs.
_PASSING_VIEWS = ("projection_status", "run_logs")
_PASSING_COLUMNS = ("next_run_at", "next_run_text")


@dataclass
class Evidence:
    # Each topic's committed records. Those of one partition are in order.
    topics: dict[str, list[dict]]
    # Each view's rows, in the projectors' database and in one rebuilt from nothing.
    live: dict[str, list[dict]]
    rebuilt: dict[str, list[dict]]
    # (run id, attempt, the worker's pid, token) for each execution.
    marks: list[tuple[str, int, int, int]]
    sent: Counter
    acknowledged: Counter
    # Every job was live at this moment, and saw a tick after it.
    cutoff: datetime
    # For each of ontick's topics and partitions, whether a transaction keeps readers from its end.
    blocked: dict[tuple[str, int], bool]


def read_topic(bootstrap, topic, seconds=60):
    options = {
        "bootstrap.servers": bootstrap,
        "group.id": "checker",
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "isolation.level": "read_committed",
        "fetch.wait.max.ms": 20,
        "log_level": 2,
    }
    records, deadline = [], time.monotonic() + seconds
    with closing(Consumer(options)) as consumer:
        unread = set(consumer.list_topics(topic, 20).topics[topic].partitions)
        consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in unread])
        while unread:
            if time.monotonic() > deadline:
                raise TimeoutError(f"cannot read {topic} to its end")
            for record in consumer.consume(5000, 0.1):
                if not record.error():
                    records.append(record)
                elif record.error().code() == KafkaError._PARTITION_EOF:
                    unread.discard(record.partition())
    return records


def read_records(bootstrap, topic):
    return [
        json.loads(record.value()) | {"_partition": record.partition()}
        for record in read_topic(bootstrap, topic, seconds=300)
    ]


def blocked_partitions(bootstrap, prefix, seconds=60):
    admin = AdminClient({"bootstrap.servers": bootstrap, "log_level": 2})
    latest = {
        TopicPartition(name, number): OffsetSpec.latest()
        for name, topic in admin.list_topics(timeout=20).topics.items()
        for number in topic.partitions
        if name.startswith(prefix)
    }

    def ends(level):
        answers = admin.list_offsets(latest, isolation_level=level, request_timeout=60)
        return {
            (place.topic.removeprefix(f"{prefix}."), place.partition): answer.result().offset
            for place, answer in answers.items()
        }

    written, deadline = ends(IsolationLevel.READ_UNCOMMITTED), time.monotonic() + seconds
    while True:
        readable = ends(IsolationLevel.READ_COMMITTED)
        blocked = {place: readable[place] < end for place, end in written.items()}
        if not any(blocked.values()) or time.monotonic() > deadline:
            return blocked
        time.sleep(0.5)


def read_views(url):
    with psycopg.connect(url, row_factory=dict_row) as connection:
        listing = connection.execute("select viewname from pg_views where schemaname = 'ontick'")
        return {
            name: [
                {column: value for column, value in row.items() if column not in _PASSING_COLUMNS}
                for row in connection.execute(f"select * from ontick.{name}")
            ]
            for name in [row["viewname"] for row in listing.fetchall()]
            if name not in _PASSING_VIEWS
        }


def read_marks(path):
    lines = map(str.split, path.read_text().splitlines())
    return [(run_id, *map(int, numbers)) for run_id, *numbers in lines]
