"""python -m tests.fuzz.repeats --model M: is the cost of repeated fragments about linear?

Each target gets seeded fragments at 1, 10 and 100 times a size, under a cap on memory. A process of its own, since the
faults that it looks for kill one. It prints what grew too quickly, and exits with 1 if anything did.
"""

import argparse
import asyncio
import random
import resource
import sys
import tempfile
import time
from unittest.mock import patch

import psutil

from benchmarks.report import gguf_of
from tests.fuzz.repeat_targets import targets
from tests.support.fragments import FRAGMENTS, repeated
from tests.support.scripted_backend import ScriptedBackend
from tests.support.team import hosted

SPARE_BYTES = 2**30
# Ten times the text may take 30 times as long, where quadratic work takes 100. Below the slack, times are noise.
MAX_GROWTH, SLACK_SECONDS = 30, 0.2
MAX_BYTES_PER_CHARACTER, SLACK_BYTES = 1000, 50e6
# Faults that were found this way, and are always tried.
KNOWN = {
    "index python": [("", "/*" * 40 + "\n")],
    "grammar yaml": [("", "- ")],
    "grammar csharp": [("", "a<")],
    "openai files.0.text": [("-----BEGIN ", "PRIVATE KEY ")],
    "rewrite sweep": [("", "# \n")],
    "playground files.0.text": [("", "/*" * 40 + "\n")],
}


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


async def excess(work, fragment, size):
    """What grew faster than the text, if anything did."""
    seconds, before = [], peak_bytes()
    for times in (1, 10, 100):
        began = time.process_time()
        await work(repeated(fragment, size * times))
        seconds.append(time.process_time() - began)
    if (grown := peak_bytes() - before) > MAX_BYTES_PER_CHARACTER * 100 * size + SLACK_BYTES:
        return f"{grown / 1e6:.0f} MB"
    if seconds[2] > MAX_GROWTH * seconds[1] + SLACK_SECONDS:
        return " s, ".join(f"{each:.3f}" for each in seconds) + " s"
    return None


async def sweep(model, folder, options):
    tried = faults = 0
    async with hosted(model, prefetch=False, context_size=1024, edit_layout="sweep-2") as client:
        cap = psutil.Process().memory_info().vms + SPARE_BYTES
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        for name, work, size in (target for target in targets(client, folder) if options.only in target[0]):
            drawn = random.Random(f"{options.seed} {name}").sample(FRAGMENTS, min(options.samples, len(FRAGMENTS)))
            for fragment in KNOWN.get(name, []) + drawn:
                print(name, ascii(fragment), file=sys.stderr)  # the last line names what killed the process
                found = await excess(work, fragment, size)
                # A slow run is repeated, with a text that no cache knows, since a collection may have fallen in it.
                if found and (found.endswith("MB") or await excess(work, fragment, size + 9)):
                    print(f"{name}, {fragment!a}: {found}", flush=True)
                    faults += 1
                tried += 1
    print(f"{faults} of {tried} grew too quickly")
    return faults


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz.repeats", description=__doc__)
    parser.add_argument("--samples", type=int, default=len(FRAGMENTS), help="fragments for each target")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="a part of a target's name")
    parser.add_argument("--model", required=True, help="for its tokenizer")
    options = parser.parse_args()
    with patch("copilot_server.serving.loader.load_backend", ScriptedBackend), tempfile.TemporaryDirectory() as folder:
        sys.exit(bool(asyncio.run(sweep(gguf_of(options.model), folder, options))))


if __name__ == "__main__":
    main()
