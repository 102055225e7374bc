"""What `copilot-lsp` itself costs: start-up time, memory, and time added to a key.

    python -m benchmarks.lsp_overhead [LINES]

The server is replaced by one that answers at once. A key's round trip also holds this script's JSON work and the
stub's, so the target is for the adapter's CPU time. No key is debounced, since each waits for its answer.
Next edits are on for every other fifty keys, so that both halves meet the same machine.
"""

import statistics
import sys
import tempfile
import time

import psutil

from tests.lsp.editor import Editor, position_after, private_environment, texts
from tests.lsp.scripted import ScriptedServer

COUNT = int(sys.argv[1]) if __name__ == "__main__" and sys.argv[1:] else 2000
LINES = [f"    total_{number} = combine(total_{number - 1}, 'é')  # step\n" for number in range(COUNT)]
STARTS = 5
TURN = 50
KEYS = 2 * TURN * max(2, min(20, 40_000 // COUNT))  # fewer in a long file, where this script itself is slow
RENAMES = 50


def seconds_to_initialize(env):
    started = time.perf_counter()
    editor = Editor(env=env)
    editor.wait_for_capabilities()
    elapsed = time.perf_counter() - started
    editor.close()
    return elapsed


def has_next_edits(key):
    return key // TURN % 2 == 1


def milliseconds_per_key(editor, server):
    """Types near the end of the file, where a position costs most. Each key sends the whole text, then a request."""
    above, below = "".join(LINES[:-100]), "\n" + "".join(LINES[-99:])
    method = "textDocument/inlineCompletion" if editor.inline else "textDocument/completion"
    for key in range(KEYS):
        if key % TURN == 0:
            editor.configure({"nextEdit": has_next_edits(key)})
        line = "    résumé = " + "x" * (key % 40)
        position = position_after(line, editor.encoding) | {"line": len(LINES) - 100}
        started = time.perf_counter()
        document = {"uri": editor.write(above + line + below)}
        answer = texts(editor.request(method, textDocument=document, position=position, context={"triggerKind": 2}))
        yield 1000 * (time.perf_counter() - started)
        assert answer == ["answer"]
        server.reset()


def milliseconds_per_next_edit(editor):
    """From a rename in one of many small functions to the offer of its other use."""
    functions = [f"def step_{number}(items):\n    total = sum(items)\n    return total\n\n" for number in range(500)]
    editor.write("".join(functions), "steps.py")
    for number in range(0, len(functions), len(functions) // RENAMES):
        functions[number] = functions[number].replace("total", f"sum_{number}", 1)
        started = time.perf_counter()
        [edit] = editor.next_edits(editor.write("".join(functions), "steps.py"), line=4 * number + 1)
        yield 1000 * (time.perf_counter() - started)
        assert edit["text"] == f"    return sum_{number}\n"
        functions[number] = functions[number].replace("total", f"sum_{number}")
        editor.write("".join(functions), "steps.py")


def report(name, value, target, detail=""):
    print(f"{name:<32}{value:8.2f}  target < {target:<5}{'ok' if value < target else 'MISSED':<8}{detail}", flush=True)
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
            offers = list(milliseconds_per_next_edit(editor)) if inline else []
            editor.close()
            on, off = (
                statistics.median(each for key, each in enumerate(times) if has_next_edits(key) == wanted)
                for wanted in (True, False)
            )
            detail = f"round trip {statistics.median(times):.2f}, p95 {statistics.quantiles(times, n=20)[-1]:.2f}"
            met.append(report(f"{kind}, CPU ms a key", cpu, 15, detail))
            met.append(report(f"{kind}, resident MB", megabytes, 100, f"after {KEYS} keys"))
            met.append(report(f"{kind}, next edits on / off", on / off, 1.1, f"{on:.2f} and {off:.2f} ms"))
            if offers:
                met.append(report("next edit, median ms", statistics.median(offers), 10, f"slowest {max(offers):.2f}"))
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
