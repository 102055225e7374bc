"""What `copilot-lsp` itself costs: start-up time, memory, and time added to a key.

    python -m benchmarks.lsp_overhead

The server is replaced by one that answers at once, so a key's whole round trip is an upper bound on what the adapter
adds: it also holds this script's JSON work and the stub's. No key is debounced, since each waits for its answer.
"""

import statistics
import sys
import tempfile
import time

import psutil

from tests.lsp.editor import Editor, position_after, private_environment, texts
from tests.lsp.scripted import ScriptedServer

LINES = [f"    total_{number} = combine(total_{number - 1}, 'é')  # step\n" for number in range(2000)]
STARTS = 9
KEYS = 2000


def seconds_to_initialize(env):
    started = time.perf_counter()
    editor = Editor(env=env)
    editor.wait_for_capabilities()
    elapsed = time.perf_counter() - started
    editor.close()
    return elapsed


def milliseconds_per_key(editor, server):
    """Types near the end of the file, where a position costs most. Each key sends the whole text, then a request."""
    above, below = "".join(LINES[:1900]), "\n" + "".join(LINES[1901:])
    method = "textDocument/inlineCompletion" if editor.inline else "textDocument/completion"
    for key in range(KEYS):
        prefix = above + "    résumé = " + "x" * (key % 40)
        position = position_after(prefix, editor.encoding)
        started = time.perf_counter()
        document = {"uri": editor.write(prefix + below)}
        answer = texts(editor.request(method, textDocument=document, position=position, context={"triggerKind": 2}))
        yield 1000 * (time.perf_counter() - started)
        assert answer == ["answer"]
        server.reset()


def report(name, value, target, detail=""):
    print(f"{name:<32}{value:8.2f}  target < {target:<5}{'ok' if value < target else 'MISSED':<8}{detail}")
    return value < target


def main():
    with ScriptedServer() as server, tempfile.TemporaryDirectory() as home:
        env = private_environment(home, server.port)
        starts = [seconds_to_initialize(env) for _ in range(STARTS)]
        met = [report("initialize, median s", statistics.median(starts), 1, f"slowest {max(starts):.2f}")]
        for kind, inline in [("ghost text", True), ("menu", False)]:
            editor = Editor(env=env, inline=inline).initialized()
            editor.wait_until("ready")
            process = psutil.Process(editor.process.pid)
            cpu_before = sum(process.cpu_times()[:2])
            times = list(milliseconds_per_key(editor, server))
            cpu = 1000 * (sum(process.cpu_times()[:2]) - cpu_before) / KEYS
            megabytes = process.memory_info().rss / 1e6
            editor.close()
            detail = f"p95 {statistics.quantiles(times, n=20)[-1]:.2f}; adapter's CPU {cpu:.2f}"
            met.append(report(f"{kind}, median ms a key", statistics.median(times), 5, detail))
            met.append(report(f"{kind}, resident MB", megabytes, 100, f"after {KEYS} keys"))
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
