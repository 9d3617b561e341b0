"""What each test needs, read from its fixtures, and how a parallel run deals the tests out."""

import pytest

# `servers` is behind every fixture that gives a database or a stack. `postgres` asks for it only
# while it runs, and `home` is where `ontick up` starts servers of its own.
SERVER_FIXTURES = {"servers", "postgres", "home"}


def needs_server(item):
    """A test that this misses takes `@pytest.mark.server`."""
    return (
        not SERVER_FIXTURES.isdisjoint(item.fixturenames)
        or _has_parameter(item, "postgres")
        or _needs_mariadb(item)
        or _starts_servers(item)
    )


def _has_parameter(item, word):
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return any(isinstance(each, str) and word in each.split() for each in parameters)


def _needs_mariadb(item):
    return "mysql" in item.fixturenames or _has_parameter(item, "mysql")


def _starts_servers(item):
    """With `support.stack.running`, in the test itself or in one of its fixtures."""
    functions = [item.function, *(fixture.func for fixture in _fixtures(item))]
    return any("running" in function.__code__.co_names for function in functions)


def _fixtures(item):
    return [overrides[-1] for overrides in item._fixtureinfo.name2fixturedefs.values()]


def arrange(items):
    """Puts the slowest kinds of test first, so that none is left to run alone at the end.

    The tests of a file go to one process together, where they share its module fixtures. A test
    that starts processes of its own, and shares none, can go to any.
    """
    groups = {}
    for item in items:
        shares = any(fixture.scope == "module" for fixture in _fixtures(item))
        starts = _starts_servers(item) or not {"stack", "home"}.isdisjoint(item.fixturenames)
        if starts and not shares:
            groups[item.nodeid] = [item]
        else:
            # All that use MariaDB go to one process, so that it is started only once.
            file = f"{item.path.parent.name}/{item.path.name}"
            name = "mariadb" if _needs_mariadb(item) else file
            item.add_marker(pytest.mark.xdist_group(name))
            groups.setdefault(name, []).append(item)
    slowest_first = sorted(groups.values(), key=lambda group: -max(map(_slowness, group)))
    items[:] = [item for group in slowest_first for item in group]


def _slowness(item):
    if marker := item.get_closest_marker("slow"):
        return marker.args[0]
    if _starts_servers(item) or "home" in item.fixturenames:
        return 20
    if item.get_closest_marker("server"):
        return 10 if any(fixture.scope == "module" for fixture in _fixtures(item)) else 2
    return 1
