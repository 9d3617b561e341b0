"""One attempt's log: masks what is written, and keeps its start and its end until they are sent."""

import codecs
import io
import threading
from collections.abc import Callable
from time import monotonic

from ...events.run_logs import KEPT_BYTES, MAX_CHUNK_BYTES, visible
from ...events.work import MAX_LOG_TAIL_BYTES
from .secret_values import Secrets

# A longer line is broken. At four bytes a character, it still fits in a chunk.
MAX_LINE_CHARACTERS = 16_000
# After its first MiB, an attempt sends only this much while it runs: always the newest lines.
LIVE_BYTES_A_SECOND = 8 * 1024
_TAIL_LINES = 20
_NO_SECRETS = Secrets()


class AttemptLog:
    """Any thread may write to it. A write never blocks and never raises."""

    def __init__(
        self,
        secrets: Secrets = _NO_SECRETS,
        on_first_write: Callable[["AttemptLog"], None] = lambda _: None,
    ) -> None:
        """Nothing needs to look at a log before it has called `on_first_write`."""
        self.closed = False
        self.secrets = secrets
        self._on_first_write = on_first_write
        self._lock = threading.RLock()
        self._decoder: io.IncrementalNewlineDecoder | None = None
        # The line that has no end yet. It is not masked, since a secret may be half written.
        self._partial = ""
        # The lines that begin in the first KEPT_BYTES, and the last KEPT_BYTES of the others.
        self._head = bytearray()
        self._tail = bytearray()
        # Positions in all that was written: its end, how far it has been sent, and where sending
        # went on after it last skipped some lines.
        self._size = self._sent = self._resumed = 0
        self._allowance, self._allowance_at = float(KEPT_BYTES), monotonic()

    def line(self, text: str) -> None:
        """Adds one or more whole lines, even while a program's line is half written."""
        with self._lock:
            self.write(b"")
            if not self.closed:
                self._add(text.encode(errors="replace").decode().removesuffix("\n") + "\n")

    def write(self, data: bytes) -> None:
        """Adds a program's output, which may stop in the middle of a line or a character."""
        with self._lock:
            if self.closed:
                return
            if self._decoder is None:
                utf8 = codecs.getincrementaldecoder("utf-8")("replace")
                self._decoder = io.IncrementalNewlineDecoder(utf8, translate=True)
                self._on_first_write(self)
            lines, newline, self._partial = (self._partial + self._decoder.decode(data)).rpartition(
                "\n"
            )
            self._add(lines + newline)
            if len(self._partial) > MAX_LINE_CHARACTERS:
                self._break_partial()

    def end_line(self) -> None:
        """Ends a half-written line. Call it when the program that was writing has ended."""
        with self._lock:
            if self._decoder:
                rest, self._partial = self._partial + self._decoder.decode(b"", final=True), ""
                self._add(rest and rest.removesuffix("\n") + "\n")

    def close(self) -> None:
        with self._lock:
            self.end_line()
            self.closed = True

    def last_lines(self) -> str:
        """Up to 20 whole lines or 2 KiB, masked, and with their control codes spelled out."""
        with self._lock:
            data = (self._head[-MAX_LOG_TAIL_BYTES:] + self._tail)[-MAX_LOG_TAIL_BYTES:]
            lines = data.decode(errors="ignore").rstrip().split("\n")
            if self._size > len(data) and len(lines) > 1:
                del lines[0]
        text = visible("\n".join(lines[-_TAIL_LINES:]))
        return text.encode()[-MAX_LOG_TAIL_BYTES:].decode(errors="ignore")

    def take(self) -> tuple[list[tuple[int, str]], bool]:
        """The text to send, in chunks with their positions, and whether the log ends with it."""
        with self._lock:
            chunks = _chunks(self._head, self._sent, 0)
            self._sent = max(self._sent, len(self._head))
            tail_start = self._size - len(self._tail)
            start = self._start_of_rest(tail_start) if self.closed else self._start_of_live()
            if start < self._size:
                chunks += _chunks(self._tail, start - tail_start, tail_start)
                self._resumed = start if start > self._sent else self._resumed
                self._allowance -= self._size - start
                self._sent = self._size
            return chunks or ([(self._size, "")] if self.closed else []), self.closed

    def _start_of_rest(self, tail_start: int) -> int:
        """If any of the kept end was skipped, all of that end is sent again."""
        return tail_start if self._resumed > tail_start else max(self._sent, tail_start)

    def _start_of_live(self) -> int:
        now = monotonic()
        earned = (now - self._allowance_at) * LIVE_BYTES_A_SECOND
        self._allowance, self._allowance_at = min(KEPT_BYTES, self._allowance + earned), now
        count = min(self._size - self._sent, len(self._tail), int(self._allowance))
        return self._size - len(self._tail) + _line_start(self._tail, len(self._tail) - count)

    def _break_partial(self) -> None:
        """Adds the start of an endless line, but for any secret that may not be complete yet."""
        end = len(self._partial) - max(map(len, self.secrets.hidden), default=0)
        end -= end % MAX_LINE_CHARACTERS
        for start, stop in reversed(self.secrets.spans(self._partial)):
            if start < end < stop:
                end = start
        if end > 0:
            self._add(self._partial[:end] + "\n")
            self._partial = self._partial[end:]

    def _add(self, lines: str) -> None:
        data = _within_line_limit(self.secrets.mask(lines)).encode()
        self._size += len(data)
        for_head = _line_start(data, KEPT_BYTES - len(self._head))
        self._head += data[:for_head]
        self._tail += data[for_head:]
        del self._tail[: _line_start(self._tail, len(self._tail) - KEPT_BYTES)]


def _line_start(lines: bytes | bytearray, index: int) -> int:
    """Where the first line begins that is not before `index`, or else the end."""
    return 0 if index <= 0 else lines.find(b"\n", index - 1) + 1 or len(lines)


def _within_line_limit(lines: str) -> str:
    pieces, done = [], 0
    while len(lines) - done > MAX_LINE_CHARACTERS:
        end = lines.rfind("\n", done, done + MAX_LINE_CHARACTERS + 1) + 1
        pieces.append(lines[done:end] if end else lines[done : done + MAX_LINE_CHARACTERS] + "\n")
        done = end or done + MAX_LINE_CHARACTERS
    return "".join([*pieces, lines[done:]])


def _chunks(lines: bytearray, start: int, offset: int) -> list[tuple[int, str]]:
    chunks = []
    while start < len(lines):
        end = lines.rindex(b"\n", start, start + MAX_CHUNK_BYTES) + 1
        chunks.append((offset + start, lines[start:end].decode()))
        start = end
    return chunks
