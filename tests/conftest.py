"""Real Kafka and PostgreSQL, started only for the tests that ask for them."""

import os
import signal
import sys
from contextlib import closing

import pytest

from support.forking import ForkServer
from support.marks import needs_server
from support.servers import shared_servers
from support.stack import Servers, Stack, delete_topics, new_database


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
def servers():
    if given := os.environ.get("ONTICK_TEST_STACK"):
        yield Servers.from_env_file(given)
    else:
        with shared_servers() as env_file:
            yield Servers.from_env_file(env_file)


@pytest.fixture(scope="session", autouse=True)
def _fork_server():
    with closing(ForkServer()) as server, pytest.MonkeyPatch.context() as patch:
        patch.setattr(Stack, "popen", server.popen)
        yield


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
