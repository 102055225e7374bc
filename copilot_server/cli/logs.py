"""The server's log on standard error, as text or as JSON lines."""

import io
import json
import logging
import os
import re
import sys
import threading
from collections import deque
from contextlib import suppress
from datetime import datetime

from copilot_server.errors import frames_of
from copilot_server.settings import Settings

_MAX_BACKLOG_LINES = 10_000  # lines
_GATHER_SECONDS = 0.05  # so that writing a line does not compete with sending its reply
_PLAIN = re.compile(r'[^\s"=]+')


def start_logging(settings: Settings) -> None:
    handler = _Writer()
    handler.setFormatter(_Format(as_json=settings.log == "json"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("copilot_server").setLevel(logging.INFO)
    logging.getLogger("copilot_server.requests").disabled = settings.log == "off"
    # aiohttp's own lines quote request lines and headers, which hold keys and GitHub's token.
    logging.getLogger("aiohttp").setLevel(logging.CRITICAL)
    if settings.log == "json":
        sys.stdout, sys.stderr = _ToLog(logging.INFO), _ToLog(logging.WARNING)


class _ToLog(io.TextIOBase):
    """Stands in for a standard stream, so that what libraries print becomes records too."""

    encoding = "utf-8"

    def __init__(self, level: int) -> None:
        self._level = level

    def write(self, text: str) -> int:
        if text.strip():
            logging.getLogger("copilot_server.output").log(self._level, "%s", text.strip())
        return len(text)


class _Format(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created).astimezone().isoformat(timespec="milliseconds")
        message, fields = record.getMessage(), getattr(record, "fields", {})
        if record.name == "asyncio":  # its later lines show a task's arguments and its exception's message
            message = message.partition("\n")[0].partition("(")[0]
        if record.exc_info and record.exc_info[1]:
            message += f": {frames_of(record.exc_info[1])}"
        if self._as_json:
            return json.dumps({"time": time, "level": record.levelname.lower(), "message": message, **fields})
        pairs = (f"{name}={v if _PLAIN.fullmatch(str(v)) else json.dumps(v)}" for name, v in fields.items())
        return " ".join([time, record.levelname, message, *pairs])


class _Writer(logging.Handler):
    """Writes on a thread of its own, and drops lines rather than stall the server when nobody reads the log."""

    def __init__(self) -> None:
        super().__init__()
        self._lines: deque[str] = deque(maxlen=_MAX_BACKLOG_LINES)
        self._news, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._write, name="log", daemon=True)
        self._thread.start()

    def emit(self, record: logging.LogRecord) -> None:
        self._lines.append(self.format(record))
        if not self._news.is_set():
            self._news.set()

    def close(self) -> None:
        self._closing.set()
        self._news.set()
        self._thread.join(1)
        super().close()

    def _write(self) -> None:
        while self._news.wait():
            last = self._closing.wait(_GATHER_SECONDS)
            self._news.clear()
            data = "".join(f"{self._lines.popleft()}\n" for _ in range(len(self._lines))).encode(errors="replace")
            with suppress(OSError):
                while data:  # not through sys.stderr, whose lock this thread must not hold at exit
                    data = data[os.write(2, data) :]
            if last:
                return
            if self._closing.is_set():
                self._news.set()
