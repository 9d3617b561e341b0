"""Real Kafka and PostgreSQL, shared by all the tests of a run, however many processes it has."""

import gc
import os
import signal
import sys
from contextlib import ExitStack, closing

import pytest

from support.forking import ForkServer
from support.marks import arrange, needs_server
from support.servers import kafka_class_archive, shared_servers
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


def _wants_servers(config):
    return "not server" not in config.option.markexpr


def pytest_xdist_auto_num_workers(config):
    """Tests on servers spend most of their time waiting, so they get more processes than cores."""
    return min(os.cpu_count(), 8) + (4 if _wants_servers(config) else 0)


def pytest_sessionstart(session):
    """In a parallel run, the first process starts the servers, and the others inherit the names."""
    config = session.config
    if config.pluginmanager.has_plugin("dsession") and _wants_servers(config):
        cleanup = ExitStack()
        config.add_cleanup(cleanup.close)
        cleanup.enter_context(kafka_class_archive())
        if not os.environ.get("ONTICK_TEST_STACK"):
            os.environ["ONTICK_TEST_STACK"] = str(cleanup.enter_context(shared_servers()))


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Collecting makes millions of objects that last to the end: the collector can ignore them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in filter(needs_server, items):
        item.add_marker(pytest.mark.server)
    if hasattr(config, "workerinput"):
        arrange(items)


@pytest.fixture(scope="session")
def servers(pytestconfig):
    assert _wants_servers(pytestconfig), "this test needs @pytest.mark.server"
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
