"""A real llama-server on loopback, and the remote backend in front of any servers."""

import os
import subprocess
import tempfile
import time
from contextlib import closing

from copilot_server.backends.registry import describe_remote, load_backend
from copilot_server.settings import Settings
from tests.backends.exllama.loaded import Heard
from tests.support.needs import program
from tests.support.server import Server, free_port


class LlamaServer:
    """`with LlamaServer(gguf) as server:` is ready inside the block and gone after it. A folder makes a router."""

    send = Server.send

    def __init__(self, gguf, *flags, slots=1, context=768, port=None):
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        sizes = ["--threads", 1, "--parallel", slots, "--ctx-size", slots * context]
        self._is_router = os.path.isdir(gguf)  # noqa: PTH112
        model = ["--models-dir" if self._is_router else "--model", gguf]
        command = [program("llama-server"), *model, "--host", "127.0.0.1", "--port", self.port, *sizes, *flags]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("LLAMA_")}
        environment |= {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            list(map(str, command)), stdin=subprocess.DEVNULL, stdout=self._log, stderr=self._log, env=environment
        )

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        deadline = time.monotonic() + 60
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                if self.send("/health")[0] == 200:
                    return self
            except OSError:
                pass
            time.sleep(0.02)
        self._log.seek(0)
        output = self._log.read().decode(errors="replace")
        self.__exit__()
        raise RuntimeError(f"llama-server did not become ready:\n{output}")

    def __exit__(self, *_):
        if self._is_router:  # which then ends its models' processes
            self.process.terminate()
            self.process.wait()
        self.kill()
        self._log.close()


def connect(servers, model, progress=None, **settings):
    """`with connect(...) as backend:`. A server is anything with a `url`, or the URL itself."""
    urls = [getattr(server, "url", server) for server in servers]
    settings, progress = Settings(remote=urls, model=model and str(model), **settings), progress or Heard()
    return closing(load_backend(describe_remote(settings, progress), None, settings, progress))
