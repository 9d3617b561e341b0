"""ontick on real Kafka and PostgreSQL, for tests and benchmarks."""

import asyncio
import inspect
import os
import secrets
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import asyncpg
import psutil
import psycopg

from ontick.infra.local.broker import Kafka
from ontick.infra.local.child import Child
from ontick.infra.local.database import Postgres
from ontick.infra.settings import Settings, load_settings
from ontick.infra.topics import admin_client

ONTICK = [sys.executable, "-m", "ontick"]


async def until(probe, timeout=90, interval=0.05):
    """Polls a sync or async probe until it is truthy, and returns that."""
    started = time.monotonic()
    while True:
        value = probe()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        if (waited := time.monotonic() - started) > timeout:
            raise AssertionError(f"still {value!r} after {timeout} s")
        # Many probes open a connection, so a long wait asks less often.
        await asyncio.sleep(max(interval, min(waited / 10, 0.5)))


def read_env(path):
    return dict(line.split("=", 1) for line in Path(path).read_text().splitlines() if "=" in line)


def clean_environment():
    """This process's, without whatever would point ontick at the developer's own stack."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("ONTICK_") or name in ("ONTICK_CACHE", "ONTICK_FETCH_PROGRAMS")
    }


@dataclass(frozen=True)
class Servers:
    """Bootstrap servers, and a PostgreSQL URL with the right to create databases."""

    kafka: str
    database_url: str

    @classmethod
    def from_env_file(cls, path):
        env = read_env(path)
        return cls(env["ONTICK_KAFKA"], env["ONTICK_DATABASE_URL"])


@contextmanager
def running(*servers):
    """Starts Kafka and Postgres objects together, and kills them afterwards."""
    try:
        for server in servers:
            server.launch()
        for server in servers:
            server.wait_ready()
        yield servers
    finally:
        for server in servers:
            server.stop(10 if isinstance(server, Postgres) else 0)


@contextmanager
def start_servers(folder):
    """New servers, or those that the env file named by ONTICK_TEST_STACK describes."""
    if shared := os.environ.get("ONTICK_TEST_STACK"):
        yield Servers.from_env_file(shared)
        return
    with running(Kafka(folder / "kafka"), Postgres(folder / "postgres")) as (kafka, postgres):
        yield Servers(kafka.address, postgres.url)


@contextmanager
def new_database(admin_url):
    name = f"test_{secrets.token_hex(6)}"
    with psycopg.connect(admin_url, autocommit=True) as connection:
        connection.execute(f"create database {name}")
    try:
        yield urlsplit(admin_url)._replace(path=f"/{name}").geturl()
    finally:
        with psycopg.connect(admin_url, autocommit=True) as connection:
            connection.execute(f"drop database if exists {name} with (force)")


class Stack:
    """A new topic prefix, and the `ontick` processes that use it.

    `env` is what those processes get, and can be changed before one starts. `settings` is read
    afresh from `env` and from `dir`/ontick.toml.
    """

    # The tests put a fork server's here. Benchmarks measure processes that start as users' do.
    popen = subprocess.Popen

    def __init__(self, kafka, database_url, folder):
        self.dir = Path(folder)
        self.dir.mkdir(parents=True, exist_ok=True)
        self.prefix = f"test-{secrets.token_hex(6)}"
        self.database_url = database_url
        self.env = clean_environment() | {
            "ONTICK_KAFKA": kafka,
            "ONTICK_DATABASE_URL": database_url,
            "ONTICK_PREFIX": self.prefix,
            "ONTICK_PARTITIONS": "2",
            "ONTICK_DATA": str(self.dir / "no-local-stack"),
        }
        self.processes = []
        (self.dir / "ontick.toml").touch()

    @property
    def settings(self):
        return load_settings({"ONTICK_CONFIG": str(self.dir / "ontick.toml")} | self.env)

    def start(self, *args, env=None, program=ONTICK):
        """A Child: pid, log, alive, returncode, kill(), stop(), send_signal(), wait()."""
        args = [str(arg) for arg in args]
        words = "-".join(arg for arg in args[:3] if arg.isalpha())
        process = Child(f"{len(self.processes) + 1}-{words}", self.dir / "logs", popen=self.popen)
        process.spawn([*program, *args], cwd=self.dir, env=self.env | (env or {}))
        self.processes.append(process)
        return process

    def serve(self, *roles, env=None):
        return self.start("serve", *roles, env=env)

    def worker(self, *args, env=None):
        return self.start("worker", *args, env=env)

    def cli(self, *args, env=None, timeout=120, input=""):
        """Runs a command to its end, and gives a CompletedProcess with its output as text."""
        command = [*ONTICK, *map(str, args)]
        with ExitStack() as files:
            stdin, stdout, stderr = (
                files.enter_context(tempfile.TemporaryFile("w+")) for _ in range(3)
            )
            stdin.write(input)
            stdin.seek(0)
            streams = {"stdin": stdin, "stdout": stdout, "stderr": stderr}
            process = self.popen(command, cwd=self.dir, env=self.env | (env or {}), **streams)
            try:
                status = process.wait(timeout)
            finally:
                process.kill()
            stdout.seek(0)
            stderr.seek(0)
            return subprocess.CompletedProcess(command, status, stdout.read(), stderr.read())

    async def sql(self, query, *args):
        """The rows. None are found, so that `until` can wait, before the schema is made."""
        connection = await asyncpg.connect(self.database_url)
        try:
            return await connection.fetch(query, *args)
        except (asyncpg.UndefinedTableError, asyncpg.InvalidSchemaNameError):
            if await connection.fetchval("select to_regclass('ontick.runs') is null"):
                return []
            return await connection.fetch(query, *args)
        finally:
            await connection.close()

    def client(self, **options):
        from ontick import Client

        return Client(self.settings, **options)

    def logs(self, lines=60):
        return "\n".join(
            f"--- {process.name} (exit status {process.returncode}) ---\n"
            + "\n".join(process.log.splitlines()[-lines:])
            for process in self.processes
        )

    def close(self):
        """Kills the processes, with all that they started."""

        for process in self.processes:
            try:
                family = psutil.Process(process.pid).children(True) if process.alive else []
            except psutil.Error:
                family = []
            for member in family:
                with suppress(psutil.Error):
                    member.kill()
            process.reap()


def delete_topics(kafka, prefix):
    async def delete():
        async with admin_client(Settings(kafka=kafka)) as admin:
            if ours := [name for name in await admin.list_topics() if name.startswith(prefix)]:
                await admin.delete_topics(ours)

    # In a thread, because the caller's may be running an event loop.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(asyncio.run, delete()).result()
