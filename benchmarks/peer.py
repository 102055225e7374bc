"""llama-server, built from the same llama.cpp source as this server's library."""

import json
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.needs import ROOT
from tests.support.server import free_port, send

DEFAULT_PATH = ROOT / ".tools/peer/build/bin/llama-server"
# What its --fim-qwen-* presets set, besides the model and the port.
_FIM_PRESET = ("-b", "1024", "-ub", "1024", "--ctx-size", "0", "--cache-reuse", "256")


@contextmanager
def llama_server(program: Path, model: Path, threads: int, *flags: str) -> Iterator[tuple[str, int]]:
    """Its URL and process id, once it is ready."""
    if not program.exists():
        raise SystemExit(f"error: {program} is missing; scripts/build_peer.sh compiles it")
    port = free_port()
    command = [program, "-m", model, "-t", str(threads), "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(
        [*command, *_FIM_PRESET, *flags], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as peer:
        try:
            url, direct = f"http://127.0.0.1:{port}", urllib.request.build_opener(urllib.request.ProxyHandler({}))
            while peer.poll() is None:
                with suppress(OSError), direct.open(f"{url}/health", timeout=5):
                    break
                time.sleep(0.1)
            else:
                raise SystemExit(f"error: {program} exited with status {peer.returncode}")
            yield url, peer.pid
        finally:
            peer.terminate()


def fills_in(url: str) -> bool:
    """Returns whether it serves `/infill`, which takes a model with FIM tokens. If not, this says so."""
    status, reply = send(f"{url}/infill", {"input_prefix": "a", "input_suffix": "", "n_predict": 1})
    if status != 200:
        print(f"llama-server is left out: {json.loads(reply)['error']['message']}", flush=True)
    return status == 200
