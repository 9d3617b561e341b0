"""Health, readiness and metrics over HTTP, served from a thread so that a stall can be seen."""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from .errors import OntickError


class Health:
    """Each duty of a process says that it is making progress, and whether it can do its work."""

    def __init__(self) -> None:
        self._deadlines: dict[str, float] = {}
        self._obstacles: dict[str, str] = {}

    def beat(self, duty: str, within_seconds: float = 60) -> None:
        """The duty is stalled unless it beats again in that time."""
        self._deadlines[duty] = time.monotonic() + within_seconds

    def unready(self, duty: str, reason: str) -> None:
        self._obstacles[duty] = reason

    def ready(self, duty: str) -> None:
        self._obstacles.pop(duty, None)

    def forget(self, duty: str) -> None:
        self._deadlines.pop(duty, None)
        self.ready(duty)

    def stalls(self) -> list[str]:
        now = time.monotonic()
        return [f"{duty}: stalled" for duty, due in self._deadlines.copy().items() if due < now]

    def obstacles(self) -> list[str]:
        if not self._deadlines and not self._obstacles:
            return ["starting"]
        return self.stalls() + [f"{duty}: {why}" for duty, why in self._obstacles.copy().items()]


def serve_health(health: Health, host: str, port: int) -> None:
    checks = {"/healthz": health.stalls, "/readyz": health.obstacles}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if self.path == "/metrics":
                self._answer(200, generate_latest(), CONTENT_TYPE_LATEST)
            elif self.path in checks:
                faults = checks[self.path]()
                self._answer(503 if faults else 200, ("\n".join(faults or ["ok"]) + "\n").encode())
            else:
                self._answer(404, b"try /healthz, /readyz or /metrics\n")

        def _answer(
            self, status: int, body: bytes, kind: str = "text/plain; charset=utf-8"
        ) -> None:
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            """Probes come every few seconds, and are not worth a line each."""

    try:
        server = ThreadingHTTPServer((host, port), Handler)
    except OSError as error:
        raise OntickError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    threading.Thread(target=server.serve_forever, name="health", daemon=True).start()
