"""How long a next edit from rules takes, in a file of 2,000 lines and in ten copies of it.

    python -m benchmarks.next_edit_time DIRECTORY... [--seed N] [--edits N]

Each language's file is made by joining real ones. The time is wall time, from a change to the offer: the history,
the parse that the change makes necessary, and the rules. "First" is the first rename in a file that was not parsed yet.
"""

import argparse
import random
import re
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import median, quantiles

from benchmarks.corpus import find_sources, read_source
from benchmarks.report import print_table, processor
from copilot_server.analysis.languages.table import row_for
from copilot_server.analysis.next_edit import Document, EditHistory, NextEdit, Predictor

_LINES, _COPIES = 2000, 10
_ASSIGNED = re.compile(r"\b[a-z]\w+(?= :?= )")
_CALLED = re.compile(r"\b[a-z]\w+\((?!\))")


def rename(text: str, rng: random.Random) -> list[NextEdit]:
    names = list(_ASSIGNED.finditer(text))
    return [NextEdit(name.end(), name.end(), "_new") for name in rng.sample(names, min(len(names), 1))]


def add_argument(text: str, rng: random.Random) -> list[NextEdit]:
    """To two calls of one function, the lower one first."""
    calls = list(_CALLED.finditer(text))
    chosen = rng.choice(calls)[0] if calls else ""
    return [NextEdit(call.end(), call.end(), "context, ") for call in calls if call[0] == chosen][1::-1]


def type_a_key(text: str, rng: random.Random) -> list[NextEdit]:
    at = rng.choice([match.start() for match in re.finditer("\n", text)])
    return [NextEdit(at, at, "x")]


_KINDS: dict[str, Callable[[str, random.Random], list[NextEdit]]] = {
    "a rename": rename,
    "a repeated rewrite": add_argument,
    "a key with no offer": type_a_key,
}


def time_last(predictor: Predictor, document: Document, edits: list[NextEdit]) -> tuple[float, bool]:
    """Milliseconds after the last of the edits, and whether there was an offer."""
    history, elapsed, offer = EditHistory(), 0.0, None
    for edit in edits:
        old, document = document.text, Document(document.path, edit.applied(document.text), document.language_id)
        start = time.perf_counter()
        history.record(document.path, old, document.text)
        found = predictor.predict(document, edit.start + len(edit.text), history.changes())
        offer = next((each for each in found if history.allows(document, each)), None)
        elapsed = (time.perf_counter() - start) * 1e3
    return elapsed, offer is not None


def joined(paths: list[Path], rng: random.Random) -> str:
    """Whole files, so that the text parses."""
    text = ""
    for path in rng.sample(paths, len(paths)) * _LINES:
        source = read_source(path) or ""
        text += source if (text + source).count("\n") <= _LINES * 1.05 else ""
        if text.count("\n") >= _LINES:
            return text
    return ""


def measure(language: str, text: str, rng: random.Random, count: int, times: dict[str, list[list[float]]]) -> None:
    documents = [Document("long", text * copies, language) for copies in (1, _COPIES)]
    trials = [(kind, make(text, rng)) for _ in range(count) for kind, make in _KINDS.items()]
    time_last(Predictor(), documents[0], trials[0][1])  # loads the grammar
    results = []
    for document in documents:
        predictor = Predictor()
        results.append([time_last(predictor, document, edits) for _, edits in trials])
    for index, ((kind, edits), (short, is_offered), (long, _)) in enumerate(zip(trials, *results, strict=True)):
        if edits and (not index or is_offered != (_KINDS[kind] is type_a_key)):
            times[kind if index else "first"].append([short, long])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directories", nargs="+", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--edits", type=int, default=40, help="of each kind, in each language")
    arguments = parser.parse_args()
    times: dict[str, list[list[float]]] = defaultdict(list)
    languages = []
    for language, paths in find_sources(arguments.directories).items():
        rng = random.Random(f"{arguments.seed} {language}")
        if row_for(language).grammar and _ASSIGNED.search(text := joined(paths, rng)):
            languages.append(language)
            measure(language, text, rng, arguments.edits, times)
    if not languages:
        parser.error(f"no language with a grammar has files that add up to {_LINES} lines")
    rows = {}
    for kind, pairs in times.items():
        short, long = zip(*pairs, strict=True)
        rows[kind] = {
            "edits": len(pairs),
            "median ms": median(short),
            "p95 ms": quantiles(short * 2, n=20, method="inclusive")[-1],
            "ten copies, median ms": median(long),
            "ratio": median(long) / median(short),
        }
    print(f"{', '.join(languages)}; {processor()}")
    print_table(rows)


if __name__ == "__main__":
    main()
