"""The one Kafka and the one PostgreSQL that a whole run of the tests shares."""

import asyncio
import base64
import hashlib
import hmac
import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch
from urllib.parse import urlsplit

import psycopg

from ontick.infra.kafka import producer
from ontick.infra.local.broker import Kafka
from ontick.infra.local.database import Postgres
from ontick.infra.local.programs import cache_dir, java, kafka_jars
from ontick.infra.settings import Settings
from ontick.infra.topics import open_topics
from support.stack import running

MEMORY = Path("/dev/shm")
# No test crashes these servers, so none can tell whether they write through to a disk.
POSTGRES = {
    "fsync": "off",
    "full_page_writes": "off",
    "max_connections": "400",
    "max_wal_size": "256MB",
    "shared_buffers": "64MB",
}
KAFKA = {"log.segment.delete.delay.ms": "1000"}


@contextmanager
def shared_servers():
    """Gives the path of an env file with their addresses, as ONTICK_TEST_STACK takes it."""
    with _scratch_folder() as name:
        folder = Path(name)
        kafka = Kafka(folder / "kafka", properties=KAFKA)
        postgres = Postgres(folder / "postgres", settings=POSTGRES)
        with running(kafka, postgres):
            _cheapen_sign_in(postgres.url)
            env = folder / "ontick.env"
            env.write_text(f"ONTICK_KAFKA={kafka.address}\nONTICK_DATABASE_URL={postgres.url}\n")
            yield env


def _scratch_folder():
    has_room = MEMORY.is_dir() and shutil.disk_usage(MEMORY).free > 4 * 2**30
    return tempfile.TemporaryDirectory(prefix="ontick-", dir=MEMORY if has_room else None)


def _cheapen_sign_in(url):
    """Stores the password with one round of SCRAM's hash, not 4,096: tests connect very often."""
    parts, salt = urlsplit(url), b"ontick"
    salted = hashlib.pbkdf2_hmac("sha256", parts.password.encode(), salt, 1)
    stored_key = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
    server_key = hmac.digest(salted, b"Server Key", "sha256")
    encoded = [base64.b64encode(each).decode() for each in (salt, stored_key, server_key)]
    with psycopg.connect(url) as connection:
        verifier = "SCRAM-SHA-256$1:{}${}:{}".format(*encoded)
        connection.execute(f"alter role {parts.username} password '{verifier}'")


@contextmanager
def kafka_class_archive():
    """Has every Kafka that starts in the block load its classes from an archive, made once.

    That saves a third of each start. Another Java, or other jars, ignore the archive.
    """
    version = f"{java()} {java().stat().st_mtime} {kafka_jars()}"
    archive = cache_dir() / f"test-classes-{hashlib.sha256(version.encode()).hexdigest()[:12]}.jsa"
    if not archive.exists():
        with _scratch_folder() as name:
            kafka = Kafka(Path(name))
            with _java_options("-XX:ArchiveClassesAtExit=classes.jsa"), running(kafka):
                asyncio.run(_commit_a_transaction(Settings(kafka=kafka.address, partitions=1)))
                kafka.stop(300)
            # By way of a name of its own, because another run may be making it too.
            Path(shutil.move(Path(name, "classes.jsa"), f"{archive}.{os.getpid()}")).replace(
                archive
            )
    with _java_options(f'-XX:SharedArchiveFile="{archive}"'):
        yield


def _java_options(option):
    theirs = os.environ.get("JAVA_TOOL_OPTIONS", "")
    return patch.dict(os.environ, JAVA_TOOL_OPTIONS=f"{theirs} {option} -Xlog:cds*=off")


async def _commit_a_transaction(settings):
    """So that the broker loads the classes that it works with, and not only those of its start."""
    topics = await open_topics(settings)
    async with producer(settings, transactional_id="classes") as client, client.transaction():
        await client.send_and_wait(topics.name("events"), b"")
