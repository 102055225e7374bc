"""A hub on loopback that can be made to fail. As on the real one, large files come from a second host."""

import hashlib
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


class MockHub:
    def __init__(self):
        self.revisions = {}  # (repository, branch or commit): (commit, files)
        self.blobs = {}
        self.requests = []  # (method, path, headers)
        self.status = None  # answer everything with this
        self.busy = None  # answer the first request for each path with this
        self.most_bytes = None  # drop each large transfer after this many
        self.stall = None  # or wait for this event there
        self.fault = lambda method, path: None  # may return "drop", a status, or seconds to wait first
        self.xet = False  # mark large files as Xet's, whose service then refuses
        self._servers = [ThreadingHTTPServer(("127.0.0.1", 0), _Handler) for _ in range(2)]
        self.url, self.storage_url = (f"http://127.0.0.1:{server.server_port}" for server in self._servers)
        for server in self._servers:
            server.hub = self
            threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()

    def add(self, repository, files, branch="main"):
        """`files` is a folder, or contents by name. Returns the commit."""
        if not isinstance(files, dict):
            files = {file.name: file.read_bytes() for file in files.iterdir()}
        self.blobs |= {_sha256(content): content for content in files.values()}
        commit = _sha256(repr({name: _sha256(content) for name, content in files.items()}).encode())[:40]
        self.revisions[repository, branch] = self.revisions[repository, commit] = commit, files
        return commit

    @property
    def transfers(self):
        """The first byte that each request for a large file asked for."""
        return [_start(headers) for _, path, headers in self.requests if path.startswith("/storage/")]

    def close(self):
        if self.stall:
            self.stall.set()
        for server in self._servers:
            server.shutdown()
            server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server.hub
        is_first = all(path != self.path for _, path, _ in hub.requests)
        hub.requests.append((self.command, self.path, self.headers))
        if (fault := hub.fault(self.command, self.path)) == "drop":
            return
        time.sleep(fault if isinstance(fault, float) else 0)
        try:
            if isinstance(fault, int) or "xet" in self.path:
                self._reply(fault or 403)
            elif hub.status:
                self._reply(hub.status)
            elif hub.busy and is_first and not self.path.startswith("/storage/"):
                self._reply(hub.busy)
            elif self.path.startswith("/storage/"):
                self._transfer(hub, hub.blobs[self.path.removeprefix("/storage/")])
            elif match := re.fullmatch("/api/models/(.+)/revision/([^/]+)", self.path):
                commit, files = hub.revisions[match[1], unquote(match[2])]
                self._reply(
                    200,
                    json.dumps({"id": match[1], "sha": commit, "siblings": [{"rfilename": n} for n in files]}).encode(),
                )
            elif match := re.fullmatch("/(.+?)/resolve/([^/]+)/(.+)", unquote(self.path)):
                self._file(hub, *match.groups())
            else:
                self._reply(404)
        except KeyError:
            self._reply(404)
        except ConnectionError:
            pass  # the client has given up

    do_HEAD = do_GET

    def log_message(self, *_):
        pass

    def _file(self, hub, repository, revision, name):
        commit, files = hub.revisions[repository, revision]
        content, digest = files[name], _sha256(files[name])
        if name.endswith((".gguf", ".safetensors")):
            linked = {"X-Linked-Etag": f'"{digest}"', "X-Linked-Size": len(content), "X-Repo-Commit": commit}
            if hub.xet:
                linked |= {"X-Xet-Hash": digest, "X-Xet-Refresh-Route": f"{hub.url}/xet-token"}
            self._reply(302, headers={"Location": f"{hub.storage_url}/storage/{digest}"} | linked)
        else:
            self._reply(200, content, {"ETag": f'"{digest[:40]}"', "X-Repo-Commit": commit})

    def _transfer(self, hub, content):
        start = _start(self.headers)
        self._reply(206 if start else 200, content[start:], most=hub.most_bytes)
        if hub.stall:
            hub.stall.wait(20)

    def _reply(self, status, body=b"", headers=None, most=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:most])


def _start(headers):
    return int(headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")[0])


def _sha256(content):
    return hashlib.sha256(content).hexdigest()
