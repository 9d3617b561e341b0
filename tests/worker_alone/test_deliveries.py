"""Delivery slots, with real reports posted to a web server that answers when the test says."""

import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.stack import until


@pytest.fixture
def receiver():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(server.answers.get(timeout=90))
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answers = queue.Queue()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


async def test_reports_are_delivered_in_order_of_arrival_one_slot_at_a_time(
    stack, scheduler, receiver
):
    url = f"http://127.0.0.1:{receiver.server_port}/in"
    (stack.dir / "ontick.toml").write_text(f'[destinations.hook]\nurl = "{url}"\n')
    stack.worker("--delivery-slots", "1")

    def stages():
        return [(update.run_id, update.status) for update in scheduler.updates()]

    for name in "abcd":
        await scheduler.start(
            **{name: {"kind": "report", "sql": "select 1", "destination": "hook"}}
        )
        await until(lambda name=name: scheduler.updates(name))
    await scheduler.order(stop=[("b", 1)])
    await scheduler.outcome("b")
    for status in (200, 403, 200):
        receiver.answers.put(status)

    assert (await scheduler.outcome("d")).row_count == 1
    assert (await scheduler.outcome("c")).error_code == "delivery"
    assert stages() == [
        ("a", "delivery_queued"),
        ("a", "delivering"),
        ("b", "delivery_queued"),
        ("c", "delivery_queued"),
        ("d", "delivery_queued"),
        ("b", "stopped"),
        ("a", "succeeded"),
        ("c", "delivering"),
        ("c", "failed"),
        ("d", "delivering"),
        ("d", "succeeded"),
    ]
