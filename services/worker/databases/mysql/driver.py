"""Connecting with PyMySQL, and every use of its private attributes."""

import socket
import ssl
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, unquote_to_bytes, urlsplit

import pymysql
from pymysql.connections import Connection as DriverConnection
from pymysql.constants import CLIENT, ER
from pymysql.cursors import SSCursor

from .....infra.settings import Connection
from ...execution import RunFailed

__all__ = ["DriverConnection", "Link", "RawRow", "connect", "options", "set_zone"]

CONNECT_SECONDS = 10
_FILES = ("ssl-ca", "ssl-cert", "ssl-key", "socket")
_SSL_MODES = ("DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY")
_WHICH_SERVER = "SELECT CONCAT_WS(' ', @@hostname, @@port, @@server_id)"

# Each value as the server sent it.
RawRow = tuple[bytes | None, ...]


def options(name: str, connection: Connection, base_dir: Path) -> dict[str, Any]:
    """PyMySQL's arguments. No error quotes the URL, because it holds the password."""
    try:
        url = urlsplit(connection.url.get_secret_value().strip())
        port, given = url.port, dict(parse_qsl(url.query, keep_blank_values=True))
        # A bare /, ? or # in a password moves the rest of it past the host.
        if "@" in url.path + url.query or url.fragment or not (url.hostname or "socket" in given):
            raise ValueError
    except ValueError:
        raise RunFailed(
            f"The url of the connection {name!r} must be mysql://USER:PASSWORD@HOST/DATABASE. "
            "In a user name or a password, write / as %2F, ? as %3F, # as %23 and % as %25"
        ) from None
    mode = given.pop("ssl-mode", "VERIFY_IDENTITY" if "ssl-ca" in given else "PREFERRED").upper()
    if mode not in _SSL_MODES or given.keys() - _FILES:
        raise RunFailed(
            f"The url of the connection {name!r} may have only {', '.join(_FILES)} and ssl-mode,"
            f" which is one of {', '.join(_SSL_MODES)}"
        )
    files = {key: str(base_dir / Path(path).expanduser()) for key, path in given.items()}
    try:
        context = _tls_context(mode, files)
    except OSError as error:
        raise RunFailed(f"The certificates of {name!r} cannot be read: {error}") from None
    return {
        "host": url.hostname,
        "port": port,
        "unix_socket": files.get("socket"),
        "user": unquote(url.username or ""),
        "password": unquote_to_bytes(url.password or ""),
        "database": unquote(url.path[1:]) or None,
        "ssl": context,
        "ssl_disabled": mode == "DISABLED",
    }


def _tls_context(mode: str, files: dict[str, str]) -> ssl.SSLContext | None:
    """With none, PyMySQL uses TLS if the server offers it, and verifies nothing."""
    if mode == "DISABLED" or (mode == "PREFERRED" and "ssl-cert" not in files):
        return None
    context = ssl.create_default_context(cafile=files.get("ssl-ca"))
    # The certificates that MySQL makes for itself fail the strict checks of Python 3.13.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.check_hostname = mode == "VERIFY_IDENTITY"
    context.verify_mode = ssl.CERT_REQUIRED if mode.startswith("VERIFY") else ssl.CERT_NONE
    if "ssl-cert" in files:
        context.load_cert_chain(files["ssl-cert"], files.get("ssl-key"))
    return context


def connect(name: str, arguments: dict[str, Any]) -> DriverConnection:
    try:
        connection: Any = pymysql.connect(
            charset="utf8mb4",
            autocommit=True,
            program_name="ontick",
            connect_timeout=CONNECT_SECONDS,
            # The time-out for connecting does not cover the wait for the server's greeting.
            read_timeout=CONNECT_SECONDS,
            **arguments,
        )
    except pymysql.Error as error:
        raise RunFailed(f"Could not connect to {name!r}: {error.args[-1]}") from None
    connection._read_timeout = None
    opened: DriverConnection = connection
    return opened


def set_zone(connection: DriverConnection, name: str, zone: str | None) -> None:
    """A fixed offset would not do for a zone: it is wrong across a change of the clocks."""
    try:
        connection.query(f"SET time_zone = {connection.escape(zone or '+00:00')}")
    except pymysql.Error as error:
        if error.args[0] != ER.UNKNOWN_TIME_ZONE:
            raise RunFailed(f"Could not connect to {name!r}: {error.args[-1]}") from None
        raise RunFailed(
            f"The server of {name!r} does not know the job's time zone, {zone}. Load its zone"
            " tables: mysql_tzinfo_to_sql /usr/share/zoneinfo | mysql -u root mysql"
        ) from None


class Link:
    """A connection that holds one row at a time in memory, and converts no value."""

    def __init__(self, name: str, arguments: dict[str, Any]) -> None:
        self._name = name
        self._arguments = arguments | {
            "conv": {},
            "use_unicode": False,
            # With FOUND_ROWS, an UPDATE counts the rows that it matched, as in other databases.
            "client_flag": CLIENT.MULTI_STATEMENTS | CLIENT.FOUND_ROWS,
            "cursorclass": SSCursor,
        }
        self._connection: Any = connect(name, self._arguments)
        self._server: RawRow | None = None

    @property
    def is_open(self) -> bool:
        return bool(self._connection.open)

    @property
    def is_mariadb(self) -> bool:
        return "MariaDB" in self._connection.get_server_info()

    @property
    def fields(self) -> list[Any]:
        """The server's description of each column of the current result."""
        return list(getattr(self._connection._result, "fields", ()))

    @property
    def affected_rows(self) -> int:
        return int(self._connection._result.affected_rows or 0)

    def set_zone(self, zone: str | None) -> None:
        set_zone(self._connection, self._name, zone)

    def note_server(self) -> None:
        self.send(_WHICH_SERVER)
        [self._server] = self.rows()

    def send(self, sql: str) -> None:
        self._abandon_unread_rows()
        if not self.is_open:
            raise pymysql.InterfaceError("The connection is closed")
        self._connection.query(sql, unbuffered=True)

    def rows(self) -> Iterator[RawRow]:
        result = self._connection._result
        try:
            yield from iter(result._read_rowdata_packet_unbuffered, None)
        except pymysql.Error:
            result.unbuffered_active = False
            raise

    def next_result(self) -> bool:
        """Moves to the next result of a procedure or of several statements, if there is one."""
        if has_next := bool(self._connection._result.has_next):
            self._connection.next_result(unbuffered=True)
        return has_next

    def kill(self) -> None:
        """Ends the session from another thread. KILL QUERY would let SLEEP() return a value."""
        with suppress(RunFailed, pymysql.Error), connect(self._name, self._arguments) as other:
            cursor = other.cursor()
            cursor.execute(_WHICH_SERVER)
            # Behind a load balancer, this may be another server, where the id is someone else's.
            if [*cursor.fetchall()] == [self._server]:
                cursor.execute(f"KILL CONNECTION {self._connection.thread_id()}")
        if held := self._connection._sock:
            with suppress(OSError):
                socket.socket.shutdown(held, socket.SHUT_RDWR)

    def close(self) -> None:
        self._abandon_unread_rows()
        with suppress(pymysql.Error):
            self._connection.close()

    def _abandon_unread_rows(self) -> None:
        """A server sends every row of a result unless its session ends, and there may be no end."""
        result = self._connection._result
        if result is not None and result.unbuffered_active:
            result.unbuffered_active = False
            self.kill()
            self._connection._force_close()
