"""Which tests need Kafka or PostgreSQL. One that this misses takes `@pytest.mark.server`."""

# `servers` is behind every fixture that gives a database or a stack. `postgres` asks for it only
# while it runs, and `home` is where `ontick up` starts servers of its own.
SERVER_FIXTURES = {"servers", "postgres", "home"}


def needs_server(item):
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return (
        not SERVER_FIXTURES.isdisjoint(item.fixturenames)
        or any(isinstance(each, str) and "postgres" in each.split() for each in parameters)
        # It starts servers of its own, with `support.stack.running`.
        or "running" in item.function.__code__.co_names
    )
