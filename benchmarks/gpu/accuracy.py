"""Compare a backend's log-probabilities with those of the same weights in plain torch, on the CPU and with no cache.

The self-test compares a backend only with itself, which a wrong mask or rotary table would pass.
"""

import argparse
import json
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from copilot_server.backends.base import Backend
from copilot_server.selftest.contract import CODE, greedy
from copilot_server.selftest.harness import TOLERANCE, generate, require
from copilot_server.vocabulary import load_vocabulary
from tests.backends.exllama.llama import llama
from tests.backends.exllama.loaded import load

_CONTEXT = 4096


def prompts(code: list[int]) -> Iterator[tuple[str, list[int]]]:
    """Yields prompts that each find the ones before them in the cache."""
    text = code * (_CONTEXT // len(code) + 1)
    yield "short", text[:5]
    yield "several chunks", text[:3000]
    yield "one key on", text[:3001]
    yield "a line on", text[:3012]
    yield "edited", text[:1500] + text[1510:3012]
    yield "another file", text[700:0:-1]


def drift(backend: Backend, model: Path, prompt: list[int], tokens: int) -> float:
    """Returns the largest error in the log-probability of any of the five likeliest tokens at each step."""
    output = generate(backend, greedy(prompt))
    logits = llama(str(model)).logits_without_a_cache([*prompt, *output.ids])[len(prompt) - 1 : -1, :tokens]
    rows = zip(output.tokens, logits.log_softmax(1), strict=True)
    return max(abs(logprob - row[other].item()) for token, row in rows for other, logprob in token.alternatives)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", required=True)
    parser.add_argument("--model", type=Path, required=True, help="a folder of 16-bit weights, Llama's or Qwen2's")
    options = parser.parse_args()
    vocabulary = load_vocabulary(options.model)
    with closing(load(options.backend, options.model, context_size=_CONTEXT, speculation="always")) as backend:
        errors = {
            name: round(drift(backend, options.model, prompt, len(vocabulary.pieces)), 3)
            for name, prompt in prompts(vocabulary.encode(CODE))
        }
        print("FIGURES", json.dumps({"device": backend.info.device, "errors": errors}))
    require(max(errors.values()) <= TOLERANCE, "the backend computes something other than the model")


if __name__ == "__main__":
    main()
