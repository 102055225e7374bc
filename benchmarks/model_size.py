"""python -m benchmarks.model_size --models SMALL LARGE --files F…: how quick a larger model must be to save keys.

Each model scores the files once. Typing them is then simulated for any time that a pass may take, so that one machine
answers for all. At each token, the model writes on while it is sure enough, a pass a token, up to the line's end. The
typist goes on typing meanwhile, and takes the rest for one key if it is right. Drafts and cold prompts are left out.
"""

import argparse
import math
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from benchmarks.report import gguf_of, print_table
from benchmarks.scores import served_scores
from copilot_server.backends.onnx.network import Network
from copilot_server.machine.hardware import usable_threads
from copilot_server.vocabulary import load_vocabulary

_TOKENS, _CONTEXT_TOKENS = 768, 256  # of each file, and how many of them are not typed
_KEY_MS, _LINE_PAUSE_MS = 170, 1000  # as in benchmarks.keystrokes
_LEAST_CHANCE, _LEAST_CHARACTERS = 0.5, 3
_PASS_MS = range(0, 401, 5)


class Token(NamedTuple):
    keys: int
    is_right: bool
    chance: float  # of the model's own choice


def scored_lines(model: Path, file: Path, threads: int) -> list[list[Token]]:
    """Return the tokens of each line of the file's middle, without its indentation."""
    vocabulary, text = load_vocabulary(model), file.read_text()
    tokens = vocabulary.encode(text[len(text) // 3 :])[:_TOKENS]
    lines: list[list[Token]] = [[]]
    for token, true, best in [*zip(tokens[1:], *served_scores(model, tokens, threads), strict=True)][_CONTEXT_TOKENS:]:
        piece = vocabulary.decode([token])
        if b"\n" in piece:
            lines.append([])
        elif typed := piece if lines[-1] else piece.lstrip():
            lines[-1].append(Token(len(typed), true == best, math.exp(best)))
    return lines


def keys_saved(line: list[Token], pass_ms: float) -> int:
    saved, start = 0, 0
    while start < len(line):
        end, chance = start, 1.0
        while end < len(line) and (chance := chance * line[end].chance) >= _LEAST_CHANCE:
            end += 1
        wait = (end - start + 1) * pass_ms - (0 if start else _LINE_PAUSE_MS)
        left = sum(token.keys for token in line[start:end]) - max(0, int(wait // _KEY_MS))
        if left >= _LEAST_CHARACTERS and all(token.is_right for token in line[start:end]):
            saved, start = saved + left - 1, end
        else:
            start += 1
    return saved


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.model_size", description=__doc__)
    parser.add_argument("--models", nargs="+", required=True, help="with one tokenizer, the smallest first")
    parser.add_argument("--files", type=Path, nargs="+", required=True)
    parser.add_argument("--threads", type=int, default=usable_threads())
    options = parser.parse_args()
    lines, sizes = {}, {}
    for name in options.models:
        model = gguf_of(name)
        lines[name] = [line for file in options.files for line in scored_lines(model, file, options.threads)]
        sizes[name] = sum(matrix.rows * matrix.columns for matrix in Network(model).matrices)

    def percent(name: str, pass_ms: float) -> float:
        keys = sum(token.keys for line in lines[name] for token in line)
        return 100 * sum(keys_saved(line, pass_ms) for line in lines[name]) / keys

    print_table({name: {f"{ms} ms": percent(name, ms) for ms in (0, 10, 20, 40, 60, 80, 160)} for name in lines})
    for small, large in pairwise(options.models):
        wins = (ms for ms in _PASS_MS if percent(large, ms) > percent(small, ms * sizes[small] / sizes[large]))
        print(f"{large} saves more than {small} while its pass takes up to {max(wins, default=0)} ms")


if __name__ == "__main__":
    main()
