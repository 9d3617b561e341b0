"""How `ontick up` looks after its processes."""

import os
import signal

from ontick.infra.local import broker, child
from ontick.infra.local.broker import Kafka
from ontick.infra.local.services import MAX_SHOWN_BYTES, Service
from ontick.infra.local.supervisor import Supervisor, trimming_logs
from support.stack import until


async def test_a_kafka_that_stays_without_ever_listening_is_started_again(tmp_path, monkeypatch):
    monkeypatch.setattr(broker, "STUCK_SECONDS", 0.5)
    monkeypatch.setattr(broker, "_PROBE_SECONDS", 0.1)
    (tmp_path / "data").mkdir()
    said, kafka = [], Kafka(tmp_path)
    supervisor = Supervisor(said.append)
    kafka.launch()
    try:
        kafka.send_signal(signal.SIGSTOP)
        first = kafka.pid
        await until(lambda: supervisor.check(kafka) or kafka.pid != first)
        assert "failed without exiting" in said[0]
    finally:
        kafka.stop(0)


async def test_a_log_stays_bounded_while_its_process_prints_on(tmp_path, monkeypatch):
    monkeypatch.setattr(child, "MAX_LOG_BYTES", 100_000)
    service = Service("worker", tmp_path, [], {}, tmp_path)
    older = tmp_path / "worker.log.1"
    # It prints three times the limit, waits for the log to be trimmed, and does so again.
    script = """for word in first second; do
        yes $word | head -n 50000 > burst; cat burst
        until [ $(wc -c < worker.log) -le 100000 ]; do sleep 0.05; done
    done; echo last"""
    service.spawn(["sh", "-c", script], cwd=tmp_path, env=os.environ)
    try:
        await until(lambda: service.log_path.stat().st_size >= 300_000)
        shown = service.new_lines()
        assert shown[0] == f"… more in {service.log_path}"
        assert len("".join(shown[1:])) <= MAX_SHOWN_BYTES
        with trimming_logs(lambda: [service]):
            await until(lambda: not service.alive)
        assert older.stat().st_size == 100_000
        assert older.read_text().count("second") > 10_000
        assert service.log_path.stat().st_size <= 100_005
        assert service.new_lines()[-1] == "last"
    finally:
        service.stop(0)
        service.discard()
