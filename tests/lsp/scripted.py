"""Takes the server's place where a test must see what is sent, hold an answer back, or cause a fault."""

import contextlib
import json
import select
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from copilot_server.config import SettingSources
from copilot_server.local.local_server import LocalServer
from copilot_server.local.proof import CHALLENGE_HEADER, PROOF_HEADER, sign
from copilot_server.settings import Settings
from tests.support.server import RECORDS

OWN_KEY = "key-in-the-record"
READY = {"service": "copilot-server", "status": "ok", "model": "scripted", "device": "CPU", "warnings": []}


class ScriptedServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port = self.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.own_key = OWN_KEY
        sources = SettingSources({"port": self.port})
        record = LocalServer.this_process(Settings(port=self.port), sources, self.port, OWN_KEY)
        RECORDS[self.port] = record.model_dump(mode="json")
        self.answering = threading.Event()  # clear it to hold answers back
        self.reset()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def reset(self):
        self.health = (200, READY)
        self.refusal = self.warm_up_refusal = None
        self.choices = lambda body: ["answer"]
        self.bodies, self.warm_ups, self.keys, self.abandoned = [], [], [], []
        self.events, self.editors, self.edit_bodies, self.edits = [], [], [], []
        self.key = None  # if set, any other is refused
        self.answering.set()

    @property
    def everything(self):
        return json.dumps([self.bodies, self.warm_ups, self.edit_bodies, self.events])

    def __exit__(self, *_):
        RECORDS.pop(self.port, None)
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_HEAD(self):
        proof = sign(
            self.server.own_key, self.headers[CHALLENGE_HEADER], self.client_address, self.server.server_address
        )
        self.wfile.write(f"HTTP/1.1 200 OK\r\n{PROOF_HEADER}: {proof}\r\nContent-Length: 0\r\n\r\n".encode())

    def do_GET(self):
        self._reply(*self.server.health)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.editors.append(self.headers["Editor-Version"])
        if self.server.key and self.headers["Authorization"] != f"Bearer {self.server.key}":
            self._reply(401, {})
            return
        if self.path == "/v1/events":
            self.server.events.append(body)
            self._reply(200, {})
            return
        if self.path == "/v1/edits":
            self.server.edit_bodies.append(body)
            self.server.answering.wait()
            self._reply(200, {"edits": self.server.edits})
            return
        if body.get("prefetch") or body.get("document"):
            self.server.warm_ups.append(body)
            self._reply(*self.server.warm_up_refusal or (200, {"choices": []}))
            return
        self.server.keys.append(self.headers["Authorization"])
        self.server.bodies.append(body)
        while not self.server.answering.wait(0.005):
            if select.select([self.connection], [], [], 0)[0] and not self.connection.recv(1, socket.MSG_PEEK):
                self.server.abandoned.append(body)
                return
        choices = [{"text": each} if isinstance(each, str) else each for each in self.server.choices(body)]
        self._reply(*self.server.refusal or (200, {"choices": choices}))

    def _reply(self, status, content, headers=b""):
        data = json.dumps(content).encode()
        self.wfile.write(b"HTTP/1.1 %d -\r\n%sContent-Length: %d\r\n\r\n%s" % (status, headers, len(data), data))

    def handle(self):
        with contextlib.suppress(ConnectionError, json.JSONDecodeError):  # a cancelled request
            super().handle()
