"""The public contract, through confluent-kafka and SQL alone."""

import json
import time
from contextlib import closing

import psycopg
import pytest
from confluent_kafka import Consumer, Producer


def wait_for(probe):
    deadline = time.monotonic() + 90
    while not (found := probe()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


class Outsider:
    def __init__(self, live):
        self._prefix, self._url = live.prefix, live.database_url
        self._servers = {"bootstrap.servers": live.env["ONTICK_KAFKA"]}

    def publish(self, *values, key=b"not-the-org", compression="gzip"):
        options = {"compression.type": compression, "message.max.bytes": 4 * 2**20, "linger.ms": 50}
        producer, errors = Producer(self._servers | options), []
        for value in values:
            data = json.dumps(value) if isinstance(value, dict) else value
            producer.produce(
                f"{self._prefix}.commands", data, key, on_delivery=lambda e, _: errors.append(e)
            )
        assert producer.flush(60) == 0 and not any(errors)

    def read(self, topic, until):
        """The topic's (key, record) pairs, from its start until they satisfy `until`."""
        options = {
            "group.id": f"{self._prefix}-{time.monotonic_ns()}",
            "auto.offset.reset": "earliest",
            "isolation.level": "read_committed",
            "fetch.wait.max.ms": 20,
        }
        found = []
        with closing(Consumer(self._servers | options)) as consumer:
            consumer.subscribe([f"{self._prefix}.{topic}"])

            def enough():
                found.extend((m.key(), json.loads(m.value())) for m in consumer.consume(500, 0.1))
                return until([record for _, record in found])

            wait_for(enough)
        return found

    def sql(self, query, *args):
        with psycopg.connect(self._url) as connection:
            if connection.execute("select to_regclass('ontick.runs')").fetchone()[0]:
                return connection.execute(query, args).fetchall()


@pytest.fixture(scope="module")
def outsider(live):
    connection = '[orgs.acme.connections.default]\nurl = "duckdb:///acme.duckdb"\n'
    (live.dir / "ontick.toml").write_text(connection)
    live.worker("--org", "acme")
    made = Outsider(live)
    wait_for(lambda: made.sql("select 1 from ontick.agents where org = 'acme' and workers > 0"))
    return made


def test_a_published_job_fires_and_lands_in_the_history(outsider):
    job = {"id": "orders", "kind": "query", "sql": "select * from range(3)", "cron": "* * * * *"}
    outsider.publish({"type": "job.put", "org": "acme", "actor": "ana@example.com", "job": job})

    found = outsider.read("run-status", lambda runs: any(run["finished_at"] for run in runs))
    run_id = found[0][1]["run_id"]
    records = [record for _, record in found if record["run_id"] == run_id]
    assert {key for key, _ in found} == {b"acme/orders"}
    assert [(record["v"], record["seq"], record["status"]) for record in records] == [
        (1, 1, "pending"),
        (1, 2, "queued"),
        (1, 3, "running"),
        (1, 4, "succeeded"),
    ]
    assert records[-1]["scheduled_for"].endswith(":00Z")
    query = (
        "select job_id, label, trigger, run_as, row_count from ontick.run_history "
        "where run_id = %s and status = 'succeeded'"
    )
    rows = wait_for(lambda: outsider.sql(query, run_id))
    assert rows == [("orders", "Success", "schedule", "ana@example.com", 3)]


def test_any_key_and_any_compression_will_do(outsider):
    codecs = ["none", "gzip", "snappy", "lz4", "zstd"] * 2
    for number, codec in enumerate(codecs):
        # The padding makes compression worth the producer's while.
        command = {"type": "org.put", "org": "keys", "meta": [number, "x" * 2000]}
        outsider.publish(command, key=f"key-{number}" if number else None, compression=codec)

    def ours(results):
        return [result for result in results if result["org"] == "keys"]

    found = outsider.read("results", lambda results: len(ours(results)) >= len(codecs))
    results = ours(record for _, record in found)
    assert sorted(result["meta"][0] for result in results if result["ok"]) == [*range(len(codecs))]


def test_whatever_is_not_a_command_is_answered_and_the_next_one_works(outsider):
    def command(name, **fields):
        return {"type": "org.put", "org": "messy", "command_id": name} | fields

    rejected = {
        "big": (command("big", meta="x" * 2**21), "too_large", "256 KiB"),
        "deep": (command("deep", meta=json.loads("[" * 40 + "]" * 40)), "too_large", "32"),
        "unknown": (command("unknown", type="job.runn"), "invalid", "job.run"),
        "misspelt": (command("misspelt", setings={}), "invalid", "settings"),
    }
    unreadable = [
        b"\xff\xfe garbage",
        b"",
        None,
        b"[1, 2]",
        b'{"type": "org.put", "org": "messy"',
        b'{"type": "org.put", "meta": ' + b"[" * 100_000 + b"]" * 100_000 + b"}",
        b'{"type": "worker.report", "org": "messy"}',
    ]
    outsider.publish(*unreadable, *(each[0] for each in rejected.values()), command("next"))

    found = outsider.read("results", lambda results: "next" in [r["command_id"] for r in results])
    results = {result["command_id"]: result for _, result in found}
    assert results["next"]["ok"]
    for name, (_, code, words) in rejected.items():
        assert (results[name]["ok"], results[name]["code"]) == (False, code)
        assert words in results[name]["message"]

    found = outsider.read("dead-letters", lambda letters: len(letters) >= len(unreadable))
    assert [letter["size"] for _, letter in found] == [len(value or b"") for value in unreadable]
    assert all(letter["reason"] for _, letter in found)
    query = "select code from ontick.command_results where org = 'messy' order by at"
    wait_for(lambda: len(outsider.sql(query)) == len(rejected) + 1)
