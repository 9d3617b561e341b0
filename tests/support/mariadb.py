"""A real MariaDB on loopback, in a folder of its own."""

import getpass
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from ontick.infra.local.child import Child
from ontick.infra.local.ports import HOST, claim_port, release_port

# No test crashes it, so it need not write through to a disk.
QUICK = ("--innodb-log-file-size=4M", "--innodb-buffer-pool-size=16M", "--debug-no-sync")
# No test may depend on the server's zone, its rules of quoting or its limit on rows.
AWKWARD = (
    "--default-time-zone=+13:00",
    "--sql-mode=ANSI,NO_BACKSLASH_ESCAPES,STRICT_ALL_TABLES",
    "--character-set-server=latin1",
)
# A new server knows no zone by name. This is one, with its changes of 2025.
NEW_YORK = """use mysql;
insert into time_zone values (1, 'N');
insert into time_zone_name values ('America/New_York', 1);
insert into time_zone_transition_type values (1, 0, -18000, 0, 'EST'), (1, 1, -14400, 1, 'EDT');
insert into time_zone_transition values (1, 1741503600, 1), (1, 1762063200, 0);
"""


@contextmanager
def mariadb():
    """Gives a URL, with no database, for an account that may do anything."""
    path = os.pathsep.join([*os.get_exec_path(), "/usr/sbin"])
    server, installer = (
        shutil.which(name, path=path) for name in ("mariadbd", "mariadb-install-db")
    )
    assert server and installer, "install MariaDB, as tests/install-system-packages does"
    port, password = claim_port(), secrets.token_hex(8)
    with tempfile.TemporaryDirectory(prefix="ontick-mariadb-") as name:
        folder = Path(name)
        common = ["--no-defaults", f"--datadir={folder}/data", f"--tmpdir={folder}", *QUICK]
        subprocess.run([installer, *common, "--skip-test-db"], check=True, capture_output=True)
        (folder / "init.sql").write_text(
            f"grant all on *.* to tester@'{HOST}' identified by '{password}';\n"
            f"set global sql_select_limit = 2;\n{NEW_YORK}"
        )
        process = Child("mariadb", folder, signal.SIGKILL)
        process.spawn(
            [
                *(server, *common, *AWKWARD, f"--user={getpass.getuser()}", "--skip-name-resolve"),
                *(f"--bind-address={HOST}", f"--port={port}", f"--socket={folder}/socket"),
                f"--init-file={folder}/init.sql",
            ]
        )
        try:
            process.wait_until(lambda: "ready for connections" in process.log)
            yield f"mariadb://tester:{password}@{HOST}:{port}"
        finally:
            process.stop()
            release_port(port)
