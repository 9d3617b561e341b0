"""MySQL or MariaDB as the source of a load."""

from collections.abc import Callable, Iterator, Sequence

from ...execution import RunFailed
from ..copying import CopySource
from ..names import Column
from .session import MySqlDatabase

_PORTABLE = {
    **dict.fromkeys(("tinyint", "tinyint unsigned", "smallint", "year"), "smallint"),
    **dict.fromkeys(("smallint unsigned", "mediumint", "mediumint unsigned", "int"), "integer"),
    **dict.fromkeys(("int unsigned", "bigint"), "bigint"),
    **dict.fromkeys(("bigint unsigned", "bit(64)"), "numeric(20,0)"),
    **dict.fromkeys(("blob", "geometry"), "bytea"),
    "bit(1)": "boolean",
    "float": "real",
    "double": "double precision",
    "date": "date",
    "datetime": "timestamp without time zone",
    "timestamp": "timestamp with time zone",
    # A TIME may be negative, or longer than a day.
    "time": "interval",
    "json": "json",
}


class MySqlCopySource(CopySource):
    def __init__(self, database: MySqlDatabase) -> None:
        self._database = database

    def portable_type(self, column: Column) -> str:
        if column.type.startswith("decimal"):
            return column.type.replace("decimal", "numeric")
        return _PORTABLE.get(column.type, "bigint" if column.type.startswith("bit") else "text")

    def read(self, columns: Sequence[Column], rows: str, batch_bytes: int) -> Iterator[bytearray]:
        link, writers, batch = self._database.link, list(map(self._writer, columns)), bytearray()
        with self._database.guarded():
            link.send(f"SELECT {', '.join(map(self._selected, columns))} {rows}")
            for row in link.rows():
                values = zip(writers, row, strict=True)
                batch += b",".join([b"" if data is None else write(data) for write, data in values])
                batch += b"\n"
                if len(batch) >= batch_bytes:
                    yield batch
                    batch = bytearray()
        if batch:
            yield batch

    def _writer(self, column: Column) -> Callable[[bytes], bytes]:
        """From a value as the server sends it, to its field in a batch."""

        def date_or_time(data: bytes) -> bytes:
            if data.startswith(b"0000") or b"-00" in data:
                raise RunFailed(
                    f"{column.name} has {data.decode()}, which is no date in other databases."
                    f" To load it as NULL, give the job sql that selects IF(YEAR({column.sql}) *"
                    f" MONTH({column.sql}) * DAY({column.sql}), {column.sql}, NULL) AS {column.sql}"
                )
            return data + b"+00" if column.type == "timestamp" else data

        if column.family == "time":
            return date_or_time
        if column.family in ("number", "float"):
            return bytes
        if self.portable_type(column) == "bytea":
            return lambda data: b"\\x" + data.hex().encode()
        return lambda data: b'"' + data.replace(b'"', b'""') + b'"'

    def _selected(self, column: Column) -> str:
        # The server writes a FLOAT with only six digits, but a DOUBLE with all that it has.
        if column.family == "float":
            return f"CAST({column.sql} AS DOUBLE)"
        if column.type == "timestamp" and self._database.zone:
            # CONVERT_TZ would start from the local time, which may stand for two instants.
            seconds = f"UNIX_TIMESTAMP({column.sql})"
            in_utc = f"TIMESTAMP '1970-01-01 00:00:00' + INTERVAL {seconds} SECOND"
            return f"IF({seconds} > 0, {in_utc}, CONCAT({column.sql}))"
        return f"CAST({column.sql} AS UNSIGNED)" if column.type.startswith("bit") else column.sql
