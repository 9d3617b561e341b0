import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import urlsplit

import psycopg
import pytest

from support.mariadb import mariadb
from support.stack import new_database
from support.warehouse import Warehouse


@pytest.fixture(scope="session")
def shared_databases(servers):
    """Two, made once: emptying a database is far quicker than making one."""
    with new_database(servers.database_url) as one, new_database(servers.database_url) as two:
        for url in (one, two):
            # No test may depend on the server's zone or styles.
            with psycopg.connect(url, autocommit=True) as connection:
                for setting in (
                    "timezone = 'Pacific/Auckland'",
                    "datestyle = 'SQL, DMY'",
                    "intervalstyle = 'sql_standard'",
                    "extra_float_digits = -3",
                    "bytea_output = 'escape'",
                ):
                    connection.execute(f"alter database {urlsplit(url).path[1:]} set {setting}")
        yield one, two


@pytest.fixture(scope="session")
def mariadb_url():
    with mariadb() as url:
        yield url


@pytest.fixture
def new_url(request, tmp_path):
    """Gives the URL of an empty database of any dialect."""
    made = []

    def make(dialect):
        made.append(dialect)
        if dialect == "duckdb":
            return f"duckdb:///{tmp_path}/file{len(made)}.duckdb"
        if dialect == "mysql":
            server, name = request.getfixturevalue("mariadb_url"), f"d{secrets.token_hex(4)}"
            Warehouse(f"{server}?ssl-mode=DISABLED").do(f"create database {name} charset utf8mb4")
            return f"{server}/{name}?ssl-mode=DISABLED"
        url = request.getfixturevalue("shared_databases")[made.count(dialect) - 1]
        with psycopg.connect(url, autocommit=True) as connection:
            for (schema,) in connection.execute(
                "select oid::regnamespace::text from pg_namespace"
                " where nspname !~ '^pg_' and nspname <> 'information_schema'"
            ):
                connection.execute(f"drop schema {schema} cascade")
            connection.execute("create schema public")
        return url

    return make


@pytest.fixture
def duck(new_url):
    return Warehouse(new_url("duckdb"))


@pytest.fixture
def postgres(new_url):
    return Warehouse(new_url("postgres"))


@pytest.fixture(params=["duckdb", "postgres"])
def db(request, new_url):
    return Warehouse(new_url(request.param))


@pytest.fixture
def mysql(new_url):
    return Warehouse(new_url("mysql"))


@pytest.fixture(params=["duckdb", "postgres", "mysql"])
def source(request, new_url):
    """Each database that can be read."""
    return Warehouse(new_url(request.param))


@pytest.fixture(
    params=[
        "postgres to duckdb",
        "postgres to postgres",
        "duckdb to duckdb",
        "duckdb to postgres",
        "duckdb to itself",
    ]
)
def ends(request, new_url):
    """An archive's source, and its target, which knows the source as `shop`."""
    source, _, target = request.param.split()
    url = new_url(source)
    return Warehouse(url), Warehouse(url if target == "itself" else new_url(target), shop=url)


@pytest.fixture
def threads():
    with ThreadPoolExecutor(8) as pool:
        yield pool


@pytest.fixture
def kept_open(request):
    """Opening a DuckDB file costs more than most runs in it, and runs share one that is open."""
    with ExitStack() as sessions:
        for name in {"db", "duck", "source"}.intersection(request.fixturenames):
            sessions.enter_context(request.getfixturevalue(name).session())
        yield
