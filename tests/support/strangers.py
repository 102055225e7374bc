"""Programs that hold a port which the user's server wanted, and keep every byte that they are sent."""

import json
import select
import socket
import socketserver
import threading
from contextlib import suppress

_HEALTH = json.dumps({"service": "copilot-server", "status": "ok", "model": "theirs", "device": "CPU"}).encode()
REPLIES = {
    "copilot-server": b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(_HEALTH), _HEALTH),
    "web server": b"HTTP/1.1 403 Forbidden\r\nServer: AirTunes\r\nContent-Length: 0\r\n\r\n",
    "endless": b"x" * 100_000,
    "silent": b"",
}


class Stranger(socketserver.ThreadingTCPServer):
    """It gives its kind's reply to everything, or else passes all bytes to and from the port `relay_to`."""

    allow_reuse_address = daemon_threads = True

    def __init__(self, kind="copilot-server", port=0, relay_to=None):
        super().__init__(("127.0.0.1", port), _Handler)
        self.port, self.reply, self.relay_to = self.server_address[1], REPLIES[kind], relay_to
        self.heard = b""
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def heard_nothing_private(self):
        return not any(sign in self.heard for sign in (b"POST", b"Authorization", b"/k/"))

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError):
            if self.server.relay_to:
                self._relay()
                return
            while data := self.request.recv(65_536):
                self.server.heard += data
                self.request.sendall(self.server.reply)

    def _relay(self):
        with socket.create_connection(("127.0.0.1", self.server.relay_to)) as real:
            while True:
                source = select.select([self.request, real], [], [])[0][0]
                if not (data := source.recv(65_536)):
                    return
                if source is self.request:
                    self.server.heard += data
                (real if source is self.request else self.request).sendall(data)
