"""Real Kafka and PostgreSQL, started only for the tests that ask for them."""

import os
import shutil
import signal
import sys

import pytest

from support.marks import needs_server
from support.stack import Stack, delete_topics, new_database, start_servers


def pytest_configure():
    # Container images often turn the bytecode cache off, and every process that a test starts would
    # then compile ontick afresh.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False
    # A terminated test run must still stop its servers, as an interrupted one does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A shell starts a background job deaf to Ctrl-C, and the processes under test would inherit it.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in filter(needs_server, items):
        item.add_marker(pytest.mark.server)


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("servers")
    with start_servers(folder) as started:
        yield started
    shutil.rmtree(folder)


@pytest.fixture
def database_url(servers):
    with new_database(servers.database_url) as url:
        yield url


@pytest.fixture
def stack(servers, database_url, tmp_path):
    made = Stack(servers.kafka, database_url, tmp_path / "stack")
    yield made
    made.close()
    delete_topics(servers.kafka, made.prefix)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """A failure shows the logs of every Stack among the test's fixtures."""
    report = yield
    if report.failed:
        for name, value in (getattr(item, "funcargs", None) or {}).items():
            if isinstance(value, Stack):
                report.sections.append((f"processes of {name}", value.logs()))
    return report
