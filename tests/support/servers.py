"""The one Kafka and the one PostgreSQL that a whole run of the tests shares."""

import base64
import hashlib
import hmac
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psycopg

from ontick.infra.local.broker import Kafka
from ontick.infra.local.database import Postgres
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
    has_room = MEMORY.is_dir() and shutil.disk_usage(MEMORY).free > 4 * 2**30
    with tempfile.TemporaryDirectory(prefix="ontick-", dir=MEMORY if has_room else None) as name:
        folder = Path(name)
        kafka = Kafka(folder / "kafka", properties=KAFKA)
        postgres = Postgres(folder / "postgres", settings=POSTGRES)
        with running(kafka, postgres):
            _cheapen_sign_in(postgres.url)
            env = folder / "ontick.env"
            env.write_text(f"ONTICK_KAFKA={kafka.address}\nONTICK_DATABASE_URL={postgres.url}\n")
            yield env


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
