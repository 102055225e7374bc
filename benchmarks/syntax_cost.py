"""What all the syntax work for one suggestion costs, in CPU time.

    python -m benchmarks.syntax_cost DIRECTORY... [--seed N] [--holes N]

A request is: make the hole, ask `extent` and `hidden`, ask `is_whole` and `settled` after every token, then `fit`. The
output is a hole's true text with a run-on. Files of the stated length are made by joining real files of one language.
"""

import argparse
import random
import time
from collections import defaultdict
from pathlib import Path
from statistics import median, quantiles

from benchmarks.corpus import find_sources, read_source
from benchmarks.holes import KINDS, Sample, cut, pieces
from copilot_server.analysis.languages.table import LANGUAGES
from copilot_server.postprocess import Postprocessor

SIZES = (2_000, 20_000)
_MINIFIED = 'var a=function(b){return[b,"x(",/[)]/]};' * 26_000
_LINES = "".join(f"f({n}, g(x[{n}]));\n" for n in range(300))
HOSTILE = {
    "1 MB line": (_MINIFIED[:500_000], _MINIFIED[500_000:], "f(a, b);\ng();"),
    "1 MB line above": (_MINIFIED + "\n", "\n" + _MINIFIED, "f(a, b);\ng();"),
    "20,000 open brackets": ("([{" * 6_667, "", "f(a, b);\ng();"),
    "20,000 brackets, closed": ("(" * 20_000, ")" * 20_000, "a" + ")" * 200),
    "20,000 brackets, one a line": ("{\n" * 20_000, "\n}" * 20_000, "a;\n}\n" * 20),
    "20,000 brackets written": ("x = ", "\n", "([{" * 6_667),
    "1 MB of quotes": ("\"'`" * 170_000, "\"'`" * 170_000, "\"'`" * 20),
    "1 MB of spaces": (" " * 500_000, " " * 500_000 + "x", "a\nb"),
    "300 lines written": ("x = 1\n", "\n", _LINES),
}


def request(sample: Sample, finish: str = "stop") -> tuple[float, list[float]]:
    """Milliseconds for the whole request, and for each `is_whole`."""
    steps, tokens, raw = pieces(sample.truth + sample.run_on), [], ""
    start = time.thread_time()
    postprocessor = Postprocessor(sample.prefix, sample.suffix, language=sample.language)
    _ = postprocessor.hole.extent, postprocessor.hole.closers
    for raw in steps:
        before = time.thread_time()
        whole = postprocessor.is_whole(raw)
        tokens.append((time.thread_time() - before) * 1e3)
        if whole:
            break
        postprocessor.settled(raw)
    postprocessor.fit(raw, finish)
    return (time.thread_time() - start) * 1e3, tokens


def long_file(paths: list[Path], lines: int, rng: random.Random) -> str:
    found: list[str] = []
    for _ in range(lines):
        if len(found) < lines and (text := read_source(rng.choice(paths))):
            found += text.split("\n")
    return "\n".join(found[:lines])


def ordinary(sources: dict[str, list[Path]], seed: int, holes: int) -> None:
    print(f"{'lines':>7}{'finish':>8}{'requests':>10}{'median ms':>11}{'p95 ms':>9}{'max ms':>9}{'is_whole µs':>13}")
    for size in SIZES:
        totals: dict[str, list[float]] = defaultdict(list)
        tokens: list[float] = []
        for language, paths in sources.items():
            rng = random.Random(f"{seed} {language}")
            text = long_file(paths, size, rng)
            Postprocessor("a", "", language=language).fit("b c", "unsure")  # loads the grammar
            for kind in [*KINDS] * holes:
                if sample := cut(text, language, kind, rng):
                    for finish in ("stop", "unsure"):
                        total, each = request(sample, finish)
                        totals[finish].append(total)
                        tokens += each
        for finish, times in totals.items():
            figures = f"{median(times):11.2f}{quantiles(times, n=20)[-1]:9.2f}{max(times):9.1f}"
            print(f"{size:7}{finish:>8}{len(times):10}{figures}{median(tokens) * 1e3:13.0f}")


def hostile() -> None:
    print(f"\n{'slowest language':30}{'request ms':>11}")
    for name, (prefix, suffix, raw) in HOSTILE.items():
        samples = [Sample(row.name, name, prefix, raw, suffix, "") for row in LANGUAGES]
        worst, language = max((request(sample, "unsure")[0], sample.language) for sample in samples)
        print(f"{name:30}{worst:11.1f}  {language}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directories", nargs="+", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--holes", type=int, default=3, help="for each language, kind and size")
    arguments = parser.parse_args()
    sources = find_sources(arguments.directories)
    ordinary(sources, arguments.seed, arguments.holes)
    hostile()


if __name__ == "__main__":
    main()
