"""A real PgBouncer on loopback, in front of the tests' PostgreSQL."""

import os
import shutil
import signal
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ontick.infra.local.account import hand_over, unprivileged
from ontick.infra.local.child import Child
from ontick.infra.local.ports import HOST, claim_port, release_port


@contextmanager
def pgbouncer(database_url, pool_mode="transaction", **settings):
    """Gives the URL of the same database by way of PgBouncer.

    `settings` are more lines for its [pgbouncer] section, such as `default_pool_size=1`.
    """
    program = shutil.which("pgbouncer", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))
    assert program, "install PgBouncer, as tests/install-system-packages does"
    url, port = urlsplit(database_url), claim_port()
    settings = {
        "listen_addr": HOST,
        "listen_port": port,
        "unix_socket_dir": "",
        "auth_type": "scram-sha-256",
        "auth_file": "users.txt",
        "pool_mode": pool_mode,
    } | settings
    # PgBouncer refuses to run as root, and no other account can enter pytest's own folders.
    with tempfile.TemporaryDirectory(prefix="ontick-pgbouncer-") as name:
        folder = Path(name)
        (folder / "users.txt").write_text(f'"{unquote(url.username)}" "{unquote(url.password)}"\n')
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host={url.hostname} port={url.port}\n[pgbouncer]\n"
            + "".join(f"{key} = {value}\n" for key, value in settings.items())
        )
        hand_over(folder)
        # From version 1.23, SIGTERM waits for the clients to leave.
        process = Child("pgbouncer", folder, signal.SIGQUIT)
        process.spawn([program, "pgbouncer.ini"], cwd=folder, **unprivileged())
        try:
            process.wait_until(lambda: "process up" in process.log)
            yield url._replace(netloc=f"{url.username}:{url.password}@{HOST}:{port}").geturl()
        finally:
            process.stop()
            release_port(port)
