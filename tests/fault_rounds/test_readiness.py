"""What the roles say of themselves while Kafka is away."""

import json
from contextlib import suppress

import httpx

from ontick.infra.local.broker import Kafka
from ontick.infra.local.ports import HOST, claim_port
from support.stack import Stack, running, until

ROLES = [["serve", "scheduler"], ["serve", "projector"], ["worker"]]


def answer(port, path):
    with suppress(httpx.TransportError):
        return httpx.get(f"http://{HOST}:{port}{path}", trust_env=False).status_code


async def test_roles_are_alive_but_not_ready_until_kafka_is_back(tmp_path, database_url):
    ports = [claim_port() for _ in ROLES]

    async def all_answer(path, status, seconds=180):
        for port in ports:
            await until(lambda port=port: answer(port, path) == status, seconds, 0.5)

    with running(Kafka(tmp_path / "kafka")) as (kafka,):
        stack = Stack(kafka.address, database_url, tmp_path / "stack")
        stack.env["ONTICK_LOG_FORMAT"] = "json"
        try:
            for command, port in zip(ROLES, ports, strict=True):
                stack.start(*command, "--health-port", port)
            await all_answer("/readyz", 200)
            # Once it has all been decided, an idle scheduler has no commit that could fail.
            await until(lambda: stack.sql("select from ontick.workers"))
            kafka.kill()
            await all_answer("/readyz", 503, seconds=90)
            assert {answer(port, "/healthz") for port in ports} == {200}
            kafka.start()
            await all_answer("/readyz", 200)
            for process in stack.processes:
                assert process.stop() == 0
                lines = [json.loads(line) for line in process.log.splitlines()]
                assert {"warning", "info"} <= {line["level"] for line in lines}
        finally:
            print(stack.logs())
            stack.close()
