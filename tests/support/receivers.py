"""Servers on loopback that reports and notifications are sent to."""

import asyncio
import email
import email.policy
import json
import socket
import ssl
import threading
from collections import deque
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl

import asyncssh
import trustme
from aiosmtpd.smtp import SMTP, AuthResult

HOST = "127.0.0.1"


@contextmanager
def closed_port():
    """A port of ours that refuses connections, and that nothing else can take meanwhile."""
    with socket.socket() as held:
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind((HOST, 0))
        yield held.getsockname()[1]


def server_tls(folder):
    """A server's context, and the file of the authority that vouches for it."""
    authority = trustme.CA()
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(HOST).configure_cert(context)
    authority.cert_pem.write_to_path(folder / "ca.pem")
    return context, folder / "ca.pem"


@contextmanager
def _serving(listen):
    """Runs an asyncio server on a thread, and gives its port."""
    ready, state = threading.Event(), SimpleNamespace()

    async def main():
        state.loop, state.stop = asyncio.get_running_loop(), asyncio.Event()
        try:
            server = await listen()
            state.port = server.sockets[0].getsockname()[1]
        finally:
            ready.set()
        await state.stop.wait()
        server.close()

    thread = threading.Thread(target=lambda: asyncio.run(main()), daemon=True)
    thread.start()
    ready.wait()
    try:
        yield state.port
    finally:
        state.loop.call_soon_threadsafe(state.stop.set)
        thread.join()


class Mailbox:
    """`replies` maps an address to what the server answers it with, instead of taking it.

    The reply may be HANG. `data_replies` are given, last first, to the next messages.
    """

    HANG = "hang"

    def __init__(self):
        self.mail, self.replies, self.asked, self.data_replies = [], {}, [], []
        self.open = threading.Event()
        self.open.set()

    def to(self, address):
        return [each.message for each in self.mail if address in each.recipients]

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        self.asked.append(address)
        reply = self.replies.get(address)
        if reply == self.HANG:
            await asyncio.Event().wait()
        if reply := reply.pop() if isinstance(reply, list) and reply else reply:
            return reply
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        if self.data_replies:
            return self.data_replies.pop()
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        encrypted = server.transport.get_extra_info("ssl_object") is not None
        self.mail.append(
            SimpleNamespace(recipients=envelope.rcpt_tos, message=message, encrypted=encrypted)
        )
        while not self.open.is_set():
            await asyncio.sleep(0.02)
        return "250 OK"


@contextmanager
def smtp_server(port=0, starttls=None, implicit_tls=None, login=None):
    box = Mailbox()

    def check(server, session, envelope, mechanism, given):
        success = (given.login.decode(), given.password.decode()) == login
        return AuthResult(success=success, handled=False)

    def protocol():
        return SMTP(
            box,
            hostname="test",
            tls_context=starttls,
            enable_SMTPUTF8=True,
            authenticator=check,
            auth_required=login is not None,
            auth_require_tls=starttls is not None,
        )

    def listen():
        return asyncio.get_running_loop().create_server(protocol, HOST, port, ssl=implicit_tls)

    with _serving(listen) as box.port:
        box.url = f"{'smtps' if implicit_tls else 'smtp'}://{HOST}:{box.port}"
        yield box


@contextmanager
def sftp_server(root):
    """User `drop` gets in with the password `s3cret/pw` or with `client_key`."""
    host_key, client_key = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
    root.mkdir(exist_ok=True)
    state = SimpleNamespace(root=root, client_key=client_key, logins=0, on_write=None)
    state.host_key = host_key.export_public_key().decode().strip()

    class Gate(asyncssh.SSHServer):
        def password_auth_supported(self):
            return True

        def validate_password(self, username, password):
            state.logins += 1
            return (username, password) == ("drop", "s3cret/pw")

    class Files(asyncssh.SFTPServer):
        def __init__(self, channel):
            super().__init__(channel, chroot=bytes(root))

        def write(self, file, offset, data):
            if state.on_write:
                state.on_write(self.channel.get_connection())
            return super().write(file, offset, data)

    def listen():
        return asyncssh.listen(
            HOST,
            0,
            server_factory=Gate,
            server_host_keys=[host_key],
            authorized_client_keys=asyncssh.import_authorized_keys(
                client_key.export_public_key().decode()
            ),
            sftp_factory=Files,
            gss_host=None,
        )

    with _serving(listen) as state.port:
        state.settings = {
            "url": f"sftp://drop:s3cret%2Fpw@{HOST}:{state.port}/in/box",
            "host_key": state.host_key,
        }
        state.folder = root / "in" / "box"
        yield state


class Web:
    """Keeps each request. Answers from `script` while that lasts, and then as `answer` says."""

    HANG = object()

    def __init__(self):
        self.requests, self.script, self.closing = [], deque(), threading.Event()

    def answer(self, request):
        return 200, {}, b"ok"


class Slack(Web):
    """A stand-in that gives the replies which Slack documents for its external upload."""

    TOKEN = "xoxb-test-token"

    def __init__(self):
        super().__init__()
        self.uploads, self.shared = {}, []

    def answer(self, request):
        if request.path.startswith("/upload/v1/"):
            self.uploads[request.path.rpartition("/")[2]].content = request.body
            return 200, {}, f"OK - {len(request.body)}".encode()
        reply = self._call(request, dict(parse_qsl(request.body.decode())))
        return 200, {"Content-Type": "application/json"}, json.dumps(reply).encode()

    def _call(self, request, form):
        if request.headers["Authorization"] != f"Bearer {self.TOKEN}":
            return {"ok": False, "error": "invalid_auth"}
        if request.path == "/api/files.getUploadURLExternal":
            file_id = f"F{len(self.uploads):010}"
            self.uploads[file_id] = SimpleNamespace(name=form["filename"], size=int(form["length"]))
            return {"ok": True, "upload_url": f"{self.url}/upload/v1/{file_id}", "file_id": file_id}
        if request.path != "/api/files.completeUploadExternal":
            return {"ok": False, "error": "unknown_method"}
        channels = (form.get("channel_id") or form["channels"]).split(",")
        if "C0NOTINVITED" in channels:
            return {"ok": False, "error": "not_in_channel"}
        [file] = json.loads(form["files"])
        upload = self.uploads[file["id"]]
        if len(upload.content) != upload.size:
            return {"ok": False, "error": "file_not_found"}
        upload.channels, upload.title = channels, file["title"]
        upload.comment = form["initial_comment"]
        self.shared.append(upload)
        return {"ok": True, "files": [file]}


@contextmanager
def web_server(web=None, tls=None):
    web = web or Web()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            request = SimpleNamespace(path=self.path, headers=self.headers, body=body)
            web.requests.append(request)
            reply = web.script.popleft() if web.script else web.answer(request)
            if reply is Web.HANG:
                web.closing.wait()
                return
            status, headers, content = reply
            with suppress(OSError):
                self.send_response(status)
                for name, value in (headers | {"Content-Length": len(content)}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content)

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        web.url = f"{'https' if tls else 'http'}://{HOST}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield web
        finally:
            web.closing.set()
            server.shutdown()
