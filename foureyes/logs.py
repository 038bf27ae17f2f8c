"""The server's log: a JSON object a line, with no payloads or tokens, that never blocks."""

import json
import logging
import os
import queue
import threading
import time
import traceback
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

MAX_WAITING_LINES = 10_000
MAX_REPEATS_A_SECOND = 50
FLUSH_SECONDS = 2
STDERR = 2

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


def configure(level: str) -> None:
    """Other libraries log only warnings: at lower levels they print URLs and records."""
    handler = _Handler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("foureyes").setLevel(level.upper())
    logging.captureWarnings(True)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, Any] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
        }
        line |= {k: v for k, v in vars(record).items() if k not in _STANDARD and v is not None}
        if record.exc_info and record.exc_info[1]:
            line["errors"] = _errors(record.exc_info[1])
        return json.dumps(line, default=str)


def _errors(error: BaseException, depth: int = 4) -> list[dict[str, Any]]:
    """Types and places only. An exception's message may quote the value that caused it."""
    places = [
        f"{frame.f_code.co_filename}:{line} {frame.f_code.co_name}"
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    found = [{"type": type(error).__name__, "stack": places[-20:]}]
    cause = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__
    return found + _errors(cause, depth - 1) if cause and depth else found


class _Handler(logging.Handler):
    """Writes from a thread, so that a full pipe or disk stalls no request, and thins out floods.

    The next line that is written says how many were dropped.
    """

    def __init__(self) -> None:
        super().__init__()
        self._lines: queue.Queue[bytes] = queue.Queue(MAX_WAITING_LINES)
        self._second = self._dropped = 0
        self._repeats: Counter[tuple[str, int]] = Counter()
        threading.Thread(target=self._write_forever, name="log", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        if (second := int(record.created)) != self._second:
            self._second, self._repeats = second, Counter()
        place = record.pathname, record.lineno
        self._repeats[place] += record.levelno > logging.DEBUG
        if self._repeats[place] > MAX_REPEATS_A_SECOND or self._lines.full():
            self._dropped += 1
            return
        record.dropped_lines, self._dropped = self._dropped or None, 0
        try:
            self._lines.put_nowait(self.format(record).encode() + b"\n")
        except Exception:
            self._dropped += 1

    def flush(self) -> None:
        give_up = time.monotonic() + FLUSH_SECONDS
        while self._lines.unfinished_tasks and time.monotonic() < give_up:
            time.sleep(0.005)

    def _write_forever(self) -> None:
        while True:
            line = self._lines.get()
            # Not through sys.stderr: a thread that is stuck holding its lock would block the exit.
            with suppress(OSError):
                while line:
                    line = line[os.write(STDERR, line) :]
            self._lines.task_done()
