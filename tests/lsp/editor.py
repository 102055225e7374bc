"""A language client that drives the real `copilot-lsp` over stdio. It shares no code with pygls."""

import itertools
import json
import os
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path

from tests.support.server import clean_environment, share_record

ADAPTER = Path(sysconfig.get_path("scripts")) / ("copilot-lsp" + ".exe" * (os.name == "nt"))
PATIENT = {"through": (sys.executable, "-P"), "program": Path(__file__).with_name("patient.py")}
_PROJECT = Path("/project").absolute()
CURSOR = "▮"
PATIENCE = 60
_UNIT_BYTES = {"utf-8": 1, "utf-16": 2, "utf-32": 4}


def wait_for(condition, explain=lambda: ""):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting\n{explain()}"
        time.sleep(0.02)
    return result


def private_environment(home, port, **extra):
    """Keeps an adapter to its own port and the test server there, and away from the user's settings and logs."""
    folders = {f"XDG_{name}_HOME": str(Path(home) / name.lower()) for name in ("CONFIG", "STATE", "DATA", "CACHE")}
    share_record(port, folders["XDG_STATE_HOME"])
    return clean_environment(**{"COPILOT_SERVER_PORT": str(port)} | folders | extra)


def position_after(prefix, encoding):
    lines = prefix.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    encoded = lines[-1].encode(encoding if encoding == "utf-8" else f"{encoding}-le", "surrogatepass")
    return {"line": len(lines) - 1, "character": len(encoded) // _UNIT_BYTES[encoding]}


def offset_of(text, position, encoding):
    """By search, so that it shares no arithmetic with the adapter."""
    places = (at for at in range(len(text) + 1) if text[max(at - 1, 0) : at + 1] != "\r\n" or at == 0)
    return next(at for at in places if position_after(text[:at], encoding) == position)


def applied(text, span, new, encoding="utf-16"):
    start, end = (offset_of(text, span[side], encoding) for side in ("start", "end"))
    return text[:start] + new + text[end:]


class Editor:
    def __init__(
        self,
        *flags,
        env,
        inline=True,
        encoding="utf-16",
        options=None,
        root=_PROJECT,
        through=(),
        program=ADAPTER,
        **more,
    ):
        """`through` is a command that runs the adapter. `more` replaces parameters of `initialize`."""
        self.inline, self.encoding, self.root = inline, encoding, root
        self.received = []
        self.answers = {}  # to the adapter's requests, by method; a future holds one back
        self._waiting = {}
        self._ids = itertools.count(1)
        self.versions = {}  # of the open documents, by URI
        self._writing = threading.RLock()
        self._unsent = None
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [*through, program, *flags], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._stderr, env=env
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        capabilities = {
            "general": {"positionEncodings": [encoding]},
            "notebookDocument": {"synchronization": {}},
            "window": {"workDoneProgress": True},
            "textDocument": {"inlineCompletion": {}} if inline else {"completion": {}},
        }
        usual = {"rootUri": root.as_uri(), "capabilities": capabilities, "initializationOptions": options}
        self._initializing = self.request("initialize", **usual | more)

    def wait_for_capabilities(self):
        self.capabilities = self._initializing.result(PATIENCE)["result"]["capabilities"]

    def initialized(self):
        self.wait_for_capabilities()
        self.notify("initialized")
        return self

    def notify(self, method, **params):
        self._send(method=method, params=params)

    def request(self, method, **params):
        """A future for the whole reply."""
        reply = Future()
        reply.id = next(self._ids)
        self._waiting[reply.id] = reply
        self._send(id=reply.id, method=method, params=params or None)
        return reply

    def write(self, text, name="a.py", language="python"):
        """Open a document, or replace its text."""
        document = {"uri": name if ":" in name else (self.root / name).as_uri(), "version": next(self._ids)}
        is_open, self.versions[document["uri"]] = document["uri"] in self.versions, document["version"]
        if is_open:
            self.notify("textDocument/didChange", textDocument=document, contentChanges=[{"text": text}])
        else:
            self.notify("textDocument/didOpen", textDocument={**document, "languageId": language, "text": text})
        return document["uri"]

    def close_document(self, uri):
        del self.versions[uri]
        self.notify("textDocument/didClose", textDocument={"uri": uri})

    def ask_edit(self, uri, line=0, character=0, **more):
        document = {"uri": uri, "version": self.versions[uri]}
        position = {"line": line, "character": character}
        return self.request("textDocument/copilotInlineEdit", textDocument=document, position=position, **more)

    def next_edits(self, uri, line=0, character=0, **more):
        return self.ask_edit(uri, line, character, **more).result(PATIENCE)["result"]["edits"]

    def ask(self, marked, name="a.py", language="python", **context):
        """Ask at the cursor mark, as typing would."""
        prefix, suffix = marked.split(CURSOR)
        with self.at_once():
            return self.request(
                "textDocument/inlineCompletion" if self.inline else "textDocument/completion",
                textDocument={"uri": self.write(prefix + suffix, name, language)},
                position=position_after(prefix, self.encoding),
                context={"triggerKind": 2 if self.inline else 1, **context},
            )

    @contextmanager
    def at_once(self):
        """The messages go in one write, so that the adapter sees no pause between them on a busy machine."""
        with self._writing:
            if self._unsent is not None:
                yield
                return
            self._unsent = []
            try:
                yield
            finally:
                data, self._unsent = b"".join(self._unsent), None
                if not self.process.stdin.closed:
                    self.process.stdin.write(data)
                    self.process.stdin.flush()

    def suggest(self, *arguments, **keywords):
        return texts(self.ask(*arguments, **keywords))

    def configure(self, settings):
        self.notify("workspace/didChangeConfiguration", settings=settings)

    def command(self, name, *arguments):
        reply = self.request("workspace/executeCommand", command=f"copilot-server.{name}", arguments=arguments)
        return reply.result(PATIENCE)["result"]

    def told(self, method):
        return [message["params"] for message in self.received if message.get("method") == method]

    @property
    def messages(self):
        return [params["message"] for params in self.told("window/showMessage")]

    @property
    def progress(self):
        return [params["value"] for params in self.told("$/progress")]

    @property
    def state(self):
        return [{"state": None}, *self.told("$/copilot-server/status")][-1]["state"]

    def wait_until(self, state):
        wait_for(lambda: self.state == state, lambda: f"{self.received}\n{self.stderr}")

    @property
    def stderr(self):
        self._stderr.seek(0)
        return self._stderr.read().decode()

    def close(self):
        """Hang up, as a crashed editor would. Returns what the adapter wrote to stderr."""
        self.process.stdin.close()
        try:
            self.process.wait(PATIENCE)
        finally:
            self.process.kill()
        self._reader.join()
        with self._stderr, self.process.stdout:
            return self.stderr

    def _send(self, **message):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        with self.at_once():
            self._unsent.append(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))

    def _read(self):
        """Anything on stdout that is not a message ends this thread, and so fails the test."""
        while first := self.process.stdout.readline():
            length = int(first.removeprefix(b"Content-Length: "))
            while self.process.stdout.readline().strip():
                pass
            message = json.loads(self.process.stdout.read(length))
            self.received.append(message)
            if "method" not in message:
                self._waiting.pop(message["id"]).set_result(message)
            elif "id" in message:
                self._answer(message["id"], self.answers.get(message["method"]))

    def _answer(self, id, answer):
        if isinstance(answer, Future):
            answer.add_done_callback(lambda _: self._answer(id, answer.result()))
        else:
            self._send(id=id, result=answer)


def items(reply):
    return reply.result(PATIENCE)["result"]["items"]


def edits(reply):
    return [item.get("textEdit") or {"range": item["range"], "newText": item["insertText"]} for item in items(reply)]


def texts(reply):
    return [edit["newText"] for edit in edits(reply)]
